"""Online estimation of the measurement variance, as a multiple of its nominal value.

`parameters` is the `noise` section of a parameter file.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.prediction.trajectory import clip

NOISE = np.dtype(
    [
        ("log_scale", np.float64),
        ("information", np.float64),  # accumulated for `log_scale`, in samples
        ("alternation_rate", np.float64),  # see `detect_excess_noise`
        ("has_sample", np.bool_),
        ("time_s", np.float64),  # of the previous sample
        ("angle_deg", np.float64),
        ("interval_s", np.float64),  # of the step that ended at it
        ("rate_dps", np.float64),
        ("second_difference", np.float64),  # in standard deviations
    ],
    align=True,
)

_MAX_LOG_SCALE = 14.0


@jit_no_alloc
def _adjust_scale(noise: Record, log_step: float) -> None:
    noise.log_scale = clip(noise.log_scale + log_step, -_MAX_LOG_SCALE, _MAX_LOG_SCALE)


@jit_no_alloc
def update_noise(noise: Record, parameters: Record, score: float, information: float) -> None:
    """Take one step of recursive maximum likelihood, with the results of `update_bank`."""
    noise.information = min(noise.information + information, parameters.memory_samples)
    _adjust_scale(noise, parameters.gain * score / (parameters.prior_samples + noise.information))


@jit_no_alloc
def reset_differences(noise: Record) -> None:
    """Discard the previous samples, so that a step to another path does not count as noise."""
    noise.has_sample, noise.interval_s, noise.second_difference = False, 0.0, 0.0


@jit_no_alloc
def detect_excess_noise(
    noise: Record, parameters: Record, time_s: float, angle_deg: float, variance: float
) -> None:
    """Raise the scale quickly where it is far too low.

    The bank would attribute such noise to its fastest models, and the likelihood would not reveal
    it. But the second differences of motion keep their sign, whereas those of noise alternate.
    """
    t = max(time_s - noise.time_s, 1e-9) if noise.has_sample else 0.0
    rate_dps = (angle_deg - noise.angle_deg) / t if noise.has_sample else 0.0
    previous_t, second_difference = noise.interval_s, 0.0
    if previous_t:
        sigma = math.sqrt(2.0 * variance * (t * t + t * previous_t + previous_t * previous_t))
        second_difference = (rate_dps - noise.rate_dps) * t * previous_t / sigma
    excess = -second_difference * noise.second_difference / parameters.alternation_threshold
    alternates = excess > 1.0
    rate_error = alternates - noise.alternation_rate
    noise.alternation_rate += parameters.alternation_step_fraction * rate_error
    if alternates and noise.alternation_rate > parameters.max_alternation_fraction:
        noise.information = min(noise.information, parameters.prior_samples)
        log_step = parameters.alternation_log_gain * math.log(excess)
        _adjust_scale(noise, parameters.alternation_log_step + log_step)
    noise.time_s, noise.angle_deg, noise.interval_s = time_s, angle_deg, t
    noise.has_sample, noise.rate_dps, noise.second_difference = True, rate_dps, second_difference
