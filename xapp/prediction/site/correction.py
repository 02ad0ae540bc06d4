"""The site model's work on the control path: log a sounding, score, and correct the forecast."""

import math
from typing import Any

from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.site import MAX_GAP_S, MIN_FORECAST_COUNT, MIN_TRACK_COUNT
from xapp.prediction.site.change import add_distance, add_gain, is_suspended, is_ue_suspended
from xapp.prediction.site.experts import apply_experts, evaluate_experts, is_precise
from xapp.prediction.site.features import (
    FEATURE_COUNT,
    MAX_LAG_S,
    compute_features,
    select_path,
    update_state,
)
from xapp.prediction.site.fusion import has_trust, score_experts
from xapp.prediction.site.memory import Memory
from xapp.prediction.site.regression import Regression
from xapp.prediction.site.state import PENDING_COUNT

_LOG_INTERVAL_S = 0.0687  # off any usual period, so that rounding never decides
_EXAMPLE_STEP_DEG = 0.2  # a stationary UE gives one example in each _EXAMPLE_INTERVAL_S
_EXAMPLE_INTERVAL_S = 0.587
_DUE_TOLERANCE_S = 0.0037
_MEAN_GAIN = 0.005


@jit_no_alloc
def has_state(forecast: Record) -> bool:
    """Return whether a FORECAST is valid and has the tracker's state."""
    total: float = forecast.aoa_deg + forecast.filtered_deg + forecast.filtered_rate_dps
    return abs(total) < math.inf


@jit_no_alloc
def is_ready(cell: Record, memory: Memory) -> bool:
    has_history: bool = (
        cell.track_count >= MIN_TRACK_COUNT and cell.forecast_count >= MIN_FORECAST_COUNT
    )
    return has_history and len(memory.examples) > 0


@jit_no_alloc
def _start_track(cell: Record, ue: Record) -> None:
    ue.track_number, ue.smoothed.sounding_count, ue.gain = cell.track_count, 0, 0.0
    ue.logged_s = ue.example_s = ue.scored_s = ue.uneventful_s = -math.inf
    for slot in range(PENDING_COUNT):
        ue.pending[slot].is_pending = False
    cell.track_count += 1


@jit_no_alloc
def _log_sounding(entry: Record, ue: Record, measurement: Record, forecast: Record) -> None:
    entry.track_number, entry.time_s = ue.track_number, measurement.time_s
    entry.aoa_deg = measurement.aoa_deg[select_path(measurement, forecast)]
    for index in range(FEATURE_COUNT):
        entry.features[index] = ue.features[index]
    entry.is_example = (
        abs(entry.aoa_deg - ue.example_deg) > _EXAMPLE_STEP_DEG
        or entry.time_s - ue.example_s > _EXAMPLE_INTERVAL_S
    )
    if entry.is_example:
        ue.example_s, ue.example_deg = entry.time_s, entry.aoa_deg


@jit_no_alloc
def _update_ue(
    cell: Record,
    ue: Record,
    log: Records,
    measurement: Record,
    forecast: Record,
    has_elevation: bool,
) -> None:
    """Score the UE's forecasts that are due, update its features, and log the sounding."""
    time_s = measurement.time_s
    if ue.smoothed.sounding_count == 0 or not 0.0 < time_s - ue.smoothed.time_s <= MAX_GAP_S:
        _start_track(cell, ue)
    for slot in range(PENDING_COUNT):
        experts = ue.pending[slot]
        if experts.is_pending and time_s > experts.due_s - _DUE_TOLERANCE_S:
            experts.is_pending = False
            add_gain(cell.detector, ue, score_experts(experts, cell.scores, measurement))
            cell.is_trusted = not is_suspended(cell.detector) and has_trust(cell.scores)
    compute_features(ue.features, ue.smoothed, measurement, forecast, has_elevation)
    update_state(ue.smoothed, measurement, forecast)
    if time_s - ue.logged_s > _LOG_INTERVAL_S and ue.track_number % cell.track_stride == 0:
        ue.logged_s = time_s
        if cell.log_length < len(log):
            _log_sounding(log[cell.log_length], ue, measurement, forecast)
            cell.log_length += 1


@jit_no_alloc
def _select_pending_slot(ue: Record, horizon_s: float) -> int:
    """Return the slot of `ue.pending` for this forecast, or -1 if it is not to be scored."""
    time_s = ue.smoothed.time_s
    if ue.logged_s == time_s and time_s - ue.scored_s > horizon_s / (PENDING_COUNT + 0.3):
        for slot in range(PENDING_COUNT):
            if not ue.pending[slot].is_pending:
                return slot
    return -1


@jit_no_alloc
def _count_forecast(cell: Record, horizon_s: float, weight: float) -> None:
    cell.forecast_count += 1
    gain = max(_MEAN_GAIN, 1.0 / cell.forecast_count)
    cell.horizon_s += gain * (horizon_s - cell.horizon_s)
    cell.weight += gain * (weight - cell.weight)
    cell.weight = cell.weight if cell.weight > 1e-9 else 0.0  # subnormal numbers are slow


@jit_no_alloc
def _correct_forecast(
    cell: Record,
    ue: Record,
    memory: Memory,
    regression: Regression,
    forecast: Record,
    horizon_s: float,
    span_s: float,
    has_elevation: bool,
    is_learning: bool,
) -> None:
    if ue.smoothed.time_s + horizon_s < ue.uneventful_s and is_precise(forecast):
        cell.forecast_count += is_learning
        return
    slot, weight = _select_pending_slot(ue, horizon_s) if is_learning else -1, 0.0
    if (slot >= 0 or cell.is_trusted) and is_ready(cell, memory) and horizon_s <= MAX_LAG_S:
        is_complete, share = evaluate_experts(
            cell, memory, regression, ue, forecast, horizon_s, span_s, is_learning, slot >= 0
        )
        if is_complete and slot >= 0:
            add_distance(cell.detector, cell.neighbours.distance2)
            cell.experts.is_pending, cell.experts.due_s = True, ue.smoothed.time_s + horizon_s
            cell.experts.horizon_s = horizon_s
            ue.pending[slot], ue.scored_s = cell.experts, ue.smoothed.time_s
        if is_complete and cell.is_trusted and not is_ue_suspended(cell.detector, ue):
            weight = apply_experts(cell, memory, forecast, horizon_s, share, has_elevation)
    if is_learning:
        _count_forecast(cell, horizon_s, weight)


@jit_no_alloc
def update_rows(
    cells: Records,
    ues: Records,
    log: Records,
    memory_fields: tuple[Any, ...],
    regression_fields: tuple[Any, ...],
    measurements: Records,
    forecasts: Records,
    horizon_s: float,
    span_s: float,
    has_elevation: bool,
    stop_log_length: int,
) -> tuple[int, int]:
    """Update with each MEASUREMENT, and correct its FORECAST in place unless `horizon_s` is NaN.

    It stops early when the log reaches `stop_log_length`. Returns the number of rows processed and
    the log's length. numba takes plain tuples in a fifth of the time of named ones.
    """
    cell, memory, regression = cells[0], Memory(*memory_fields), Regression(*regression_fields)
    for row in range(len(measurements)):
        if cell.log_length >= stop_log_length:
            return row, cell.log_length
        ue, forecast = ues[measurements[row].ue_index], forecasts[row]
        if has_state(forecast):
            _update_ue(cell, ue, log, measurements[row], forecast, has_elevation)
            if not math.isnan(horizon_s):
                _correct_forecast(
                    cell, ue, memory, regression, forecast, horizon_s, span_s, has_elevation, True
                )
    return len(measurements), cell.log_length


@jit_no_alloc
def correct_rows(
    cells: Records,
    ues: Records,
    memory: Memory,
    regression: Regression,
    ue_indices: IntArray,
    forecasts: Records,
    horizons_s: FloatArray,
    spans_s: FloatArray,
    has_elevation: bool,
    is_learning: bool,
) -> None:
    """Correct in place each UE's FORECAST for a horizon after its newest sounding."""
    for row in range(len(ue_indices)):
        ue, forecast = ues[ue_indices[row]], forecasts[row]
        if ue.smoothed.sounding_count and has_state(forecast):
            _correct_forecast(
                cells[0], ue, memory, regression, forecast,
                horizons_s[row], spans_s[row], has_elevation, is_learning,
            )  # fmt: skip
