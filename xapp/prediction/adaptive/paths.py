"""One propagation path: a constant-velocity Kalman filter for each axis, and its recent samples."""

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.adaptive.power import POWER
from xapp.prediction.trajectory import MAX_AXES, clip

HISTORY_LENGTH = 16

PATH = np.dtype(
    [
        ("sample_count", np.int64),  # 0 in a free slot
        ("newest_index", np.int64),  # in the history
        ("peak_index", np.int64),  # in the last sounding, or NO_INDEX
        ("strongest_fraction", np.float64),  # of recent soundings in which it was the strongest
        ("angle_deg", np.float64, (MAX_AXES,)),  # the filters, at the last sounding
        ("rate_dps", np.float64, (MAX_AXES,)),
        ("angle_variance", np.float64, (MAX_AXES,)),
        ("covariance", np.float64, (MAX_AXES,)),
        ("rate_variance", np.float64, (MAX_AXES,)),
        ("power", POWER),
        ("history_s", np.float64, (HISTORY_LENGTH,)),  # ring buffers of samples
        ("history_deg", np.float64, (MAX_AXES, HISTORY_LENGTH)),
        ("history_variance", np.float64, (MAX_AXES, HISTORY_LENGTH)),
    ],
    align=True,
)

_MAX_RATE_DPS = 2e3
_MAX_SAMPLE_COUNT = 32


@jit_inline
def get_history_index(path: Record, age: int) -> int:
    """Return the index of the sample that is `age` samples older than the newest."""
    index: int = (path.newest_index - age) & (HISTORY_LENGTH - 1)
    return index


@jit_inline
def get_last_detection_s(path: Record) -> float:
    time_s: float = path.history_s[path.newest_index]
    return time_s


@jit_inline
def append_sample_time(path: Record, time_s: float) -> None:
    """Begin a new sample in the history. `initialise_axis` or `update_axis` completes it."""
    path.sample_count = min(path.sample_count + 1, _MAX_SAMPLE_COUNT)
    path.newest_index = get_history_index(path, -1)
    path.history_s[path.newest_index] = time_s


@jit_inline
def _store_sample(path: Record, axis: int, angle_deg: float, variance: float) -> None:
    path.history_deg[axis, path.newest_index] = angle_deg
    path.history_variance[axis, path.newest_index] = variance


@jit_no_alloc
def initialise_axis(
    path: Record, axis: int, angle_deg: float, variance: float, rate_sigma_dps: float
) -> None:
    path.angle_deg[axis], path.angle_variance[axis] = angle_deg, variance
    path.rate_dps[axis] = path.covariance[axis] = 0.0
    path.rate_variance[axis] = rate_sigma_dps**2
    _store_sample(path, axis, angle_deg, variance)


@jit_inline
def predict_axis(path: Record, axis: int, t: float, noise_density: float) -> None:
    """Advance one filter by `t` seconds, with white noise of this density on the acceleration."""
    covariance, rate_variance = path.covariance[axis], path.rate_variance[axis]
    q = noise_density * t
    path.angle_deg[axis] += t * path.rate_dps[axis]
    path.angle_variance[axis] += t * (2.0 * covariance + t * (rate_variance + q / 3.0))
    path.covariance[axis] += t * (rate_variance + q / 2.0)
    path.rate_variance[axis] += q


@jit_inline
def update_axis(path: Record, axis: int, angle_deg: float, variance: float) -> None:
    """Update one filter with a sample, and store the sample."""
    angle_variance, covariance = path.angle_variance[axis], path.covariance[axis]
    innovation, precision = angle_deg - path.angle_deg[axis], 1.0 / (angle_variance + variance)
    path.angle_deg[axis] += precision * angle_variance * innovation
    rate_dps = path.rate_dps[axis] + precision * covariance * innovation
    path.rate_dps[axis] = clip(rate_dps, -_MAX_RATE_DPS, _MAX_RATE_DPS)
    path.rate_variance[axis] = max(path.rate_variance[axis] - precision * covariance**2, 0.0)
    path.covariance[axis] *= precision * variance
    path.angle_variance[axis] *= precision * variance
    _store_sample(path, axis, angle_deg, variance)
