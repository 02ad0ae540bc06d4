"""The mapping from a table's headings to column names and units."""

import logging
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence

from xapp.errors import InputError
from xapp.tables.table import Column, TableFormat

logger = logging.getLogger(__name__)

UNITS: dict[str, dict[str, float]] = {
    "s": dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0)
    | dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e3)
    | dict.fromkeys(("us", "μs", "microseconds"), 1e6)
    | dict.fromkeys(("ns", "nanoseconds"), 1e9),
    "deg": dict.fromkeys(("deg", "degree", "degrees"), 1.0)
    | dict.fromkeys(("rad", "radians"), math.radians(1)),
    "db": {"db": 1.0},
    "dbm": {"dbm": 1.0, "db": 1.0},
    "hz": {"hz": 1.0, "khz": 1e-3, "mhz": 1e-6, "ghz": 1e-9},
}
"""For each unit that we compute in, the units that a table may use and their count per unit."""

_STEM_ALIASES = {"time": ("timestamp", "time_stamp", "epoch", "t")}
_UNITLESS_ALIASES = {
    "time_s": ("time", "timestamp", "time_stamp", "datetime", "date_time", "time_utc"),
    "rsrp_dbm": ("rsrp",),
    "ue": ("ue_id",),
    "cell": ("cell_id",),
    "beam": ("beam_id", "beam_index"),
}


def normalise_heading(heading: object) -> str:
    """Turn `Time (s)`, ` TIME_S ` and `time-s` into `time_s`, and `AoA (°)` into `aoa_deg`."""
    text = unicodedata.normalize("NFKC", re.sub("[°º˚]", " deg ", str(heading)))
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def get_units(name: str) -> dict[str, float]:
    """Return the units, with their divisors, that the column `name` may have in the input."""
    return UNITS.get(name.rpartition("_")[2], {})


def list_headings(name: str) -> dict[str, float | None]:
    """Return each heading that denotes the column `name`, in order of priority, and its divisor."""
    stem = name.rpartition("_")[0]
    headings: dict[str, float | None] = {name: 1.0}
    for alias in (stem, *_STEM_ALIASES.get(stem, ())):
        headings |= {f"{alias}_{unit}": divisor for unit, divisor in get_units(name).items()}
    return headings | dict.fromkeys(_UNITLESS_ALIASES.get(name, ()))


def resolve_columns(
    headings: Sequence[str], table_format: TableFormat, renames: Mapping[str, str], location: str
) -> dict[str, Column]:
    """Find the format's columns among normalised `headings`, or raise an `InputError`.

    `renames` maps one of our headings, such as `time_ms`, to the heading that the input has for it.
    """
    columns = _resolve_renames(headings, table_format, renames, location)
    renamed = {column.heading for column in columns.values()}
    for name in table_format.names:
        for heading, divisor in list_headings(name).items():
            if name not in columns and heading in headings and heading not in renamed:
                columns[name] = Column(headings.index(heading), heading, divisor)
    for column in columns.values():
        if headings.count(column.heading) > 1:
            raise InputError(f"{location}: the column {column.heading} appears more than once")
    if missing := [name for name in table_format.required if name not in columns]:
        raise InputError(
            f"{location}: no column {' or '.join(missing)}; found {_format_headings(headings)}. "
            f"Expected {table_format.description} with {', '.join(table_format.required)}"
            + "".join(f". {advice}" for key, advice in table_format.hints if key in headings)
        )
    for name in table_format.optional:
        stem = name.rpartition("_")[0]
        if name not in columns and stem and stem in headings and stem not in renamed:
            logger.warning("%s: ignored the column %s; to use it, name it %s", location, stem, name)
    return columns


def _resolve_renames(
    headings: Sequence[str], table_format: TableFormat, renames: Mapping[str, str], location: str
) -> dict[str, Column]:
    names = {heading: name for name in table_format.names for heading in list_headings(name)}
    columns = {}
    for raw_target, raw_heading in renames.items():
        target, heading = normalise_heading(raw_target), normalise_heading(raw_heading)
        if target not in names:
            raise InputError(
                f"cannot map {raw_target}={raw_heading}: "
                f"expected one of {', '.join(table_format.names)} before the ="
            )
        if heading not in headings:
            raise InputError(
                f"{location}: no column {raw_heading} to use as {target}; "
                f"found {_format_headings(headings)}"
            )
        name = names[target]
        columns[name] = Column(
            headings.index(heading), heading, list_headings(name)[target], is_renamed=True
        )
    return columns


def _format_headings(headings: Sequence[str]) -> str:
    return ", ".join(filter(None, headings[:12]))[:200] or "none"
