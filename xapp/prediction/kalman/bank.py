"""An interacting-multiple-model (IMM) bank of Kalman filters.

A UE leaves a model at the rate 1 / `dwell_s`, and the probability of the next model is independent
of the last. So all filters mix with one pooled estimate, and a step is linear in the number of
models instead of quadratic. `parameters` is the `bank` section of a parameter file.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.prediction.kalman.dynamics import propagate_state
from xapp.prediction.kalman.filters import (
    FILTERS,
    initialise_filters,
    predict_filters,
    propagate_variance,
    update_filters,
)
from xapp.prediction.kalman.matrix import get_packed_index, load_vector
from xapp.prediction.kalman.motion_models import ANGLE, STATE_SIZE
from xapp.prediction.trajectory import Points, clip
from xapp.radio.simd import LANES, load, maximum, reduce_min, reduce_sum, sqrt, store

BANK = np.dtype(
    [
        ("time_s", np.float64),
        ("outlier_count", np.int64),  # consecutive samples outside every model's gate
        ("process_noise_scale", np.float64),
        ("innovation_sum", np.float64),  # exponentially weighted, in standard deviations
        ("weight", np.float64, (LANES,)),  # the probability of each model
        ("model_prior", np.float64, (LANES,)),  # the long-term mean of `weight`
        ("filters", FILTERS),
    ],
    align=True,
)

_MAX_PROCESS_NOISE_SCALE = 50.0
_MAX_TAYLOR_HALF_SPAN_S = 0.05


@jit_no_alloc
def initialise_bank(
    bank: Record,
    parameters: Record,
    time_s: float,
    angle_deg: float,
    variance: float,
    min_rate_dps: float,
) -> None:
    """Start a BANK at one sample, as in `initialise_filters`."""
    bank.time_s, bank.outlier_count = time_s, 0
    bank.process_noise_scale, bank.innovation_sum = 1.0, 0.0
    weight = load(parameters.models.initial_weight) * load(parameters.models.lane_fraction)
    store(bank.weight, weight / reduce_sum(weight))
    store(bank.model_prior, 0.0)
    initialise_filters(bank.filters, parameters, angle_deg, variance, min_rate_dps)


@jit_no_alloc
def _mix_models(bank: Record, parameters: Record, t: float) -> None:
    """Apply `t` seconds of model transitions to the weights, states and covariances.

    The pool has the moments of the mixture that leaves its models. Each filter takes the moments of
    the mixture of its own estimate and the pool.
    """
    weight, p, models = load(bank.weight), bank.filters.covariance, parameters.models
    outflow = weight * t / (t + load(models.dwell_s)) + 1e-30
    pool_weight = reduce_sum(outflow)
    prior = parameters.model_prior_floor * load(models.lane_fraction) + load(bank.model_prior)
    prior *= load(models.entry_weight)
    inflow = prior * (pool_weight / reduce_sum(prior))
    weight = maximum(weight - outflow, 0.0) + inflow
    store(bank.weight, weight)
    to_pool, from_pool = outflow * (1.0 / pool_weight), inflow / weight
    x = load_vector(bank.filters.state)
    offset = (
        reduce_sum(to_pool * x[0]) - x[0],
        reduce_sum(to_pool * x[1]) - x[1],
        reduce_sum(to_pool * x[2]) - x[2],
        reduce_sum(to_pool * x[3]) - x[3],
        reduce_sum(to_pool * x[4]) - x[4],
    )
    for i in range(STATE_SIZE):
        store(bank.filters.state, i, x[i] + from_pool * offset[i])
        for j in range(i + 1):
            own, outer = load(p, get_packed_index(i, j)), offset[i] * offset[j]
            mixed = from_pool * reduce_sum(to_pool * (own + outer))
            mixed += (1.0 - from_pool) * (own + from_pool * outer)
            store(p, get_packed_index(i, j), mixed)


@jit_no_alloc
def _adapt_process_noise(bank: Record, parameters: Record, sigmas: float, t: float) -> None:
    """Raise the process noise while innovations correlate positively, and lower it otherwise."""
    sigmas /= math.sqrt(1.0 + 0.25 * sigmas * sigmas)
    memory_s = parameters.process_noise_memory_s
    log_scale = math.log(bank.process_noise_scale) * memory_s / (memory_s + t)
    scale = math.exp(log_scale + parameters.process_noise_gain * sigmas * bank.innovation_sum)
    bank.process_noise_scale = clip(scale, 1.0 / _MAX_PROCESS_NOISE_SCALE, _MAX_PROCESS_NOISE_SCALE)
    bank.innovation_sum = parameters.innovation_memory_fraction * bank.innovation_sum + sigmas


@jit_no_alloc
def update_bank(
    bank: Record, parameters: Record, time_s: float, angle_deg: float, variance: float
) -> tuple[float, float]:
    """Update with a later sample, and reweight the models by its likelihood.

    Returns the derivative of the log likelihood with respect to ln(variance), and its information.
    """
    t, bank.time_s = time_s - bank.time_s, time_s
    _mix_models(bank, parameters, t)
    predict_filters(bank.filters, parameters, t, bank.process_noise_scale)
    innovation, precision = update_filters(bank.filters, parameters, angle_deg, variance)
    nis = innovation * innovation * precision  # the normalised innovation squared
    density = load(bank.weight) * sqrt(precision)
    # Student's t, so that one outlier cannot eliminate a model.
    tail = 1.0 + nis * (1.0 / parameters.likelihood_tail_nis)
    tail *= tail
    weight = density / (tail * tail) + 1e-200
    weight *= 1.0 / reduce_sum(weight)
    store(bank.weight, weight)
    prior = load(bank.model_prior)
    store(bank.model_prior, prior + t / (t + parameters.model_prior_memory_s) * (weight - prior))
    _adapt_process_noise(bank, parameters, reduce_sum(density * innovation), t)
    is_outlier = reduce_min(nis) > parameters.restart_sigmas**2
    bank.outlier_count = bank.outlier_count + 1 if is_outlier else 0
    information = weight * variance * precision
    excess = parameters.noise_score_max_nis * nis / (parameters.noise_score_tail_nis + nis) - 1.0
    return reduce_sum(information * excess), reduce_sum(information)


@jit_no_alloc
def compute_mean_state(bank: Record, element: int) -> float:
    """Return the mixture's mean of one element of the state."""
    value: float = reduce_sum(load(bank.weight) * load(bank.filters.state, element))
    return value


@jit_no_alloc
def forecast_moments(bank: Record, parameters: Record, time_s: float) -> tuple[float, ...]:
    """Return the mixture's mean angle, its variance, and the mean rate and acceleration."""
    t, weight, models = time_s - bank.time_s, load(bank.weight), parameters.models
    angle_deg, rate, accel = propagate_state(load_vector(bank.filters.state), models, t)
    mean_deg = reduce_sum(weight * angle_deg)
    variance = propagate_variance(bank.filters, models, t, bank.process_noise_scale)
    variance = max(
        reduce_sum(weight * (variance + (angle_deg - mean_deg) * (angle_deg - mean_deg))), 0.0
    )
    return mean_deg, variance, reduce_sum(weight * rate), reduce_sum(weight * accel)


@jit_no_alloc
def _forecast_angle(bank: Record, parameters: Record, time_s: float) -> float:
    x = propagate_state(load_vector(bank.filters.state), parameters.models, time_s - bank.time_s)
    angle_deg: float = reduce_sum(load(bank.weight) * x[ANGLE])
    return angle_deg


@jit_no_alloc
def forecast_points(
    bank: Record, parameters: Record, time_s: float, half_span_s: float
) -> tuple[Points, float]:
    """Return the mean angle before, at and after `time_s`, and the variance at `time_s`."""
    centre_deg, variance, rate_dps, accel_dps2 = forecast_moments(bank, parameters, time_s)
    if half_span_s > _MAX_TAYLOR_HALF_SPAN_S:
        early_deg = _forecast_angle(bank, parameters, time_s - half_span_s)
        late_deg = _forecast_angle(bank, parameters, time_s + half_span_s)
    else:
        early_deg = centre_deg - half_span_s * (rate_dps - 0.5 * half_span_s * accel_dps2)
        late_deg = centre_deg + half_span_s * (rate_dps + 0.5 * half_span_s * accel_dps2)
    return (early_deg, centre_deg, late_deg), variance
