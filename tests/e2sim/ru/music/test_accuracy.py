import numpy as np
import pytest
from pytest import approx

from e2sim.ru.music import Estimator
from e2sim.ru.music.bound import cramer_rao_deg
from e2sim.ru.music.trials import compute_errors_deg, generate_unit_noise, plane_waves
from xapp.errors import InputError
from xapp.radio.geometry import compute_steering_vectors

FOUR_PATHS_DEG = [-41.3, -10.7, 15.2, 49.9]


def repeat_angles(aoa_deg, frame_count):
    return np.tile(np.array(aoa_deg, float), (frame_count, 1))


def test_bound_for_one_path_is_the_closed_form():
    antennas, snapshots, snr = 16, 100, 2.0
    phase_variance = 6 * (1 + 1 / (antennas * snr)) / (snapshots * snr * antennas * (16**2 - 1))
    expected = np.degrees(np.sqrt(phase_variance) / (np.pi * np.cos(np.radians(40))))
    assert cramer_rao_deg(40, 10 * np.log10(snr), antennas, snapshots) == approx([expected])


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("aoa_deg", [[23.4], FOUR_PATHS_DEG], ids=["one", "four"])
@pytest.mark.parametrize("snr_db", [0, 10, 20, 30])
@pytest.mark.parametrize("antennas", [16, 32])
def test_rmse_is_at_the_cramer_rao_bound(rng, antennas, snr_db, aoa_deg, warm):
    truth = repeat_angles(aoa_deg, 800) + rng.uniform(-0.5, 0.5, (800, len(aoa_deg)))
    tracks = np.zeros(800, int) if warm else None
    estimates = Estimator(antennas).estimate(plane_waves(rng, truth, snr_db, antennas), tracks)
    rmse = np.sqrt(np.mean(compute_errors_deg(estimates["aoa_deg"], truth) ** 2, axis=0))
    # 800 trials give a standard error of 2.5% on each path's RMSE.
    assert rmse / cramer_rao_deg(aoa_deg, snr_db, antennas, 100) == approx(1, abs=0.15)
    assert np.mean(estimates["paths"] == len(aoa_deg)) > 0.995


@pytest.mark.parametrize("snapshots", [5, 20, 1000, 5000])
@pytest.mark.parametrize("antennas", [4, 5, 8, 17, 64, 128])
@pytest.mark.slow
def test_defaults_work_for_every_array_and_snapshot_count(rng, antennas, snapshots):
    truth = repeat_angles([-20.0, 31.0], 12)
    estimates = Estimator(antennas).estimate(plane_waves(rng, truth, 20, antennas, snapshots))
    assert (estimates["paths"] == 2).all()
    bound = cramer_rao_deg(truth[0], 20, antennas, snapshots)
    assert (np.median(compute_errors_deg(estimates["aoa_deg"], truth), axis=0) < 1.5 * bound).all()


def test_one_snapshot_resolves_two_paths(rng):
    truth = repeat_angles([-3.0, 4.0], 100)
    gains = 10 * np.exp(2j * np.pi * rng.random((100, 1, 2)))
    estimates = Estimator(32).estimate(
        gains @ compute_steering_vectors(truth, 32) + generate_unit_noise(rng, 100, 1, 32)
    )
    assert (estimates["paths"] == 2).all()
    assert compute_errors_deg(estimates["aoa_deg"], truth).max() < 0.1
    assert np.median(estimates["snr_db"][:, :2]) == approx(20, abs=1)


@pytest.mark.parametrize(
    ("antennas", "aoa_deg"),
    [(4, [-10, 25]), (16, [0, 4]), (16, FOUR_PATHS_DEG), (64, FOUR_PATHS_DEG)],
)
def test_coherent_paths_are_resolved(rng, antennas, aoa_deg):
    truth = repeat_angles(aoa_deg, 200)
    estimates = Estimator(antennas).estimate(plane_waves(rng, truth, 20, antennas, coherent=True))
    assert np.mean(estimates["paths"] == len(aoa_deg)) > 0.98
    # The median error is 0.67 standard deviations; coherence raises the bound of close paths.
    bound = cramer_rao_deg(aoa_deg, 20, antennas, 100)
    assert (np.median(compute_errors_deg(estimates["aoa_deg"], truth), axis=0) < 1.4 * bound).all()


def test_paths_a_quarter_of_a_beamwidth_apart_are_resolved(rng):
    truth = repeat_angles([0, 1.8], 200)
    estimates = Estimator(16).estimate(plane_waves(rng, truth, 20, 16))
    assert np.mean(compute_errors_deg(estimates["aoa_deg"], truth).max(axis=1) < 0.2) > 0.98


def test_the_strongest_four_of_six_paths_are_ranked_with_their_snr(rng):
    truth = repeat_angles([-55, -30, -5, 18, 40, 62], 100)
    estimates = Estimator(16).estimate(plane_waves(rng, truth, [5, 25, -3, 15, 0, 10], 16))
    assert np.median(estimates["aoa_deg"], axis=0) == approx([-30, 18, 62, -55], abs=0.05)
    assert np.median(estimates["snr_db"], axis=0) == approx([25, 15, 10, 5], abs=0.3)


@pytest.mark.parametrize("snapshots", [1, 3, 5, 20, 100])
@pytest.mark.parametrize("antennas", [4, 8, 16, 64])
def test_noise_alone_gives_no_estimate(rng, antennas, snapshots):
    estimates = Estimator(antennas).estimate(generate_unit_noise(rng, 1000, snapshots, antennas))
    # The design rate of false alarms is 3 in 10,000.
    assert np.count_nonzero(estimates["paths"]) <= 2
    assert not estimates["confidence"][estimates["paths"] == 0].any()


def test_confidence_rises_with_snr(rng):
    truth = repeat_angles([10], 50)
    low, middle, high = (
        np.median(Estimator(16).estimate(plane_waves(rng, truth, snr_db, 16))["confidence"])
        for snr_db in (-9, -3, 15)
    )
    assert 0 < low < 0.5 < middle < 0.95 < high <= 1


@pytest.mark.parametrize("antennas", [4, 16, 64])
def test_gain_and_phase_errors_cause_no_ghost_paths(rng, antennas):
    x = plane_waves(rng, repeat_angles([12], 200), 25, antennas)
    errors = np.exp(0.17 * generate_unit_noise(rng, 200, 1, antennas))  # 7° and 1 dB rms
    assert np.mean(Estimator(antennas).estimate(x * errors)["paths"] == 1) > 0.96


def test_four_antennas_detect_a_weak_source_with_an_independent_waveform(rng):
    truth = repeat_angles([0, 35], 100)
    estimates = Estimator(4).estimate(plane_waves(rng, truth, [22, 6], 4))
    assert np.abs(estimates["aoa_deg"][:, :2] - truth).max() < 2


@pytest.mark.parametrize(
    ("spacing", "sector_deg", "aoa_deg"),
    [(0.25, None, 70), (0.5, None, -80), (0.94, None, -30), (0.94, (10, 80), 55), (3, None, 9)],
)
def test_angle_within_the_sector_is_correct_for_any_spacing(rng, spacing, sector_deg, aoa_deg):
    x = plane_waves(rng, repeat_angles([aoa_deg], 20), 25, 8, spacing=spacing)
    estimates = Estimator(8, spacing, sector_deg).estimate(x)
    assert (estimates["paths"] == 1).all()
    assert estimates["aoa_deg"][:, 0] == approx(aoa_deg, abs=0.3)


def test_a_sector_with_aliases_is_refused():
    with pytest.raises(InputError, match=r"-60° and 11\.41° are aliases"):
        Estimator(4, 0.94, (-60, 60))


@pytest.mark.parametrize("coherent", [False, True])
def test_pseudo_spectrum_peaks_at_the_paths(rng, coherent):
    x = plane_waves(rng, repeat_angles(FOUR_PATHS_DEG, 2), 20, 16, coherent=coherent)
    x[1] = generate_unit_noise(rng, 100, 16)
    grid = np.linspace(-90, 90, 1801)
    spectrum, noise_spectrum = Estimator(16).spectrum_db(x, grid)
    inner = spectrum[1:-1]
    peaks = grid[1:-1][(inner > spectrum[:-2]) & (inner >= spectrum[2:]) & (inner > 20)]
    assert peaks == approx(FOUR_PATHS_DEG, abs=0.15)
    assert not noise_spectrum.any()


def test_more_paths_than_are_modelled_still_give_an_estimate(rng):
    x = plane_waves(rng, rng.uniform(-70, 70, (300, 12)), 10, 16, coherent=True)
    assert Estimator(16).estimate(x)["paths"].all()
