"""The cases of an evaluation, and the runs of each case."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from e2sim.analysis.evaluate.methods import MAIN_METHODS
from e2sim.analysis.evaluate.ranking import PairingUnit
from e2sim.analysis.evaluate.runs import REFERENCE_ARMS, RunSpec
from e2sim.analysis.evaluate.setups import RunSetup, Sweep, format_value
from e2sim.scene.scenario import Scenario, load_scenario
from xapp.control.settings import ControlSettings
from xapp.errors import InputError
from xapp.prediction.names import METHODS, MethodChoice

MAX_RUNS = 50_000
DEFAULT_SEED_COUNT = 8
PERIODS_MS = (40, 80, 160, 320, 640, 1280, 2560)
"""The sounding periods of the main figure."""
PERIOD_REFERENCES = tuple(name for name in REFERENCE_ARMS if name != "best_beam")
"""The references of the main figure. The RSRP loss of `best_beam` is zero by definition."""

CHANNEL_TITLES = {"rich": "Rich channel", "mild": "Mild channel", "blockage": "Blockage"}
"""The scenes that test the default method with a long loop delay."""

_MIN_SOUNDINGS_PER_RUN = 4
_PERIOD_KEYS = ("interval", "sounding.period_ms")
_DURATION_BUDGET_S = 160.0
_TABLE_2_DURATION_S, _CHANNEL_DURATION_S, _SWEEP_DURATION_S = 5.0, 10.0, 2.5
_PERIOD_DURATION_S = 12.0
_PAPER_SWEEPS = (
    Sweep("antennas", (8, 16, 32, 64)),
    Sweep("interval", (10, 40, 80, 160)),
    Sweep("delay", (0, 50, 100, 200)),
    Sweep("speed", (5, 50, 120)),
    Sweep("snr", (0, 15, 30)),
    Sweep("snapshots", (20, 100, 1000)),
    Sweep("window", (5, 10, 20)),
    Sweep("users", (1, 4, 8)),
)


@dataclass(frozen=True, slots=True)
class MethodSelection:
    """The methods that the user named. Each kind of case supplies its own defaults."""

    requested: Sequence[MethodChoice] = ()
    """From `--method`. A built-in name among them replaces the defaults."""
    configured: MethodChoice | None = None
    """From the `--settings` file. It is added to the defaults, unless `--method` is given."""

    def select_methods(self, defaults: Iterable[MethodChoice]) -> tuple[MethodChoice, ...]:
        if any(method in METHODS for method in self.requested):
            return _deduplicate_methods(self.requested)
        additional = self.requested or ([self.configured] if self.configured else [])
        return _deduplicate_methods([*defaults, *additional])


@dataclass(frozen=True, slots=True)
class Case:
    """One setup, on which `methods` are compared with the reference arms."""

    scene: str
    setup: RunSetup
    methods: tuple[MethodChoice, ...]
    parameter: str = ""
    """The swept parameter; empty outside a sweep."""
    value: str = ""
    has_links: bool = True

    def list_runs(self, seed_count: int) -> list[RunSpec]:
        """For each seed, one run for each method.

        With links, the references have their own run, so that they are not in a method's timings.
        """
        references: dict[MethodChoice | None, tuple[str, ...]] = dict.fromkeys(self.methods, ())
        if self.has_links:
            references[None] = tuple(REFERENCE_ARMS)
        else:
            host = next((method for method in self.methods if method != "baseline"), None)
            references[host] = PERIOD_REFERENCES
        first_seed = self.setup.scenario.seed
        return [
            RunSpec(self.setup, seed, method, names, self.has_links)
            for seed in range(first_seed, first_seed + seed_count)
            for method, names in references.items()
        ]


@dataclass(frozen=True, slots=True)
class EvaluationPlan:
    scenes: dict[str, Case]
    """The cases outside the sweeps, by scene name. The first is `main_case`."""
    sweeps: dict[str, list[Case]]
    """By parameter."""
    period_cases: list[Case]
    """The points of the main figure. They can also be one of `sweeps`."""
    seed_count: int
    reproduces_paper: bool = False

    def __post_init__(self) -> None:
        run_count = self.seed_count * sum(1 + len(case.methods) for case in self.all_cases)
        if run_count > MAX_RUNS:
            raise InputError(
                f"{run_count:,} runs exceed the limit of {MAX_RUNS:,}: use fewer --seeds"
            )

    @property
    def cases(self) -> list[Case]:
        """The cases of `results.csv`."""
        return [*self.scenes.values(), *(case for cases in self.sweeps.values() for case in cases)]

    @property
    def all_cases(self) -> list[Case]:
        return list(dict.fromkeys([*self.cases, *self.period_cases]))

    @property
    def pairing_unit(self) -> PairingUnit:
        """The seeds of a paths file differ only in noise, so its samples are its UEs."""
        has_fixed_channel = self.main_case.setup.scenario.paths is not None
        return "UEs" if has_fixed_channel or self.seed_count == 1 else "seeds"

    @property
    def main_case(self) -> Case:
        """The case that the example run illustrates."""
        return self.cases[0]

    def list_runs(self) -> list[RunSpec]:
        """The distinct runs. Sweeps can share a setup."""
        runs = (run for case in self.all_cases for run in case.list_runs(self.seed_count))
        return list(dict.fromkeys(runs))


def build_scenario_plan(
    setup: RunSetup, sweeps: Sequence[Sweep], selection: MethodSelection, seed_count: int | None
) -> EvaluationPlan:
    """A user's scenario, and sweeps that start from it."""
    scene = setup.scenario.name
    main_case = Case(scene, setup, selection.select_methods(METHODS))
    sweep_cases = _build_sweep_cases(scene, setup, sweeps, selection)
    swept_periods = next((sweep_cases[key] for key in _PERIOD_KEYS if key in sweep_cases), None)
    period_cases = swept_periods or _build_period_cases(scene, setup, selection)
    seed_count = seed_count or _select_seed_count(setup.scenario)
    return EvaluationPlan({scene: main_case}, sweep_cases, period_cases, seed_count)


def build_paper_plan(
    settings: ControlSettings,
    selection: MethodSelection,
    seed_count: int | None,
    seed: int | None,
    seconds: float | None,
) -> EvaluationPlan:
    """The paper's experiments, and the same methods with a RIC's loop delay."""

    def load_setup(name: str, default_duration_s: float) -> RunSetup:
        duration_s = default_duration_s if seconds is None else seconds
        return RunSetup(load_scenario(name, {"seed": seed, "seconds": duration_s}), settings)

    all_methods = selection.select_methods(METHODS)
    paper_methods = _deduplicate_methods([*MAIN_METHODS, *all_methods])
    channel_methods = _deduplicate_methods([*MAIN_METHODS, *selection.select_methods(["imm"])])
    rich = load_setup("smooth", _CHANNEL_DURATION_S)
    cases = (
        Case("paper", load_setup("paper", _TABLE_2_DURATION_S), paper_methods),
        Case("jump", RunSetup(load_scenario("jump", {"seed": seed}), settings), all_methods),
        Case("rich", rich, channel_methods),
        Case("mild", rich.apply_override("channel.scatter", 0.2), channel_methods),
        Case("blockage", load_setup("blockage", _CHANNEL_DURATION_S), channel_methods),
    )
    sweep_setup = load_setup("smooth", _SWEEP_DURATION_S)
    sweep_cases = _build_sweep_cases("rich", sweep_setup, _PAPER_SWEEPS, selection)
    scenes = {case.scene: case for case in cases}
    period_cases = _build_period_cases("rich", load_setup("smooth", _PERIOD_DURATION_S), selection)
    period_cases = [replace(case, has_links=False) for case in period_cases]
    seed_count = seed_count or DEFAULT_SEED_COUNT
    return EvaluationPlan(scenes, sweep_cases, period_cases, seed_count, reproduces_paper=True)


def _select_seed_count(scenario: Scenario) -> int:
    """An input file is run whole, so a long one gets fewer seeds."""
    if scenario.trace is None and scenario.paths is None:
        return DEFAULT_SEED_COUNT
    return min(DEFAULT_SEED_COUNT, math.ceil(_DURATION_BUDGET_S / scenario.seconds))


def _build_period_cases(scene: str, setup: RunSetup, selection: MethodSelection) -> list[Case]:
    """The scenario's own period, and those of `PERIODS_MS` that fit it; of a long run, half."""
    max_period_ms = 1000 * setup.scenario.seconds / _MIN_SOUNDINGS_PER_RUN
    step = 2 if setup.scenario.seconds > _DURATION_BUDGET_S else 1
    periods_ms = {period_ms for period_ms in PERIODS_MS[::step] if period_ms <= max_period_ms}
    sweep = Sweep("interval", tuple(sorted({setup.scenario.sounding.period_ms, *periods_ms})))
    cases = _build_sweep_cases(scene, setup, [sweep], selection)[sweep.name]
    # The setup itself is also run as a scene, whose runs it then shares.
    return [replace(case, has_links=case.setup == setup) for case in cases]


def _deduplicate_methods(methods: Iterable[MethodChoice]) -> tuple[MethodChoice, ...]:
    return tuple(dict.fromkeys(methods))


def _build_sweep_cases(
    scene: str, setup: RunSetup, sweeps: Sequence[Sweep], selection: MethodSelection
) -> dict[str, list[Case]]:
    methods, cases = selection.select_methods(MAIN_METHODS), {}
    for name, values in sweeps:
        if name in cases:
            raise InputError(f"--sweep {name} is given twice: list all its values in one")
        cases[name] = [
            Case(scene, setup.apply_override(name, value), methods, name, format_value(value))
            for value in values
        ]
    return cases
