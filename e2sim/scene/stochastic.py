"""The stochastic channel model: UEs on routes, with random reflections and blockage."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from e2sim.scene.channel_model import ATTACH_MODULUS, Paths, UePositions
from e2sim.scene.propagation import (
    KNOT,
    MANUAL,
    MAX_LOADED_KNOTS,
    PLANNED,
    RANDOM,
    REFLECTION,
    UE_STATE,
    create_propagation_parameters,
    draw_reflections,
    fill_paths,
)
from e2sim.scene.routes import Knots
from e2sim.scene.scenario import Scenario
from e2sim.scene.settings import TIME_TOLERANCE_S
from e2sim.scene.visits import Interval, UeSource, Visit, create_ue_sources, draw_blockages
from xapp.arrays import FloatArray, IntArray

# Separate random streams, so that a sweep of one subject leaves the others unchanged.
_ROUTE_STREAM, _CHANNEL_STREAM, _BLOCKAGE_STREAM = range(3)
_NO_INTERVAL = (math.inf, math.inf)


@dataclass(slots=True)
class _VisitState:
    """The current or next visit of one UE index."""

    source: UeSource
    visit_number: int = -1
    visit: Visit | None = None
    knots: Knots = field(default_factory=lambda: iter(()))
    blockages: dict[int, Iterator[Interval]] = field(default_factory=dict)


class StochasticChannel:
    """A `ChannelModel`. Each UE's direct path is first, followed by its reflections."""

    def __init__(self, scenario: Scenario, cell_index: int) -> None:
        self._scenario = scenario
        self._cell_index = cell_index
        self._visits = [_VisitState(source) for source in create_ue_sources(scenario)]
        ue_count, reflection_count = len(self._visits), scenario.channel.reflections
        self.labels = [state.source.label for state in self._visits]
        self.present = np.zeros(ue_count, np.bool_)
        self.attach = np.zeros(ue_count, np.uint8)
        self.next_change_s = 0.0
        self._next_event_s = np.zeros(ue_count)
        self._ues = np.zeros(ue_count, UE_STATE)
        self._knots = np.zeros((ue_count, MAX_LOADED_KNOTS), KNOT)
        self._reflections = np.zeros((ue_count, reflection_count), REFLECTION)
        self._delay_s = np.zeros((ue_count, 1 + reflection_count))
        self._parameters = create_propagation_parameters(scenario.channel, scenario.blockage)
        for ue_index in range(ue_count):
            self._draw_next_visit(ue_index, 0.0)

    def update_ues(self, time_s: float) -> list[int]:
        now_s, changed = time_s + TIME_TOLERANCE_S, []
        for ue_index in np.flatnonzero(self._next_event_s <= now_s).tolist():
            state = self._visits[ue_index]
            before = self.present[ue_index], state.visit_number
            self._next_event_s[ue_index] = self._process_events(ue_index, now_s)
            if before != (self.present[ue_index], state.visit_number):
                changed.append(ue_index)
        self.next_change_s = float(self._next_event_s.min(initial=math.inf))
        return changed

    def compute_paths(self, ue_indices: IntArray, time_s: FloatArray) -> Paths:
        shape = (len(time_s), len(ue_indices), self._delay_s.shape[1])
        true_deg, sines = np.empty((2, *shape[:2])), np.empty((2, *shape))
        gain = np.empty(shape, np.complex64)
        state = self._ues, self._knots, self._reflections, self._parameters
        fill_paths(*state, ue_indices, time_s, true_deg, sines, gain)
        delay_s = self._delay_s[None, ue_indices].repeat(len(time_s), axis=0)
        cross_polar = None
        if self._scenario.array.polarisations > 1:
            cross_polar = np.zeros(shape, np.complex64)
            cross_polar[..., 1:] = self._reflections["cross_polar"][ue_indices]
        return Paths(true_deg[0], true_deg[1], sines[0], sines[1], gain, delay_s, cross_polar)

    def get_positions(self, ue_indices: IntArray) -> UePositions:
        ues = self._ues[ue_indices]
        return UePositions(ues["x_m"], ues["y_m"], ues["drop_m"], ues["blockage_fraction"] > 0)

    def block_direct_path(self, ue_index: int, from_s: float, duration_s: float) -> None:
        ue = self._ues[ue_index]
        if ue["blocked_until_s"][MANUAL] <= from_s:
            ue["blocked_from_s"][MANUAL] = from_s
        ue["blocked_until_s"][MANUAL] = max(ue["blocked_until_s"][MANUAL], from_s + duration_s)

    def _create_rng(self, ue_index: int, stream: int) -> np.random.Generator:
        key = (self._cell_index, ue_index, self._visits[ue_index].visit_number, stream)
        return np.random.default_rng(np.random.SeedSequence(self._scenario.seed, spawn_key=key))

    def _draw_next_visit(self, ue_index: int, released_s: float) -> None:
        state = self._visits[ue_index]
        state.visit_number += 1
        rng = self._create_rng(ue_index, _ROUTE_STREAM)
        state.visit = state.source.create_visit(state.visit_number, released_s, rng)
        self.present[ue_index] = False

    def _process_events(self, ue_index: int, now_s: float) -> float:
        """Apply one UE's events up to `now_s`, and return the time of its next event."""
        state = self._visits[ue_index]
        if state.visit and self.present[ue_index]:
            until_s = min(state.visit.leave_s, self._load_knots(ue_index, now_s))
            if until_s > now_s:
                return min(until_s, self._load_blockages(ue_index, now_s))
            self._draw_next_visit(ue_index, now_s - TIME_TOLERANCE_S)
        if state.visit is None:
            return math.inf
        if state.visit.arrive_s > now_s:
            return state.visit.arrive_s
        self._start_visit(ue_index, state.visit)
        until_s = min(state.visit.leave_s, self._load_knots(ue_index, now_s))
        return min(until_s, self._load_blockages(ue_index, now_s))

    def _start_visit(self, ue_index: int, visit: Visit) -> None:
        state, scenario = self._visits[ue_index], self._scenario
        self._ues[ue_index] = np.zeros((), UE_STATE)
        ue = self._ues[ue_index]
        ue["arrive_s"], ue["drop_m"], ue["polar"] = visit.arrive_s, visit.drop_m, visit.polar
        self._reflections[ue_index], self._delay_s[ue_index] = draw_reflections(
            scenario.channel, self._create_rng(ue_index, _CHANNEL_STREAM)
        )
        state.knots = visit.knots
        blockage_rng = self._create_rng(ue_index, _BLOCKAGE_STREAM)
        state.blockages = {
            RANDOM: draw_blockages(scenario.blockage, visit.arrive_s, blockage_rng),
            PLANNED: iter(state.source.blocked_s),
        }
        self.present[ue_index] = True
        self.attach[ue_index] = state.visit_number % ATTACH_MODULUS

    def _load_knots(self, ue_index: int, now_s: float) -> float:
        """Load knots until they extend past `now_s` or the route ends. Return the last's time."""
        ue, loaded = self._ues[ue_index], self._knots[ue_index]
        count = int(ue["knot_count"])
        while not count or ue["arrive_s"] + loaded["time_s"][count - 1] <= now_s:
            last = loaded[count - 1 : count].tolist()
            knots = list(islice(chain(last, self._visits[ue_index].knots), MAX_LOADED_KNOTS))
            if len(knots) < 2:
                break
            count = len(knots)
            loaded[:count] = knots
            ue["knot_index"], ue["knot_count"] = 0, count
        return float(ue["arrive_s"] + loaded["time_s"][count - 1])

    def _load_blockages(self, ue_index: int, now_s: float) -> float:
        """Replace the blockage intervals that have ended. Return when the next one ends."""
        ue = self._ues[ue_index]
        from_s, until_s = ue["blocked_from_s"], ue["blocked_until_s"]
        for cause, intervals in self._visits[ue_index].blockages.items():
            while until_s[cause] <= now_s:
                from_s[cause], until_s[cause] = next(intervals, _NO_INTERVAL)
        return float(min(until_s[RANDOM], until_s[PLANNED]))
