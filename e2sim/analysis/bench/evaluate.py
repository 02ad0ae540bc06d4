"""`e2sim evaluate`, on a small and a large cell."""

import tempfile

from e2sim.analysis.bench.command import CommandCost, measure_command
from e2sim.analysis.bench.timing import BenchmarkRow

# The UE count, and the duration of each run in seconds.
_SIZES = {"small": (8, 1), "large": (80, 5)}
_SEED_COUNT = 2


def run_benchmarks() -> dict[str, BenchmarkRow]:
    _measure_evaluation(0, 0.1)  # fills the kernel cache
    rows = {}
    for size, (ue_count, duration_s) in _SIZES.items():
        description = (
            f"the whole command on all cores, figures included: one method and {_SEED_COUNT} "
            f"seeds on the demo's scene, with {ue_count} UEs for {duration_s} s"
        )
        cost = _measure_evaluation(ue_count, duration_s)
        details = {"peak_mb": cost.peak_mb}
        rows[f"evaluate_{size}"] = BenchmarkRow(cost.seconds, None, "s", description, details)
    return rows


def _measure_evaluation(ue_count: int, duration_s: float) -> CommandCost:
    options = {"ues": ue_count, "seconds": duration_s, "seeds": _SEED_COUNT, "method": "adaptive"}
    arguments = (f"--{name}={value}" for name, value in options.items())
    with tempfile.TemporaryDirectory() as directory:
        return measure_command("e2sim", "evaluate", "demo", "--out", directory, *arguments, runs=1)
