"""The real-valued SIMD kernels against plain complex NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from e2sim.ru.music import Estimator
from e2sim.ru.music.covariance import compute_sample_covariance, compute_smoothed_covariance
from e2sim.ru.music.fit import FIT
from e2sim.ru.music.subspace import find_subspace
from e2sim.ru.music.trials import generate_snapshots, generate_unit_noise, plane_waves
from e2sim.ru.music.workspace import PADDING, WORKSPACE, compute_real_steering, create_workspaces
from xapp.radio.geometry import ArrayGeometry


def compute_forward_backward_eigenvalues(x):
    r = x.T.astype(complex) @ x.conj()
    r += r[::-1, ::-1].conj()
    return np.linalg.eigvalsh(r / r.trace().real)


def get_covariance(workspace):
    size = workspace["element_count"]
    return workspace["covariance"][:size, :size].astype(float)


def load_snapshots(x, rows=1):
    workspaces = create_workspaces(x.shape[1] // rows, rows)
    workspaces["sample_count"][0] = 2 * len(x)
    assert compute_sample_covariance(
        workspaces[0], np.pad(x.view(np.float32), [(0, 0), (PADDING, PADDING)])
    )
    return workspaces


@given(st.integers(2, 70), st.integers(1, 300))
@pytest.mark.slow
def test_real_covariance_is_the_forward_backward_average(antennas, snapshots):
    x = generate_unit_noise(np.random.default_rng(antennas), snapshots, antennas)
    r = get_covariance(load_snapshots(x)[0])
    assert np.abs(r - r.T).max() < 1e-7
    assert np.linalg.eigvalsh(r) == approx(compute_forward_backward_eigenvalues(x), abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [(1, 4), (1, 7), (1, 16), (1, 33), (1, 86), (2, 2), (3, 5), (4, 8), (11, 23)],
)
def test_smoothing_is_the_average_over_subarrays(rng, rows, columns):
    x = generate_unit_noise(rng, 1, rows * columns)
    workspace, subarray = load_snapshots(x, rows)
    find_subspace(workspace)
    assert compute_smoothed_covariance(subarray, workspace)
    windows = np.lib.stride_tricks.sliding_window_view(
        x.reshape(rows, columns), subarray["axis_size"][::-1]
    )
    expected = compute_forward_backward_eigenvalues(windows.reshape(-1, subarray["element_count"]))
    assert np.linalg.eigvalsh(get_covariance(subarray)) == approx(expected, abs=1e-5)


def test_leading_eigenvalues_and_noise_agree_with_lapack(rng):
    (x,) = plane_waves(rng, np.array([[-30.0, 5, 40]]), [25, 15, 5], 24)
    workspace, _ = load_snapshots(x)
    find_subspace(workspace)
    expected = compute_forward_backward_eigenvalues(x)[::-1]
    assert workspace["rank"] == 3
    assert workspace["eigenvalues"][:3] == approx(expected[:3], rel=1e-3)
    assert workspace["noise_variance"] == approx(expected[3:].mean(), rel=0.03)


@pytest.mark.parametrize("antennas", [2, 5, 16])
def test_real_steering_vectors_overlap_as_the_complex_ones_do(antennas):
    a = compute_real_steering(create_workspaces(antennas)[0], np.array([0.11, 0.18]))
    overlap = abs(np.exp(2j * np.pi * 0.07 * np.arange(antennas)).mean())
    assert np.abs(a.T @ a) == approx(np.array([[1, overlap], [overlap, 1]]), abs=1e-6)


def test_working_records_fill_whole_cache_lines():
    assert WORKSPACE.itemsize % 64 == FIT.itemsize % 64 == 0


LINE_ARRAYS = st.builds(ArrayGeometry, st.integers(2, 40))
PANELS = st.builds(ArrayGeometry, st.integers(2, 9), st.integers(2, 7), st.integers(1, 2))


@given(LINE_ARRAYS | PANELS, st.integers(1, 40), st.integers(0, 2**32 - 1))
@pytest.mark.slow
def test_any_input_gives_ordered_finite_paths_whatever_preceded_it(geometry, snapshots, seed):
    rng = np.random.default_rng(seed)
    paths = int(rng.integers(1, 12))
    aoa_deg, snr_db = rng.uniform(-90, 90, (8, paths)), rng.uniform(-10, 90, (8, paths))
    elevation_deg = rng.uniform(-40, 40, (8, paths))
    x = generate_snapshots(rng, geometry, aoa_deg, elevation_deg, snr_db, snapshots, bool(seed % 2))
    x[0], x[1], x[2, 0, 0], x[3, :, 1:], x[4, 0, 0] = 0, 1, np.nan, 0, np.inf
    estimator = Estimator.from_geometry(geometry)
    estimates = estimator.estimate(x)
    assert not estimates["paths"][[0, 2, 4]].any()
    for row in estimates:
        assert row["paths"] < geometry.element_count
        assert (np.abs(row["elevation_deg"][: row["paths"]]) <= 90).all()
        assert (np.abs(row["aoa_deg"][: row["paths"]]) <= 90).all()
        assert np.isfinite(row["snr_db"][: row["paths"]]).all()
        assert (np.diff(row["snr_db"][: row["paths"]]) <= 0).all()
        assert 0 <= row["confidence"] <= 1
    assert estimator.estimate(x[::-1])[::-1].tobytes() == estimates.tobytes()
