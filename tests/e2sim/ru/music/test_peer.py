"""The estimator against the benchmarks' reference implementations."""

import numpy as np
import pytest

from e2sim.analysis.bench.music_peers import create_doa_py_estimator, create_numpy_panel_estimator
from e2sim.ru.music import Estimator
from e2sim.ru.music.trials import (
    compute_direction_errors_deg,
    compute_errors_deg,
    generate_snapshots,
    plane_waves,
)
from xapp.radio.geometry import ArrayGeometry


@pytest.mark.slow
@pytest.mark.parametrize("antennas", [16, 32])
def test_doa_py_finds_the_same_angles_with_no_smaller_error(rng, antennas):
    pytest.importorskip("doa_py", reason="the `bench` extra is not installed")
    truth = np.array([-42, -12, 14, 44]) + rng.uniform(-4, 4, (40, 4))
    x = plane_waves(rng, truth, [20, 17, 14, 11], antennas)
    actual = Estimator(antennas).estimate(x)["aoa_deg"]
    reference = np.array(list(map(create_doa_py_estimator(antennas, 4), x)))
    assert compute_errors_deg(reference, actual).max() < 0.07  # half its grid step, plus noise
    errors, reference_errors = (compute_errors_deg(each, truth) for each in (actual, reference))
    assert np.mean(errors**2) < np.mean(reference_errors**2)


@pytest.mark.slow
def test_numpy_2d_music_finds_the_same_directions_with_no_smaller_error(rng):
    geometry = ArrayGeometry(8, 4, 2)
    truth = np.array([[[-35, 5, 40]], [[10, -25, -5]]]) + rng.uniform(-4, 4, (2, 10, 3))
    x = generate_snapshots(rng, geometry, *truth, [20, 17, 14])
    estimates = Estimator.from_geometry(geometry).estimate(x)
    actual = np.array([estimates["aoa_deg"], estimates["elevation_deg"]])[..., :3]
    reference = np.stack(list(map(create_numpy_panel_estimator(geometry, 3), x)), axis=1)
    assert compute_direction_errors_deg(reference, actual).max() < 0.27  # half its grid step
    errors, reference_errors = (compute_direction_errors_deg(e, truth) for e in (actual, reference))
    assert np.mean(errors**2) < np.mean(reference_errors**2)
