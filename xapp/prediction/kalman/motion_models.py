"""The motion models of a Kalman bank.

In each model one coordinate is a polynomial in time, with decaying derivatives and white noise on
one of them. That coordinate is either the angle θ, or the position on a straight road, tan(θ - φ).
The second form makes the angular sweep of a passing vehicle predictable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xapp.arrays import Records
from xapp.radio.simd import LANES

ANGLE, RATE, ACCEL, JERK, ROAD = range(5)
"""The state: θ, its first three derivatives, and the direction φ of the road's nearest point."""
STATE_SIZE = 5


class MotionModel(NamedTuple):
    """The dynamics of one filter, and its transition statistics."""

    is_on_road: bool
    """Whether the polynomial is in tan(θ - φ) instead of θ."""
    noise_order: int
    """The derivative that the process noise drives: RATE, ACCEL or JERK."""
    noise: float
    """The standard deviation that this derivative gains in one second, at zero rate."""
    noise_per_dps: float
    """The same for each degree per second of rate, since a nearer UE's angle varies faster."""
    rate_decay_hz: float
    accel_decay_hz: float
    jerk_decay_hz: float
    oscillation_rad_s: float
    """The angular frequency at which the acceleration oscillates."""
    dwell_s: float
    """The mean time for which a UE stays in this model."""
    entry_weight: float
    """The relative probability of a transition into this model."""
    initial_weight: float
    """The relative probability of this model for a new track."""
    initial_rate_dps: float
    """The standard deviation of a new track's rate."""


MOTION_LANES = np.dtype(
    [
        *((name, np.float64, (LANES,)) for name in MotionModel._fields),
        ("noise_mask", np.float64, (ROAD, LANES)),  # 1 for the derivative `noise_order`, else 0
        ("lane_fraction", np.float64, (LANES,)),  # of its model's weight
    ]
)
"""One `MotionModel` in each SIMD lane."""


def pack_motion_models(models: Sequence[MotionModel]) -> Records:
    """Return one MOTION_LANES record. Spare lanes repeat the models, and divide their weights."""
    if not 1 <= len(models) <= LANES:
        raise ValueError(f"a bank takes 1 to {LANES} motion models, got {len(models)}")
    lanes, model_indices = np.zeros(1, MOTION_LANES), np.arange(LANES) % len(models)
    for name, values in zip(MotionModel._fields, zip(*models, strict=True), strict=True):
        lanes[name] = np.array(values)[model_indices]
    lanes["noise_mask"] = np.arange(ROAD)[:, None] == lanes["noise_order"]
    lanes["lane_fraction"] = 1 / np.bincount(model_indices)[model_indices]
    return lanes
