"""Forecasts for a whole table: a DataFrame or arrays in, the same type of table out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import polars as pl

from xapp.api.method import select_site_models, validate_method
from xapp.prediction.names import DEFAULT_METHOD
from xapp.prediction.site.offline import SiteModels
from xapp.tables.forecasts import (
    BEAM_COLUMNS,
    build_forecast_table,
    check_horizon,
    forecast_reports,
)
from xapp.tables.frames import convert_frame
from xapp.tables.reports import REPORTS_FORMAT, build_reports
from xapp.tables.table import TableFormat
lazy from xapp.api.grid import convert_grid
lazy from xapp.tables.beams import BEAM_REPORTS_FORMAT, build_beam_reports


def forecast[Frame](
    reports: Frame,
    horizon_ms: float,
    method: str | type = DEFAULT_METHOD,
    paper: Mapping[str, float] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    beams: object = None,
    site_model: SiteModels | bool = True,
) -> Frame:
    """Forecast each UE's angle `horizon_ms` after each of its reports, from the reports so far.

    `reports` is a pandas or polars DataFrame, or a dict of arrays, with the columns of a reports
    CSV, of which `ue` is optional. `columns` maps our column names to others, as in
    `{"time_ms": "stamp"}`. `method` is a built-in name, `module:Class` or a class. `paper`
    overrides the paper's parameters, as in `{"window": 10}`. `beams` is a table of a beam
    grid, with which `reports` may have `beam` and `rsrp_dbm` in place of angles. `site_model`
    is False for none, or a `SiteModels` that keeps what it learns here.

    The result is the same type of table, with the columns of `beam-xapp predict`. Invalid input
    raises `InputError`, a `ValueError`, whose row numbers count from 0.
    """
    check_horizon(horizon_ms)
    method_choice, paper_settings = validate_method(method, paper, "forecast")
    grid, beam_labels = (None, []) if beams is None else convert_grid(beams)
    table_format = _make_ue_optional(BEAM_REPORTS_FORMAT if grid else REPORTS_FORMAT)
    table, arrays = convert_frame(reports, table_format, "reports", columns)
    soundings = (
        build_beam_reports(table, grid, horizon_ms) if grid else build_reports(table, horizon_ms)
    )
    site_models = select_site_models(site_model)
    forecasts = forecast_reports(soundings, horizon_ms, method_choice, paper_settings, site_models)
    result = build_forecast_table(soundings, forecasts, grid)
    rows, output = result["row"].to_numpy(), {}
    for column in result.drop("row"):
        if grid and column.name in BEAM_COLUMNS:
            indices = column.cast(pl.Enum(grid.labels)).to_physical().fill_null(len(beam_labels))
            labels = [*beam_labels, None] if column.has_nulls() else beam_labels
            output[column.name] = np.array(labels)[indices.to_numpy()]
        elif column.name not in ("ue", "cell"):
            output[column.name] = column.to_numpy(writable=True)
        elif column.name in arrays:  # labels keep their type
            output[column.name] = arrays[column.name][rows]
    return cast(Frame, output if isinstance(reports, Mapping) else cast(Any, type(reports))(output))


def _make_ue_optional(table_format: TableFormat) -> TableFormat:
    required = tuple(name for name in table_format.required if name != "ue")
    return replace(table_format, required=required, optional=("ue", *table_format.optional))
