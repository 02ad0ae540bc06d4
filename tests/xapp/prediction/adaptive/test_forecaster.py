import numpy as np
import pytest

from tests.xapp.prediction.helpers import create_track, run_method

HORIZON_S = 0.08
TIME_S = np.arange(200) * 0.04


def compute_pass_deg(time_s):
    """Return the angle of a car at 54 km/h, 40 m from the array."""
    return np.degrees(np.arctan(15 * (time_s - 4) / 40))


def generate_channel(rng, time_s=TIME_S, scatter=(0.4, 0.2, 0.2), is_blocked=False):
    """Return angles and SNRs of a steady direct path at 20 dB and three Rayleigh-fading paths."""
    power = np.c_[
        np.where(is_blocked, 0.01, 1.0) + 0 * time_s, rng.exponential(scatter, (len(time_s), 3))
    ]
    snr_db = 20 + 10 * np.log10(power)
    true_deg = np.c_[compute_pass_deg(time_s), np.tile([-70.0, 20.0, 68.0], (len(time_s), 1))]
    noise_deg = 0.07 * 10 ** (-snr_db / 20) / np.cos(np.radians(true_deg))
    return np.where(snr_db > -5, rng.normal(true_deg, noise_deg), np.nan), snr_db


def compute_errors_deg(records, method="adaptive", horizon_s=HORIZON_S):
    return np.abs(
        run_method(method, records, horizon_s)["aoa_deg"]
        - compute_pass_deg(records["time_s"] + horizon_s)
    )


@pytest.mark.parametrize("interval_s", [0.001, 0.01, 0.04, 0.16])
def test_tracks_the_direct_path_through_wrong_peaks_and_a_crossing(rng, interval_s):
    time_s = np.arange(0, 8, interval_s)
    records = create_track(time_s, *generate_channel(rng, time_s))
    assert np.any(np.abs(records["aoa_deg"][:, 0] - compute_pass_deg(time_s))[time_s > 1.2] > 5)
    assert compute_errors_deg(records)[time_s > 1.2].max() < 0.3


def test_ranks_substitute_for_a_missing_snr(rng):
    records = create_track(TIME_S, *generate_channel(rng))
    records["snr_db"] = np.nan
    assert np.percentile(compute_errors_deg(records)[20:], 98) < 0.3


@pytest.mark.parametrize("method", ["adaptive", "imm"])
def test_rejects_wrong_peaks_when_only_the_strongest_is_reported(rng, method):
    records = create_track(TIME_S, *generate_channel(rng))
    records["path_count"] = 1
    assert np.percentile(compute_errors_deg(records, method)[20:], 95) < 0.5


def test_irregular_and_missing_reports(rng):
    time_s = np.cumsum(rng.exponential(0.04, 200))
    time_s = time_s[(time_s < 3) | (time_s > 3.6)]
    assert compute_errors_deg(create_track(time_s, *generate_channel(rng, time_s)))[30:].max() < 0.3


@pytest.mark.parametrize("is_reported", [True, False])
def test_follows_a_blockage_and_its_end_immediately(rng, is_reported):
    is_blocked = (TIME_S >= 2) & (TIME_S < 3)
    aoa_deg, snr_db = generate_channel(rng, scatter=(0.2, 0.03, 0.03), is_blocked=is_blocked)
    if not is_reported:
        aoa_deg[is_blocked, 0] = np.nan
    actual = run_method("adaptive", create_track(TIME_S, aoa_deg, snr_db), HORIZON_S)["aoa_deg"]
    assert (
        np.abs(actual - np.where(is_blocked, -70, compute_pass_deg(TIME_S + HORIZON_S)))[20:].max()
        < 2
    )


@pytest.mark.parametrize("method", ["adaptive", "imm"])
@pytest.mark.parametrize("snr_db", [np.nan, 20.0])
def test_a_jump_is_followed_within_three_soundings(rng, method, snr_db):
    true_deg = np.where(TIME_S < 4, 79.5, 46.9)
    actual = run_method(method, create_track(TIME_S, rng.normal(true_deg, 0.02), snr_db), 0.04)[
        "aoa_deg"
    ]
    assert np.abs(actual - true_deg)[102:].max() < 0.3


@pytest.mark.parametrize("snr_db", [np.nan, 15.0])
@pytest.mark.parametrize("noise_deg", [0.003, 0.05, 0.3, 1.5])
def test_estimates_the_noise_independently_of_the_snr(rng, noise_deg, snr_db):
    time_s = np.arange(1500) * 0.02
    true_deg = 25 * np.sin(0.3 * time_s)
    forecasts = run_method(
        "adaptive", create_track(time_s, rng.normal(true_deg, noise_deg), snr_db), 0.04
    )
    error_deg, sigma_deg = (
        (forecasts["aoa_deg"][:-2] - true_deg[2:])[200:],
        forecasts["sigma_deg"][200:-2],
    )
    assert error_deg.std() < noise_deg
    assert 0.4 < error_deg.std() / np.median(sigma_deg) < 1.5


def test_rate_and_acceleration_are_those_of_the_motion(rng):
    forecasts = run_method(
        "adaptive", create_track(TIME_S, *generate_channel(rng)), HORIZON_S, 0.04
    )[40:]
    early, middle, late = (
        compute_pass_deg(TIME_S[40:] + HORIZON_S + tau) for tau in (-0.01, 0, 0.01)
    )
    assert np.median(np.abs(forecasts["rate_dps"] - (late - early) / 0.02)) < 0.1
    assert np.median(np.abs(forecasts["accel_dps2"] - (late - 2 * middle + early) / 1e-4)) < 0.5


def test_a_pass_is_forecast_a_second_ahead(rng):
    records = create_track(TIME_S, *generate_channel(rng))
    assert (
        np.median(compute_errors_deg(records, horizon_s=1.0)[40:]) < 0.4
    )  # the UE moves 6° to 21° within the horizon


def test_sigma_grows_with_the_horizon(rng):
    records = create_track(TIME_S, *generate_channel(rng))
    sigma_deg = [run_method("adaptive", records, h)["sigma_deg"][100] for h in (0, 0.05, 0.2, 1, 5)]
    assert np.all(np.diff(sigma_deg) > 0)


def test_meets_the_targets_with_a_calibrated_interval(tracking_set):
    reference = tracking_set.reference
    actual = tracking_set.score_method("adaptive")
    for figure, (method, limit) in reference["targets"].items():
        assert actual[figure] <= limit * reference["methods"][method][figure], figure
    assert 0.90 <= actual["coverage"] <= 0.98


def test_imm_is_a_fair_baseline(tracking_set):
    """The references were tuned for each set, and `imm` has one setting for all."""
    reference = tracking_set.reference
    tuned = reference["methods"][reference["targets"]["p95_deg"][0]]
    actual = tracking_set.score_method("imm")
    assert actual["p95_deg"] <= 1.3 * tuned["p95_deg"]


def test_a_path_that_jumps_with_its_power_is_followed_immediately(rng):
    true_deg = np.where(TIME_S < 1, 79.5, 46.9)
    records = create_track(TIME_S, rng.normal(true_deg, 0.02), rng.normal(20, 0.1, (200, 1)))
    assert np.abs(run_method("adaptive", records, 0.04)["aoa_deg"] - true_deg)[10:].max() < 0.3


def test_a_small_step_is_not_classified_as_acceleration(rng):
    time_s = np.arange(400) * 0.01
    true_deg = 5 * time_s + 3 * (np.arange(400) >= 300)
    actual = run_method("adaptive", create_track(time_s, rng.normal(true_deg, 0.005), 25.0), 0.06)
    assert np.abs(actual["aoa_deg"] - true_deg - 0.3)[301:].max() < 0.3


def test_follows_a_rise_in_the_noise(rng):
    time_s = np.arange(600) * 0.04
    true_deg = 20 * np.sin(0.5 * time_s)
    records = create_track(time_s, rng.normal(true_deg, np.where(time_s < 10, 0.01, 0.5)))
    assert (
        np.std((run_method("adaptive", records, 0.08)["aoa_deg"][:-2] - true_deg[2:])[290:]) < 0.5
    )


def test_follows_steps_of_thirty_degrees_between_soundings(rng):
    time_s = np.arange(50) * 0.16
    records = create_track(time_s, rng.normal(60 * np.sin(3 * time_s), 0.05))
    error_deg = run_method("adaptive", records, 0.06)["aoa_deg"] - 60 * np.sin(3 * (time_s + 0.06))
    assert np.median(np.abs(error_deg[8:])) < 1


def test_a_stationary_ue_is_tracked_when_it_starts_moving(rng):
    time_s = np.arange(1575) * 0.04
    true_deg = 10 + 2 * np.maximum(time_s - 60, 0) ** 2
    actual = run_method("adaptive", create_track(time_s, rng.normal(true_deg, 0.05)), 0.08)[
        "aoa_deg"
    ]
    error_deg = np.abs(actual[:-2] - true_deg[2:])
    assert error_deg[500:1490].mean() < 0.02
    assert error_deg[1490:].max() < 0.5


def test_paths_with_the_same_horizontal_angle_are_separated_by_elevation(rng):
    true_deg = np.c_[compute_pass_deg(TIME_S), compute_pass_deg(TIME_S)]
    elevation_deg = np.c_[-5 - TIME_S, np.full(200, -30.0)]
    snr_db = np.c_[np.full(200, 20.0), 16 + 10 * np.log10(rng.exponential(1, 200))]
    assert np.mean(snr_db[:, 1] > 20) > 0.03
    records = create_track(
        TIME_S, rng.normal(true_deg, 0.02), snr_db, rng.normal(elevation_deg, 0.02)
    )
    forecasts = run_method("adaptive", records, HORIZON_S)[20:]
    assert forecasts["elevation_deg"] == pytest.approx(-5 - TIME_S[20:] - HORIZON_S, abs=0.15)
    assert forecasts["aoa_deg"] == pytest.approx(compute_pass_deg(TIME_S[20:] + HORIZON_S), abs=0.2)
