"""One seed of a scene in detail: its routes, and one UE's spectrum and beam over time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from e2sim.analysis.evaluate.methods import MAIN_METHODS, NON_PREDICTIVE
from e2sim.analysis.evaluate.plan import Case
from e2sim.analysis.evaluate.runs import RunSpec, create_loop
from e2sim.analysis.evaluate.setups import RunSetup
from e2sim.cell import Cell
from e2sim.ru.arms import Arm
from e2sim.ru.music import Estimator
from e2sim.scene.scenario import Scenario
from xapp.arrays import BoolArray, FloatArray, Records
from xapp.prediction.names import METHODS, MethodChoice

MAX_EXAMPLE_UES = 8
MAX_EXAMPLE_DURATION_S = 30.0
WRONG_PATH_DEG = 5.0
# Eight angles for each pixel row, because a peak can be narrower than a pixel.
_FINE_GRID_DEG = np.linspace(-90, 90, 270 * 8).reshape(270, 8)
_MAX_SAMPLE_COUNT = 400

POSITION = np.dtype([(name, "f8") for name in ("time_s", "x_m", "y_m", "aoa_deg")])


class UeRoute(NamedTuple):
    """The longest visit of one UE id."""

    ue: int
    label: str
    positions: Records
    """POSITION records."""


@dataclass(frozen=True, slots=True)
class ExampleRun:
    """All fields except `routes` describe the UE with the largest angle range."""

    routes: list[UeRoute]
    label: str
    time_s: FloatArray
    spectrum_db: FloatArray
    """At each `time_s`, the maximum in equal bins from -90° to 90°. NaN while the UE is absent."""
    measured_deg: FloatArray
    """The angle of the O-RU's strongest path at each `time_s`."""
    true_deg: FloatArray
    slots: dict[str, Records]
    """SLOT records, by method."""

    @property
    def is_wrong_path(self) -> BoolArray:
        """Whether the strongest measured path is over `WRONG_PATH_DEG` from the true angle."""
        return np.abs(self.measured_deg - self.true_deg) > WRONG_PATH_DEG


def record_example_run(case: Case, route_duration_s: float | None) -> ExampleRun | None:
    """Record the first UEs, and their routes for `route_duration_s`. None for an empty cell."""
    full_scenario = case.setup.scenario
    ue_count = min(MAX_EXAMPLE_UES, len(Cell(full_scenario).ue_scores()))
    setup = case.setup.apply_override("ues", ue_count).apply_override(
        "seconds", min(full_scenario.seconds, MAX_EXAMPLE_DURATION_S)
    )
    scenario = setup.scenario
    routes = _record_routes(scenario, scenario.seconds)
    if not routes:
        return None
    ue, label, _ = max(routes, key=lambda route: np.ptp(route.positions["aoa_deg"]))
    routes = _record_routes(scenario, route_duration_s) if route_duration_s else routes
    return ExampleRun(
        routes, label, *_record_spectra(scenario, ue), _record_slots(setup, case.methods, ue)
    )


def _record_slots(setup: RunSetup, methods: Sequence[MethodChoice], ue: int) -> dict[str, Records]:
    """One UE's slots for hold-last, the imported methods and two built-in methods at most."""
    slots: dict[str, Records] = {}
    built_in = [name for name in methods if name in METHODS]
    main_methods = [name for name in MAIN_METHODS if name in methods] or built_in[:2]
    for method in *(name for name in methods if name not in METHODS), *main_methods:
        scenario = RunSpec(setup, setup.scenario.seed, method).scenario
        cell = Cell(scenario, history=True)
        create_loop(cell, setup.settings, method).run(scenario.seconds)
        slots[method] = _select_ue_slots(cell, "xapp", ue)
    cell = Cell(setup.scenario, compare=["hold"], history=True)
    cell.advance(setup.scenario.seconds)
    return slots | {NON_PREDICTIVE: _select_ue_slots(cell, "hold", ue)}


def _select_ue_slots(cell: Cell, arm: Arm, ue: int) -> Records:
    assert cell.history
    slots = cell.history.slots(arm)
    ue_slots: Records = slots[slots["ue"] == ue]
    return ue_slots


def _select_sample_times(scenario: Scenario, seconds: float) -> FloatArray:
    """Times of soundings, spread evenly over a run."""
    period_s = scenario.sounding.period_ms / 1000
    soundings = int(seconds / period_s + 1e-6)
    return np.arange(0, soundings + 1, max(math.ceil(soundings / _MAX_SAMPLE_COUNT), 1)) * period_s


def _record_routes(scenario: Scenario, seconds: float) -> list[UeRoute]:
    cell = Cell(scenario, links=False)
    visits: dict[tuple[int, str, int], list[tuple[float, ...]]] = defaultdict(list)
    for time_s in _select_sample_times(scenario, seconds):
        cell.advance(time_s)
        for view in cell.get_ue_views():
            position = time_s, view.x_m, view.y_m, view.true_deg
            visits[view.ue, view.label, view.attach].append(position)
    longest = {
        ue: UeRoute(ue, label, np.array(positions, POSITION))
        for (ue, label, _), positions in sorted(visits.items(), key=lambda visit: len(visit[1]))
    }
    return [longest[ue] for ue in sorted(longest)]


def _record_spectra(
    scenario: Scenario, ue: int
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    cell, music = Cell(scenario, links=False), Estimator.from_geometry(scenario.array.geometry)
    time_s = _select_sample_times(scenario, scenario.seconds)
    spectrum_db = np.full((len(time_s), len(_FINE_GRID_DEG)), np.nan)
    angles_deg = np.full((len(time_s), 2), np.nan)
    for row, now_s in enumerate(time_s):
        cell.advance(now_s)
        for view in cell.get_ue_views():
            if view.ue == ue:
                snapshots, elevation_deg = cell.generate_snapshots(ue), view.true_elevation_deg or 0
                fine_db = music.spectrum_db(snapshots[None], _FINE_GRID_DEG.ravel(), elevation_deg)
                spectrum_db[row] = fine_db.reshape(_FINE_GRID_DEG.shape).max(axis=1)
                angles_deg[row] = view.measured_deg, view.true_deg
    return time_s, spectrum_db, angles_deg[:, 0], angles_deg[:, 1]
