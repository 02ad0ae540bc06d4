"""Routes, as knots for cubic Hermite interpolation. They are generators, as some are endless."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from e2sim.scene.users import RouteKind, UserGroup

_UNBOUNDED_S = 1e12
_KNOTS_PER_LAP = 24
_GRID_COLUMNS, _GRID_ROWS = 3, 2
_ZIGZAG_RAD = math.radians(40)


class Knot(NamedTuple):
    """A UE's state `time_s` after the start of its route. Two knots at one time make a jump.

    A position is x + jy in metres; or on a polar route, the angle in degrees + j·range.
    """

    time_s: float
    position: complex
    velocity: complex


class _RouteParameters(NamedTuple):
    """One user's values from the ranges of its group."""

    group: UserGroup
    speed_mps: float
    distance_m: float
    size_m: float
    heading: int  # along the array: 1 or -1
    start_fraction: float  # of the road's length


type Knots = Iterator[Knot]


def draw_route(group: UserGroup, rng: np.random.Generator, random_start: bool) -> Knots:
    """One user's route. With `random_start`, a road is joined at a random point."""
    route = _RouteParameters(
        group,
        speed_mps=rng.uniform(*group.speed_kmh) / 3.6,
        distance_m=rng.uniform(*group.distance_m),
        size_m=rng.uniform(*group.size_m),
        heading=1 if rng.random() < 0.5 else -1,
        start_fraction=rng.uniform(0, 0.8) * random_start,
    )
    return _ROUTE_FACTORIES[group.route](route, rng)


def _create_stationary_route(position: complex) -> Knots:
    return iter([Knot(0.0, position, 0j), Knot(_UNBOUNDED_S, position, 0j)])


def _follow_polyline(corners: Iterable[complex], route: _RouteParameters) -> Knots:
    """Follow straight legs at constant speed, and round each corner at constant acceleration."""
    speed = route.speed_mps
    legs = pairwise(corners)
    start, end = next(legs)
    time_s, position, direction = 0.0, start, (end - start) / abs(end - start)
    yield Knot(time_s, position, speed * direction)
    for corner, next_end in legs:
        cut_m = min(route.group.corner_m, abs(corner - start) / 2, abs(next_end - corner) / 2)
        time_s += max(abs(corner - position) - cut_m, 0) / speed
        yield Knot(time_s, corner - cut_m * direction, speed * direction)
        direction = (next_end - corner) / abs(next_end - corner)
        time_s, position = time_s + 2 * cut_m / speed, corner + cut_m * direction
        yield Knot(time_s, position, speed * direction)
        start, end = corner, next_end
    yield Knot(time_s + abs(end - position) / speed, end, speed * direction)


def _compute_road_ends(route: _RouteParameters) -> tuple[complex, complex]:
    """The ends of a road that runs along the array, across the sector."""
    edge_m = route.heading * route.distance_m * math.tan(math.radians(route.group.sector_deg))
    start_m = edge_m * (2 * route.start_fraction - 1)
    return complex(start_m, route.distance_m), complex(edge_m, route.distance_m)


def _create_straight_route(route: _RouteParameters, rng: np.random.Generator) -> Knots:
    return _follow_polyline(_compute_road_ends(route), route)


def _create_zigzag_route(route: _RouteParameters, rng: np.random.Generator) -> Knots:
    start, end = _compute_road_ends(route)
    legs = math.ceil(abs(end - start) / (route.size_m * math.cos(_ZIGZAG_RAD)))
    step = (end - start) / legs
    lateral_offset = 1j * abs(step) * math.tan(_ZIGZAG_RAD)
    return _follow_polyline(
        (start + leg * step + leg % 2 * lateral_offset for leg in range(legs + 1)), route
    )


def _create_curved_route(route: _RouteParameters, rng: np.random.Generator) -> Knots:
    """Laps of a circle in front of the array."""
    bearing_rad = math.radians(rng.uniform(-15, 15))
    centre = (route.distance_m + route.size_m) * complex(
        math.sin(bearing_rad), math.cos(bearing_rad)
    )
    start_rad, step_rad = rng.uniform(0, math.tau), math.tau / _KNOTS_PER_LAP
    for knot in count():
        phase_rad = start_rad + route.heading * knot * step_rad
        outward = complex(math.cos(phase_rad), math.sin(phase_rad))
        yield Knot(
            knot * step_rad * route.size_m / route.speed_mps,
            centre + route.size_m * outward,
            1j * route.heading * route.speed_mps * outward,
        )


def _create_grid_route(route: _RouteParameters, rng: np.random.Generator) -> Knots:
    """A random walk on a street grid, with no U-turns."""
    origin = complex(-_GRID_COLUMNS / 2 * route.size_m, route.distance_m)

    def generate_intersections() -> Iterator[complex]:
        current = previous = complex(rng.integers(1, _GRID_COLUMNS), rng.integers(_GRID_ROWS))
        while True:
            yield origin + current * route.size_m
            neighbours = [
                neighbour
                for neighbour in (current + 1, current - 1, current + 1j, current - 1j)
                if neighbour != previous
                and 0 <= neighbour.real <= _GRID_COLUMNS
                and 0 <= neighbour.imag <= _GRID_ROWS
            ]
            previous, current = current, neighbours[rng.integers(len(neighbours))]

    return _follow_polyline(generate_intersections(), route)


def _create_waypoint_route(route: _RouteParameters, rng: np.random.Generator) -> Knots:
    corners = [complex(x, y) for x, y in route.group.points]
    return (
        _follow_polyline(corners, route)
        if len(corners) > 1
        else _create_stationary_route(corners[0])
    )


def _create_polar_route(route: _RouteParameters, rng: np.random.Generator) -> Knots:
    """A polar route whose angle is linear in time between the points."""
    points = [(round(time_s, 6), aoa_deg) for time_s, aoa_deg in route.group.points]
    if points[-1][0] == 0:
        yield from _create_stationary_route(complex(points[-1][1], route.distance_m))
    for (from_s, from_deg), (to_s, to_deg) in pairwise(points):
        if to_s > from_s:
            rate_dps = (to_deg - from_deg) / (to_s - from_s)
            yield Knot(from_s, complex(from_deg, route.distance_m), rate_dps)
            yield Knot(to_s, complex(to_deg, route.distance_m), rate_dps)


_ROUTE_FACTORIES: dict[RouteKind, Callable[[_RouteParameters, np.random.Generator], Knots]] = {
    "straight": _create_straight_route,
    "curved": _create_curved_route,
    "zigzag": _create_zigzag_route,
    "blocks": _create_grid_route,
    "waypoints": _create_waypoint_route,
    "angles": _create_polar_route,
}
