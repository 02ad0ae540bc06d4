"""DE-ACSW-R as printed, its components alone, and the baseline that the paper compares it with.

All of them use only the strongest path, and treat each cone angle separately, except that a jump in
either clears both windows. The SVR's unit of time is the window's mean interval.
"""

import math
from typing import NamedTuple

import numpy as np

from xapp.arrays import Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.compiled import CompiledForecaster, get_angle_deg, has_track
from xapp.prediction.paper.curvature import adapt_width, load_window
from xapp.prediction.paper.fusion import compute_line_weight, fuse_forecasts
from xapp.prediction.paper.svr import SVR_MODEL, SVR_SOLVER, evaluate_svr, fit_svr
from xapp.prediction.settings import MAX_WINDOW, PaperSettings
from xapp.prediction.trajectory import (
    HORIZONTAL,
    clip_angle,
    compute_half_span_s,
    set_invalid,
    set_trajectory,
)
from xapp.prediction.wlr import WINDOW, fit_line, get_ring_index, push_sample
from xapp.radio.measurements import Measurements

NO_LINE, LAST_SAMPLE, ORDINARY_LINE, WEIGHTED_LINE = range(4)


class PaperVariant(NamedTuple):
    """The components of the paper that a method uses."""

    line_kind: int
    """WEIGHTED_LINE is the O-RU's WLR where it is reported, and the same fit otherwise."""
    uses_svr: bool
    is_adaptive: bool
    """Whether it clusters at jumps, adapts the kernel's width and fuses by dominance."""


PAPER_VARIANTS = {
    "paper": PaperVariant(WEIGHTED_LINE, uses_svr=True, is_adaptive=True),
    "baseline": PaperVariant(ORDINARY_LINE, uses_svr=True, is_adaptive=False),
    "hold": PaperVariant(LAST_SAMPLE, uses_svr=False, is_adaptive=False),
    "lr": PaperVariant(ORDINARY_LINE, uses_svr=False, is_adaptive=False),
    "wlr": PaperVariant(WEIGHTED_LINE, uses_svr=False, is_adaptive=True),
    "svr": PaperVariant(NO_LINE, uses_svr=True, is_adaptive=True),
}

_SETTINGS = np.dtype(
    [(name, np.bool_) for name in ("uses_svr", "is_adaptive", "out_of_sample")]
    + [(name, np.int64) for name in ("line_kind", "window", "svr_window")]
    + [(name, np.float64) for name in ("gamma", "jump_deg", "alpha", "beta", "c", "epsilon_deg")]
    + [(name, np.float64) for name in ("snr_weight", "selection_margin_deg2")],
    align=True,
)

_TRACK = np.dtype(
    [
        ("is_active", np.bool_),
        ("time_s", np.float64),  # of the newest sample
        ("pending_s", np.float64),  # the time of the one forecast that awaits scoring
        ("scored_horizon_s", np.float64),  # the horizon that `error_deg2` applies to
        ("scored_count", np.float64),
    ],
    align=True,
)

_AXIS = np.dtype(
    [
        ("line_deg", np.float64),  # at the newest sample
        ("line_dps", np.float64),
        ("line_weight", np.float64),  # in the fused forecast
        ("pending_deg", np.float64),
        ("pending_dps", np.float64),
        ("error_deg2", np.float64),  # the mean square of recent forecast errors
        ("window", WINDOW),
        ("model", SVR_MODEL),  # x is in seconds from the newest sample, and y in degrees from it
        ("line_error_deg2", np.float64, (MAX_WINDOW,)),  # of each sample, from the fit before it
        ("svr_error_deg2", np.float64, (MAX_WINDOW,)),
    ],
    align=True,
)

_UNSCORED_SIGMA_DEG = 1.0
_SCORE_MEMORY_SAMPLES = 10.0


@jit_no_alloc
def _score_pending_forecast(track: Record, axes: Records, measurement: Record) -> None:
    track.scored_count = min(track.scored_count + 1.0, _SCORE_MEMORY_SAMPLES)
    for axis in range(len(axes)):
        state = axes[axis]
        forecast_deg = state.pending_deg + state.pending_dps * (
            measurement.time_s - track.pending_s
        )
        error_deg = clip_angle(forecast_deg) - get_angle_deg(measurement, axis, 0)
        state.error_deg2 += (error_deg**2 - state.error_deg2) / track.scored_count


@jit_no_alloc
def _record_validation_errors(state: Record, interval_s: float, angle_deg: float) -> None:
    """Store the error of both fits on a sample that they have not been fitted to."""
    window, index = state.window, get_ring_index(state.window, -1)
    svr_deg = window.aoa_deg[window.newest_index] + evaluate_svr(state.model, interval_s)
    state.line_error_deg2[index] = (state.line_deg + state.line_dps * interval_s - angle_deg) ** 2
    state.svr_error_deg2[index] = (svr_deg - angle_deg) ** 2


@jit_no_alloc
def _compute_validation_mse(state: Record, length: int) -> tuple[float, float]:
    """Return the out-of-sample MSE of the line and of the SVR in the current cluster."""
    sample_count = min(state.window.sample_count - 1, length)
    line_mse = svr_mse = 0.0
    for age in range(sample_count):
        index = get_ring_index(state.window, age)
        line_mse += state.line_error_deg2[index] / sample_count
        svr_mse += state.svr_error_deg2[index] / sample_count
    return line_mse, svr_mse


@jit_no_alloc
def _fit_models(
    state: Record, measurement: Record, has_wlr: bool, solver: Record, settings: Record
) -> None:
    if settings.line_kind != WEIGHTED_LINE:
        length = settings.window if settings.line_kind == ORDINARY_LINE else 1
        line = fit_line(state.window, length, 0.0)
    elif has_wlr:
        line = measurement.wlr_deg, measurement.wlr_rate_dps, measurement.wlr_mse_deg2
    else:
        line = fit_line(state.window, settings.window, settings.gamma)
    state.line_deg, state.line_dps, line_mse = line
    if not settings.uses_svr:
        return
    load_window(state.model, solver, state.window, settings.svr_window)
    adapt_width(state.model, solver, settings.alpha, settings.beta if settings.is_adaptive else 0.0)
    svr_mse = fit_svr(state.model, solver, settings.c, settings.epsilon_deg)
    if settings.out_of_sample:
        line_mse, svr_mse = _compute_validation_mse(state, settings.window)
    if abs(line_mse - svr_mse) >= settings.selection_margin_deg2:
        state.line_weight = 1.0 if line_mse <= svr_mse else 0.0
    else:
        snr_db = measurement.snr_db[0]
        state.line_weight = compute_line_weight(line_mse, svr_mse, snr_db, settings.snr_weight)


@jit_no_alloc
def _push_samples(track: Record, axes: Records, measurement: Record, settings: Record) -> None:
    is_jump = False
    for axis in range(len(axes)):
        state, angle_deg = axes[axis], get_angle_deg(measurement, axis, 0)
        if track.is_active and settings.out_of_sample:
            _record_validation_errors(state, measurement.time_s - track.time_s, angle_deg)
        jump_deg = settings.jump_deg if settings.is_adaptive else math.inf
        is_jump |= push_sample(state.window, measurement.time_s, angle_deg, jump_deg)
    if is_jump:
        for axis in range(len(axes)):
            axes[axis].window.sample_count = 1


@jit_no_alloc
def _extrapolate_angle(state: Record, ahead_s: float, settings: Record) -> float:
    line_deg: float = state.line_deg + state.line_dps * ahead_s
    if not settings.uses_svr:
        return line_deg
    last_deg = state.window.aoa_deg[state.window.newest_index]
    svr_deg: float = last_deg + evaluate_svr(state.model, ahead_s)
    if settings.line_kind == NO_LINE:
        return svr_deg
    if settings.is_adaptive:
        return fuse_forecasts(line_deg, svr_deg, state.line_weight, last_deg)
    return 0.5 * (line_deg + svr_deg)


@jit_no_alloc
def _forecast_track(
    track: Record, axes: Records, forecast: Record, ahead_s: float, span_s: float, settings: Record
) -> None:
    half_span_s = compute_half_span_s(span_s)
    for axis in range(len(axes)):
        state, sigma_deg = axes[axis], _UNSCORED_SIGMA_DEG
        if track.scored_count:
            sigma_deg = math.sqrt(state.error_deg2) * max(1.0, ahead_s / track.scored_horizon_s)
        points = (
            _extrapolate_angle(state, ahead_s - half_span_s, settings),
            _extrapolate_angle(state, ahead_s, settings),
            _extrapolate_angle(state, ahead_s + half_span_s, settings),
        )
        set_trajectory(forecast, axis, points, half_span_s, sigma_deg)
    forecast.filtered_deg = axes[HORIZONTAL].line_deg
    forecast.filtered_rate_dps = axes[HORIZONTAL].line_dps


@jit_no_alloc
def _set_pending_forecast(track: Record, axes: Records, forecast: Record, time_s: float) -> None:
    track.pending_s = time_s
    for axis in range(len(axes)):
        is_horizontal, state = axis == HORIZONTAL, axes[axis]
        state.pending_deg = forecast.aoa_deg if is_horizontal else forecast.elevation_deg
        state.pending_dps = forecast.rate_dps if is_horizontal else forecast.elevation_rate_dps


@jit_no_alloc
def _update_batch(
    tracks: Records,
    all_axes: Records,
    measurements: Records,
    has_wlr: bool,
    forecasts: Records,
    solvers: Records,
    settings_array: Records,
    horizon_s: float,
    span_s: float,
) -> None:
    settings = settings_array[0]
    for row in range(len(measurements)):
        measurement = measurements[row]
        track, axes = tracks[measurement.ue_index], all_axes[measurement.ue_index]
        is_due = not track.is_active or measurement.time_s >= track.pending_s - 1e-6
        if is_due and track.is_active:
            _score_pending_forecast(track, axes, measurement)
        _push_samples(track, axes, measurement, settings)
        track.scored_horizon_s = max(horizon_s, measurement.time_s - track.time_s, 1e-9)
        track.is_active, track.time_s = True, measurement.time_s
        for axis in range(len(axes)):
            uses_wlr = has_wlr and axis == HORIZONTAL
            _fit_models(axes[axis], measurement, uses_wlr, solvers[0], settings)
        _forecast_track(track, axes, forecasts[row], horizon_s, span_s, settings)
        if is_due:
            _set_pending_forecast(track, axes, forecasts[row], measurement.time_s + horizon_s)


@jit_no_alloc
def _forecast_batch(
    tracks: Records, all_axes: Records, queries: Records, forecasts: Records, settings: Records
) -> None:
    for row in range(len(queries)):
        query = queries[row]
        if has_track(tracks, query.ue_index):
            track, axes = tracks[query.ue_index], all_axes[query.ue_index]
            ahead_s = query.time_s - track.time_s
            _forecast_track(track, axes, forecasts[row], ahead_s, query.span_s, settings[0])
        else:
            set_invalid(forecasts[row])


class PaperForecaster(CompiledForecaster):
    """One of the paper's methods. Its standard deviation is the RMS of its recent errors."""

    def __init__(self, variant: PaperVariant, settings: PaperSettings) -> None:
        super().__init__(_TRACK, _AXIS)
        values = settings.model_dump() | variant._asdict()
        values["svr_window"] = settings.svr_window or settings.window
        if settings.selection_margin_deg2 is None:
            values["selection_margin_deg2"] = math.inf
        row = tuple(values[name] for name in _SETTINGS.names or ())
        self._settings = np.array([row], _SETTINGS)
        self._solver = np.zeros(1, SVR_SOLVER)

    def _update_batch(
        self, measurements: Measurements, forecasts: Records, horizon_s: float, span_s: float
    ) -> None:
        _update_batch(
            self._tracks, self._axes, measurements.records, measurements.has_wlr, forecasts,
            self._solver, self._settings, horizon_s, span_s,
        )  # fmt: skip

    def _forecast_batch(self, queries: Records, forecasts: Records) -> None:
        _forecast_batch(self._tracks, self._axes, queries, forecasts, self._settings)
