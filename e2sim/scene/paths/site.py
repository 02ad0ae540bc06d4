"""The bundled site: vehicles on four routes round a square with two pavilions."""

import math
from typing import NamedTuple

import numpy as np

from e2sim.scene.paths.ray_tracer import Building, trace_rays
from e2sim.scene.paths.table import PathTable
from e2sim.scene.settings import LIGHT_MPS
from e2sim.scene.users import MAX_UES
from xapp.arrays import ComplexArray, FloatArray


class SiteRoute(NamedTuple):
    waypoints: tuple[complex, ...]
    stop_m: float = math.inf
    """The distance along the route of a stop line."""


BUILDINGS: tuple[Building, ...] = (
    (-80 + 70j, -8 + 110j),
    (8 + 70j, 80 + 110j),
    (-90 + 1j, -58 + 52j),
    (58 + 1j, 90 + 52j),
    (-19 + 30j, -11 + 38j),
    (12 + 42j, 20 + 48j),
)
ROUTES = (
    SiteRoute((-72 + 64j, 72 + 64j)),
    SiteRoute((3 + 100j, 3 + 60j, 44 + 60j, 44 + 22j)),
    SiteRoute((-44 + 22j, -44 + 58j, -3 + 58j, -3 + 100j), stop_m=68),
    SiteRoute((-40 + 20j, 30 + 20j, 30 + 58j, 72 + 58j)),
)
_HEADWAY_S = 2.0
_FIRST_DEPARTURE_S = -8.0  # so that the square is occupied from the start
MAX_SITE_SECONDS = _FIRST_DEPARTURE_S + _HEADWAY_S * MAX_UES
_SNAPSHOT_PERIOD_S = 0.08
_PATH_COUNT = 8
_SPEED_MPS = (8.0, 14.0)
_LANE_OFFSET_M = 0.6
_STEP_M = 0.25
_TURN_STEPS = 41
_CURVE_ACCELERATION_MPS2 = 3.0
_BRAKING_MPS2 = 2.5
_STOPPED_MPS = 0.2


def generate_site_paths(
    seconds: float, carrier_hz: float, height_m: float, rng: np.random.Generator
) -> PathTable:
    """The paths of the vehicles that enter within `seconds`. A longer run only adds vehicles."""
    tables = []
    for ue, departure_s in enumerate(np.arange(_FIRST_DEPARTURE_S, seconds, _HEADWAY_S), start=1):
        elapsed_s, points = _sample_route(ROUTES[rng.integers(len(ROUTES))], rng)
        time_s = departure_s + np.arange(0, elapsed_s[-1], _SNAPSHOT_PERIOD_S)
        time_s = time_s[time_s > -_SNAPSHOT_PERIOD_S / 2]
        positions = np.interp(time_s - departure_s, elapsed_s, points)
        rays = trace_rays(BUILDINGS, positions, height_m, LIGHT_MPS / carrier_hz)
        strongest = np.argsort(-abs(rays.gain), axis=1)[:, :_PATH_COUNT]
        rows = np.arange(len(time_s)).repeat(_PATH_COUNT)
        kept = rows, strongest.ravel()
        gain = rays.gain[kept]
        table = PathTable(
            time_s=time_s[rows],
            ue=np.full(len(rows), ue),
            gain=gain,
            delay_s=rays.length_m[kept] / LIGHT_MPS,
            azimuth_deg=rays.azimuth_deg[kept],
            elevation_deg=rays.elevation_deg[kept],
            doppler_hz=np.zeros(len(rows)),
            carrier_hz=carrier_hz,
        )
        tables.append(table.select_rows((gain != 0) | (np.arange(len(gain)) % _PATH_COUNT == 0)))
    return PathTable.concatenate(tables)


def _sample_route(route: SiteRoute, rng: np.random.Generator) -> tuple[FloatArray, ComplexArray]:
    """The times at which one vehicle passes closely spaced points of `route`, and those points."""
    waypoints = np.array(route.waypoints) + complex(*rng.normal(0, _LANE_OFFSET_M, 2))
    waypoint_m = np.concatenate([[0], np.cumsum(abs(np.diff(waypoints)))])
    polyline = np.interp(np.arange(0, waypoint_m[-1], _STEP_M), waypoint_m, waypoints)
    points = np.convolve(polyline, np.full(_TURN_STEPS, 1 / _TURN_STEPS), "valid")  # rounds corners
    steps = np.diff(points)
    distance_m = np.cumsum(abs(steps))
    curvature = abs(np.gradient(np.unwrap(np.angle(steps)), distance_m)) + 1e-9
    limit_mps2 = np.minimum(rng.uniform(*_SPEED_MPS) ** 2, _CURVE_ACCELERATION_MPS2 / curvature)
    limit_mps2[abs(distance_m - route.stop_m) < _STEP_M / 2] = _STOPPED_MPS**2
    # v² may differ from each limit by 2·a·d at the distance d, both before and after it.
    ramp = 2 * _BRAKING_MPS2 * distance_m
    accelerating = np.minimum.accumulate(limit_mps2 - ramp) + ramp
    braking = np.minimum.accumulate((limit_mps2 + ramp)[::-1])[::-1] - ramp
    speed_mps = np.sqrt(np.minimum(accelerating, braking))
    return np.concatenate([[0], np.cumsum(abs(steps) / speed_mps)]), points
