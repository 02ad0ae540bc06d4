import numpy as np
import pytest
from pytest import approx

from xapp.errors import InputError
from xapp.radio.beam_grid import NO_BEAM, BeamGrid, BeamPowers
from xapp.radio.geometry import ArrayGeometry


def make_dft_angles(count):
    return np.degrees(np.arcsin((np.arange(count) + 0.5) / count * 2 - 1))


def compute_rsrp_dbm(array, grid_deg, paths):
    """Return the power of each beam, for paths of (aoa_deg, elevation_deg, gain_db)."""
    weights = array.compute_response(*grid_deg).conj().T
    power = sum(
        10 ** (gain_db / 10) * np.abs(array.compute_response(aoa, elevation) @ weights) ** 2
        for aoa, elevation, gain_db in paths
    )
    return 10 * np.log10(power + 1e-12) - 110


def estimate_from_powers(grid, rsrp_dbm, count, order=slice(None)):
    beams = np.argsort(-rsrp_dbm, axis=1, kind="stable")[:, :count][:, order]
    offsets = np.arange(len(beams) + 1) * count
    powers = BeamPowers(offsets, beams.ravel(), np.take_along_axis(rsrp_dbm, beams, 1).ravel())
    return grid.estimate_measurements(0, 0.0, powers)


def compute_sine_rmse(actual_deg, expected_deg):
    return np.sqrt(
        np.mean((np.sin(np.radians(actual_deg)) - np.sin(np.radians(expected_deg))) ** 2)
    )


@pytest.mark.parametrize("count", [2, 4, 12])
@pytest.mark.parametrize(("oversampling", "stride"), [(1, 1), (2, 1), (4, 1), (4, 2), (4, 4)])
def test_direction_is_much_finer_than_the_measured_beams(rng, oversampling, stride, count):
    grid_deg, aoa_deg = make_dft_angles(16 * oversampling), rng.uniform(-50, 50, 300)
    rsrp_dbm = compute_rsrp_dbm(ArrayGeometry(16), [grid_deg], [(aoa_deg, 0, 0)])
    rsrp_dbm[:, np.arange(len(grid_deg)) % stride > 0] = -999
    measurements = estimate_from_powers(BeamGrid(grid_deg), rsrp_dbm, count)
    # The best beam's own direction has the error of a uniform quantiser, spacing / √12.
    quantisation_rmse = 2 * stride / len(grid_deg) / 12**0.5
    ratio = compute_sine_rmse(measurements.aoa_deg[:, 0], aoa_deg) / quantisation_rmse
    assert ratio < (0.5 if count > 2 else 0.75)
    assert (measurements.path_count == 1).all()


def test_shuffled_uneven_grid_and_report_order(rng):
    grid_deg, aoa_deg = rng.permutation(np.linspace(-60, 60, 25)), rng.uniform(-50, 50, 300)
    rsrp_dbm = compute_rsrp_dbm(ArrayGeometry(16), [grid_deg], [(aoa_deg, 0, 0)]).round()
    grid = BeamGrid(grid_deg)
    actual_deg = estimate_from_powers(grid, rsrp_dbm, 4).aoa_deg[:, 0]
    assert np.std(actual_deg - aoa_deg) < 0.5 * 5 / 12**0.5
    assert estimate_from_powers(grid, rsrp_dbm, 4, [2, 0, 3, 1]).aoa_deg[:, 0] == approx(actual_deg)


def test_separate_peaks_are_paths_in_order_of_power():
    grid_deg = make_dft_angles(32)
    paths = [([-31.0], 0, -6), ([20.5], 0, 0)]
    measurements = estimate_from_powers(
        BeamGrid(grid_deg), compute_rsrp_dbm(ArrayGeometry(32), [grid_deg], paths), 8
    )
    assert measurements.path_count[0] == 2
    assert measurements.aoa_deg[0, :2] == approx([20.5, -31], abs=0.3)


def test_one_beam_gives_its_direction():
    measurements = estimate_from_powers(BeamGrid([-10, 25]), np.array([[-90.0, -80.0]]), 1)
    assert (measurements.aoa_deg[0, 0], measurements.snr_db[0, 0]) == approx((25, 30))


def test_two_angles_are_estimated_and_ranked(rng):
    array = ArrayGeometry(16, 4)
    grid_deg = [axis.ravel() for axis in np.meshgrid(make_dft_angles(16), make_dft_angles(4))]
    aoa_deg, elevation_deg = rng.uniform(-45, 45, (2, 300))
    rsrp_dbm = compute_rsrp_dbm(array, grid_deg, [(aoa_deg, elevation_deg, 0)])
    grid = BeamGrid(*grid_deg)
    measurements = estimate_from_powers(grid, rsrp_dbm, 8)
    assert compute_sine_rmse(measurements.aoa_deg[:, 0], aoa_deg) < 0.35 * (2 / 16) / 12**0.5
    assert compute_sine_rmse(measurements.elevation_deg[:, 0], elevation_deg) < 0.35 * 0.5 / 12**0.5
    assert (grid.rank_beams(aoa_deg, elevation_deg)[:, 0] == rsrp_dbm.argmax(axis=1)).all()


def test_ranking_is_the_order_of_received_power(rng):
    grid_deg, aoa_deg = make_dft_angles(32), rng.uniform(-50, 50, 300)
    rsrp_dbm = compute_rsrp_dbm(ArrayGeometry(16), [grid_deg], [(aoa_deg, 0, 0)])
    assert (BeamGrid(grid_deg).rank_beams(aoa_deg) == np.argsort(-rsrp_dbm)[:, :3]).all()


def test_ranks_without_a_beam():
    assert BeamGrid([0, 10]).rank_beams([9, np.nan]).tolist() == [[1, 0, NO_BEAM], [NO_BEAM] * 3]


@pytest.mark.parametrize("angles", [([],), ([91],), ([np.nan],), ([0, 1], [0]), ([0] * 4097,)])
def test_invalid_grid_is_refused(angles):
    with pytest.raises(InputError, match="beam grid"):
        BeamGrid(*angles)
