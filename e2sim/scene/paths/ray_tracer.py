"""A small image-method ray tracer for tall rectangular buildings on flat ground.

Points on the plan are complex numbers x + j·y, in metres. The array is at the origin and faces +y.
It finds the direct path, its ground reflection, single wall reflections and knife-edge diffraction
at corners. Reflection coefficients are constants, and the elements are isotropic.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xapp.arrays import ComplexArray, FloatArray

type Building = tuple[complex, complex]
"""Its south-west and north-east corners."""

_WALL_COEFFICIENT = -0.4
_GROUND_COEFFICIENT = -0.3
_UE_HEIGHT_M = 1.5
_CLEARANCE = 1e-6


class Rays(NamedTuple):
    """Arrays of shape (positions, rays). An obstructed ray has zero gain."""

    gain: ComplexArray
    length_m: FloatArray
    azimuth_deg: FloatArray
    elevation_deg: FloatArray


def trace_rays(
    buildings: Sequence[Building], positions: ComplexArray, height_m: float, wavelength_m: float
) -> Rays:
    """The rays between the array, `height_m` above the ground, and UEs at `positions`."""
    corners = np.array(
        [[sw, complex(ne.real, sw.imag), ne, complex(sw.real, ne.imag)] for sw, ne in buildings]
    )
    walls = np.stack([corners.ravel(), np.roll(corners, -1, axis=1).ravel()])
    direct = _is_unobstructed(walls, np.zeros_like(positions), positions)
    rays = [
        (positions, abs(positions), 1.0 * direct),
        (positions, abs(positions), _GROUND_COEFFICIENT * direct),
        *_reflect_at_walls(walls, positions),
        *_diffract_at_corners(walls, positions, wavelength_m),
    ]
    last_point, plan_length_m, coefficient = (np.stack(part, 1) for part in zip(*rays, strict=True))
    drop_m = np.full(len(rays), height_m - _UE_HEIGHT_M)
    drop_m[1] = height_m + _UE_HEIGHT_M  # the image below the ground
    length_m = np.maximum(np.hypot(plan_length_m, drop_m), wavelength_m)
    free_space = (
        wavelength_m / (4 * np.pi * length_m) * np.exp(-2j * np.pi * length_m / wavelength_m)
    )
    return Rays(
        coefficient * free_space * (last_point.imag > 0),
        length_m,
        np.degrees(np.arctan2(last_point.real, last_point.imag)),
        -np.degrees(np.arctan2(drop_m, plan_length_m)),
    )


def _compute_cross_product(a: ComplexArray, b: ComplexArray) -> FloatArray:
    product: FloatArray = (a.conj() * b).imag
    return product


def _intersect_lines(
    start: ComplexArray, end: ComplexArray, wall_start: ComplexArray, wall_end: ComplexArray
) -> tuple[FloatArray, FloatArray]:
    """The fractions of a ray and of a wall at which their lines cross; NaN or infinite if never."""
    ray, wall, offset = end - start, wall_end - wall_start, wall_start - start
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = 1 / _compute_cross_product(ray, wall)
        return scale * _compute_cross_product(offset, wall), scale * _compute_cross_product(
            offset, ray
        )


def _is_inside(fraction: FloatArray) -> FloatArray:
    return (abs(fraction - 0.5) < 0.5 - _CLEARANCE).astype(float)


def _is_unobstructed(walls: ComplexArray, start: ComplexArray, end: ComplexArray) -> FloatArray:
    """1 where the line from `start` to `end` crosses no wall, else 0."""
    along_ray, along_wall = _intersect_lines(start[:, None], end[:, None], walls[0], walls[1])
    clear: FloatArray = 1 - (_is_inside(along_ray) * _is_inside(along_wall)).max(axis=1)
    return clear


def _is_visible_from_both(
    walls: ComplexArray, points: ComplexArray, positions: ComplexArray
) -> FloatArray:
    from_array = _is_unobstructed(walls, np.zeros_like(points), points)
    return from_array * _is_unobstructed(walls, points, positions)


def _reflect_at_walls(
    walls: ComplexArray, positions: ComplexArray
) -> Iterator[tuple[ComplexArray, FloatArray, FloatArray]]:
    """For each wall that faces the array: the UEs' images, their distances and a coefficient."""
    for start, end in walls.T[_compute_cross_product(walls[1] - walls[0], walls[0]) > 0]:
        images = start + (end - start) * ((positions - start) / (end - start)).conj()
        along_ray, along_wall = _intersect_lines(np.zeros_like(images), images, start, end)
        points = images * np.nan_to_num(along_ray).clip(0, 1)
        hits = _is_inside(along_ray) * _is_inside(along_wall)
        visible = hits * _is_visible_from_both(walls, points, positions)
        yield images, abs(images), _WALL_COEFFICIENT * visible


def _diffract_at_corners(
    walls: ComplexArray, positions: ComplexArray, wavelength_m: float
) -> Iterator[tuple[ComplexArray, FloatArray, FloatArray]]:
    """Far from a knife edge's shadow boundary, the field is 1 / (√2·π·ν) of that in free space."""
    for corner in walls[0]:
        points = np.full_like(positions, corner)
        length_m = abs(corner) + abs(positions - corner)
        nu = 2 * np.sqrt(np.maximum(length_m - abs(positions), 0) / wavelength_m)
        coefficient = 1 / np.maximum(np.sqrt(2) * np.pi * nu, 2)
        yield points, length_m, coefficient * _is_visible_from_both(walls, points, positions)
