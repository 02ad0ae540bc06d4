"""Grouping of rows, one for each path or beam and in any order, into soundings."""

import math
from typing import NamedTuple

import numpy as np

from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.radio.measurements import MAX_PATHS, MEASUREMENT
from xapp.tables.limits import TICKS_PER_S

_CURSOR = np.dtype([("first_tick", np.int64), ("tick", np.int64), ("sounding", np.int64)])


class SoundingIndex(NamedTuple):
    """The soundings of a table, sorted by UE and then by time."""

    row_sounding: IntArray
    """The sounding of each row."""
    first_row: IntArray
    """The first row of each sounding."""
    elapsed_s: FloatArray
    """The time of each sounding, from the first sounding of its UE."""


def index_soundings(ue_index: IntArray, time_s: FloatArray) -> SoundingIndex:
    """Group the rows that share a UE and a time."""
    tick = np.rint(time_s * TICKS_PER_S).astype(np.int64)
    order, row_sounding = np.argsort(tick, kind="stable"), np.empty(len(tick), np.int64)
    cursors = np.zeros(ue_index.max() + 1, _CURSOR)
    _number_soundings(order, _make_read_only(ue_index), tick, cursors, row_sounding)
    counts = cursors["sounding"]
    row_sounding += (np.cumsum(counts) - counts)[ue_index]
    first_row = np.full(counts.sum(), len(tick))
    np.minimum.at(first_row, row_sounding, np.arange(len(tick)))
    elapsed_ticks = tick[first_row] - np.repeat(cursors["first_tick"], counts)
    return SoundingIndex(row_sounding, first_row, elapsed_ticks / TICKS_PER_S)


def collect_paths(
    soundings: SoundingIndex,
    ue_index: IntArray,
    aoa_deg: FloatArray,
    elevation_deg: FloatArray,
    snr_db: FloatArray,
) -> Records:
    """Return a MEASUREMENT record with the strongest paths of each sounding."""
    records = np.zeros(len(soundings.first_row), MEASUREMENT)
    records["ue_index"], records["time_s"] = ue_index[soundings.first_row], soundings.elapsed_s
    columns = map(_make_read_only, (aoa_deg, elevation_deg, snr_db))
    _insert_paths(records, soundings.row_sounding, *columns)
    return records


def _make_read_only(column: Records) -> Records:
    """Polars returns both writable and read-only arrays, and a kernel would compile for each."""
    view = np.ascontiguousarray(column).view()
    view.flags.writeable = False
    return view


@jit_no_alloc
def _number_soundings(
    time_order: IntArray,
    ue_index: IntArray,
    tick: IntArray,
    cursors: Records,
    row_sounding: IntArray,
) -> None:
    """Number each UE's soundings from 0, and leave their count in its cursor."""
    for row in time_order:
        cursor = cursors[ue_index[row]]
        if cursor.sounding == 0:
            cursor.first_tick = tick[row]
        if cursor.sounding == 0 or tick[row] != cursor.tick:
            cursor.sounding += 1
            cursor.tick = tick[row]
        row_sounding[row] = cursor.sounding - 1


@jit_no_alloc
def _insert_paths(
    records: Records,
    row_sounding: IntArray,
    aoa_deg: FloatArray,
    elevation_deg: FloatArray,
    snr_db: FloatArray,
) -> None:
    for row in range(len(row_sounding)):
        _insert_path(records[row_sounding[row]], (aoa_deg[row], elevation_deg[row], snr_db[row]))


type _Path = tuple[float, float, float]  # aoa_deg, elevation_deg, snr_db


@jit_no_alloc
def _insert_path(record: Record, path: _Path) -> None:
    """Insert a path by its rank. Of two paths from one direction, keep the stronger."""
    index = 0
    while index < record.path_count and _get_path(record, index)[:2] != path[:2]:
        index += 1
    if index == record.path_count and index < MAX_PATHS:
        record.path_count += 1
    else:
        index = min(index, MAX_PATHS - 1)
        if not _is_stronger(path, _get_path(record, index)):
            return
    while index > 0 and _is_stronger(path, _get_path(record, index - 1)):
        _set_path(record, index, _get_path(record, index - 1))
        index -= 1
    _set_path(record, index, path)


@jit_no_alloc
def _get_path(record: Record, index: int) -> _Path:
    return record.aoa_deg[index], record.elevation_deg[index], record.snr_db[index]


@jit_no_alloc
def _set_path(record: Record, index: int, path: _Path) -> None:
    record.aoa_deg[index], record.elevation_deg[index], record.snr_db[index] = path


@jit_no_alloc
def _is_stronger(path: _Path, other: _Path) -> bool:
    """Ties go by angle, so that row order cannot matter. Paths with no SNR keep their order."""
    if math.isnan(other[2]):
        return not math.isnan(path[2])
    return path[2] > other[2] or (path[2] == other[2] and path[:2] < other[:2])
