"""Extended Kalman filters for one cone angle, with a different motion model in each SIMD lane.

`parameters` is the `bank` section of a parameter file. Units are degrees and seconds.
"""

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.kalman.dynamics import (
    LONG_STEP_S,
    compute_linear_transition,
    compute_noise_density,
    compute_unit_noise,
    linearise_transition,
)
from xapp.prediction.kalman.matrix import (
    PACKED_SIZE,
    clip_magnitude,
    get_packed_index,
    load_column,
    load_vector,
    multiply_jacobian,
)
from xapp.prediction.kalman.motion_models import ACCEL, ANGLE, JERK, RATE, ROAD, STATE_SIZE
from xapp.radio.simd import LANES, Lanes, fabs, load, maximum, sqrt, store

FILTERS = np.dtype(
    [("state", np.float64, (STATE_SIZE, LANES)), ("covariance", np.float64, (PACKED_SIZE, LANES))]
)

# Beyond any real motion. They keep the filters finite for any input.
_STATE_LIMITS = (180.0, 2e3, 2e4, 2e5, 90.0)


@jit_no_alloc
def initialise_filters(
    filters: Record, parameters: Record, angle_deg: float, variance: float, min_rate_dps: float
) -> None:
    """Start at one sample, on a road parallel to the array, with σ(rate) ≥ `min_rate_dps`."""
    x, p, models = filters.state, filters.covariance, parameters.models
    rate_sigma = maximum(load(models.initial_rate_dps), min_rate_dps)
    noise_sigma = sqrt(parameters.initial_noise_s * compute_noise_density(models, rate_sigma))
    jerk_sigma = noise_sigma * load(models.noise_mask, JERK)
    accel_sigma = noise_sigma * (1.0 - load(models.noise_mask, RATE))
    accel_sigma += parameters.initial_road_accel_hz * rate_sigma * load(models.is_on_road)
    for i in range(STATE_SIZE):
        store(x, i, angle_deg if i == ANGLE else 0.0)
        for j in range(i + 1):
            store(p, get_packed_index(i, j), 0.0)
    store(p, get_packed_index(ANGLE, ANGLE), variance)
    store(p, get_packed_index(RATE, RATE), rate_sigma * rate_sigma)
    store(p, get_packed_index(ACCEL, ACCEL), accel_sigma * accel_sigma)
    store(p, get_packed_index(JERK, JERK), jerk_sigma * jerk_sigma)
    store(p, get_packed_index(ROAD, ROAD), parameters.road_sigma_deg**2)


@jit_no_alloc
def predict_filters(filters: Record, parameters: Record, t: float, noise_scale: float) -> None:
    """Advance FILTERS by `t` seconds: x ← f(x), P ← F P Fᵀ + noise_scale·Q."""
    x, p, models = load_vector(filters.state), filters.covariance, parameters.models
    moved, f = linearise_transition(x, models, t)
    fp = (
        multiply_jacobian(f, load_column(p, ANGLE)),
        multiply_jacobian(f, load_column(p, RATE)),
        multiply_jacobian(f, load_column(p, ACCEL)),
        multiply_jacobian(f, load_column(p, JERK)),
        multiply_jacobian(f, load_column(p, ROAD)),
    )
    density = noise_scale * compute_noise_density(models, x[RATE])

    def store_row(i: int) -> None:
        fpf = multiply_jacobian(f, (fp[0][i], fp[1][i], fp[2][i], fp[3][i], fp[4][i]))
        for j in range(i + 1):
            store(p, get_packed_index(i, j), fpf[j] + density * compute_unit_noise(models, t, i, j))
        store(p, get_packed_index(ROAD, i), fp[ROAD][i])

    store_row(ANGLE)  # unrolled, so that the tuples stay in registers
    store_row(RATE)
    store_row(ACCEL)
    store_row(JERK)
    store(filters.state, ANGLE, x[ANGLE] + moved[ANGLE])
    for i in range(RATE, ROAD):
        store(filters.state, i, moved[i])
    # The road direction relaxes to its prior.
    decay, road_variance = t / (t + parameters.road_memory_s), load(p, get_packed_index(ROAD, ROAD))
    store(filters.state, ROAD, (1.0 - decay) * x[ROAD])
    road_variance += decay * maximum(parameters.road_sigma_deg**2 - road_variance, 0.0)
    store(p, get_packed_index(ROAD, ROAD), road_variance)


@jit_inline
def update_filters(
    filters: Record, parameters: Record, angle_deg: float, variance: float
) -> tuple[Lanes, Lanes]:
    """Apply x ← x + K·ν and P ← P - K·H·P. Return the innovation ν and its precision 1 / S.

    Beyond `outlier_sigmas`, S is inflated to limit the influence of one outlier.
    """
    x, p = filters.state, filters.covariance
    innovation, ph = angle_deg - load(x, ANGLE), load_column(p, ANGLE)
    precision = 1.0 / (fabs(ph[ANGLE]) + variance)
    excess = innovation * innovation * precision * (1.0 / parameters.outlier_sigmas**2)
    robust_precision = precision / maximum(excess, 1.0)
    for i in range(STATE_SIZE):
        gain = robust_precision * ph[i]
        store(x, i, clip_magnitude(load(x, i) + gain * innovation, _STATE_LIMITS[i]))
        for j in range(i + 1):
            store(p, get_packed_index(i, j), load(p, get_packed_index(i, j)) - gain * ph[j])
    return innovation, precision


@jit_inline
def propagate_variance(filters: Record, models: Record, t: float, noise_scale: float) -> Lanes:
    """Return the variance of θ after `t` seconds, h P hᵀ + Q[0, 0], where h is row 0 of F."""
    if t > LONG_STEP_S:
        f = linearise_transition(load_vector(filters.state), models, t)[1]
        a, b, c, d = f[0][ANGLE], f[1][ANGLE], f[2][ANGLE], f[3][ANGLE]
    else:
        linear = compute_linear_transition(models, t)
        a, b, c, d = linear[0][ANGLE], linear[1][ANGLE], linear[2][ANGLE], 0.0 * linear[0][ANGLE]
    # Q[0, 0] is t·g² / (2·noise_order + 1), where g is the element of h for that derivative.
    q = load(models.noise_mask, RATE) * a * a * (1 / 3)
    q += load(models.noise_mask, ACCEL) * b * b * (1 / 5)
    q += load(models.noise_mask, JERK) * c * c * (1 / 7)
    variance = noise_scale * t * q * compute_noise_density(models, load(filters.state, RATE))
    for i in range(STATE_SIZE):
        p = load_column(filters.covariance, i)
        hp = p[ANGLE] + a * p[RATE] + b * p[ACCEL] + c * p[JERK] + d * p[ROAD]
        variance += hp if i == ANGLE else hp * (a, b, c, d)[i - 1]
    return variance
