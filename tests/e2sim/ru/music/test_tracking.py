import numpy as np
import pytest
from pytest import approx

from e2sim.ru.music import Estimator
from e2sim.ru.music.trials import compute_errors_deg, plane_waves
from xapp.errors import InputError

TRACKS = np.arange(50)


def estimate_sounding(estimator, rng, paths, coherent=False, **window):
    """`paths` maps each angle to its SNR, and is the same for all the UEs."""
    truth = np.tile(np.array(list(paths), float), (len(TRACKS), 1))
    x = plane_waves(rng, truth, list(paths.values()), estimator.antennas, coherent=coherent)
    return estimator.estimate(x, TRACKS, **window)


@pytest.mark.parametrize("coherent", [False, True])
@pytest.mark.parametrize("antennas", [16, 64])
@pytest.mark.parametrize(
    "new_paths",
    [
        pytest.param({20: 20, -35: 10, 55: 0}, id="weak path appears"),
        pytest.param({20: 20, -35: 10, 25: 8}, id="close path appears"),
        pytest.param({-35: 10}, id="direct path vanishes"),
        pytest.param({-35: 10, 20: -3}, id="direct path is blocked"),
        pytest.param({46.9: 20, -35: 10}, id="direct path jumps"),
        pytest.param({22.6: 20, -35: 10}, id="direct path moves by a side lobe"),
    ],
)
def test_a_change_is_detected_in_the_same_sounding(rng, antennas, new_paths, coherent):
    estimator = Estimator(antennas)
    for _ in range(2):
        estimate_sounding(estimator, rng, {20: 20, -35: 10}, coherent)
    estimates = estimate_sounding(estimator, rng, new_paths, coherent)
    assert (estimates["paths"] == len(new_paths)).all()
    assert np.abs(estimates["aoa_deg"][:, : len(new_paths)] - list(new_paths)).max() < 0.7


def test_noise_clears_a_track_and_a_signal_restarts_it(rng):
    estimator = Estimator(16)
    estimate_sounding(estimator, rng, {20: 20})
    assert not estimate_sounding(estimator, rng, {20: -99})["paths"].any()
    assert estimate_sounding(estimator, rng, {-5: 20})["aoa_deg"][:, 0] == approx(-5, abs=0.05)


def test_warm_starts_are_as_good_as_cold_ones_while_paths_cross(rng):
    truth = np.linspace([-20, 20, 45], [20, -20, 55], 600)
    x = plane_waves(rng, truth, [20, 14, 8], 16)
    warm, cold = (
        compute_errors_deg(Estimator(16).estimate(x, tracks)["aoa_deg"], truth)
        for tracks in (np.zeros(600, int), None)
    )
    assert np.mean(warm) < 1.05 * np.mean(cold) < 0.05
    assert warm.max() < 1


def test_a_window_excludes_other_paths_and_a_rescan_reports_them(rng):
    estimator = Estimator(16)
    centres = np.resize([22.0, -30.0, 70.0, np.nan], len(TRACKS))
    estimates = estimate_sounding(
        estimator, rng, {20: 20, -35: 5}, centre_deg=centres, half_width_deg=10
    )
    assert estimates["paths"][:4].tolist() == [1, 1, 0, 2]
    assert estimates["aoa_deg"][:2, 0] == approx([20, -35], abs=0.2)
    assert estimates["confidence"][0] > 0.95
    assert estimates["confidence"][1] < 0.1, "the window misses the strongest path"
    rescanned = estimator.rescan(TRACKS[1:3])
    assert rescanned["aoa_deg"][:, :2] == approx(np.tile([20, -35], (2, 1)), abs=0.2)


def test_reset_track_clears_only_that_track(rng):
    estimator = Estimator(16)
    estimate_sounding(estimator, rng, {20: 20})
    estimator.reset_track(1)
    estimator.reset_track(10_000)
    assert estimator.rescan(TRACKS[:3])["paths"].tolist() == [1, 0, 1]


def test_no_ues_give_no_estimates():
    assert len(Estimator(16).estimate(np.zeros((0, 100, 16), np.complex64), TRACKS[:0])) == 0


@pytest.mark.parametrize(
    ("shape", "tracks", "message"),
    [
        ((1, 16, 100), [0], r"\(UEs, snapshots, 16\), got \(1, 16, 100\)"),
        ((2, 100, 16), [0], "each of 2 UEs"),
        ((1, 100, 16), [-1], "must not be negative"),
    ],
)
def test_invalid_arguments_are_refused_before_the_kernels_run(shape, tracks, message):
    with pytest.raises(InputError, match=message):
        Estimator(16).estimate(np.zeros(shape, np.complex64), np.array(tracks))
