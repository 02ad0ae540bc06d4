import numpy as np
import pytest

from e2sim.scene.paths.ray_tracer import trace_rays

WAVELENGTH_M = 0.01
SIDE_WALL = (20 + 1j, 30 + 100j)
OBSTACLE = (-5 + 20j, 5 + 25j)


def find_strongest_ray(buildings, position, rank=0):
    rays = trace_rays(buildings, np.array([position]), 1.5, WAVELENGTH_M)
    index = np.argsort(-abs(rays.gain[0]))[rank]
    return abs(rays.gain[0, index]), rays.length_m[0, index], rays.azimuth_deg[0, index]


def test_direct_path_follows_the_friis_equation():
    expected = WAVELENGTH_M / (4 * np.pi * 50), 50, np.degrees(np.arctan2(-30, 40))
    assert find_strongest_ray([SIDE_WALL], -30 + 40j) == pytest.approx(expected)


def test_mirror_image_is_strongest_behind_an_obstacle():
    _, length_m, azimuth_deg = find_strongest_ray([SIDE_WALL, OBSTACLE], 40j)
    assert (length_m, azimuth_deg) == pytest.approx((40 * np.sqrt(2), 45))


def test_diffracted_path_comes_from_the_corner_when_nothing_reflects():
    _, length_m, azimuth_deg = find_strongest_ray([OBSTACLE], 8 + 40j)
    assert azimuth_deg == pytest.approx(np.degrees(np.arctan2(5, 20)))
    assert length_m == pytest.approx(abs(5 + 20j) + abs(3 + 20j))
