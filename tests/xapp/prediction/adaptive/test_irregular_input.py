"""Input that violates the nominal model must still beat holding, with a calibrated σ."""

import numpy as np
import pytest

from tests.xapp.prediction.helpers import create_track, run_method

TIME_S = np.arange(1500) * 0.04


def create_sinusoid(peak_dps):
    return lambda time_s: 40 * np.sin(peak_dps / 40 * time_s + 1)


def assert_beats_hold(records, true_deg, max_ratio, horizon_s=0.1, rows=slice(100, None)):
    forecasts = run_method("adaptive", records, horizon_s)[rows]
    expected_deg = true_deg(records["time_s"][rows] + horizon_s)
    error_deg, sigma_deg = np.abs(forecasts["aoa_deg"] - expected_deg), forecasts["sigma_deg"]
    hold_p95_deg = np.percentile(np.abs(records["aoa_deg"][rows, 0] - expected_deg), 95)
    assert np.percentile(error_deg, 95) < max_ratio * hold_p95_deg
    assert np.mean(error_deg < 1.96 * sigma_deg) > 0.85
    assert np.all(error_deg < np.maximum(6 * sigma_deg, 2))
    assert np.median(sigma_deg) < hold_p95_deg


@pytest.mark.parametrize("snr_db", [np.nan, 25.0])
@pytest.mark.parametrize(("step_deg", "peak_dps"), [(1, 6), (1, 30), (1.9, 12)])
def test_quantised_angles(step_deg, peak_dps, snr_db):
    true_deg = create_sinusoid(peak_dps)
    aoa_deg = step_deg * np.round(true_deg(TIME_S) / step_deg)
    assert_beats_hold(create_track(TIME_S, aoa_deg, snr_db), true_deg, 0.5)


def test_beams_that_are_uniform_in_sine():
    true_deg = create_sinusoid(15)
    aoa_deg = np.degrees(np.arcsin(np.round(32 * np.sin(np.radians(true_deg(TIME_S)))) / 32))
    assert_beats_hold(create_track(TIME_S, aoa_deg.round(2), 20.0), true_deg, 0.5)


@pytest.mark.parametrize("decimals", [2, 6])
def test_values_that_a_logger_repeats_are_not_measurements(rng, decimals):
    true_deg = create_sinusoid(20)
    aoa_deg = rng.normal(true_deg(TIME_S), 0.05).round(decimals)
    for start in range(150, 1400, 200):
        aoa_deg[start : start + rng.integers(5, 50)] = aoa_deg[start - 1]
    assert_beats_hold(create_track(TIME_S, aoa_deg), true_deg, 0.2)


def test_a_value_that_is_repeated_for_long_is_held_with_a_large_sigma(rng):
    aoa_deg = rng.normal(5 * TIME_S[:400], 0.05)
    aoa_deg[100:] = aoa_deg[99]
    last = run_method("adaptive", create_track(TIME_S[:400], aoa_deg), 0.1)[-1]
    assert last["aoa_deg"] == aoa_deg[99]
    assert last["sigma_deg"] > 20


def test_a_noiseless_stop_is_not_a_repeated_value():
    aoa_deg = np.minimum(10 * TIME_S[:200], 30)
    forecasts = run_method("adaptive", create_track(TIME_S[:200], aoa_deg), 0.1)
    assert forecasts["aoa_deg"][90:] == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(
    ("mean_db", "spread_db", "noise_deg"), [(-74, 1, 0.05), (15, 8, 0.05), (45, 0, 0.5)]
)
def test_an_snr_that_disagrees_with_the_noise(rng, mean_db, spread_db, noise_deg):
    true_deg, snr_db = create_sinusoid(20), rng.normal(mean_db, spread_db, (1500, 1))
    records = create_track(TIME_S, rng.normal(true_deg(TIME_S), noise_deg), snr_db)
    assert_beats_hold(records, true_deg, 0.05 + 0.6 * noise_deg)


def test_a_given_sigma_overrides_the_snr(rng):
    records = create_track(TIME_S[:3], rng.normal(10, 0.5, 3), 60.0)
    records["sigma_deg"] = 0.5
    assert 0.25 < run_method("adaptive", records, 0.0)["sigma_deg"][-1] < 0.6


def test_bursts_that_are_stamped_on_arrival(rng):
    true_deg, time_s = create_sinusoid(25), np.arange(2000) * 0.02
    arrivals_s = np.cumsum(rng.uniform(0.1, 0.2, 400))
    burst = np.searchsorted(arrivals_s, time_s)
    stamps_s = arrivals_s[burst] + 2e-5 * (np.arange(2000) - np.searchsorted(burst, burst))
    records = create_track(stamps_s, rng.normal(true_deg(time_s), 0.05))
    assert_beats_hold(records, true_deg, 0.3, rows=time_s > 3)


def test_bursts_that_are_really_measured_together_keep_their_times(rng):
    true_deg, time_s = (
        create_sinusoid(25),
        np.arange(2000) // 10 * 0.1 + np.arange(2000) % 10 * 2e-4,
    )
    assert_beats_hold(create_track(time_s, rng.normal(true_deg(time_s), 0.05)), true_deg, 0.1)


@pytest.mark.parametrize("interval_s", [2.56, 5, 60])
def test_reports_many_seconds_apart(rng, interval_s):
    true_deg = create_sinusoid(2 / interval_s)
    time_s = (np.arange(200) + rng.uniform(0, 0.15, 200)) * interval_s
    records = create_track(time_s, rng.normal(true_deg(time_s), 0.05))
    assert_beats_hold(records, true_deg, 0.3, interval_s, slice(20, None))


def test_a_change_from_slow_to_fast_reports(rng):
    true_deg, time_s = create_sinusoid(20), np.r_[np.arange(-10, 0) * 60.0, TIME_S]
    assert_beats_hold(create_track(time_s, rng.normal(true_deg(time_s), 0.05)), true_deg, 0.15)


def test_a_close_pass_is_forecast_two_seconds_ahead(rng):
    def compute_true_deg(time_s):
        return np.degrees(np.arctan((15 * time_s - 60) / 18))

    records = create_track(TIME_S[:200], rng.normal(compute_true_deg(TIME_S[:200]), 0.05))
    assert_beats_hold(records, compute_true_deg, 0.1, 2.0, slice(25, None))
