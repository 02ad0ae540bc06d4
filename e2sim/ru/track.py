"""The O-RU's state for one UE, and the kernels that steer from it."""

import math
from enum import IntEnum

import numpy as np

from e2sim.ru.batches import BEAM_CONTROL
from e2sim.ru.correction import CORRECTION, evaluate_corrected_trajectory, evaluate_trajectory
from e2sim.ru.line_filter import predict_variance
from e2sim.ru.path_tracker import PATH_SELECTION, TRACKER_PARAMETERS, extrapolate_track
from e2sim.ru.resolution import APERTURE, compute_beamwidth_deg
from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.wlr import WINDOW
from xapp.radio.measurements import MAX_PATHS

CLOCK_TOLERANCE_S = 1e-6
STORED_SOUNDING_COUNT = 8
"""A late control is corrected by at most this many of the newest soundings."""


class SteeringSource(IntEnum):
    """The source of a beam's direction."""

    NONE = 0  # no path has been detected yet
    CONTROL = 1
    CORRECTED = 2  # a control, corrected by newer soundings
    WLR = 3  # no control, or an expired one
    JUMP = 4  # the WLR or the tracker, because the control is older than a confirmed jump
    TRACKER = 5  # no control, or an expired one
    STRONGER_PATH = 6  # a `PathOverride`


class PathOverride(IntEnum):
    """What replaces a valid control that is expected to deliver less power."""

    NONE = 0
    TRACKER = 1
    HOLD = 2  # the strongest path of the newest sounding


STEERING_PARAMETERS = np.dtype(
    [("aperture", APERTURE), ("tracker", TRACKER_PARAMETERS)]
    + [(name, "i8") for name in ("window", "correct", "adapt", "use_tracker")]
    + [(name, "f8") for name in ("period_s", "gamma", "cluster_deg", "jump_deg", "residual_deg")]
    + [("min_confidence", "f8")]
)
"""The settings that all tracks share."""

STORED_SOUNDING = np.dtype(
    [
        ("time_s", "f8"),
        ("path_count", "i8"),
        *((name, "f8", (MAX_PATHS,)) for name in ("aoa_deg", "elevation_deg", "snr_db")),
        # Set by the tracker:
        ("track_index", "i8", (MAX_PATHS,)),
        ("expected_db", "f8", (MAX_PATHS,)),
        ("selected_path", "i8"),
    ]
)

UE_TRACK = np.dtype(
    [
        ("sounding_count", "i8"),
        ("scan", "i8"),
        ("full_scan_requested", "i8"),
        ("centre_deg", "f8"),  # of the newest scan, had it been windowed; NaN for a full scan
        ("confidence", "f8"),
        ("residual_deg2", "f8"),  # smoothed, between the centres and the estimates
        ("extrapolation_end_s", "f8"),  # the first sounding without a path, or infinity
        # Of the strongest path, in the newest sounding that had one:
        ("measured_s", "f8"),
        ("measured_deg", "f8"),
        ("measured_elevation_deg", "f8"),
        ("snr_db", "f8"),  # smoothed, per element
        ("window_length", "i8"),  # 0 before the first path
        ("wlr_deg", "f8"),
        ("wlr_rate_dps", "f8"),
        ("wlr_mse_deg2", "f8"),
        ("wlr_elevation_deg", "f8"),
        ("wlr_elevation_rate_dps", "f8"),
        ("window", WINDOW),
        ("elevation_window", WINDOW),
        ("selection", PATH_SELECTION),
        ("control", BEAM_CONTROL),  # none while its life_s is 0
        ("correction", CORRECTION),
        ("override", "i8"),  # a PathOverride
        ("hold_advantage_db", "f8"),  # smoothed: hold-last's power over the controls'
    ],
    align=True,
)
"""Zeros are a new UE."""

AIM = np.dtype(
    [
        ("aoa_deg", "f8"),
        ("elevation_deg", "f8"),
        ("sigma_beamwidths", "f4"),  # of aoa_deg; infinite at low confidence
        ("source", "i1"),
        ("tapered", "?"),  # set by a `LinkMonitor`
    ],
    align=True,
)


@jit_no_alloc
def is_control_valid(control: Record, time_s: float) -> bool:
    """Whether a track's BEAM_CONTROL is set and has not expired at `time_s`."""
    return bool(control.life_s > 0 and time_s < control.basis_s + control.life_s)


@jit_no_alloc
def select_source(track: Record, time_s: float, parameters: Record) -> int:
    """The `SteeringSource` at `time_s`."""
    if is_control_valid(track.control, time_s):
        if track.correction.suspended:
            return SteeringSource.JUMP.value
        if track.override:
            return SteeringSource.STRONGER_PATH.value
        if track.correction.update_count:
            return SteeringSource.CORRECTED.value
        return SteeringSource.CONTROL.value
    if not track.window_length:
        return SteeringSource.NONE.value
    if _uses_tracker(track, parameters):
        return SteeringSource.TRACKER.value
    return SteeringSource.WLR.value


@jit_no_alloc
def _uses_tracker(track: Record, parameters: Record) -> bool:
    """The paper's methods, whose controls are not correctable, fall back to the paper's WLR."""
    control = track.control
    return bool(parameters.use_tracker and (control.correctable or not control.life_s))


@jit_no_alloc
def compute_direction(
    track: Record, source: int, time_s: float, parameters: Record
) -> tuple[float, float, float]:
    """The beam's two angles at `time_s`, and the standard deviation of the horizontal one."""
    control, correction = track.control, track.correction
    local_s = min(time_s, track.extrapolation_end_s)
    if source == SteeringSource.NONE.value:
        return 0.0, 0.0, 0.0
    if source == SteeringSource.CONTROL.value:
        aoa_deg, elevation_deg = evaluate_trajectory(control, time_s)
        sigma_deg = control.sigma_deg
    elif source == SteeringSource.CORRECTED.value:
        aoa_deg, elevation_deg = evaluate_corrected_trajectory(control, correction, time_s)
        sigma_deg = math.sqrt(predict_variance(correction.horizontal, time_s))
    elif track.override == PathOverride.HOLD.value and is_control_valid(control, time_s):
        aoa_deg, elevation_deg, sigma_deg = track.measured_deg, track.measured_elevation_deg, 0.0
    elif _uses_tracker(track, parameters):
        serving = track.selection.serving
        aoa_deg, elevation_deg = extrapolate_track(serving, local_s)
        sigma_deg = math.sqrt(predict_variance(serving.horizontal, local_s))
    else:
        dt = local_s - track.measured_s
        aoa_deg = track.wlr_deg + track.wlr_rate_dps * dt
        elevation_deg = track.wlr_elevation_deg + track.wlr_elevation_rate_dps * dt
        sigma_deg = math.sqrt(track.wlr_mse_deg2)
    return min(max(aoa_deg, -90.0), 90.0), min(max(elevation_deg, -90.0), 90.0), sigma_deg


@jit_no_alloc
def fill_aims(
    tracks: Records, parameters: Records, ue_indices: IntArray, time_s: FloatArray, aims: Records
) -> None:
    """Fill an AIM array of shape (times, UEs)."""
    for column in range(len(ue_indices)):
        track = tracks[ue_indices[column]]
        is_confident = track.confidence >= parameters[0].min_confidence
        width_deg = compute_beamwidth_deg(track.measured_deg, parameters[0].aperture.columns)
        for row in range(len(time_s)):
            aim = aims[row, column]
            source = aim.source = select_source(track, time_s[row], parameters[0])
            direction = compute_direction(track, source, time_s[row], parameters[0])
            aim.aoa_deg, aim.elevation_deg, sigma_deg = direction
            aim.sigma_beamwidths = sigma_deg / width_deg if is_confident else math.inf


@jit_no_alloc
def fill_forecasts(tracks: Records, time_s: float, forecast_deg: FloatArray) -> None:
    """Fill in the two angles of each track's valid control at `time_s`, uncorrected, or NaN."""
    for row in range(len(tracks)):
        control = tracks[row].control
        forecast_deg[0, row] = forecast_deg[1, row] = math.nan
        if is_control_valid(control, time_s):
            forecast_deg[0, row], forecast_deg[1, row] = evaluate_trajectory(control, time_s)


@jit_no_alloc
def compute_confidence(track: Record, estimate: Record, parameters: Record) -> float:
    """The eigenvalues' confidence, halved when recent residuals reach their tolerance."""
    value: float = estimate.confidence / (1 + track.residual_deg2 / parameters.residual_deg**2)
    return value
