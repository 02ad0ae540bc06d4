"""`beam-xapp predict` and the Python API, on small and large tables."""

import tempfile
from functools import partial
from pathlib import Path

from e2sim.analysis.bench import peer, workload
from e2sim.analysis.bench.command import measure_command
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from xapp.api import forecast

# The UE count, and the sounding count of each UE. `wide` and `long` are ten times `medium`.
_SIZES = {"small": (8, 125), "medium": (20, 5000), "wide": (200, 5000), "long": (20, 50_000)}
_UNIT = "UE reports/s"


def run_benchmarks() -> dict[str, BenchmarkRow]:
    rows = {}
    for size, (ue_count, sounding_count) in _SIZES.items():
        table = workload.build_reports_table(ue_count, sounding_count)
        report_count, shape = (
            ue_count * sounding_count,
            f"{ue_count} UEs of {sounding_count:,} soundings",
        )
        api_s, peer_s = measure_cpu_times(partial(forecast, table, 60), peer.create_job(), rounds=3)
        description = f"forecast() on {shape}; {peer.NAME}"
        rows[f"api_{size}"] = BenchmarkRow(
            report_count / api_s, 1 / peer_s, _UNIT, description, {"seconds": api_s}
        )
        with tempfile.TemporaryDirectory() as directory:
            input_path, output_path = Path(directory, "reports.csv"), Path(directory, "out.csv")
            table.write_csv(input_path)
            cost = measure_command(
                "xapp", "predict", input_path, "--horizon-ms", 60, "--out", output_path
            )
        description = f"the whole command on {shape}; {peer.NAME}, with no start-up or file"
        reports_per_s = report_count / cost.seconds
        rows[f"predict_{size}"] = BenchmarkRow(
            reports_per_s, 1 / peer_s, _UNIT, description, cost._asdict()
        )
    return rows
