"""One run of the closed loop in virtual time, and its results."""

from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

from e2sim.analysis.evaluate.setups import RunSetup
from e2sim.cell import Cell, load_cell_kernels
from e2sim.compiling import announce_compiling
from e2sim.ru.arms import Arm
from e2sim.scene.scenario import Scenario
from e2sim.scoring.metrics import Score
from e2sim.virtual import VirtualLoop
from xapp.arrays import FloatArray
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.prediction.names import MethodChoice

REFERENCE_ARMS: dict[str, Arm] = {
    "ru_tracker": "ru_tracker",
    "ru_only": "ru_only",
    "hold_last": "hold",
    "codebook": "codebook",
    "oracle": "oracle",
    "best_beam": "best_beam",
}
CDF_LOSSES_DB = np.geomspace(0.001, 30, 91)
"""The RSRP losses at which the CDF is sampled."""
_MIN_SAMPLED_DURATION_S = 60.0
_SAMPLED_RSRP_STRIDE = 7  # divides no sounding period of the main figure


class RunSpec(NamedTuple):
    """The seed alone fixes the routes, the channel and the noise, whatever steers the beams."""

    setup: RunSetup
    seed: int
    method: MethodChoice | None
    """`None` runs no xApp."""
    references: tuple[str, ...] = ()
    """The keys of `REFERENCE_ARMS` that are scored on the same channel."""
    has_links: bool = True
    """Whether SNR, SINR and throughput are computed. They take most of the CPU time."""

    @property
    def scenario(self) -> Scenario:
        """The setup's scenario. As in the paper, `baseline` has no full-scan fallback."""
        ru = self.setup.scenario.ru
        if self.method == "baseline":
            ru = ru.model_copy(update={"fallback": False})
        return self.setup.scenario.model_copy(update={"seed": self.seed, "ru": ru})

    @property
    def rsrp_stride(self) -> int:
        """A long run without links samples the RSRP loss, which is then most of its CPU time."""
        is_long = self.setup.scenario.seconds >= _MIN_SAMPLED_DURATION_S
        return _SAMPLED_RSRP_STRIDE if is_long and not self.has_links else 1

    @property
    def relative_cost(self) -> float:
        """Approximately proportional to the CPU time of the run."""
        arm_count = bool(self.method) + len(self.references)
        return self.setup.scenario.seconds * (1 + 0.5 * arm_count * self.has_links)


@dataclass(frozen=True, slots=True)
class MethodResult:
    """The scores of one method or reference arm in one run."""

    score: Score
    ue_scores: dict[str, Score]
    """By UE label. Empty unless `per_ue` was set."""
    loss_cdf: FloatArray
    """The share of slots with an RSRP loss of at most each of `CDF_LOSSES_DB`."""


@dataclass(frozen=True, slots=True)
class RunResult:
    methods: dict[str, MethodResult]
    """For the run's method and for each of its references."""
    sounding_count: int
    """Summed over the UEs."""
    fault_count: int
    """Exceptions and invalid results of an imported forecaster."""
    layer_s: dict[str, float]
    """Wall time in the cell's layers, `e2` and `xapp`. The other fields are deterministic."""


class _TimedController(Controller):
    elapsed_s = 0.0

    def on_indication(self, name: str, pdu: bytes, now_s: float) -> bytes | None:
        start_s = perf_counter()
        control = super().on_indication(name, pdu, now_s)
        self.elapsed_s += perf_counter() - start_s
        return control


def create_loop(cell: Cell, settings: ControlSettings, method: MethodChoice) -> VirtualLoop:
    """Connect `cell` to an xApp that runs `method`, with the scenario's loop delay."""
    controller = _TimedController(settings.model_copy(update={"method": method}))
    return VirtualLoop(cell, controller, cell.scenario.loop_delay_s)


def compile_xapp_kernels(runs: Iterable[RunSpec]) -> None:
    """Compile or load the kernels of each run's method."""
    for run in runs:
        if run.method:
            Controller(run.setup.settings).warm_up([run.method])


def compile_cell_kernels(runs: Iterable[RunSpec]) -> None:
    """Fill the kernel cache by executing the first three soundings of each run."""
    announce_compiling()
    for run in runs:
        seconds = min(3 * run.scenario.sounding.period_ms / 1000, run.scenario.seconds)
        execute_run(run._replace(setup=run.setup.apply_override("seconds", seconds)), per_ue=False)


def execute_run(run: RunSpec, per_ue: bool) -> RunResult:
    """Run to the end of the scenario. Every slot counts, from each UE's first sounding on."""
    load_cell_kernels(run.scenario)  # the layer times must exclude loading
    compile_xapp_kernels([run])
    scenario, arms = run.scenario, {name: REFERENCE_ARMS[name] for name in run.references}
    if run.method:
        arms[run.method] = "xapp"
    scored_arms = list(arms.values())
    linked_arms = scored_arms if run.has_links else []
    cell = Cell(scenario, compare=scored_arms, links=linked_arms, rsrp_stride=run.rsrp_stride)
    if run.method:
        loop = create_loop(cell, run.setup.settings, run.method)
        loop_layer_s = _run_and_time_loop(loop)
        fault_count = loop.controller.stats.forecaster_faults
    else:
        loop_layer_s, fault_count = {}, 0
        for second in range(1, int(scenario.seconds) + 1):  # bounds the size of the returned batch
            cell.advance(second)
        cell.advance(scenario.seconds)
    summary = cell.summary()
    methods = {
        name: MethodResult(
            summary.scores[arm],
            cell.ue_scores(arm) if per_ue else {},
            np.interp(CDF_LOSSES_DB, *cell.compute_rsrp_loss_cdf(arm)),
        )
        for name, arm in arms.items()
    }
    return RunResult(methods, summary.soundings, fault_count, summary.layer_s | loop_layer_s)


def _run_and_time_loop(loop: VirtualLoop) -> dict[str, float]:
    """Run `loop` to the end, and return the wall time of the layers outside its cell."""
    controller = loop.controller
    assert isinstance(controller, _TimedController)
    start_s = perf_counter()
    loop.run(loop.cell.scenario.seconds)
    outside_cell_s = perf_counter() - start_s - sum(loop.cell.summary().layer_s.values())
    return {"e2": outside_cell_s - controller.elapsed_s, "xapp": controller.elapsed_s}
