"""Synthetic and recorded routes, and passes of them through the sector of a randomly placed array.

A route is an array of rows (time_s, x, y, z), in metres.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from xapp.arrays import ComplexArray, FloatArray

_STEP_S = 0.02
_TIME_S = np.arange(0, 900, _STEP_S)
_SECTOR_DEG = 70
_MIN_PASS_SAMPLES = 8


def _generate_levels(
    rng: Generator, values: Sequence[complex], dwell_s: float, smoothing_s: float
) -> FloatArray:
    """Return a smoothed sequence of random `values`, each of which lasts about `dwell_s`."""
    segment = np.cumsum(rng.random(len(_TIME_S)) < _STEP_S / dwell_s)
    levels = rng.choice(values, segment[-1] + 1)[segment]
    return np.asarray(gaussian_filter1d(levels, smoothing_s / _STEP_S))


def _integrate_route(
    speed_mps: FloatArray,
    yaw_rate_rad_s: FloatArray,
    offset_m: FloatArray | ComplexArray | float = 0.0,
) -> FloatArray:
    """`offset_m` is complex: forward, and to the left."""
    heading = np.exp(1j * np.cumsum(yaw_rate_rad_s) * _STEP_S)
    position = np.cumsum(speed_mps * heading) * _STEP_S + offset_m * heading
    return np.column_stack([_TIME_S, position.real, position.imag, 0 * _TIME_S])


def generate_car_route(rng: Generator) -> FloatArray:
    speed_mps = _generate_levels(rng, [0, 6, 10, 14, 14, 20.0], 10, 2)
    steering = _generate_levels(rng, [0.0] * 8 + [-1, -0.2, 0.2, 1], 3, 0.5)
    return _integrate_route(speed_mps, steering * 3 * speed_mps / (40 + speed_mps**2))


def generate_highway_route(rng: Generator) -> FloatArray:
    speed_mps = _generate_levels(rng, [8, 14, 20, 27, 33.0], 40, 5)
    return _integrate_route(speed_mps, _generate_levels(rng, [0.0] * 6 + [-0.05, 0.05], 10, 1))


def generate_pedestrian_route(rng: Generator) -> FloatArray:
    """A walk with lateral sway at the stride frequency, and surge at twice that."""
    speed_mps = _generate_levels(rng, [0, 0.7, 1.0, 1.2, 1.4, 1.7], 6, 0.5)
    stride_hz = _generate_levels(rng, [0.7, 0.8, 0.9, 1.0], 6, 0.5)
    phase = 2 * np.pi * np.cumsum(stride_hz) * _STEP_S
    sway_s = _generate_levels(rng, [0.005, 0.015, 0.02, 0.03], 15, 1)
    offset_s = sway_s * (1j * np.sin(phase) + 0.4 * np.sin(2 * phase))
    offset_s += _generate_levels(rng, [0.02, -0.02, 0.02j, -0.02j], 0.5, 0.3)
    # Recorded walks also have a broadband component, which is a random walk in position.
    steps_s = _generate_levels(rng, [0.0005, 0.0015, 0.002], 20, 1) * rng.normal(
        size=(2, len(phase))
    )
    offset_s += lfilter([1], [1, -0.98], steps_s[0] + 1j * steps_s[1])
    yaw_rate_rad_s = _generate_levels(rng, [0.0] * 8 + [-1, -0.3, 0.3, 1], 1.5, 0.3)
    return _integrate_route(speed_mps, yaw_rate_rad_s, speed_mps * offset_s)


def generate_distant_pedestrian_route(rng: Generator) -> FloatArray:
    """A smaller route gives the angles of a UE that is four times as far from the array."""
    return generate_pedestrian_route(rng) * [1, 0.25, 0.25, 0.25]


def generate_drone_route(rng: Generator) -> FloatArray:
    gusts_m = _generate_levels(rng, [0.04, -0.04, 0.04j, -0.04j], 0.4, 0.2)
    speed_mps = _generate_levels(rng, [0.0, 0, 2, 5, 8], 4, 0.7)
    yaw_rate_rad_s = _generate_levels(rng, [0.0, 0, -1, -0.4, 0.4, 1], 2, 0.3)
    return _integrate_route(speed_mps, yaw_rate_rad_s, gusts_m)


ROUTE_GENERATORS: dict[str, Callable[[Generator], FloatArray]] = {
    "car": generate_car_route,
    "highway": generate_highway_route,
    "pedestrian": generate_pedestrian_route,
    "distant_pedestrian": generate_distant_pedestrian_route,
    "drone": generate_drone_route,
}


def read_routes(directory: Path) -> list[FloatArray]:
    """Read files whose lines begin `time_s x y z`, split at gaps and decimated to 50 Hz."""
    routes = []
    for path in sorted(directory.iterdir()):
        rows = np.loadtxt(path, usecols=range(4))
        rows[:, 0] -= rows[0, 0]
        rows = rows[np.unique(rows[:, 0] // _STEP_S, return_index=True)[1]]
        routes += np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > 0.45) + 1)
    return [route for route in routes if np.ptp(route[:, 0]) > 6]


@dataclass(frozen=True, slots=True)
class Sampling:
    """When a UE is sounded, and how far ahead it is forecast."""

    interval_s: float
    horizon_s: float
    is_irregular: bool = False
    """Whether each sounding is up to 0.6 intervals late, and a fifth are missing."""


@dataclass(frozen=True, slots=True)
class SectorPass:
    """One UE's stay in an array's sector."""

    time_s: FloatArray
    position_m: FloatArray
    """Shape (2, soundings, 3): now and at the horizon; along the array, broadside and up."""


def compute_sine(position_m: FloatArray) -> FloatArray:
    """Return the sine of the horizontal cone angle."""
    return np.asarray(position_m[..., 0] / np.linalg.norm(position_m, axis=-1))


def generate_passes(
    rng: Generator, routes: Sequence[FloatArray], sampling: Sampling, sounding_count: int
) -> Iterator[SectorPass]:
    """Yield passes until they hold `sounding_count` soundings in all."""
    splines = [CubicSpline(route[:, 0], route[:, 1:]) for route in routes]
    durations_s = np.array([np.ptp(spline.x) for spline in splines])
    while sounding_count > 0:
        spline = splines[rng.choice(len(splines), p=durations_s / durations_s.sum())]
        sector_pass = _observe_route(rng, spline, sampling)
        if len(sector_pass.time_s) >= _MIN_PASS_SAMPLES:
            sounding_count -= len(sector_pass.time_s)
            yield sector_pass


def _observe_route(rng: Generator, spline: CubicSpline, sampling: Sampling) -> SectorPass:
    interval_s, horizon_s = sampling.interval_s, sampling.horizon_s
    available_s = np.ptp(spline.x) - horizon_s - interval_s
    duration_s = min(rng.uniform(10, 30) * max(interval_s, 1), 400 * interval_s, available_s)
    start_s = spline.x[0] + rng.uniform(0, available_s - duration_s)
    time_s = start_s + np.arange(0, duration_s, interval_s)
    before, middle, after = spline(time_s.mean() + np.array([-0.5, 0, 0.5]))
    if sampling.is_irregular:
        time_s += rng.uniform(0, 0.6 * interval_s, len(time_s))
        time_s = time_s[rng.random(len(time_s)) > 0.2]
    # Most arrays are parallel to the route, at a distance that grows with the UE's speed.
    skew_rad = rng.normal(0, 0.1) if rng.random() < 0.6 else rng.uniform(-1.5, 1.5)
    heading_rad = np.arctan2(*(after - before)[1::-1]) + rng.choice([0, np.pi]) + skew_rad
    cosine, sine = np.cos(heading_rad), np.sin(heading_rad)
    rotation = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    min_range_m = 4 + np.linalg.norm(after - before)
    position_m = (spline([time_s, time_s + horizon_s]) - middle) @ rotation.T
    position_m += [0, min_range_m * 5 ** rng.random(), -rng.choice([0, 4])]
    is_visible = np.abs(compute_sine(position_m)) < np.sin(np.radians(_SECTOR_DEG))
    is_visible &= position_m[..., 1] > 0
    is_visible &= np.linalg.norm(position_m, axis=-1) > 0.6 * min_range_m
    segments = np.split(np.arange(len(time_s)), np.flatnonzero(~is_visible.all(axis=0)))
    rows = max(segments, key=len)[1:]
    return SectorPass(time_s[rows], position_m[:, rows])
