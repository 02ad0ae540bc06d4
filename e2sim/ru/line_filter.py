"""A constant-velocity Kalman filter for one angle: θ(t) = angle + rate·(t - at_s)."""

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc

LINE_FILTER = np.dtype(
    [
        ("at_s", "f8"),
        ("angle_deg", "f8"),
        ("rate_dps", "f8"),
        ("p_angle", "f8"),  # the covariance of the two
        ("p_cross", "f8"),
        ("p_rate", "f8"),
        ("q", "f8"),  # density of the white acceleration, in deg²/s³
    ]
)

_INFLATION_SIGMAS = 2.0


@jit_no_alloc
def initialise_filter(
    f: Record, time_s: float, angle_deg: float, p_angle: float, p_rate: float, q: float
) -> None:
    f.at_s, f.angle_deg, f.rate_dps = time_s, angle_deg, 0.0
    f.p_angle, f.p_cross, f.p_rate, f.q = p_angle, 0.0, p_rate, q


@jit_no_alloc
def predict_angle(f: Record, time_s: float) -> float:
    angle_deg: float = f.angle_deg + f.rate_dps * (time_s - f.at_s)
    return angle_deg


@jit_no_alloc
def predict_variance(f: Record, time_s: float) -> float:
    dt = time_s - f.at_s
    variance: float = f.p_angle + dt * (2 * f.p_cross + dt * (f.p_rate + dt * f.q / 3))
    return max(variance, 0.0)


@jit_no_alloc
def update_filter(f: Record, time_s: float, innovation_deg: float, noise_deg2: float) -> None:
    """Apply a measurement. An innovation beyond _INFLATION_SIGMAS first inflates the covariance."""
    dt = time_s - f.at_s
    p_angle = predict_variance(f, time_s)
    p_cross = f.p_cross + dt * (f.p_rate + dt * f.q / 2)
    p_rate = f.p_rate + dt * f.q
    inflation = max(((innovation_deg / _INFLATION_SIGMAS) ** 2 - noise_deg2) / p_angle, 1.0)
    p_angle, p_cross, p_rate = inflation * p_angle, inflation * p_cross, inflation * p_rate
    gain_angle, gain_rate = p_angle / (p_angle + noise_deg2), p_cross / (p_angle + noise_deg2)
    f.angle_deg += f.rate_dps * dt + gain_angle * innovation_deg
    f.rate_dps += gain_rate * innovation_deg
    f.p_angle, f.p_cross = gain_angle * noise_deg2, gain_rate * noise_deg2
    f.p_rate = p_rate - gain_rate * p_cross
    f.at_s = time_s
