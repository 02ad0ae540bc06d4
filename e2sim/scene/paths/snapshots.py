"""A path table in the order in which it is played: by UE, by time, and strongest path first."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from e2sim.scene.paths.table import PathTable
from e2sim.scene.trace import find_absences
from e2sim.scene.users import MAX_UES
from xapp.arrays import BoolArray, FloatArray, IntArray
from xapp.errors import InputError

MAX_SNAPSHOT_PATHS = 64
"""A snapshot keeps this many of its strongest paths."""
_TICKS_PER_S = 1e6


@dataclass(frozen=True, slots=True)
class Snapshots:
    """UE u has the snapshots from `ue_starts[u]`, and snapshot k the rows from `row_starts[k]`."""

    table: PathTable
    labels: list[str]
    """In order of arrival."""
    ue_starts: IntArray
    row_starts: IntArray
    time_s: FloatArray
    """Of each snapshot, counted from the first."""
    ends_visit: BoolArray
    """Whether the UE leaves the cell after this snapshot."""
    omitted_row_count: int
    """The rows beyond MAX_SNAPSHOT_PATHS."""

    @property
    def median_power(self) -> float:
        """The median of |gain|² over each snapshot's strongest path, outages aside."""
        amplitude = np.abs(self.table.gain[self.row_starts[:-1]])
        return float(np.median(amplitude[amplitude > 0])) ** 2


def group_snapshots(table: PathTable, source: str, ue_limit: int | None = None) -> Snapshots:
    """Group the rows of the first `ue_limit` UEs to arrive. Repeated rows count once."""
    ticks = np.rint((table.time_s - table.time_s.min()) * _TICKS_PER_S).astype(np.int64)
    labels, ue_index = _index_ues_by_arrival(table, ticks)
    labels = labels[:ue_limit]
    if len(labels) > MAX_UES:
        raise InputError(f"{source}: {len(labels):,} UEs exceed the limit of {MAX_UES:,}")
    keys = table.elevation_deg, table.azimuth_deg, table.delay_s, -abs(table.gain), ticks, ue_index
    rows = np.lexsort(keys)
    rows = rows[_mark_run_starts(*(key[rows] for key in keys)) & (ue_index[rows] < len(labels))]
    starts_snapshot = _mark_run_starts(ticks[rows], ue_index[rows])
    rank = np.arange(len(rows)) - np.flatnonzero(starts_snapshot)[np.cumsum(starts_snapshot) - 1]
    rows, kept_rank = rows[rank < MAX_SNAPSHOT_PATHS], rank[rank < MAX_SNAPSHOT_PATHS]
    row_starts = np.flatnonzero(kept_rank == 0)
    time_s = ticks[rows[row_starts]] / _TICKS_PER_S
    ue_starts = np.searchsorted(ue_index[rows[row_starts]], np.arange(len(labels) + 1))
    ends_visit = np.ones(len(time_s), np.bool_)
    for start, stop in pairwise(ue_starts):
        if stop - start > 1:
            ends_visit[start : stop - 1] = find_absences(time_s[start:stop])
    if ends_visit.all() or not table.gain[rows].any():
        raise InputError(f"{source}: expected a UE with paths at two or more values of time_s")
    return Snapshots(
        table.select_rows(rows),
        labels,
        ue_starts,
        np.append(row_starts, len(rows)),
        time_s,
        ends_visit,
        len(rank) - len(rows),
    )


def _index_ues_by_arrival(table: PathTable, ticks: IntArray) -> tuple[list[str], IntArray]:
    """The UEs' labels in order of arrival, and each row's index among them."""
    ues, inverse = np.unique(table.ue, return_inverse=True)
    arrival_ticks = np.full(len(ues), ticks.max())
    np.minimum.at(arrival_ticks, inverse, ticks)
    order = np.argsort(arrival_ticks, kind="stable")
    return [str(ue).removesuffix(".0") for ue in ues[order].tolist()], np.argsort(order)[inverse]


def _mark_run_starts(*keys: FloatArray | IntArray) -> BoolArray:
    """True for each row that differs from the previous one in some key."""
    starts = np.ones(len(keys[0]), np.bool_)
    starts[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return starts
