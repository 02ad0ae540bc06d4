"""MUSIC in both angles, on planar and dual-polarised arrays."""

import numpy as np
import pytest
from pytest import approx

from e2sim.ru.music import Estimator
from e2sim.ru.music.bound import compute_cramer_rao_deg, cramer_rao_deg
from e2sim.ru.music.trials import (
    compute_direction_errors_deg,
    generate_snapshots,
    generate_unit_noise,
)
from xapp.errors import InputError
from xapp.radio.geometry import ArrayGeometry

PANEL = ArrayGeometry(8, 8, 2)
ONE_PATH_DEG = [[23.4], [-11.2]]
FOUR_PATHS_DEG = [[-41.3, -10.7, 15.2, 49.9], [8.1, -27.5, 21.3, -9.4]]


def repeat_directions(directions_deg, frame_count):
    """Shape (axes, paths) in, (axes, frames, paths) out."""
    return np.repeat(np.array(directions_deg, float)[:, None], frame_count, axis=1)


def run_trials(rng, geometry, truth, snr_db, tracks=None, **options):
    """The estimates, and their errors in the shape of `truth`."""
    x = generate_snapshots(rng, geometry, *truth, snr_db, **options)
    estimates = Estimator.from_geometry(geometry).estimate(x, tracks)
    directions = estimates["aoa_deg"], estimates["elevation_deg"]
    return estimates, compute_direction_errors_deg(directions, truth)


def test_bound_for_one_path_equals_that_of_a_line_array_with_the_other_axis_as_gain():
    expected = [
        cramer_rao_deg(40, 10 * np.log10(8), 8, 50),
        cramer_rao_deg(-20, 10 * np.log10(16), 4, 50),
    ]
    assert compute_cramer_rao_deg(ArrayGeometry(8, 4, 2), 40, -20, 0, 50) == approx(
        np.array(expected)
    )


def test_bound_for_close_paths_equals_the_inverse_of_the_numerical_fisher_information():
    geometry, snapshot_count = ArrayGeometry(4, 3), 10

    def compute_covariance(parameters):
        p00, p11, real, imag, noise_variance = parameters[4:]
        a = geometry.compute_response(parameters[:2], parameters[2:4]).T
        p = np.array([[p00, real + 1j * imag], [real - 1j * imag, p11]])
        return a @ p @ a.conj().T + noise_variance * np.eye(12)

    truth = np.array([10, 22, -5, 9, 10, 1, 0, 0, 1.0])
    slopes = [
        compute_covariance(truth + h) - compute_covariance(truth - h) for h in 1e-5 * np.eye(9)
    ]
    whitened = np.linalg.solve(compute_covariance(truth), np.array(slopes) / 2e-5)
    information = snapshot_count * np.einsum("aij,bji->ab", whitened, whitened).real
    expected = np.sqrt(np.diag(np.linalg.inv(information)))[:4].reshape(2, 2)
    actual = compute_cramer_rao_deg(geometry, [10, 22], [-5, 9], [10, 0], snapshot_count)
    assert actual == approx(expected, rel=1e-4)


@pytest.mark.parametrize("directions_deg", [ONE_PATH_DEG, FOUR_PATHS_DEG], ids=["one", "four"])
@pytest.mark.parametrize("snr_db", [0, 10, 20, 30])
@pytest.mark.parametrize("rows", [4, 8])
@pytest.mark.slow
def test_rmse_in_both_angles_is_at_the_cramer_rao_bound(rng, rows, snr_db, directions_deg):
    geometry, truth = ArrayGeometry(8, rows, 2), repeat_directions(directions_deg, 400)
    truth += rng.uniform(-0.5, 0.5, truth.shape)
    tracks = np.arange(400) // 2  # cold and warm starts alternate
    estimates, errors = run_trials(rng, geometry, truth, snr_db, tracks, snapshot_count=50)
    bound = compute_cramer_rao_deg(geometry, *directions_deg, snr_db, 50)
    # 400 trials give a standard error of 3.5% on each RMSE.
    assert np.sqrt(np.mean(errors**2, axis=1)) / bound == approx(1, abs=0.15)
    assert np.mean(estimates["paths"] == truth.shape[2]) > 0.99
    assert np.median(estimates["snr_db"][:, : truth.shape[2]]) == approx(snr_db, abs=0.5)


@pytest.mark.parametrize("coherent", [False, True])
@pytest.mark.parametrize(
    "directions_deg",
    [[[20, 20], [-15, 10]], [[-10, 12], [-8, -8]], [[20, 20], [0, 7]], [[10, 15], [0, 5]]],
    ids=["same aoa", "same elevation", "same aoa within a beam", "diagonal within a beam"],
)
def test_two_paths_are_resolved(rng, directions_deg, coherent):
    truth = repeat_directions(directions_deg, 100)
    estimates, errors = run_trials(rng, PANEL, truth, 15, coherent=coherent, snapshot_count=50)
    assert np.mean((estimates["paths"] == 2) & (errors.max(axis=(0, 2)) < 0.3)) > 0.97


@pytest.mark.parametrize(
    ("rows", "columns", "polarisations"),
    [
        (2, 2, 1),
        (3, 5, 1),
        (5, 3, 2),
        (1, 16, 2),
        (16, 16, 1),
        (8, 32, 1),
        (2, 128, 1),
        (128, 2, 1),
    ],
)
def test_defaults_work_for_every_shape(rng, rows, columns, polarisations):
    geometry = ArrayGeometry(columns, rows, polarisations)
    directions_deg = [[-20, 31], [-25, 12] if rows > 1 else [0, 0]]
    estimates, errors = run_trials(rng, geometry, repeat_directions(directions_deg, 12), 20)
    assert (estimates["paths"] == 2).all()
    bound = compute_cramer_rao_deg(geometry, *directions_deg, 20, 100)
    assert (np.median(errors, axis=1)[: len(bound)] < 1.5 * bound).all()
    assert not errors[len(bound) :].any(), "a line array reports an elevation of 0"


def test_channel_order_and_signs_follow_the_documented_convention(rng):
    polarisation, row, column = np.indices((2, 4, 8)).reshape(3, -1)
    turns = 0.5 * (column * np.sin(np.radians(25)) + row * np.sin(np.radians(-14)))
    x = 100j**polarisation * np.exp(-2j * np.pi * turns) + 0.01 * generate_unit_noise(rng, 1, 1, 64)
    (estimate,) = Estimator(8, rows=4, polarisations=2).estimate(x)
    assert estimate["paths"] == 1
    assert (estimate["aoa_deg"][0], estimate["elevation_deg"][0]) == approx((25, -14), abs=0.01)


def test_four_coherent_paths_are_resolved(rng):
    truth = repeat_directions(FOUR_PATHS_DEG, 100)
    estimates, errors = run_trials(rng, ArrayGeometry(8, 8), truth, 15, coherent=True)
    assert np.mean((estimates["paths"] == 4) & (errors.max(axis=(0, 2)) < 0.2)) > 0.97


def test_a_jump_in_elevation_is_detected_in_the_same_sounding(rng):
    truth = np.array([[[20.0]] * 4, [[-5], [-5], [17], [17]]])
    _, errors = run_trials(rng, PANEL, truth, 10, np.zeros(4, int))
    assert errors.max() < 0.1


@pytest.mark.parametrize("snapshot_count", [1, 3, 20])
@pytest.mark.parametrize("geometry", [ArrayGeometry(2, 2), ArrayGeometry(8, 4), PANEL], ids=str)
@pytest.mark.slow
def test_noise_alone_gives_no_estimate(rng, geometry, snapshot_count):
    x = generate_unit_noise(rng, 1000, snapshot_count, geometry.channel_count)
    assert np.count_nonzero(Estimator.from_geometry(geometry).estimate(x)["paths"]) <= 2


def test_pseudo_spectrum_peaks_at_the_direction(rng):
    x = generate_snapshots(rng, PANEL, np.array([[23.0]]), -11.0, 20)
    grid = np.arange(-40.0, 41)
    (spectrum,) = Estimator.from_geometry(PANEL).spectrum_db(x, grid[:, None], grid)
    assert grid[[*np.unravel_index(spectrum.argmax(), spectrum.shape)]].tolist() == [23, -11]


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (ArrayGeometry(16, 16, 2), "at most 256 channels, got 16 × 16 × 2"),
        (ArrayGeometry(1, 8), "at least 2 columns"),
        (ArrayGeometry(4, 4, 3), "polarisations must be 1 or 2"),
    ],
)
def test_an_unsupported_geometry_is_refused(geometry, message):
    with pytest.raises(InputError, match=message):
        Estimator.from_geometry(geometry)
