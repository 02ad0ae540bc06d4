"""The users to which each UE id is assigned in sequence, with their times and routes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from e2sim.scene.routes import Knot, Knots, draw_route
from e2sim.scene.scenario import Scenario
from e2sim.scene.settings import BlockageSettings
from e2sim.scene.trace import TraceSegment, read_trace
from e2sim.scene.users import UserGroup

type Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Visit:
    """One user's time in the cell. It ends at `leave_s` or at its last knot, if that is earlier."""

    arrive_s: float
    leave_s: float
    knots: Knots
    polar: bool
    drop_m: float  # the array's height above the user


class UeSource(Protocol):
    """The sequence of visits under one UE id."""

    @property
    def label(self) -> str: ...

    @property
    def blocked_s(self) -> tuple[Interval, ...]: ...

    def create_visit(
        self, visit_number: int, released_s: float, rng: np.random.Generator
    ) -> Visit | None:
        """Visit `visit_number`, from 0, given that the previous one ended at `released_s`."""


@dataclass(frozen=True, slots=True)
class _GeneratedSource:
    label: str
    blocked_s: tuple[Interval, ...]
    group: UserGroup
    array_height_m: float

    def create_visit(
        self, visit_number: int, released_s: float, rng: np.random.Generator
    ) -> Visit | None:
        group = self.group
        if visit_number == group.visits:
            return None
        arrive_s = released_s + rng.uniform(*(group.away_s if visit_number else group.arrive_s))
        stay_s = rng.uniform(*group.stay_s) if group.stay_s else math.inf
        knots = draw_route(group, rng, random_start=visit_number == 0)
        polar = group.route == "angles"
        drop_m = 0.0 if polar else self.array_height_m - group.height_m
        return Visit(arrive_s, arrive_s + stay_s, knots, polar, drop_m)


@dataclass(frozen=True, slots=True)
class _TraceSource:
    label: str
    segments: list[TraceSegment]
    distance_m: float
    blocked_s: tuple[Interval, ...] = ()

    def create_visit(
        self, visit_number: int, released_s: float, rng: np.random.Generator
    ) -> Visit | None:
        if visit_number == len(self.segments):
            return None
        segment = self.segments[visit_number]
        arrive_s = float(segment.time_s[0])
        knots = (
            Knot(time_s - arrive_s, complex(aoa_deg, self.distance_m), rate_dps)
            for time_s, aoa_deg, rate_dps in zip(
                segment.time_s, segment.aoa_deg, segment.compute_rates_dps(), strict=True
            )
        )
        return Visit(arrive_s, math.inf, knots, polar=True, drop_m=0.0)


def create_ue_sources(scenario: Scenario) -> list[UeSource]:
    """One source for each UE id of `scenario`."""
    if scenario.trace is not None:
        trace = read_trace(scenario.trace, scenario.ues)
        return [_TraceSource(*ue, scenario.trace_distance_m) for ue in trace.items()]
    return [
        _GeneratedSource(
            f"{group.label or group.route} {ue}",
            tuple(sorted(group.blocked_s)),
            group,
            scenario.array.height_m,
        )
        for ue, group in enumerate(scenario.list_ue_groups(), start=1)
    ]


def draw_blockages(
    blockage: BlockageSettings, from_s: float, rng: np.random.Generator
) -> Iterator[Interval]:
    """Blockage intervals after `from_s`, with exponentially distributed gaps."""
    until_s = from_s
    while blockage.per_minute:
        from_s = until_s + rng.exponential(60 / blockage.per_minute)
        until_s = from_s + rng.uniform(*blockage.duration_s)
        yield from_s, until_s
