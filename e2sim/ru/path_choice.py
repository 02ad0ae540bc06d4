"""When the O-RU's fresh powers override the path of a correctable control.

Fading that decorrelates within a period looks white to the soundings, yet it may persist for much
of that period. Where no path dominates, holding the strongest peak then beats any forecast of mean
power. So the O-RU scores the control against hold-last at both ends of every interval.
"""

import math

from e2sim.ru.correction import evaluate_corrected_trajectory, find_controlled_path
from e2sim.ru.path_tracker import compute_fading_correlation
from e2sim.ru.resolution import compute_beamwidth_deg, compute_distance_deg
from e2sim.ru.track import CLOCK_TOLERANCE_S, PathOverride
from xapp.arrays import Record
from xapp.jit import jit_no_alloc

_STRONGER_PATH_DB = 0.3
_MAX_FADING_PERIOD_S = 0.1
_MAX_HOLD_CORRELATION = 0.6  # above this the tracker predicts the fading, and beats hold-last
_MIN_HOLD_ADVANTAGE_DB = 0.15
_SAME_PATH_ADVANTAGE_DB = 0.5  # to replace even a control that is on the strongest path
_MIN_ADVANTAGE_GAIN = 0.03
_PRIOR_INTERVAL_COUNT = 8  # the advantage starts as if this many intervals had shown none
_UNDETECTED_DB = 6.0  # the power away from every peak, below the weakest peak
_MAIN_LOBE_DB = 12.0  # the parabola that is 3 dB down at half a beamwidth


@jit_no_alloc
def _estimate_power_db(
    sounding: Record, aoa_deg: float, elevation_deg: float, aperture: Record
) -> float:
    """The per-element SNR that a beam in this direction received, from a sounding's peaks."""
    width_deg = compute_beamwidth_deg(aoa_deg, aperture.columns)
    power_db: float = sounding.snr_db[sounding.path_count - 1] - _UNDETECTED_DB
    for path in range(sounding.path_count):
        distance_deg = compute_distance_deg(
            sounding.aoa_deg[path] - aoa_deg, sounding.elevation_deg[path] - elevation_deg, aperture
        )
        pointing_db = _MAIN_LOBE_DB * (distance_deg / width_deg) ** 2
        power_db = max(power_db, sounding.snr_db[path] - pointing_db)
    return power_db


@jit_no_alloc
def update_hold_advantage(track: Record, start: Record, end: Record, aperture: Record) -> None:
    """Score the interval between two STORED_SOUNDING records, before `end` corrects the control."""
    if not (start.path_count and end.path_count):
        return
    advantage_db = 0.0
    for sounding in start, end:
        direction = evaluate_corrected_trajectory(track.control, track.correction, sounding.time_s)
        advantage_db += _estimate_power_db(
            sounding, start.aoa_deg[0], start.elevation_deg[0], aperture
        )
        advantage_db -= _estimate_power_db(sounding, direction[0], direction[1], aperture)
    gain = max(1 / (track.sounding_count + _PRIOR_INTERVAL_COUNT), _MIN_ADVANTAGE_GAIN)
    track.hold_advantage_db += gain * (advantage_db / 2 - track.hold_advantage_db)


@jit_no_alloc
def select_override(track: Record, newest: Record, parameters: Record) -> int:
    """The `PathOverride` of a track's control, given its newest STORED_SOUNDING."""
    control = track.control
    may_override = parameters.use_tracker and parameters.correct and control.correctable
    if not (may_override and newest.path_count):
        return PathOverride.NONE.value
    path = find_controlled_path(track.correction, control, newest, parameters)
    is_uncorrelated = compute_fading_correlation(track.selection) < _MAX_HOLD_CORRELATION
    if is_uncorrelated and track.hold_advantage_db > _MIN_HOLD_ADVANTAGE_DB:
        keeps_control = path == 0 and track.hold_advantage_db < _SAME_PATH_ADVANTAGE_DB
        return PathOverride.NONE.value if keeps_control else PathOverride.HOLD.value
    is_unseen = newest.time_s > control.basis_s + CLOCK_TOLERANCE_S
    if not is_unseen and parameters.period_s > _MAX_FADING_PERIOD_S:
        return PathOverride.NONE.value  # the xApp may expect the strongest path to be blocked
    expected_db = newest.expected_db[path] if path >= 0 else -math.inf
    if expected_db < newest.expected_db[newest.selected_path] - _STRONGER_PATH_DB:
        return PathOverride.TRACKER.value
    return PathOverride.NONE.value
