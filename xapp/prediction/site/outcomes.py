"""Training examples from a log of soundings: each UE's strongest path at fixed lags."""

import math

import numpy as np

from xapp.arrays import BoolArray, FloatArray, IntArray, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.site import MAX_GAP_S
from xapp.prediction.site.features import (
    ANGLE,
    ELEVATION,
    FEATURE_COUNT,
    FEATURE_UNITS,
    LAGS_S,
    RATE,
    compute_beam_width_deg,
)

LOG_ENTRY = np.dtype(
    [
        ("track_number", np.int64),  # counts the cell's tracks; never saved
        ("time_s", np.float64),
        ("aoa_deg", np.float32),  # of the strongest path
        ("is_example", np.bool_),
        ("features", np.float32, (FEATURE_COUNT,)),
    ],
    align=True,
)

_MANOEUVRE_DPS2 = 10.0  # an acceleration up to this is motion, not a change of path
_TIME_TOLERANCE_S = 1e-3


@jit_no_alloc
def _compute_chord_slope(log: Records, index: int) -> float:
    """Return the slope from entry `index` to the next, or NaN if they are not one track."""
    if index < 0 or index + 1 >= len(log) or log[index].track_number != log[index + 1].track_number:
        return math.nan
    interval_s: float = log[index + 1].time_s - log[index].time_s
    if not 0.0 < interval_s <= MAX_GAP_S:
        return math.nan
    step_deg: float = log[index + 1].aoa_deg - log[index].aoa_deg
    return step_deg / interval_s


@jit_no_alloc
def _is_continuous(log: Records, index: int) -> bool:
    """Whether the chord from entry `index` continues an adjacent chord or the tracker's rate."""
    slope_dps = _compute_chord_slope(log, index)
    if math.isnan(slope_dps):
        return False
    interval_s = log[index + 1].time_s - log[index].time_s
    limit_dps = compute_beam_width_deg(log[index].aoa_deg) / interval_s
    limit_dps += _MANOEUVRE_DPS2 * interval_s
    is_continuous: bool = (
        abs(slope_dps - _compute_chord_slope(log, index - 1)) < limit_dps
        or abs(slope_dps - _compute_chord_slope(log, index + 1)) < limit_dps
        or abs(slope_dps - log[index].features[RATE] * FEATURE_UNITS[RATE]) < limit_dps
    )
    return is_continuous


@jit_no_alloc
def _compute_tangent_dps(log: Records, is_continuous: BoolArray, index: int) -> float:
    """Return the slope at an entry: of the parabola through its neighbours on the same path."""
    has_before, has_after = index > 0 and is_continuous[index - 1], is_continuous[index]
    if has_before and has_after:
        before_s = log[index].time_s - log[index - 1].time_s
        share: float = before_s / (log[index + 1].time_s - log[index - 1].time_s)
        before_dps = _compute_chord_slope(log, index - 1)
        return before_dps + share * (_compute_chord_slope(log, index) - before_dps)
    if has_before or has_after:
        return _compute_chord_slope(log, index - 1 if has_before else index)
    return 0.0


@jit_no_alloc
def _interpolate_track(
    log: Records, is_continuous: BoolArray, tangents_dps: FloatArray, index: int, time_s: float
) -> tuple[float, int]:
    """Return the angle at a time after entry `index` and before the next, and the nearer entry.

    Entries on one path are joined by a cubic Hermite spline. A jump lies halfway between its two
    entries. Past the end of the track the angle is NaN.
    """
    elapsed_s, slope_dps = time_s - log[index].time_s, _compute_chord_slope(log, index)
    if math.isnan(slope_dps):
        return (log[index].aoa_deg if elapsed_s < _TIME_TOLERANCE_S else math.nan), index
    fraction = elapsed_s / (log[index + 1].time_s - log[index].time_s)
    nearest = index + (fraction > 0.5)
    if not is_continuous[index]:
        offset_s = time_s - log[nearest].time_s
        return log[nearest].aoa_deg + offset_s * tangents_dps[nearest], nearest
    bend_dps = (1.0 - fraction) * (tangents_dps[index] - slope_dps)
    bend_dps -= fraction * (tangents_dps[index + 1] - slope_dps)
    return log[index].aoa_deg + elapsed_s * (slope_dps + (1.0 - fraction) * bend_dps), nearest


def fill_examples(examples: Records, log: Records, rows: IntArray) -> None:
    """Fill an EXAMPLE for each of the entries `rows` of a log that is sorted by track and time.

    A residual is the strongest path's angle less the constant-rate extrapolation of the state.
    """
    # Allocated here, because a kernel that allocates adds numba's runtime to the start-up time.
    _fill_examples(examples, log, rows, np.empty(len(log), np.bool_), np.empty(len(log)))


@jit_no_alloc
def _fill_examples(
    examples: Records,
    log: Records,
    rows: IntArray,
    is_continuous: BoolArray,
    tangents_dps: FloatArray,
) -> None:
    for index in range(len(log)):
        is_continuous[index] = _is_continuous(log, index)
        tangents_dps[index] = _compute_tangent_dps(log, is_continuous, index)
    for number in range(len(rows)):
        example, index = examples[number], rows[number]
        start_s, features = log[index].time_s, log[index].features
        for feature in range(FEATURE_COUNT):
            example.features[feature] = features[feature]
        for lag_index in range(len(LAGS_S)):
            time_s = start_s + LAGS_S[lag_index]
            while not math.isnan(_compute_chord_slope(log, index)) and (
                log[index + 1].time_s <= time_s
            ):
                index += 1
            aoa_deg, nearest = _interpolate_track(log, is_continuous, tangents_dps, index, time_s)
            aoa_deg -= features[ANGLE] * FEATURE_UNITS[ANGLE]
            aoa_deg -= features[RATE] * FEATURE_UNITS[RATE] * LAGS_S[lag_index]
            example.residual_deg[lag_index] = aoa_deg
            elevation_deg = log[nearest].features[ELEVATION] * FEATURE_UNITS[ELEVATION]
            example.elevation_deg[lag_index] = round(elevation_deg)
