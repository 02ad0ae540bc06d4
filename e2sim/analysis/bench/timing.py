"""One benchmark result, and the CPU timer that measures this product and a peer alternately."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

ROUNDS = 7
_MIN_ROUND_S = 0.08


@dataclass(frozen=True, slots=True)
class BenchmarkRow:
    """The field names are the JSON keys. A unit that ends in `/s` is a rate; others are costs."""

    ours: float
    peer: float | None
    unit: str
    what: str
    """A description of the timed operation and of the peer."""
    details: Mapping[str, float] = field(default_factory=dict)

    @property
    def speedup(self) -> float | None:
        if self.peer is None:
            return None
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def measure_cpu_times(*jobs: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """The CPU time of one call of each job, in seconds, as the median of `rounds` rounds.

    After one warm-up call the jobs are interleaved, so that a change in system load affects all.
    """
    for job in jobs:
        job()
    times_by_round = [[_measure_mean_call_s(job) for job in jobs] for _ in range(rounds)]
    return [statistics.median(times_s) for times_s in zip(*times_by_round, strict=True)]


def _measure_mean_call_s(job: Callable[[], object]) -> float:
    call_count, batch_size, start_s = 0, 1, time.process_time()
    while (elapsed_s := time.process_time() - start_s) < _MIN_ROUND_S:
        for _ in range(batch_size):
            job()
        call_count, batch_size = call_count + batch_size, 2 * batch_size
    return elapsed_s / call_count
