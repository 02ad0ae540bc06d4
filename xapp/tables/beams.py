"""Beam grids and beam reports as tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from xapp.arrays import BoolArray, IntArray
from xapp.errors import InputError
from xapp.radio.beam_grid import MAX_BEAMS, BeamGrid, BeamPowers
from xapp.tables.clock import PathRows, check_time_unit, unwrap_clock
from xapp.tables.csv_reader import read_table
from xapp.tables.reports import (
    REPORTS_FORMAT,
    Reports,
    build_reports,
    drop_missing_measurements,
    index_ues,
)
from xapp.tables.soundings import index_soundings
from xapp.tables.table import Table, TableFormat
from xapp.tables.values import canonicalise_label

GRID_FORMAT = TableFormat("a beam grid CSV", ("beam", "aoa_deg"), ("elevation_deg",))
BEAM_REPORTS_FORMAT = TableFormat(
    "a beam reports CSV",
    ("time_s", "ue"),
    ("beam", "rsrp_dbm", "aoa_deg", *REPORTS_FORMAT.optional),
)
"""With a grid, reports may have either `beam` and `rsrp_dbm`, or angles."""

_MAX_CONFLICT_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class LabelledGrid:
    """A grid with the label of each beam index."""

    grid: BeamGrid
    labels: list[str]
    source: str


def read_grid(path: Path) -> LabelledGrid:
    return build_grid(read_table(path, GRID_FORMAT))


def build_grid(table: Table) -> LabelledGrid:
    """Validate a table of `GRID_FORMAT`."""
    table = table.drop_empty_column("elevation_deg")
    if not 0 < len(table.rows) <= MAX_BEAMS:
        raise InputError(
            f"{table.source}: a grid must have 1 to {MAX_BEAMS:,} beams, got {len(table.rows):,}"
        )
    angle_names = [name for name in ("aoa_deg", "elevation_deg") if name in table]
    table.require_values("beam", *angle_names)
    for name in angle_names:
        table.check_magnitude(name, 90)
    labels = table.rows["beam"].to_list()
    is_repeated = ~pl.Series(map(canonicalise_label, labels)).is_first_distinct()
    table.reject_rows(is_repeated, "beam", "appears more than once")
    grid = BeamGrid(*(table.rows[name].to_numpy() for name in angle_names))
    return LabelledGrid(grid, labels, table.source)


def build_beam_reports(table: Table, beams: LabelledGrid, horizon_ms: float = 0.0) -> Reports:
    """Validate a table of `BEAM_REPORTS_FORMAT`, and estimate the paths of each sounding."""
    if "beam" not in table or "rsrp_dbm" not in table:
        if "aoa_deg" not in table:
            missing = " or ".join(name for name in ("beam", "rsrp_dbm") if name not in table)
            raise InputError(
                f"{table.source}: no column {missing}; expected beam and rsrp_dbm, or aoa_deg"
            )
        if beams.grid.has_elevation and "elevation_deg" not in table:
            raise InputError(f"{table.source}: no column elevation_deg, which {beams.source} has")
        return build_reports(table, horizon_ms)
    table = drop_missing_measurements(table, ["beam", "rsrp_dbm"], "rsrp_dbm")
    beam_index, (ue_index, labels) = _index_beams(table, beams), index_ues(table)
    row, time_s, rsrp_dbm = (table.rows[name].to_numpy() for name in ("row", "time_s", "rsrp_dbm"))
    if not _is_grouped_by_beam(ue_index, beam_index):  # if it is, the time restarts for each beam
        aoa_deg = np.degrees(np.arcsin(beams.grid.records["sine"][:, 0]))[beam_index]
        time_s = unwrap_clock(table, PathRows(row, ue_index, time_s, aoa_deg, rsrp_dbm))
    soundings = index_soundings(ue_index, time_s)
    first_row, keys = soundings.first_row, soundings.row_sounding * MAX_BEAMS + beam_index
    order = np.argsort(keys, kind="stable")
    keys, rsrp_dbm = keys[order], rsrp_dbm[order]
    is_first = np.r_[True, np.diff(keys) != 0]
    _check_conflicts(table, row[order], ~is_first & np.r_[False, np.diff(rsrp_dbm) != 0])
    keys, rsrp_dbm = keys[is_first], np.maximum.reduceat(rsrp_dbm, np.flatnonzero(is_first))
    offsets = np.searchsorted(keys, np.arange(len(first_row) + 1) * MAX_BEAMS)
    powers = BeamPowers(offsets, keys % MAX_BEAMS, rsrp_dbm)
    check_time_unit(table, ue_index[first_row], soundings.elapsed_s, horizon_ms / 1000)
    measurements = beams.grid.estimate_measurements(
        ue_index[first_row], soundings.elapsed_s, powers
    )
    return Reports(measurements, time_s[first_row], row[first_row], labels, powers)


def _index_beams(table: Table, beams: LabelledGrid) -> IntArray:
    indices = {canonicalise_label(label): index for index, label in enumerate(beams.labels)}
    labels = table.rows["beam"].unique()
    beam_index = table.rows["beam"].replace_strict(
        labels, [indices.get(canonicalise_label(label), -1) for label in labels]
    )
    fault = f"is not in {beams.source}, which has {beams.labels[0]} to {beams.labels[-1]}"
    table.reject_rows(beam_index < 0, "beam", fault)
    return beam_index.cast(pl.Int64).to_numpy()


def _is_grouped_by_beam(ue_index: IntArray, beam_index: IntArray) -> bool:
    """Return whether each UE's rows of one beam are consecutive, as after `DataFrame.melt`."""
    rows = pl.DataFrame({"ue": ue_index, "beam": beam_index})
    run_count = rows.group_by("ue").agg((pl.col("beam").diff() != 0).sum() + 1)["beam"].sum()
    return run_count == rows.n_unique()


def _check_conflicts(table: Table, row: IntArray, is_conflict: BoolArray) -> None:
    """Reject frequent beams with two powers at one time. Of a rare pair, the stronger is kept."""
    if is_conflict.mean() > _MAX_CONFLICT_SHARE:
        raise table.create_error(
            int(row[is_conflict].min()),
            "time_s",
            "this UE's beam already has another rsrp_dbm at this time. The times may have been "
            "rounded, the clock may have restarted, or a cell column may be missing",
        )
