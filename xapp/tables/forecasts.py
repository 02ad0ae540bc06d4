"""Forecasts for a whole table of reports."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from xapp.arrays import IntArray
from xapp.errors import InputError
from xapp.prediction.names import SITE_METHOD, MethodChoice
from xapp.prediction.offline import forecast_rows
from xapp.prediction.settings import PaperSettings
from xapp.prediction.site.offline import SiteModels
from xapp.radio.forecasts import Forecasts
from xapp.tables.limits import MAX_HORIZON_MS
from xapp.tables.reports import Reports
lazy from xapp.radio.beam_grid import BeamGrid
lazy from xapp.tables.beams import LabelledGrid

BEAM_COLUMNS = "beam", "beam_2", "beam_3"
RANK_COUNT = len(BEAM_COLUMNS)


def check_horizon(horizon_ms: float) -> None:
    if not 0 <= horizon_ms <= MAX_HORIZON_MS:
        raise InputError(f"the horizon must be 0 to {MAX_HORIZON_MS:,} ms, got {horizon_ms:g}")


def forecast_reports(
    reports: Reports,
    horizon_ms: float,
    method: MethodChoice | type,
    paper: PaperSettings,
    site_models: SiteModels | None = None,
) -> Forecasts:
    """Forecast `horizon_ms` after each sounding, in the order of `reports`.

    `site_models` learn from the soundings and correct the forecasts, if the method has one.
    """
    forecasts = forecast_rows(
        reports.measurements,
        horizon_ms / 1000,
        method,
        paper,
        clock_s=reports.time_s,
        thread_count=pl.thread_pool_size(),
    )
    if site_models is not None and method == SITE_METHOD:
        _apply_site_models(site_models, reports, forecasts, horizon_ms / 1000)
    return forecasts


def _apply_site_models(
    site_models: SiteModels, reports: Reports, forecasts: Forecasts, horizon_s: float
) -> None:
    measurements, labels = reports.measurements, reports.labels
    first_ues = np.flatnonzero(np.diff(labels.cell_index, prepend=-1))
    starts = np.searchsorted(measurements.ue_index, first_ues).tolist()
    for ue_index, bounds in zip(first_ues, pairwise([*starts, len(measurements)]), strict=True):
        rows = slice(*bounds)
        site_models.correct_forecasts(
            labels.cell[ue_index] if labels.cell else "",
            replace(measurements, records=measurements.records[rows]),
            replace(forecasts, records=forecasts.records[rows]),
            reports.time_s[rows],
            horizon_s,
        )


def rank_forecast_beams(grid: BeamGrid, reports: Reports, forecasts: Forecasts) -> IntArray:
    """Return the likeliest beams. If the method forecasts no elevation, the measured one holds."""
    elevation_deg = forecasts.elevation_deg
    if elevation_deg is None and reports.measurements.elevation_deg is not None:
        elevation_deg = reports.measurements.elevation_deg[:, 0]
    return grid.rank_beams(forecasts.aoa_deg, elevation_deg, RANK_COUNT)


def build_forecast_table(
    reports: Reports, forecasts: Forecasts, beams: LabelledGrid | None = None
) -> pl.DataFrame:
    """Return the output columns and the input's `row`, sorted by time, cell and UE."""
    ue_index = np.ascontiguousarray(reports.measurements.ue_index)
    angles = {"predicted_deg": forecasts.aoa_deg, "sigma_deg": forecasts.sigma_deg}
    if reports.measurements.has_elevation:
        elevation_deg = forecasts.records["elevation_deg"]
        angles["predicted_elevation_deg"] = np.where(forecasts.has_elevation, elevation_deg, np.nan)
    columns = [pl.Series("time_s", reports.time_s), pl.Series("ue", reports.labels.ue)[ue_index]]
    is_valid = forecasts.is_valid
    for name, values in angles.items():
        columns.append(pl.Series(name, np.where(is_valid, values, np.nan), nan_to_null=True))
    if reports.labels.cell is not None:
        columns.append(pl.Series("cell", reports.labels.cell)[ue_index])
    if beams is not None:
        ranking = rank_forecast_beams(beams.grid, reports, forecasts)
        labels = pl.Series([*beams.labels, None], dtype=pl.String)  # NO_BEAM selects the last
        for name, indices in zip(BEAM_COLUMNS, ranking.T, strict=True):
            columns.append(labels.gather(indices % len(labels)).alias(name))
    columns.append(pl.Series("row", reports.row))
    return pl.DataFrame(columns).sort("time_s", maintain_order=True)
