"""The O-RU's local tracker: a constant-velocity filter for each path, and the choice among them.

Each track takes its nearest peak. The beam moves to the path of highest expected power,

    expected = level + w·(measured - level) + k·trend - pointing loss        in dB,

where `level` is the path's smoothed power and `trend` its change since the last sounding. w and k
rise with the correlation of the UE's fading from one sounding to the next.
"""

import math

import numpy as np

from e2sim.ru.line_filter import (
    LINE_FILTER,
    initialise_filter,
    predict_angle,
    predict_variance,
    update_filter,
)
from e2sim.ru.resolution import (
    compute_beamwidth_deg,
    compute_distance_deg,
    compute_estimate_variance,
)
from xapp.arrays import Record, Records
from xapp.jit import jit_no_alloc

PATH_TRACK_COUNT = 8

TRACKER_DEFAULTS = {
    "initial_rate_dps": 21.0,  # a new track's standard deviation
    "initial_q": 72.0,  # in deg²/s³
    "q_gain": 0.2,  # of log q, on the normalised innovation
    "model_error": 0.02,  # of an estimate, in beamwidths
    "gate_sigmas": 4.0,
    "power_sigma_db": 6.0,  # of a peak's power about its track's level, in association
    "level_drift_db2": 32.0,  # in a period of 1 s; it grows with the square root of the period
    "new_track_db": 1.4,  # a path tends to be first detected at a peak of its fading
    "min_weight": 0.025,  # w at no correlation
    "correlation_gain": 0.01,
    "trend_gain": 0.35,
    "pointing_db": 4.0,  # the loss for a standard deviation of one beamwidth
}
"""Fitted by `tools/tune_ru_tracker.py`."""
TRACKER_PARAMETERS = np.dtype([(name, "f8") for name in TRACKER_DEFAULTS])

PATH_TRACK = np.dtype(
    [
        ("horizontal", LINE_FILTER),
        ("vertical", LINE_FILTER),
        ("update_count", "i8"),  # 0 for an unused track
        ("miss_count", "i8"),  # consecutive soundings without a peak
        ("path", "i8"),  # its peak in the newest sounding, or -1
        ("power_db", "f8"),
        ("trend_db", "f8"),  # 0 unless the last two soundings both had its peak
        ("level_db", "f8"),
        ("deviation_db", "f8"),  # of the newest power from the level
        ("variance_db2", "f8"),  # of those deviations
    ]
)

PATH_SELECTION = np.dtype(
    [
        ("serving", PATH_TRACK),  # a copy of the selected track
        # Of successive deviations, pooled over the UE's paths:
        ("covariance_db2", "f8"),
        ("variance_db2", "f8"),
    ]
)

_MIN_Q, _MAX_Q = 0.01, 1e5
_MAX_NORMALISED_INNOVATION = 9.0
_MAX_GATE_DEG = 30.0
_MAX_MISS_COUNT = 16
_MISSED_PATH_DB = 3.0  # a path with no peak is taken to be this far below the weakest peak
_STEP_SIGMAS, _MIN_STEP_DB, _MIN_STEP_UPDATES = 4.0, 3.0, 4  # for a step in the level
_MAX_POINTING_BEAMWIDTHS2 = 2.0
_MAX_TREND_DB = 4.0
_VARIANCE_GAIN = 0.08
_MIN_FADING_DB2 = 1.0


@jit_no_alloc
def extrapolate_track(track: Record, time_s: float) -> tuple[float, float]:
    """A PATH_TRACK's two angles at `time_s`."""
    return predict_angle(track.horizontal, time_s), predict_angle(track.vertical, time_s)


@jit_no_alloc
def compute_sigma_deg(track: Record, time_s: float, aperture: Record) -> float:
    """The standard deviation of a PATH_TRACK's direction, as a `compute_distance_deg`."""
    horizontal_deg = math.sqrt(predict_variance(track.horizontal, time_s))
    vertical_deg = math.sqrt(predict_variance(track.vertical, time_s))
    return compute_distance_deg(horizontal_deg, vertical_deg, aperture)


@jit_no_alloc
def _compute_association_cost(
    track: Record, sounding: Record, path: int, aperture: Record, tuning: Record
) -> float:
    """A heavy-tailed negative log-likelihood of a peak, or infinity outside the track's gate."""
    aoa_deg, elevation_deg = extrapolate_track(track, sounding.time_s)
    distance_deg = compute_distance_deg(
        sounding.aoa_deg[path] - aoa_deg, sounding.elevation_deg[path] - elevation_deg, aperture
    )
    if distance_deg > _MAX_GATE_DEG:
        return math.inf
    width_deg = compute_beamwidth_deg(aoa_deg, aperture.columns)
    variance = compute_sigma_deg(track, sounding.time_s, aperture) ** 2 + (width_deg / 4) ** 2
    normalised = distance_deg**2 / variance
    if normalised > tuning.gate_sigmas**2:
        return math.inf
    power_error = (sounding.snr_db[path] - track.level_db) / tuning.power_sigma_db
    return math.log(variance * (1 + normalised / 2) ** 3 * (1 + power_error**2 / 2) ** 3)


@jit_no_alloc
def _associate_peaks(tracks: Records, sounding: Record, aperture: Record, tuning: Record) -> None:
    """Set each track's `path`. In order of power, each peak takes its likeliest free track."""
    for index in range(len(tracks)):
        tracks[index].path = -1
    for path in range(sounding.path_count):
        best_index, best_cost = -1, math.inf
        for index in range(len(tracks)):
            if tracks[index].update_count and tracks[index].path < 0:
                cost = _compute_association_cost(tracks[index], sounding, path, aperture, tuning)
                if cost < best_cost:
                    best_index, best_cost = index, cost
        sounding.track_index[path] = best_index
        if best_index >= 0:
            tracks[best_index].path = path
    for path in range(sounding.path_count):
        if sounding.track_index[path] < 0:
            index = sounding.track_index[path] = _find_replaceable_track(tracks)
            tracks[index].path, tracks[index].update_count = path, 0


@jit_no_alloc
def _find_replaceable_track(tracks: Records) -> int:
    """An unused track, or else the weakest of those with no peak."""
    weakest, weakest_db = 0, math.inf
    for index in range(len(tracks)):
        level_db = tracks[index].level_db if tracks[index].update_count else -math.inf
        if tracks[index].path < 0 and level_db < weakest_db:
            weakest, weakest_db = index, level_db
    return weakest


@jit_no_alloc
def _update_axis(
    f: Record, is_new: bool, time_s: float, angle_deg: float, noise_deg2: float, tuning: Record
) -> None:
    if is_new:
        p_rate = tuning.initial_rate_dps**2
        initialise_filter(f, time_s, angle_deg, noise_deg2, p_rate, tuning.initial_q)
        return
    innovation_deg = angle_deg - predict_angle(f, time_s)
    normalised = innovation_deg**2 / (predict_variance(f, time_s) + noise_deg2)
    update_filter(f, time_s, innovation_deg, noise_deg2)
    scale = math.exp(tuning.q_gain * (min(normalised, _MAX_NORMALISED_INNOVATION) - 1))
    f.q = min(max(f.q * scale, _MIN_Q), _MAX_Q)


@jit_no_alloc
def _update_direction(track: Record, sounding: Record, aperture: Record, tuning: Record) -> None:
    path, is_new, time_s = track.path, track.update_count == 0, sounding.time_s
    variance = compute_estimate_variance(sounding.snr_db[path], tuning.model_error, aperture)
    aoa_deg, elevation_deg = sounding.aoa_deg[path], sounding.elevation_deg[path]
    noise_deg2 = variance * compute_beamwidth_deg(aoa_deg, aperture.columns) ** 2
    _update_axis(track.horizontal, is_new, time_s, aoa_deg, noise_deg2, tuning)
    if aperture.rows > 1:
        noise_deg2 = variance * compute_beamwidth_deg(elevation_deg, aperture.rows) ** 2
        _update_axis(track.vertical, is_new, time_s, elevation_deg, noise_deg2, tuning)


@jit_no_alloc
def _compute_level_gain(track: Record, parameters: Record) -> float:
    """The level's drift over one period, as a share of that drift plus the path's fading."""
    drift_db2: float = parameters.tracker.level_drift_db2 * math.sqrt(parameters.period_s)
    total_db2: float = drift_db2 + track.variance_db2 + _MIN_FADING_DB2
    return drift_db2 / total_db2


@jit_no_alloc
def _update_level(track: Record, selection: Record, snr_db: float, parameters: Record) -> None:
    """Smooth the power. A step beyond the path's fading, as in blockage, replaces the level."""
    deviation_db = snr_db - track.level_db
    step_db2 = _STEP_SIGMAS**2 * track.variance_db2 + _MIN_STEP_DB**2
    is_step = track.update_count >= _MIN_STEP_UPDATES and deviation_db**2 > step_db2
    if track.update_count == 0 or is_step:
        track.variance_db2 = track.variance_db2 + _VARIANCE_GAIN * step_db2 if is_step else 0.0
        track.level_db, track.deviation_db = snr_db, 0.0
        return
    if track.miss_count == 0 and track.deviation_db:
        product_db2 = deviation_db * track.deviation_db
        mean_square_db2 = (deviation_db**2 + track.deviation_db**2) / 2
        gain = parameters.tracker.correlation_gain
        selection.covariance_db2 += gain * (product_db2 - selection.covariance_db2)
        selection.variance_db2 += gain * (mean_square_db2 - selection.variance_db2)
    variance_gain = max(1 / track.update_count, _VARIANCE_GAIN)
    track.variance_db2 += variance_gain * (deviation_db**2 - track.variance_db2)
    level_gain = max(1 / (track.update_count + 1), _compute_level_gain(track, parameters))
    track.level_db += level_gain * deviation_db
    track.deviation_db = deviation_db


@jit_no_alloc
def compute_fading_correlation(selection: Record) -> float:
    """The correlation of a UE's fading in dB between successive soundings, from 0 to 1."""
    correlation: float = (selection.covariance_db2 + 1e-6) / (selection.variance_db2 + 1e-6)
    return max(correlation, 0.0)


@jit_no_alloc
def _select_path(
    tracks: Records, selection: Record, sounding: Record, aperture: Record, parameters: Record
) -> None:
    """Set the sounding's `expected_db` and `selected_path`, and the serving track."""
    tuning = parameters.tracker
    correlation = compute_fading_correlation(selection)
    weight = min(tuning.min_weight + math.sqrt(correlation), 1.0)
    middle_s, best_db = sounding.time_s + parameters.period_s / 2, -math.inf
    for path in range(sounding.path_count):
        track = tracks[sounding.track_index[path]]
        width_deg = compute_beamwidth_deg(sounding.aoa_deg[path], aperture.columns)
        pointing = (compute_sigma_deg(track, middle_s, aperture) / width_deg) ** 2
        trend_db = min(max(track.trend_db, -_MAX_TREND_DB), _MAX_TREND_DB)
        sounding.expected_db[path] = (
            track.level_db
            + weight * (track.power_db - track.level_db)
            + tuning.trend_gain * correlation * trend_db
            - tuning.new_track_db / track.update_count
            - tuning.pointing_db * min(pointing, _MAX_POINTING_BEAMWIDTHS2)
        )
        if sounding.expected_db[path] > best_db:
            sounding.selected_path, best_db = path, sounding.expected_db[path]
    selection.serving = tracks[sounding.track_index[sounding.selected_path]]


@jit_no_alloc
def update_path_tracks(
    tracks: Records, selection: Record, sounding: Record, parameters: Record
) -> None:
    """Update one UE's PATH_TRACK records with a STORED_SOUNDING that has at least one path."""
    aperture, tuning = parameters.aperture, parameters.tracker
    _associate_peaks(tracks, sounding, aperture, tuning)
    missed_db = sounding.snr_db[sounding.path_count - 1] - _MISSED_PATH_DB
    for index in range(len(tracks)):
        track = tracks[index]
        if track.path >= 0:
            _update_direction(track, sounding, aperture, tuning)
            power_db = sounding.snr_db[track.path]
            _update_level(track, selection, power_db, parameters)
            is_continuous = track.update_count and not track.miss_count
            track.trend_db = power_db - track.power_db if is_continuous else 0.0
            track.power_db = power_db
            track.update_count, track.miss_count = track.update_count + 1, 0
        elif track.update_count:
            deviation_db = min(missed_db - track.level_db, 0.0)
            track.level_db += _compute_level_gain(track, parameters) * deviation_db
            track.miss_count += 1
            if track.miss_count > _MAX_MISS_COUNT:
                track.update_count = 0
    _select_path(tracks, selection, sounding, aperture, parameters)
