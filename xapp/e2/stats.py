"""The counters that service models update. They only increase."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from typing import ClassVar

import numpy as np

from xapp.radio.scan import Scan

DELAY_BOUNDS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
ERROR_BOUNDS_DEG = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
SOUNDING_RESULTS = ("accepted", "invalid", "late", "noise", "ue_limit")

_ERROR_HISTOGRAM = np.dtype(
    [("counts", np.int64, (len(ERROR_BOUNDS_DEG) + 1,)), ("total_deg", np.float64)]
)
SOUNDING_COUNTS = np.dtype(
    [
        *((result, np.int64) for result in SOUNDING_RESULTS),
        ("scans", np.int64, (len(Scan),)),
        ("nearest_error", _ERROR_HISTOGRAM),
        ("strongest_error", _ERROR_HISTOGRAM),
    ]
)
"""The counters that kernels update for each sounding."""


@dataclass(slots=True)
class Histogram:
    """`counts[i]` values were in (`bounds[i - 1]`, `bounds[i]`]. The last bucket has no bound."""

    bounds: tuple[float, ...]
    counts: list[int] = field(default_factory=list)
    total: float = 0.0

    def __post_init__(self) -> None:
        self.counts = self.counts or [0] * (len(self.bounds) + 1)

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


@dataclass(slots=True)
class BeamAccuracy:
    """How the previous forecast had ranked the strongest beam of each beam report."""

    MAX_RANK: ClassVar = 3
    rank_counts: list[int] = field(default_factory=lambda: [0] * (BeamAccuracy.MAX_RANK + 1))
    """The reports for each rank. The last entry counts all lower ranks."""

    def compute_top_k(self) -> list[float] | None:
        """Return the top-1, top-2 and top-3 accuracy, or None before the first scored report."""
        *hit_counts, total = accumulate(self.rank_counts)
        return [count / total for count in hit_counts] if total else None


@dataclass(slots=True)
class E2Stats:
    outcomes: Counter[str] = field(default_factory=Counter)
    """Acknowledged, failed and unanswered controls; unmatched and malformed responses."""
    failures: Counter[str] = field(default_factory=Counter)
    """Failed controls, by E2AP cause."""
    loop_delay_s: Histogram = field(default_factory=lambda: Histogram(DELAY_BOUNDS_S))
    beam_accuracy: BeamAccuracy = field(default_factory=BeamAccuracy)
