"""The stored form of a node's tracks.

A checkpoint holds the node's recent soundings, not a method's state, so that any method of any
later release can warm up from it.

Little-endian: `BEAMCKPT`, u16 version, u64 clock id, f64 loop delay in seconds (NaN if unknown),
then the packed soundings, oldest first. Version 1 has layout 0, the SOUNDING records of E2SM-BEAM.
Version 2 has a u16 layout id before the soundings; see `ServiceModel.report_layouts`.
"""

import math
import struct
from typing import NamedTuple

from xapp.errors import MalformedError, NewerVersionError

VERSION = 2
_MAGIC = b"BEAMCKPT"
_HEADER = struct.Struct("<8sHQd")
_LAYOUT_BYTES = 2


class Checkpoint(NamedTuple):
    clock_id: int
    loop_delay_s: float | None
    layout_id: int
    soundings: bytes


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    """Layout 0 is written as version 1, which every release reads."""
    delay_s = math.nan if checkpoint.loop_delay_s is None else checkpoint.loop_delay_s
    layout = checkpoint.layout_id.to_bytes(_LAYOUT_BYTES, "little") if checkpoint.layout_id else b""
    header = _HEADER.pack(_MAGIC, VERSION if layout else 1, checkpoint.clock_id, delay_s)
    return header + layout + checkpoint.soundings


def read_checkpoint_version(data: bytes) -> int | None:
    """Return the format version, or None if `data` is not a checkpoint."""
    if len(data) < len(_MAGIC) + 2 or not data.startswith(_MAGIC):
        return None
    return int.from_bytes(data[len(_MAGIC) : len(_MAGIC) + 2], "little")


def decode_checkpoint(data: bytes) -> Checkpoint:
    version = read_checkpoint_version(data)
    if not version or len(data) < _HEADER.size:
        raise MalformedError("not a checkpoint of beam-xapp")
    if version > VERSION:
        raise NewerVersionError(f"checkpoint version {version} is newer than version {VERSION}")
    *_, clock_id, delay_s = _HEADER.unpack_from(data)
    start = _HEADER.size + (_LAYOUT_BYTES if version > 1 else 0)
    layout_id = int.from_bytes(data[_HEADER.size : start], "little")
    return Checkpoint(clock_id, None if math.isnan(delay_s) else delay_s, layout_id, data[start:])
