"""The classical baseline: a robust interacting-multiple-model tracker of the strongest path.

It rejects a sample outside its gate, and restarts when later samples confirm a jump.
"""

import math
from pathlib import Path

import numpy as np

from xapp.arrays import Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.compiled import CompiledForecaster, get_angle_deg, has_track
from xapp.prediction.kalman.bank import (
    BANK,
    compute_mean_state,
    forecast_moments,
    forecast_points,
    initialise_bank,
    update_bank,
)
from xapp.prediction.kalman.motion_models import ANGLE, RATE
from xapp.prediction.kalman.noise import NOISE, detect_excess_noise, update_noise
from xapp.prediction.parameter_file import load_parameters
from xapp.prediction.trajectory import HORIZONTAL, compute_half_span_s, set_invalid, set_trajectory
from xapp.radio.measurements import Measurements

IMM_PARAMETER_FILE = Path(__file__).with_name("imm.toml")

_TRACK = np.dtype([("is_active", np.bool_), ("rejected_count", np.int64)], align=True)
_AXIS = np.dtype([("rejected_deg", np.float64), ("noise", NOISE), ("bank", BANK)], align=True)


@jit_no_alloc
def _compute_variance(state: Record, parameters: Record) -> float:
    variance: float = parameters.gate.nominal_sigma_deg**2 * math.exp(state.noise.log_scale)
    return variance


@jit_no_alloc
def _apply_gates(axes: Records, parameters: Record, measurement: Record) -> tuple[bool, bool]:
    """Return whether the sample is near the forecast, and whether near the last rejected sample."""
    is_inlier = is_consistent = True
    for axis in range(len(axes)):
        state, angle_deg = axes[axis], get_angle_deg(measurement, axis, 0)
        moments = forecast_moments(state.bank, parameters.bank, measurement.time_s)
        expected_deg, variance = moments[:2]
        sigma_deg = math.sqrt(variance + _compute_variance(state, parameters))
        gate_deg = parameters.gate.margin_deg + parameters.gate.sigmas * sigma_deg
        is_inlier &= abs(angle_deg - expected_deg) <= gate_deg
        is_consistent &= abs(angle_deg - state.rejected_deg) <= gate_deg
    return is_inlier, is_consistent


@jit_no_alloc
def _update_track(track: Record, axes: Records, parameters: Record, measurement: Record) -> None:
    time_s, is_inlier = measurement.time_s, False
    if track.is_active and time_s - axes[HORIZONTAL].bank.time_s <= parameters.gate.max_gap_s:
        is_inlier, is_consistent = _apply_gates(axes, parameters, measurement)
        if not is_inlier:
            track.rejected_count = track.rejected_count + 1 if is_consistent else 1
            for axis in range(len(axes)):
                axes[axis].rejected_deg = get_angle_deg(measurement, axis, 0)
            if track.rejected_count < parameters.gate.confirmation_samples:
                return
    track.is_active, track.rejected_count = True, 0
    for axis in range(len(axes)):
        state, angle_deg = axes[axis], get_angle_deg(measurement, axis, 0)
        bank, variance = state.bank, _compute_variance(state, parameters)
        if is_inlier:
            score, information = update_bank(bank, parameters.bank, time_s, angle_deg, variance)
            update_noise(state.noise, parameters.noise, score, information)
            detect_excess_noise(state.noise, parameters.noise, time_s, angle_deg, variance)
        else:
            initialise_bank(bank, parameters.bank, time_s, angle_deg, variance, 0.0)


@jit_no_alloc
def _forecast_track(
    axes: Records, parameters: Record, forecast: Record, time_s: float, span_s: float
) -> None:
    half_span_s = compute_half_span_s(span_s)
    for axis in range(len(axes)):
        points, variance = forecast_points(axes[axis].bank, parameters.bank, time_s, half_span_s)
        set_trajectory(forecast, axis, points, half_span_s, math.sqrt(variance))
    forecast.filtered_deg = compute_mean_state(axes[HORIZONTAL].bank, ANGLE)
    forecast.filtered_rate_dps = compute_mean_state(axes[HORIZONTAL].bank, RATE)


@jit_no_alloc
def _update_batch(
    tracks: Records,
    all_axes: Records,
    measurements: Records,
    forecasts: Records,
    parameters: Records,
    horizon_s: float,
    span_s: float,
) -> None:
    for row in range(len(measurements)):
        measurement = measurements[row]
        axes = all_axes[measurement.ue_index]
        _update_track(tracks[measurement.ue_index], axes, parameters[0], measurement)
        _forecast_track(axes, parameters[0], forecasts[row], measurement.time_s + horizon_s, span_s)


@jit_no_alloc
def _forecast_batch(
    tracks: Records, all_axes: Records, queries: Records, forecasts: Records, parameters: Records
) -> None:
    for row in range(len(queries)):
        query = queries[row]
        if has_track(tracks, query.ue_index):
            axes = all_axes[query.ue_index]
            _forecast_track(axes, parameters[0], forecasts[row], query.time_s, query.span_s)
        else:
            set_invalid(forecasts[row])


class ImmForecaster(CompiledForecaster):
    """Estimates each track's noise, like `adaptive`, but uses neither the SNR nor other paths."""

    correctable = True

    def __init__(self) -> None:
        super().__init__(_TRACK, _AXIS)
        self._parameters = load_parameters(IMM_PARAMETER_FILE)

    def _update_batch(
        self, measurements: Measurements, forecasts: Records, horizon_s: float, span_s: float
    ) -> None:
        _update_batch(
            self._tracks, self._axes, measurements.records, forecasts,
            self._parameters, horizon_s, span_s,
        )  # fmt: skip

    def _forecast_batch(self, queries: Records, forecasts: Records) -> None:
        _forecast_batch(self._tracks, self._axes, queries, forecasts, self._parameters)
