"""The closed loop as `e2sim demo` runs it, and start-up times."""

import json
import tempfile
from pathlib import Path
from typing import Any

from e2sim.analysis.bench.command import measure_command
from e2sim.analysis.bench.timing import BenchmarkRow

_DURATION_S = 8
# The node count, and the UE count of each node. The last two are ten times the first.
_SIZES = {"small": (1, 8), "ues": (1, 80), "nodes": (10, 8)}


def run_benchmarks() -> dict[str, BenchmarkRow]:
    _run_demo(1, 1, 0.1)  # fills the kernel cache
    runs = {size: _run_demo(*counts, _DURATION_S) for size, counts in _SIZES.items()}
    rows = {f"loop_{size}": _build_loop_row(*_SIZES[size], run) for size, run in runs.items()}
    description = "from the start of `e2sim demo` to its first applied control, once compiled"
    rows["start_demo"] = BenchmarkRow(runs["small"]["first_control_s"], None, "s", description)
    for package in "xapp", "e2sim":
        seconds = measure_command(package, "--help", runs=5).seconds
        rows[f"help_{package}"] = BenchmarkRow(seconds, None, "s", "the whole command `--help`")
    return rows


def _run_demo(node_count: int, ue_count: int, duration_s: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        json_path = Path(directory, "results.json")
        options = f"--nodes={node_count}", f"--ues={ue_count}", f"--seconds={duration_s}"
        peak_mb = measure_command("e2sim", "demo", *options, "--json", json_path, runs=1).peak_mb
        return {**json.loads(json_path.read_bytes()), "peak_mb": peak_mb}


def _build_loop_row(node_count: int, ue_count: int, run: dict[str, Any]) -> BenchmarkRow:
    description = (
        "median from a sounding to its applied control, "
        f"in the demo with {node_count} × {ue_count} UEs"
    )
    details = {"p99": run["loop_ms"]["p99"]}
    details |= {key: run[key] for key in ("behind_real_time_s", "peak_mb")}
    return BenchmarkRow(run["loop_ms"]["p50"], None, "ms", description, details)
