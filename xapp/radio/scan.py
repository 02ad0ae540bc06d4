"""The kinds of MUSIC scan that an O-RU reports."""

from enum import IntEnum


class Scan(IntEnum):
    """The MUSIC scan behind a sounding. The last three are full scans after a fallback."""

    FULL = 0
    WINDOWED = 1
    LOW_CONFIDENCE = 2
    JUMP = 3
    RESIDUAL = 4
