"""The wall time and peak memory of one of our commands, start-up included."""

import resource
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from xapp.errors import InputError

_MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class CommandCost(NamedTuple):
    seconds: float
    peak_mb: float
    """The peak resident memory of the largest process."""


def measure_command(package: str, *arguments: object, runs: int = 3) -> CommandCost:
    """The median cost of `runs` runs of `python -m package arguments`."""
    # A child inherits its parent's ru_maxrss, so a small intermediate process runs the command.
    command = [sys.executable, "-m", __name__, package, *map(str, arguments)]
    costs = []
    for _ in range(runs):
        completed = subprocess.run(command, capture_output=True, text=True)
        if completed.returncode:
            raise InputError(f"benchmarked command failed: {completed.stderr[-300:]}")
        costs.append(map(float, completed.stdout.split()))
    return CommandCost(*map(statistics.median, zip(*costs, strict=True)))


if __name__ == "__main__":
    start_s = time.perf_counter()
    exit_status = subprocess.call([sys.executable, "-m", *sys.argv[1:]], stdout=subprocess.DEVNULL)
    max_rss = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start_s, max_rss / _MAXRSS_PER_MB)
    sys.exit(exit_status)
