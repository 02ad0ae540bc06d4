"""Validated reports, grouped into soundings."""

import logging
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from xapp.arrays import FloatArray, IntArray
from xapp.errors import InputError
from xapp.radio.measurements import Measurements
from xapp.tables.clock import PathRows, check_time_resolution, check_time_unit, unwrap_clock
from xapp.tables.csv_reader import read_table
from xapp.tables.limits import MAX_POWER_DB, MAX_TIME_S, NO_POWER_DB
from xapp.tables.soundings import collect_paths, index_soundings
from xapp.tables.table import Table, TableFormat
from xapp.tables.values import canonicalise_label
lazy from xapp.radio.beam_grid import BeamPowers

logger = logging.getLogger(__name__)

REPORTS_FORMAT = TableFormat(
    "a reports CSV",
    ("time_s", "ue", "aoa_deg"),
    ("snr_db", "elevation_deg", "cell"),
    hints=(("beam", "Beam reports need a grid, from `predict --beams`"),),
)


@dataclass(frozen=True, slots=True)
class UeLabels:
    """The labels of each UE index. Indices are sorted by cell and then by UE."""

    ue: list[str]
    cell: list[str] | None
    """None if the input has no `cell` column."""
    cell_index: IntArray
    """Counts from 0, and never decreases."""

    def format_label(self, ue_index: int) -> str:
        """Return a label that is unique among all cells: `cell/ue`, or `ue` without cells."""
        return (
            self.ue[ue_index] if self.cell is None else f"{self.cell[ue_index]}/{self.ue[ue_index]}"
        )


@dataclass(frozen=True, slots=True)
class Reports:
    """One element for each sounding, sorted by UE index and then by time."""

    measurements: Measurements
    """Each UE's `time_s` counts from its first sounding."""
    time_s: FloatArray
    """The times on the input's clock."""
    row: IntArray
    """The number of the sounding's first row in the input."""
    labels: UeLabels
    beam_powers: BeamPowers | None = None
    """The beams of each sounding, sorted by index, if the paths were estimated from them."""


def read_reports(
    path: Path, horizon_ms: float = 0.0, renames: Mapping[str, str] | None = None
) -> Reports:
    """Read a reports CSV. The arguments are those of `build_reports` and `read_table`."""
    return build_reports(read_table(path, REPORTS_FORMAT, renames), horizon_ms)


def build_reports(table: Table, horizon_ms: float = 0.0) -> Reports:
    """Validate a table of `REPORTS_FORMAT`, and group its rows into soundings.

    Row order matters only between paths of one sounding that have no SNR. Duplicate rows count
    once, and a sounding keeps its strongest paths. A long `horizon_ms` makes long steps between
    reports plausible, which would otherwise be rejected as milliseconds.
    """
    table = table.drop_empty_column("elevation_deg")
    has_elevation = "elevation_deg" in table
    if has_elevation:
        _require_elevation_for_each_ue(table)
    table = drop_missing_measurements(
        table, ["aoa_deg", "elevation_deg"][: 1 + has_elevation], "snr_db"
    )
    table.check_magnitude("aoa_deg", 90)
    table.check_magnitude("elevation_deg", 90)
    ue_index, labels = index_ues(table)
    aoa_deg, elevation_deg, snr_db = (
        table.rows[name].to_numpy() if name in table else np.full(len(ue_index), default)
        for name, default in (("aoa_deg", 0.0), ("elevation_deg", 0.0), ("snr_db", np.nan))
    )
    row, time_s = table.rows["row"].to_numpy(), table.rows["time_s"].to_numpy()
    time_s = unwrap_clock(table, PathRows(row, ue_index, time_s, aoa_deg, snr_db))
    soundings = index_soundings(ue_index, time_s)
    first_row = soundings.first_row
    if len(first_row) < len(row):
        # Simultaneous paths may share one of their two angles, so test a weighted sum of both.
        angle_deg = aoa_deg + 0.7 * elevation_deg if has_elevation else aoa_deg
        check_time_resolution(table, PathRows(row, ue_index, time_s, angle_deg, snr_db))
    records = collect_paths(soundings, ue_index, aoa_deg, elevation_deg, snr_db)
    check_time_unit(table, records["ue_index"], records["time_s"], horizon_ms / 1000)
    return Reports(Measurements(records, has_elevation), time_s[first_row], row[first_row], labels)


def drop_missing_measurements(table: Table, value_names: list[str], power_name: str) -> Table:
    """Drop rows that lack one of `value_names` or have no power, and validate the others."""
    table.require_values("time_s")
    table.check_magnitude("time_s", MAX_TIME_S)
    rows = table.rows
    if power_name in table:
        rows = rows.filter((rows[power_name] > NO_POWER_DB).fill_null(True))
    complete_rows = rows.drop_nulls(value_names)
    names = " or ".join(value_names)
    if complete_rows.is_empty():
        cause = f"; every row has an empty {names}, or no power" if len(table.rows) else ""
        raise InputError(f"{table.source}: no reports{cause}")
    if skipped_count := len(rows) - len(complete_rows):
        logger.warning(
            "%s: skipped %d of %d rows for an empty %s",
            *(table.source, skipped_count, len(table.rows), names),
        )
    table = table.replace_rows(complete_rows)
    if "ue" in table:
        table.require_values("ue")
    table.check_magnitude(power_name, MAX_POWER_DB)
    return table


def index_ues(table: Table) -> tuple[IntArray, UeLabels]:
    """Return each row's UE index, which identifies a pair of `cell` and `ue`, and their labels."""
    ue_codes, ues = _encode_labels(table, "ue")
    if "cell" not in table:
        return ue_codes, UeLabels(ues, None, np.zeros(len(ues), np.int32))
    cell_codes, cells = _encode_labels(table, "cell")
    keys = pl.Series(cell_codes.astype(np.int64) * len(ues) + ue_codes)
    unique_keys = keys.unique().sort()
    cell_index, ue_code = np.divmod(unique_keys.to_numpy(), len(ues))
    labels = UeLabels(
        [ues[code] for code in ue_code],
        [cells[code] for code in cell_index],
        cell_index.astype(np.int32),
    )
    return unique_keys.search_sorted(keys).cast(pl.Int32).to_numpy(), labels


def _encode_labels(table: Table, name: str) -> tuple[IntArray, list[str]]:
    """Return each row's index into the sorted labels. Shorter labels sort first, as numbers do."""
    if name not in table:
        return np.zeros(len(table.rows), np.int32), [""]
    column = table.rows[name].fill_null("")
    labels = sorted(column.unique(), key=lambda label: (len(label), label))
    _warn_of_similar_labels(table, name, labels)
    return column.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).to_numpy(), labels


def _warn_of_similar_labels(table: Table, name: str, labels: list[str]) -> None:
    """Labels such as `car`, `Car` and `car.` may be a typing error, or may be distinct."""
    spellings: dict[str, str] = {}
    for label in labels:
        key = canonicalise_label(unicodedata.normalize("NFKC", label).casefold().rstrip(".,;"))
        if (other := spellings.setdefault(key, label)) != label:
            logger.warning(
                "%s, column %s: %r and %r are tracked separately, although they look alike",
                *(table.source, name, other, label),
            )
            return


def _require_elevation_for_each_ue(table: Table) -> None:
    """Dropping the rows with no elevation must not drop a whole UE, such as a line array's."""
    if table.rows["elevation_deg"].has_nulls():
        keys = [name for name in ("cell", "ue") if name in table] or None
        is_absent = pl.col("elevation_deg").is_null().all()
        is_invalid = pl.col("aoa_deg").is_not_null() & (is_absent.over(keys) if keys else is_absent)
        fault = "is empty in every row of this UE, but not for other UEs"
        table.reject_rows(is_invalid, "elevation_deg", fault)
