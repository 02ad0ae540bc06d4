"""Selection of the path that is expected to deliver the most power at the forecast's horizon.

While fading is fast, only a path's mean power predicts its future power. For a slow UE, its present
power does. The weight between the two is the regression of each path's fading on its fading one
horizon earlier. `parameters` is the whole parameter record.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.adaptive.association import TRACKED_PATHS
from xapp.prediction.adaptive.peaks import NO_INDEX
from xapp.prediction.adaptive.power import compute_merit
from xapp.prediction.trajectory import clip

FADING = np.dtype(
    [
        ("reference_s", np.float64),  # when each path's `reference_fading` was stored
        ("covariance", np.float64),  # exponentially weighted sums over paths and time
        ("variance", np.float64),
    ],
    align=True,
)

_MAX_FADING = 3.0
_MIN_LAG_FRACTION = 0.8  # of the horizon


@jit_no_alloc
def update_fading(
    fading: Record, paths: Record, parameters: Record, time_s: float, horizon_s: float
) -> None:
    """Once per horizon, correlate each path's fading, snr / mean_snr - 1, with its stored value."""
    if time_s - fading.reference_s < _MIN_LAG_FRACTION * horizon_s:
        return
    retention = 1.0 - parameters.selection.fading_step_fraction
    fading.covariance, fading.variance = retention * fading.covariance, retention * fading.variance
    fading.reference_s = time_s
    for i in range(TRACKED_PATHS):
        power = paths[i].power
        if paths[i].sample_count > 1:
            value = min(power.last_snr / power.mean_snr - 1.0, _MAX_FADING)
            value *= 1.0 - power.blocked_probability
            fading.covariance += value * power.reference_fading
            fading.variance += 0.5 * (value**2 + power.reference_fading**2)
            power.reference_fading = value


@jit_inline
def compute_present_weight(fading: Record, parameters: Record) -> float:
    """Return the weight of a path's present power. `parameters` is the section `selection`."""
    correlation = fading.covariance / (fading.variance + parameters.fading_prior_variance)
    return clip((correlation - parameters.min_correlation) * parameters.correlation_gain, 0.0, 1.0)


@jit_no_alloc
def select_path(
    paths: Record, selected_index: int, present_weight: float, parameters: Record, horizon_s: float
) -> int:
    """Return the index of the path with the highest merit."""
    best_index, highest = 0, -math.inf
    for i in range(TRACKED_PATHS):
        path = paths[i]
        if path.sample_count > 0:
            present = path.power.last_log_snr
            present -= parameters.selection.undetected_penalty * (path.peak_index == NO_INDEX)
            merit = compute_merit(path.power, parameters.power, horizon_s)
            merit += parameters.selection.strongest_merit * path.strongest_fraction
            merit += present_weight * (present - merit)
            merit += parameters.selection.switch_hysteresis if i == selected_index else 0.0
            if merit > highest:
                best_index, highest = i, merit
    return best_index
