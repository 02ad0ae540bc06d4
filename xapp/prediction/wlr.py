"""Jump-clustered weighted linear regression (WLR, eq. 6 to 13), the O-RU's own predictor."""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.settings import MAX_WINDOW

WINDOW = np.dtype(
    [
        ("sample_count", np.int32),  # since the last jump, up to MAX_WINDOW
        ("newest_index", np.int32),
        ("time_s", np.float64, (MAX_WINDOW,)),
        ("aoa_deg", np.float64, (MAX_WINDOW,)),
    ],
    align=True,
)
"""A ring buffer of one track's recent samples. It is empty when `sample_count` is 0."""


@jit_inline
def get_ring_index(window: Record, age: int) -> int:
    """Return the index in a WINDOW of the sample that is `age` samples older than the newest."""
    index: int = (window.newest_index - age) & (MAX_WINDOW - 1)
    return index


@jit_no_alloc
def push_sample(window: Record, time_s: float, aoa_deg: float, jump_deg: float) -> bool:
    """Append a sample to a WINDOW. A step above `jump_deg` clears it first, and returns True."""
    step_deg = abs(aoa_deg - window.aoa_deg[window.newest_index])
    is_jump: bool = window.sample_count > 0 and step_deg > jump_deg
    window.sample_count = 1 if is_jump else min(window.sample_count + 1, MAX_WINDOW)
    window.newest_index = get_ring_index(window, -1)
    window.time_s[window.newest_index] = time_s
    window.aoa_deg[window.newest_index] = aoa_deg
    return is_jump


@jit_no_alloc
def fit_line(window: Record, length: int, gamma: float) -> tuple[float, float, float]:
    """Fit θ = b + a·t to the newest `length` samples of a non-empty WINDOW.

    The weights are w = exp(-gamma · age in samples), and t = 0 at the newest sample. Returns b in
    degrees, a in degrees per second, and the mean squared residual. One sample gives a = 0.
    """
    sample_count = min(window.sample_count, length)
    newest_s, newest_deg = window.time_s[window.newest_index], window.aoa_deg[window.newest_index]
    decay = math.exp(-gamma)
    w, sum_w, sum_t, sum_y, sum_tt, sum_ty = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for age in range(sample_count):
        i = get_ring_index(window, age)
        t, y = window.time_s[i] - newest_s, window.aoa_deg[i] - newest_deg
        sum_w += w
        sum_t += w * t
        sum_y += w * y
        sum_tt += w * t * t
        sum_ty += w * t * y
        w *= decay
    determinant = sum_w * sum_tt - sum_t * sum_t
    a = (sum_w * sum_ty - sum_t * sum_y) / determinant if determinant > 1e-24 else 0.0
    b = newest_deg + (sum_y - a * sum_t) / sum_w
    sum_squares = 0.0
    for age in range(sample_count):
        i = get_ring_index(window, age)
        sum_squares += (window.aoa_deg[i] - b - a * (window.time_s[i] - newest_s)) ** 2
    return b, a, sum_squares / sample_count
