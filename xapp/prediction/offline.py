"""A forecaster run causally over a whole table of soundings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from xapp.arrays import FloatArray, IntArray
from xapp.prediction.custom.base import CustomForecaster
from xapp.prediction.custom.per_ue import PerUeForecaster
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.names import MethodChoice
from xapp.prediction.registry import create_forecaster
from xapp.prediction.settings import PaperSettings
from xapp.radio.forecasts import FORECAST, Forecasts
from xapp.radio.measurements import Measurements

_UES_PER_BLOCK = 256  # bounds the memory for tracks, however many UEs the table has
_ROWS_PER_BLOCK = 1 << 14  # enough work to amortise a thread's overhead


def forecast_rows(
    measurements: Measurements,
    horizon_s: float,
    method: MethodChoice | type,
    paper: PaperSettings,
    *,
    clock_s: FloatArray | None = None,
    thread_count: int = 1,
) -> Forecasts:
    """Forecast each row's UE `horizon_s` after that row, without using any later row.

    The rows must be sorted by `ue_index` and then by time. A user's class receives them in order of
    `clock_s`, a time that all UEs share, which defaults to `measurements.time_s`.
    """
    forecaster = create_forecaster(method, paper)
    if isinstance(forecaster, CustomForecaster):
        clock_s = measurements.time_s if clock_s is None else clock_s
        return _forecast_in_time_order(forecaster, measurements, horizon_s, clock_s)
    records = np.empty(len(measurements), FORECAST)

    def forecast_block(rows: slice) -> bool:
        block = replace(measurements, records=measurements.records[rows].copy())
        block.records["ue_index"] -= block.ue_index[:1].copy()
        forecasts = create_forecaster(method, paper).update_and_forecast(block, horizon_s)
        records[rows] = forecasts.records
        return forecasts.has_elevation

    blocks = _split_into_blocks(measurements.ue_index.copy())
    has_elevation = forecast_block(slice(1))  # compiles in this thread, where Ctrl-C can stop it
    if len(blocks) == 1 or thread_count == 1:
        list(map(forecast_block, blocks))
    else:
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(forecast_block, blocks))
    return Forecasts(records, has_elevation)


def _split_into_blocks(ue_index: IntArray) -> list[slice]:
    """Split sorted rows into slices that each hold a few whole UEs."""
    first_ues = np.union1d(
        ue_index[::_ROWS_PER_BLOCK], np.arange(0, ue_index.max(initial=0), _UES_PER_BLOCK)
    )
    starts = np.searchsorted(ue_index, first_ues.astype(ue_index.dtype)).tolist()
    return [slice(*bounds) for bounds in pairwise([*starts, len(ue_index)])]


def _forecast_in_time_order(
    forecaster: Forecaster, measurements: Measurements, horizon_s: float, clock_s: FloatArray
) -> Forecasts:
    order = np.argsort(clock_s, kind="stable")
    is_last_row = np.diff(measurements.ue_index, append=-1) != 0
    # A batched class may learn across UEs, so each of its batches holds a single instant.
    if isinstance(forecaster, PerUeForecaster):
        starts = np.arange(0, len(order), _ROWS_PER_BLOCK)
    else:
        starts = np.flatnonzero(np.diff(clock_s[order], prepend=-np.inf))
    records, has_elevation = np.empty(len(order), FORECAST), False
    for start, stop in pairwise([*starts.tolist(), len(order)]):
        rows = order[start:stop]
        batch = replace(measurements, records=measurements.records[rows])
        forecasts = forecaster.update_and_forecast(batch, horizon_s)
        records[rows] = forecasts.records
        has_elevation |= forecasts.has_elevation
        if is_last_row[rows].any():
            forecaster.remove_ues(batch.ue_index[is_last_row[rows]])
    return Forecasts(records, has_elevation)
