"""The site model's feature vector of a UE, and the lags at which outcomes are stored."""

import math

import numpy as np

from xapp.arrays import FloatArray, Record
from xapp.jit import jit_no_alloc
from xapp.radio.simd import LANES

ANGLE, RATE, MEAN_RATE, POWER, INNOVATION, NOVELTY, ELEVATION = range(7)
FEATURE_UNITS = (1.5, 3.0, 3.0, 4.0, 2.0, 0.3, 1.5)
"""The difference in each feature that counts as a distance of 1: degrees, deg/s, dB or none."""
FEATURE_COUNT = len(FEATURE_UNITS)

MAX_LAG_S = 2.56
LAGS_S = MAX_LAG_S * np.linspace(0, 1, LANES) ** 2
"""Quadratic spacing gives every interval the same interpolation error relative to its lag."""

BEAM_WIDTH_DEG = 3.0
"""Of 32 antennas at broadside. Angles that are further apart are distinct outcomes."""

SMOOTHED_STATE = np.dtype(
    [
        ("sounding_count", np.int64),
        ("start_s", np.float64),
        ("time_s", np.float64),
        ("mean_rate_dps", np.float64),
        ("power_db", np.float64),
    ],
    align=True,
)
"""The running means behind one UE's features. All zeros is a new UE."""

_RATE_TIME_CONSTANT_S = 0.6
_POWER_TIME_CONSTANT_S = 0.3
_NOVELTY_TIME_CONSTANT_S = 0.1
_MAX_INNOVATION_DEG = 3.0
_MAX_RATE_DPS = 1000.0
_MAX_POWER_DB = 300.0
_FADE_DB = 6.0
_MIN_COSINE = 0.3


@jit_no_alloc
def compute_beam_width_deg(aoa_deg: float) -> float:
    """Return BEAM_WIDTH_DEG / cos(aoa), with the cosine as a parabola and limited at end-fire."""
    return BEAM_WIDTH_DEG / max(1.0 - (aoa_deg / 85.0) ** 2, _MIN_COSINE)


@jit_no_alloc
def locate_lag(lag_s: float) -> tuple[int, float]:
    """Return the index of the interval of LAGS_S that holds `lag_s`, and the fraction into it."""
    position = min(max(lag_s / MAX_LAG_S, 0.0), 1.0) * (LANES - 1) ** 2
    index = min(int(math.sqrt(position)), LANES - 2)
    return index, (position - index * index) / (2 * index + 1)


@jit_no_alloc
def select_path(measurement: Record, forecast: Record) -> int:
    """Return the index of the path to learn from: the tracker's, unless it is far the weaker.

    The strongest path alone would label a fade of the direct path as a jump.
    """
    selected = 0
    for path in range(1, measurement.path_count):
        offset_deg = abs(measurement.aoa_deg[path] - forecast.filtered_deg)
        if measurement.snr_db[path] > measurement.snr_db[0] - _FADE_DB and offset_deg < min(
            abs(measurement.aoa_deg[selected] - forecast.filtered_deg), BEAM_WIDTH_DEG
        ):
            selected = path
    return selected


@jit_no_alloc
def _smooth_state(state: Record, measurement: Record, forecast: Record) -> tuple[float, float]:
    """Return the mean rate and the mean power after a MEASUREMENT."""
    rate_dps = min(max(forecast.filtered_rate_dps, -_MAX_RATE_DPS), _MAX_RATE_DPS)
    power_db = measurement.snr_db[0]
    if math.isnan(power_db):
        power_db = state.power_db if state.sounding_count else 0.0
    power_db = min(max(power_db, -_MAX_POWER_DB), _MAX_POWER_DB)
    interval_s = measurement.time_s - state.time_s
    if state.sounding_count == 0:
        return rate_dps, power_db
    # The first sounding has no rate, so the mean rate starts from the second.
    rate_gain = interval_s / (interval_s + min(state.time_s - state.start_s, _RATE_TIME_CONSTANT_S))
    power_gain = interval_s / (interval_s + _POWER_TIME_CONSTANT_S)
    return (
        state.mean_rate_dps + rate_gain * (rate_dps - state.mean_rate_dps),
        state.power_db + power_gain * (power_db - state.power_db),
    )


@jit_no_alloc
def compute_features(
    features: FloatArray, state: Record, measurement: Record, forecast: Record, has_elevation: bool
) -> None:
    """Fill `features`, in FEATURE_UNITS, from a SMOOTHED_STATE that precedes the MEASUREMENT."""
    mean_rate_dps, power_db = _smooth_state(state, measurement, forecast)
    path = select_path(measurement, forecast)
    innovation_deg = measurement.aoa_deg[path] - forecast.filtered_deg
    age_s = measurement.time_s - state.start_s if state.sounding_count else 0.0
    values = (
        forecast.filtered_deg,
        min(max(forecast.filtered_rate_dps, -_MAX_RATE_DPS), _MAX_RATE_DPS),
        mean_rate_dps,
        power_db,
        min(max(innovation_deg, -_MAX_INNOVATION_DEG), _MAX_INNOVATION_DEG),
        1.0 / (1.0 + (age_s / _NOVELTY_TIME_CONSTANT_S) ** 2),
        measurement.elevation_deg[path] if has_elevation else 0.0,
    )
    for index in range(FEATURE_COUNT):
        features[index] = values[index] / FEATURE_UNITS[index]


@jit_no_alloc
def update_state(state: Record, measurement: Record, forecast: Record) -> None:
    """Advance a SMOOTHED_STATE by one MEASUREMENT and the tracker's FORECAST after it."""
    state.mean_rate_dps, state.power_db = _smooth_state(state, measurement, forecast)
    if state.sounding_count == 0:
        state.start_s = measurement.time_s
    state.time_s = measurement.time_s
    state.sounding_count += 1
