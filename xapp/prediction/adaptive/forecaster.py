"""The update and forecast steps of `adaptive`."""

import math
from pathlib import Path

import numpy as np

from xapp.arrays import Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.adaptive.association import TRACKED_PATHS, predict_paths, update_paths
from xapp.prediction.adaptive.axis import (
    AXIS,
    refine_path_prediction,
    restart_bank,
    update_selected_axis,
)
from xapp.prediction.adaptive.clock import (
    CLOCK,
    MAX_GAP_S,
    advance_clock,
    convert_to_filter_time,
    initialise_clock,
)
from xapp.prediction.adaptive.paths import PATH
from xapp.prediction.adaptive.peaks import NO_INDEX, SOUNDING_PEAKS, load_peaks
from xapp.prediction.adaptive.quantisation import (
    compute_quantisation_variances,
    is_repeat_plausible,
    update_quantisation,
)
from xapp.prediction.adaptive.selection import (
    FADING,
    compute_present_weight,
    select_path,
    update_fading,
)
from xapp.prediction.compiled import CompiledForecaster, get_angle_deg, has_track
from xapp.prediction.kalman.bank import compute_mean_state, forecast_points
from xapp.prediction.kalman.motion_models import RATE
from xapp.prediction.kalman.noise import detect_excess_noise, reset_differences
from xapp.prediction.parameter_file import load_parameters
from xapp.prediction.trajectory import HORIZONTAL, compute_half_span_s, set_invalid, set_trajectory
from xapp.radio.measurements import MAX_PATHS, Measurements

PARAMETER_FILE = Path(__file__).with_name("parameters.toml")

_TRACK = np.dtype(
    [
        ("is_active", np.bool_),
        ("selected_index", np.int64),  # of the path that is forecast
        ("held_s", np.float64),  # for how long a logger has repeated its last value, in filter time
        ("clock", CLOCK),
        ("fading", FADING),
        ("paths", PATH, (TRACKED_PATHS,)),
    ],
    align=True,
)
_SCRATCH = np.dtype(
    [("sounding", SOUNDING_PEAKS), ("densities", np.float64, (TRACKED_PATHS, MAX_PATHS))],
    align=True,
)

_REPLAY_SAMPLE_COUNT = 12
_MIN_REFINED_INTERVAL_S = 0.1  # below this, the path's own filter predicts as well as the bank
_UNKNOWN_SIGMA_DEG = 45.0


@jit_no_alloc
def _classify_repeats(
    track: Record, axes: Records, parameters: Record, measurement: Record
) -> bool:
    """Update each axis's quantisation. Return whether the sounding is a logger's held value."""
    is_repeat, has_changed, has_steps = True, False, False
    for axis in range(len(axes)):
        state, angle_deg = axes[axis], get_angle_deg(measurement, axis, 0)
        quantisation = state.quantisation
        if track.is_active:
            update_quantisation(quantisation, angle_deg)
        quantisation.last_deg = angle_deg
        variances = compute_quantisation_variances(quantisation, parameters.quantisation)
        state.quantisation_variance, state.quantisation_bias = variances
        is_repeat &= quantisation.repeat_count > 0
        has_changed |= quantisation.step_deg > 0
        has_steps |= is_repeat_plausible(quantisation)
    return is_repeat and has_changed and not has_steps


@jit_no_alloc
def _advance_track(track: Record, axes: Records, measurement: Record) -> float:
    """Advance the clock, delete the paths if they are obsolete, and return the time step."""
    clock = track.clock
    if not track.is_active:
        track.is_active = True
        initialise_clock(clock, measurement.time_s, measurement.aoa_deg[0])
        return 0.0
    was_stamped_on_arrival = clock.is_stamped_on_arrival
    interval_s, must_restart = advance_clock(clock, measurement.time_s, measurement.aoa_deg[0])
    if must_restart:
        for i in range(TRACKED_PATHS):
            track.paths[i].sample_count = 0
    if clock.is_stamped_on_arrival and not was_stamped_on_arrival:
        for axis in range(len(axes)):  # the timing errors so far were attributed to noise
            axes[axis].noise.information = 0.0
    return interval_s


@jit_no_alloc
def _update_track(
    track: Record,
    axes: Records,
    parameters: Record,
    measurement: Record,
    scratch: Record,
    horizon_s: float,
) -> None:
    clock, sounding, previous_index = track.clock, scratch.sounding, track.selected_index
    track.held_s = 0.0
    if _classify_repeats(track, axes, parameters, measurement):
        track.held_s = (measurement.time_s - clock.stamp_s) * clock.time_scale
        return
    sounding.interval_s = _advance_track(track, axes, measurement)
    sounding.time_s, horizon_s = clock.filter_s, horizon_s * clock.time_scale
    load_peaks(sounding, parameters.peaks, measurement, axes)
    predict_paths(track.paths, previous_index, sounding, parameters.paths)
    path = track.paths[previous_index]
    if sounding.interval_s > _MIN_REFINED_INTERVAL_S and path.sample_count > 2:
        for axis in range(len(axes)):
            refine_path_prediction(axes[axis].bank, parameters, path, axis, sounding.time_s)
    sounding.present_weight = compute_present_weight(track.fading, parameters.selection)
    update_paths(track.paths, previous_index, sounding, scratch.densities, parameters)
    update_fading(track.fading, track.paths, parameters, sounding.time_s, horizon_s)
    track.selected_index = select_path(
        track.paths, previous_index, sounding.present_weight, parameters, horizon_s
    )
    path = track.paths[track.selected_index]
    for axis in range(len(axes)):
        state, angle_deg = axes[axis], path.history_deg[axis, path.newest_index]
        variance = path.history_variance[axis, path.newest_index]
        if track.selected_index != previous_index:
            reset_differences(state.noise)
        if path.peak_index != NO_INDEX:
            detect_excess_noise(state.noise, parameters.noise, sounding.time_s, angle_deg, variance)
        if track.selected_index != previous_index or path.sample_count <= 2:
            restart_bank(state.bank, parameters, path, axis, _REPLAY_SAMPLE_COUNT)
        elif path.peak_index != NO_INDEX:
            update_selected_axis(state, parameters, path, axis, sounding.interval_s)


@jit_no_alloc
def _compute_sigma_deg(
    state: Record, parameters: Record, bank_variance: float, sample_variance: float, ahead_s: float
) -> float:
    """Return the calibrated σ, including the measurement error that averaging does not remove."""
    long_weight = abs(ahead_s) / (abs(ahead_s) + parameters.crossover_s)
    gain = parameters.short_gain + long_weight * (parameters.long_gain - parameters.short_gain)
    noise_variance = max(sample_variance - state.quantisation_variance, 0.0)
    bias = parameters.correlated_noise_fraction * noise_variance + state.quantisation_bias
    return math.sqrt(gain * bank_variance + bias)


@jit_no_alloc
def _forecast_track(
    track: Record, axes: Records, parameters: Record, forecast: Record, time_s: float, span_s: float
) -> None:
    path, clock, half_span_s = (
        track.paths[track.selected_index],
        track.clock,
        compute_half_span_s(span_s),
    )
    filter_s, filter_half_span_s = (
        convert_to_filter_time(clock, time_s),
        half_span_s * clock.time_scale,
    )
    for axis in range(len(axes)):
        state, bank = axes[axis], axes[axis].bank
        points, variance = forecast_points(bank, parameters.bank, filter_s, filter_half_span_s)
        sample_variance, ahead_s = (
            path.history_variance[axis, path.newest_index],
            filter_s - bank.time_s,
        )
        sigma_deg = _compute_sigma_deg(state, parameters.sigma, variance, sample_variance, ahead_s)
        held_deg = state.quantisation.last_deg
        if track.held_s > MAX_GAP_S:
            points, sigma_deg = (held_deg, held_deg, held_deg), _UNKNOWN_SIGMA_DEG
        elif track.held_s > 0.0:  # the UE may have stopped instead
            sigma_deg = math.hypot(sigma_deg, 0.5 * (points[1] - held_deg))
        set_trajectory(forecast, axis, points, half_span_s, sigma_deg)
    forecast.filtered_deg = path.angle_deg[HORIZONTAL]
    forecast.filtered_rate_dps = compute_mean_state(axes[HORIZONTAL].bank, RATE) * clock.time_scale


@jit_no_alloc
def _update_batch(
    tracks: Records,
    all_axes: Records,
    measurements: Records,
    forecasts: Records,
    scratch: Records,
    parameters: Records,
    horizon_s: float,
    span_s: float,
) -> None:
    for row in range(len(measurements)):
        measurement = measurements[row]
        track, axes = tracks[measurement.ue_index], all_axes[measurement.ue_index]
        _update_track(track, axes, parameters[0], measurement, scratch[0], horizon_s)
        time_s = measurement.time_s + horizon_s
        _forecast_track(track, axes, parameters[0], forecasts[row], time_s, span_s)


@jit_no_alloc
def _forecast_batch(
    tracks: Records, all_axes: Records, queries: Records, forecasts: Records, parameters: Records
) -> None:
    for row in range(len(queries)):
        query = queries[row]
        if has_track(tracks, query.ue_index):
            track, axes = tracks[query.ue_index], all_axes[query.ue_index]
            _forecast_track(track, axes, parameters[0], forecasts[row], query.time_s, query.span_s)
        else:
            set_invalid(forecasts[row])


class AdaptiveForecaster(CompiledForecaster):
    """Estimates each track's noise, fading and motion, so it needs no settings."""

    correctable = True

    def __init__(self, parameters: Records | None = None) -> None:
        """`parameters` is a result of `pack_parameters`, for the fitter and the ablation."""
        super().__init__(_TRACK, AXIS)
        self._parameters = load_parameters(PARAMETER_FILE) if parameters is None else parameters
        self._scratch = np.zeros(1, _SCRATCH)

    def _update_batch(
        self, measurements: Measurements, forecasts: Records, horizon_s: float, span_s: float
    ) -> None:
        _update_batch(
            self._tracks, self._axes, measurements.records, forecasts,
            self._scratch, self._parameters, horizon_s, span_s,
        )  # fmt: skip

    def _forecast_batch(self, queries: Records, forecasts: Records) -> None:
        _forecast_batch(self._tracks, self._axes, queries, forecasts, self._parameters)
