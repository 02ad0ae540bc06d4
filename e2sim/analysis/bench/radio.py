"""A whole simulated sounding against doa_py's estimate alone, and the demo's cell."""

from collections.abc import Callable

from e2sim.analysis.bench.music import PEER, create_peer_job
from e2sim.analysis.bench.timing import BenchmarkRow, measure_cpu_times
from e2sim.cell import Cell, load_cell_kernels
from e2sim.scene.scenario import Scenario, load_scenario

_SIZES = {"sounding_16": 160, "sounding_16_small": 8, "sounding_16_large": 1600}


def _create_period_job(scenario: Scenario) -> Callable[[], object]:
    """A job that simulates one sounding period of a cell, with all its slots."""
    load_cell_kernels(scenario)
    cell = Cell(scenario)
    cell.advance(cell.sounding_period_s)
    return lambda: cell.advance(cell.next_sounding_s)


def _measure_sounding(ue_count: int) -> BenchmarkRow:
    scenario = load_scenario("paper", {"ues": ue_count, "ru.scan": "full"})
    period_s, peer_s = measure_cpu_times(
        _create_period_job(scenario), create_peer_job(scenario.array.antennas)
    )
    description = (
        f"one UE's 10 ms in a cell of {ue_count:,}: motion, fading, synthesis of 100 snapshots of "
        f"four paths at 16 antennas, MUSIC, WLR, and ten slots of beams and metrics; {PEER}"
    )
    ues_a_core = ue_count * scenario.sounding.period_ms / 1000 / period_s
    return BenchmarkRow(
        period_s / ue_count * 1e6, peer_s * 1e6, "µs", description, {"ues_a_core": ues_a_core}
    )


def run_benchmarks() -> dict[str, BenchmarkRow]:
    rows = {name: _measure_sounding(ue_count) for name, ue_count in _SIZES.items()}
    demo = load_scenario()
    (period_s,) = measure_cpu_times(_create_period_job(demo))
    core_percent = 100 * period_s / (demo.sounding.period_ms / 1000)
    rows["demo_cell"] = BenchmarkRow(
        core_percent, None, "% of a core", "the demo's cell, running in real time"
    )
    return rows
