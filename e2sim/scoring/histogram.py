"""A histogram with logarithmic bins, for the quantiles of runs of any length."""

import math

import numpy as np

from xapp.arrays import FloatArray, IntArray
from xapp.jit import jit_no_alloc

_MIN_VALUE = 1e-4
_LOG_BIN_WIDTH = math.log(1.01)


class LogHistogram:
    """Counts values up to `max_value` in bins 1% wide. The first bin ends at 0.0001."""

    def __init__(self, max_value: float) -> None:
        self._max_value = max_value
        self.counts: IntArray = np.zeros(
            2 + int(math.log(max_value / _MIN_VALUE) / _LOG_BIN_WIDTH), np.int64
        )

    def compute_quantile(self, share: float) -> float:
        """The centre of the bin that holds the quantile, or 0 for the first bin."""
        cumulative = np.cumsum(self.counts)
        index = int(np.searchsorted(cumulative, share * cumulative[-1]))
        centre = _MIN_VALUE * math.exp(_LOG_BIN_WIDTH * (index - 0.5))
        return min(centre, self._max_value) if index else 0.0

    def compute_cdf(self) -> tuple[FloatArray, FloatArray]:
        """Each bin's upper edge, and the share of values up to it, which is 0 with no values."""
        edges = _MIN_VALUE * np.exp(_LOG_BIN_WIDTH * np.arange(len(self.counts)))
        cumulative = np.cumsum(self.counts)
        return np.minimum(edges, self._max_value), cumulative / max(cumulative[-1], 1)


@jit_no_alloc
def count_value(counts: IntArray, value: float, weight: int) -> None:
    """Add `weight` to the bin of `value` in a LogHistogram's `counts`."""
    index = math.ceil(math.log(value / _MIN_VALUE) / _LOG_BIN_WIDTH) if value > _MIN_VALUE else 0
    counts[min(index, len(counts) - 1)] += weight
