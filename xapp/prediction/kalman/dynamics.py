"""The transition function f, its Jacobian F and the process noise Q of each motion model.

`models` is a MOTION_LANES record, and `t` is the time step. Units are degrees and seconds.
"""

import math

from xapp.arrays import Record
from xapp.jit import jit_inline
from xapp.prediction.kalman.matrix import Jacobian, Kinematics, StateVector, clip_magnitude
from xapp.prediction.kalman.motion_models import ACCEL, ANGLE, JERK, RATE, ROAD
from xapp.radio.simd import Lanes, load, maximum, sqrt

type LinearTransition = tuple[Kinematics, Kinematics, Kinematics]
"""The columns RATE, ACCEL and JERK of the polynomial's transition matrix."""

LONG_STEP_S = 0.25
"""Beyond this, the geometry of a road is too nonlinear for the faster approximations."""

_RAD_PER_DEG = math.pi / 180
_MAX_OBLIQUITY_DEG = 80.0  # between the line of sight and the normal of the road
_MIN_RANGE_RATIO = 0.2  # keeps a forecast from moving the UE through the array
_FINITE_DIFFERENCE = 1e-4


@jit_inline
def compute_linear_transition(models: Record, t: float) -> LinearTransition:
    """Discretise the polynomial.

    Acceleration and jerk obey z' = A z, with A = [[-accel_decay, 1], [-oscillation², -jerk_decay]].
    The Padé approximant is exp(X) = (1 + X/3) / D, for X = A t and D = 1 - 2X/3 + X²/6. Its
    integrals have the same denominator D.
    """
    x, omega = t * load(models.rate_decay_hz), load(models.oscillation_rad_s)
    rate_decay = 1.0 / (1.0 + x + 0.5 * x * x)
    x00, x11 = -t * load(models.accel_decay_hz), -t * load(models.jerk_decay_hz)
    x10 = -t * omega * omega
    trace, determinant = x00 + x11, x00 * x11 - t * x10
    p, q = 1.0 - determinant / 6.0, trace / 6.0 - 2.0 / 3.0  # D = p + q X, by Cayley-Hamilton
    scale = 1.0 / (p * p + p * q * trace + q * q * determinant)
    # The columns of 1 / D, and of X / D.
    a, b = scale * (p + q * x11), -1.0 * scale * q * x10
    c, d = -t * scale * q, scale * (p + q * x00)
    xa, xb, xc, xd = x00 * a + t * b, x10 * a + x11 * b, x00 * c + t * d, x10 * c + x11 * d
    return (
        (t * (1.0 + 0.5 * x) * rate_decay, rate_decay, 0.0, 0.0),
        (t * t * (a / 2.0 - xa / 6.0), t * (a - xa / 6.0), a + xa / 3.0, b + xb / 3.0),
        (t * t * (c / 2.0 - xc / 6.0), t * (c - xc / 6.0), c + xc / 3.0, d + xd / 3.0),
    )


@jit_inline
def _propagate_linear(f: LinearTransition, rate: Lanes, accel: Lanes, jerk: Lanes) -> Kinematics:
    """Return the change in the polynomial, and its new derivatives."""
    by_rate, by_accel, by_jerk = f
    return (
        by_rate[ANGLE] * rate + by_accel[ANGLE] * accel + by_jerk[ANGLE] * jerk,
        by_rate[RATE] * rate + by_accel[RATE] * accel + by_jerk[RATE] * jerk,
        by_accel[ACCEL] * accel + by_jerk[ACCEL] * jerk,
        by_accel[JERK] * accel + by_jerk[JERK] * jerk,
    )


@jit_inline
def _compute_obliquity(angle_deg: Lanes, road_deg: Lanes) -> Lanes:
    """Return g = tan(θ - φ), by a Padé approximant."""
    x = _RAD_PER_DEG * clip_magnitude(angle_deg - road_deg, _MAX_OBLIQUITY_DEG)
    return x * (945.0 + x * x * (x * x - 105.0)) / (945.0 + x * x * (15.0 * x * x - 420.0))


@jit_inline
def _compute_geometric_terms(g: Lanes, rate: Lanes, accel: Lanes) -> tuple[Lanes, Lanes]:
    """Return what the geometry of a straight road subtracts from the acceleration and jerk of θ."""
    rate_rad_s = _RAD_PER_DEG * rate
    return (
        2.0 * g * rate_rad_s * rate,
        6.0 * g * rate_rad_s * accel + (2.0 + 6.0 * g * g) * rate_rad_s * rate_rad_s * rate,
    )


@jit_inline
def _propagate_on_road(
    f: LinearTransition, rate: Lanes, accel: Lanes, jerk: Lanes, g: Lanes, is_long: bool
) -> Kinematics:
    """Return the change in θ on a road of obliquity `g`, and its new derivatives.

    In units of the present range, the UE moves w across the line of sight and g·w along it.
    """
    accel_term, jerk_term = _compute_geometric_terms(g, rate, accel)
    w, rate, accel, jerk = _propagate_linear(f, rate, accel + accel_term, jerk + jerk_term)
    across = _RAD_PER_DEG * w
    along = 1.0 + g * across
    range2 = maximum(along * along + across * across, _MIN_RANGE_RATIO**2)
    inverse_range2 = 1.0 / range2
    g += across * (1.0 + g * g)
    rate *= inverse_range2
    accel = inverse_range2 * accel - _compute_geometric_terms(g, rate, accel)[0]
    jerk = inverse_range2 * jerk - _compute_geometric_terms(g, rate, accel)[1]
    # atan2(across, along) = 2·atan(across / (along + range)), by a Padé approximant, in degrees.
    # For a short step, atan(across / along) is as accurate and needs no square root.
    if is_long:
        w, along = 2.0 * w, along + sqrt(range2)
    along = maximum(along, _MIN_RANGE_RATIO)
    a, b = along * along, across * across
    numerator = 945.0 * a * a + b * (735.0 * a + 64.0 * b)
    denominator = 945.0 * a * a + b * (1050.0 * a + 225.0 * b)
    return w * numerator / (along * denominator), rate, accel, jerk


@jit_inline
def _select_lanes(
    linear: Kinematics, is_off_road: Lanes, a: Kinematics, b: Kinematics, scale: Lanes
) -> Kinematics:
    """Return `linear` in off-road lanes, where `scale` is 0, and (a - b)·scale in the others."""
    return (
        linear[0] * is_off_road + (a[0] - b[0]) * scale,
        linear[1] * is_off_road + (a[1] - b[1]) * scale,
        linear[2] * is_off_road + (a[2] - b[2]) * scale,
        linear[3] * is_off_road + (a[3] - b[3]) * scale,
    )


@jit_inline
def linearise_transition(x: StateVector, models: Record, t: float) -> tuple[Kinematics, Jacobian]:
    """Return f(x), whose angle is the change in θ, and F: on a road, by finite differences."""
    angle_deg, rate, accel, jerk, road_deg = x
    f, g = compute_linear_transition(models, t), _compute_obliquity(angle_deg, road_deg)
    on, h, is_long = load(models.is_on_road), _FINITE_DIFFERENCE, t > LONG_STEP_S
    off, scale, zero = 1.0 - on, on / h, (0.0, 0.0, 0.0, 0.0)
    moved = _propagate_on_road(f, rate, accel, jerk, g, is_long)
    by_rate = _propagate_on_road(f, rate + h, accel, jerk, g, is_long)
    by_accel = _propagate_on_road(f, rate, accel + h, jerk, g, is_long)
    by_jerk = _propagate_on_road(f, rate, accel, jerk + h, g, is_long)
    by_road = _propagate_on_road(f, rate, accel, jerk, g - h, is_long)
    return _select_lanes(_propagate_linear(f, rate, accel, jerk), off, moved, zero, on), (
        _select_lanes(f[0], off, by_rate, moved, scale),
        _select_lanes(f[1], off, by_accel, moved, scale),
        _select_lanes(f[2], off, by_jerk, moved, scale),
        _select_lanes(zero, off, by_road, moved, scale * _RAD_PER_DEG * (1.0 + g * g)),
    )


@jit_inline
def propagate_state(x: StateVector, models: Record, t: float) -> tuple[Lanes, Lanes, Lanes]:
    """Return θ and its first two derivatives after `t` seconds."""
    angle_deg, rate, accel, jerk, road_deg = x
    f, g = compute_linear_transition(models, t), _compute_obliquity(angle_deg, road_deg)
    on, on_road = (
        load(models.is_on_road),
        _propagate_on_road(f, rate, accel, jerk, g, t > LONG_STEP_S),
    )
    linear = _propagate_linear(f, rate, accel, jerk)
    change_deg, rate, accel, _ = _select_lanes(linear, 1.0 - on, on_road, (0.0, 0.0, 0.0, 0.0), on)
    return angle_deg + change_deg, rate, accel - load(models.rate_decay_hz) * rate


@jit_inline
def compute_noise_density(models: Record, rate_dps: Lanes) -> Lanes:
    """Return the spectral density of the process noise."""
    at_rest, by_rate = load(models.noise), load(models.noise_per_dps) * rate_dps
    return at_rest * at_rest + by_rate * by_rate


@jit_inline
def compute_unit_noise(models: Record, t: float, i: int, j: int) -> Lanes:
    """Return Q[i, j] at unit density: ∫ τᵐ/m! · τⁿ/n! dτ, with m and n = noise_order - i and j."""
    taylor, q = (1.0, t, t * t / 2.0, t * t * t / 6.0), 0.0 * load(models.noise)
    for order in range(max(i, j, RATE), ROAD):
        integral = t * taylor[order - i] * taylor[order - j] / (2 * order - i - j + 1)
        q += integral * load(models.noise_mask, order)
    return q
