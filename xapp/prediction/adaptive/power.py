"""A path's mean power through fading, and the probability that the path is blocked.

An unblocked path's power is Gamma-distributed about its mean, with an estimated shape. So a steady
direct path is classed as blocked after one weak sample, and a fading path only after many.
`parameters` is the `power` section of the parameter file, and `t` the time since the last sounding.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc

POWER = np.dtype(
    [
        ("sample_count", np.float64),  # in the means below, weighted by P(unblocked)
        ("mean_snr", np.float64),  # while unblocked
        ("log_mean_snr", np.float64),
        ("deviance", np.float64),  # the mean of x - 1 - ln x, where x = snr / mean_snr
        ("miss_fraction", np.float64),  # of soundings that do not report it, while unblocked
        ("blocked_probability", np.float64),
        ("blocked_log_snr", np.float64),
        ("last_snr", np.float64),  # in the last sounding; an estimate if it was undetected
        ("last_log_snr", np.float64),
        ("reference_fading", np.float64),  # see `update_fading`
    ],
    align=True,
)

_UNDETECTED_SNR_RATIO = 0.3  # to the weakest reported peak


@jit_no_alloc
def initialise_power(power: Record, parameters: Record, log_snr: float) -> None:
    power.sample_count, power.deviance = 1.0, parameters.initial_deviance
    power.miss_fraction = power.blocked_probability = 0.0
    power.log_mean_snr, power.mean_snr = log_snr, math.exp(log_snr)
    power.blocked_log_snr = log_snr - parameters.undetected_drop
    power.last_snr, power.last_log_snr, power.reference_fading = power.mean_snr, log_snr, 0.0


@jit_no_alloc
def _compute_deviance(power: Record, snr: float, log_snr: float) -> float:
    deviance: float = max(snr / power.mean_snr - 1.0 - (log_snr - power.log_mean_snr), 0.0)
    return deviance


@jit_no_alloc
def _compute_likelihood(power: Record, parameters: Record, snr: float, log_snr: float) -> float:
    """Return exp(-m·deviance) of the Gamma density, marginalised over its shape m."""
    mean_deviance: float = power.deviance + parameters.min_deviance
    return 1.0 / (1.0 + _compute_deviance(power, snr, log_snr) / (6.0 * mean_deviance)) ** 4


@jit_no_alloc
def _predict_blockage(power: Record, parameters: Record, t: float) -> float:
    blockages, recoveries = parameters.blockage_rate_hz * t, parameters.recovery_rate_hz * t
    probability: float = (power.blocked_probability + blockages) / (1.0 + blockages + recoveries)
    return probability


@jit_no_alloc
def compute_power_densities(
    power: Record, parameters: Record, snr: float, log_snr: float, t: float
) -> tuple[float, float]:
    """Return the joint densities of (`log_snr`, unblocked) and of (`log_snr`, blocked)."""
    prior = _predict_blockage(power, parameters, t)
    unblocked = _compute_likelihood(power, parameters, snr, log_snr)
    unblocked /= math.sqrt(4.0 * math.pi * (power.deviance + parameters.min_deviance))
    unblocked *= 1.0 - 0.9 * power.miss_fraction
    is_attenuated = log_snr < power.log_mean_snr - parameters.blocked_min_drop
    return (1.0 - prior) * unblocked + 1e-100, prior * parameters.blocked_density * is_attenuated


@jit_no_alloc
def _update_means(
    power: Record, parameters: Record, snr: float, deviance: float, is_missed: bool, t: float
) -> None:
    unblocked, min_step = 1.0 - power.blocked_probability, t / (t + parameters.memory_s)
    power.sample_count += unblocked
    step = unblocked * max(1.0 / power.sample_count, min_step)
    power.deviance += step * (min(deviance, parameters.max_deviance) - power.deviance)
    power.miss_fraction += step * (is_missed - power.miss_fraction)
    power.mean_snr += max(step, parameters.blocked_adaptation * min_step) * (snr - power.mean_snr)
    power.mean_snr = max(power.mean_snr, 1e-40)
    power.log_mean_snr = math.log(power.mean_snr)


@jit_no_alloc
def record_detection(
    power: Record, parameters: Record, snr: float, log_snr: float, t: float
) -> None:
    """Update a POWER with the SNR of the path's peak."""
    if log_snr > power.log_mean_snr + parameters.restart_rise:
        initialise_power(power, parameters, log_snr)
        return
    power.last_snr, power.last_log_snr = snr, log_snr
    unblocked, blocked = compute_power_densities(power, parameters, snr, log_snr, t)
    power.blocked_probability = blocked / (unblocked + blocked)
    power.blocked_log_snr += 0.5 * power.blocked_probability * (log_snr - power.blocked_log_snr)
    _update_means(power, parameters, snr, _compute_deviance(power, snr, log_snr), False, t)


@jit_no_alloc
def record_miss(
    power: Record, parameters: Record, weakest_snr: float, weakest_log_snr: float, t: float
) -> None:
    """Update a POWER with a missed detection. A weaker reported peak makes blockage likelier."""
    power.last_snr = _UNDETECTED_SNR_RATIO * min(weakest_snr, power.mean_snr)
    power.last_log_snr = math.log(_UNDETECTED_SNR_RATIO) + min(weakest_log_snr, power.log_mean_snr)
    fade_likelihood = 1.0
    if weakest_log_snr < power.log_mean_snr:
        fade_likelihood = _compute_likelihood(power, parameters, weakest_snr, weakest_log_snr)
    miss_rate = power.miss_fraction + fade_likelihood * parameters.prior_misses / power.sample_count
    prior = _predict_blockage(power, parameters, t)
    blocked = prior * parameters.blocked_miss_fraction
    power.blocked_probability = blocked / (blocked + (1.0 - prior) * miss_rate + 1e-100)
    power.blocked_log_snr = min(power.log_mean_snr, weakest_log_snr) - parameters.undetected_drop
    _update_means(power, parameters, 0.0, power.deviance, True, t)


@jit_no_alloc
def matches_steady_power(power: Record, parameters: Record, snr: float, log_snr: float) -> bool:
    """Return whether the path has been steady and always detected, at this SNR."""
    likelihood = _compute_likelihood(power, parameters, snr, log_snr)
    return bool(
        power.deviance < parameters.steady_max_deviance
        and power.miss_fraction < parameters.steady_max_miss_fraction
        and power.blocked_probability < 0.5
        and likelihood > parameters.steady_min_likelihood_fraction
    )


@jit_no_alloc
def transfer_statistics(source: Record, target: Record) -> None:
    """Copy the fading statistics of a path to the new path that has replaced it."""
    target.sample_count, target.deviance = source.sample_count, source.deviance
    source.blocked_probability = 1.0


@jit_no_alloc
def compute_merit(power: Record, parameters: Record, horizon_s: float) -> float:
    """Return the path's expected log SNR, less penalties for few samples and for fading."""
    drop = min(power.blocked_log_snr - power.log_mean_snr, 0.0)
    penalty = parameters.new_path_penalty / power.sample_count
    penalty += parameters.fading_penalty * min(power.deviance, parameters.fading_max_deviance)
    blocked = power.blocked_probability / (1.0 + parameters.merit_recovery_rate_hz * horizon_s)
    merit: float = power.log_mean_snr + blocked * drop - penalty
    return merit
