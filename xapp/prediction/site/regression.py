"""The site's support vector regression: fitted by scikit-learn, evaluated by a kernel.

residual(x) = intercept + Σ coefficient_i · exp(-|x - vector_i|²), at a lag and at twice that lag.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from sklearn.svm import SVR

from xapp.arrays import FloatArray, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.site.features import FEATURE_COUNT, LAGS_S, MAX_LAG_S
from xapp.radio.simd import LANES, load, load_splat, minimum, reduce_sum, splat

MAX_SUPPORT_VECTORS = 384

KERNEL_SCALES = np.array([0.05, 0.1, 0.1, 0.1, 0.1, 0.1, 0.05], np.float32)
"""Converts features to the units of the kernel's width."""

_MIN_LAG_S = 0.05
_MIN_EXAMPLES = 32
_C = 3.0  # C and epsilon, in units of the median absolute residual
_EPSILON = 0.1
_MIN_SCALE_DEG = 0.01
_MAX_EXTRAPOLATION = 2.5  # times the fitted lag
_MAX_EXPONENT = 16.0


class Regression(NamedTuple):
    """A fitted SVR with two outputs. It is never modified, so threads can share it."""

    lag_s: float
    """The lag of the first output, or 0 if nothing has been fitted."""
    vectors: FloatArray
    """Of shape (FEATURE_COUNT, a multiple of LANES), multiplied by KERNEL_SCALES."""
    coefficients_deg: FloatArray
    """Of shape (2, the same)."""
    intercepts_deg: FloatArray


def create_empty_regression(size: int = 0, lag_s: float = 0.0) -> Regression:
    shapes = (FEATURE_COUNT, size), (2, size), (2,)
    return Regression(lag_s, *(np.zeros(shape, np.float32) for shape in shapes))


def fit_regression(examples: Records, horizon_s: float) -> Regression:
    """Fit the residuals of an even sample of EXAMPLE records, near the lag `horizon_s`."""
    lag_s = min(max(horizon_s, _MIN_LAG_S), MAX_LAG_S / 2)
    last_index = np.searchsorted(LAGS_S[:-1], 2 * lag_s)
    rows = np.flatnonzero(np.isfinite(examples["residual_deg"][:, last_index]))
    if len(rows) < _MIN_EXAMPLES:
        return create_empty_regression()
    count = min(len(rows), MAX_SUPPORT_VECTORS)
    sample = examples[rows[np.linspace(0, len(rows) - 1, count).astype(int)]]
    regression = create_empty_regression(math.ceil(count / LANES) * LANES, lag_s)
    vectors = sample["features"] * KERNEL_SCALES
    regression.vectors[:, :count] = vectors.T
    for output in range(2):
        weights = [np.interp((output + 1) * lag_s, LAGS_S, unit) for unit in np.eye(LANES)]
        targets_deg = np.nan_to_num(sample["residual_deg"]) @ weights
        scale_deg = max(np.median(np.abs(targets_deg)), _MIN_SCALE_DEG)
        svr = SVR(C=_C, epsilon=_EPSILON, gamma=1.0).fit(vectors, targets_deg / scale_deg)
        regression.coefficients_deg[output, svr.support_] = scale_deg * svr.dual_coef_[0]
        regression.intercepts_deg[output] = scale_deg * svr.intercept_[0]
    return regression


@jit_no_alloc
def evaluate_regression(
    regression: Regression, features: FloatArray, scratch: FloatArray, lag_s: float
) -> tuple[float, float, float]:
    """Return the residual at `lag_s` with its rate and acceleration, or NaN if it has no fit there.

    The residual is the parabola through zero at lag 0 and the two outputs.
    """
    if not lag_s < _MAX_EXTRAPOLATION * regression.lag_s:
        return math.nan, math.nan, math.nan
    for index in range(FEATURE_COUNT):
        scratch[index] = features[index] * KERNEL_SCALES[index]
    vectors, coefficients_deg = regression.vectors, regression.coefficients_deg
    first, second = splat(0.0), splat(0.0)
    for start in range(0, vectors.shape[1], LANES):
        exponent = splat(0.0)
        for index in range(FEATURE_COUNT):
            difference = load(vectors, index, start) - load_splat(scratch, index)
            exponent += difference * difference
        # exp(-z) = exp(-z/16)**16, with a Taylor series of degree 4: absolute error below 4e-6.
        x = minimum(exponent, _MAX_EXPONENT) * (-1.0 / 16.0)
        kernel = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0))))
        for _ in range(4):
            kernel *= kernel
        first += kernel * load(coefficients_deg, 0, start)
        second += kernel * load(coefficients_deg, 1, start)
    first_deg = reduce_sum(first) + regression.intercepts_deg[0]
    second_deg = reduce_sum(second) + regression.intercepts_deg[1]
    accel_dps2 = (second_deg - 2.0 * first_deg) / regression.lag_s**2
    start_dps = first_deg / regression.lag_s - 0.5 * accel_dps2 * regression.lag_s
    return (
        lag_s * (start_dps + 0.5 * accel_dps2 * lag_s),
        start_dps + accel_dps2 * lag_s,
        accel_dps2,
    )


def import_scikit_learn() -> None:
    """Import it now. In a training thread, the import would hold the GIL for about a second."""
    SVR()
