"""Conversion of point forecasts to the parabola that a control carries."""

import math

from xapp.arrays import FloatArray, Record, Records
from xapp.jit import jit_inline, jit_no_alloc

HORIZONTAL, VERTICAL = range(2)
"""The axes of an array, each of which measures one cone angle."""
MAX_AXES = 2

MAX_ANGLE_DEG = 90.0
MIN_SIGMA_DEG = 1e-4
MAX_SIGMA_DEG = 90.0
MIN_HALF_SPAN_S = 1e-3  # a parabola through closer points would amplify rounding errors

type Points = tuple[float, float, float]
"""The angles at the start, the centre and the end of a trajectory's span."""


@jit_inline
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit_inline
def clip_angle(angle_deg: float) -> float:
    return clip(angle_deg, -MAX_ANGLE_DEG, MAX_ANGLE_DEG)


@jit_inline
def compute_half_span_s(span_s: float) -> float:
    """Return the spacing of the three `Points` that define a trajectory over `span_s`."""
    return max(0.5 * span_s, MIN_HALF_SPAN_S)


@jit_no_alloc
def set_trajectory(
    forecast: Record, axis: int, points: Points, half_span_s: float, sigma_deg: float
) -> float:
    """Fit one axis of a FORECAST to `points`, and return its rate. HORIZONTAL must come first."""
    early_deg, late_deg = clip_angle(points[0]), clip_angle(points[2])
    angle_deg, sigma_deg = clip_angle(points[1]), clip(sigma_deg, MIN_SIGMA_DEG, MAX_SIGMA_DEG)
    rate_dps = (late_deg - early_deg) / (2.0 * half_span_s)
    accel_dps2 = ((late_deg - angle_deg) - (angle_deg - early_deg)) / half_span_s**2
    if axis == HORIZONTAL:
        _set_horizontal(forecast, angle_deg, rate_dps, accel_dps2, sigma_deg)
        _set_vertical(forecast, 0.0, 0.0, 0.0, 0.0)
    else:
        _set_vertical(forecast, angle_deg, rate_dps, accel_dps2, sigma_deg)
    return rate_dps


@jit_inline
def _set_horizontal(
    forecast: Record, angle: float, rate: float, accel: float, sigma: float
) -> None:
    forecast.aoa_deg, forecast.rate_dps = angle, rate
    forecast.accel_dps2, forecast.sigma_deg = accel, sigma
    forecast.filtered_deg = forecast.filtered_rate_dps = math.nan


@jit_inline
def _set_vertical(forecast: Record, angle: float, rate: float, accel: float, sigma: float) -> None:
    forecast.elevation_deg, forecast.elevation_rate_dps = angle, rate
    forecast.elevation_accel_dps2, forecast.elevation_sigma_deg = accel, sigma


@jit_no_alloc
def set_invalid(forecast: Record) -> None:
    """Mark a FORECAST as holding no forecast."""
    _set_horizontal(forecast, math.nan, math.nan, math.nan, math.nan)
    _set_vertical(forecast, math.nan, math.nan, math.nan, math.nan)


@jit_no_alloc
def fit_trajectories(forecasts: Records, points: FloatArray, half_span_s: FloatArray) -> None:
    """Fill FORECAST records from `points` of shape (3 times, rows, axes, angle and sigma)."""
    for row in range(len(forecasts)):
        for axis in range(MAX_AXES):
            angles_deg = points[0, row, axis, 0], points[1, row, axis, 0], points[2, row, axis, 0]
            if math.isnan(angles_deg[0]) or math.isnan(angles_deg[1]) or math.isnan(angles_deg[2]):
                set_invalid(forecasts[row])
                break
            sigma_deg = points[1, row, axis, 1]
            set_trajectory(forecasts[row], axis, angles_deg, half_span_s[row], sigma_deg)
