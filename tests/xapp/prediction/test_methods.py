"""The contract of the `Forecaster` interface, for every built-in method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.xapp.prediction.helpers import create_track, run_method
from xapp.prediction.names import METHODS
from xapp.prediction.registry import create_forecaster
from xapp.radio.measurements import Measurements

pytestmark = pytest.mark.parametrize("method", METHODS)

TIME_S = np.arange(100) * 0.04


def create_random_walk(rng, ue_index):
    paths_deg = np.cumsum(rng.normal(0, 0.3, (100, 3)), axis=0) + rng.uniform(-60, 60, 3)
    records = create_track(TIME_S, paths_deg, rng.normal([12, 8, 5], 2, (100, 3)))
    records["ue_index"] = ue_index
    return records


def get_state_bytes(forecaster):
    return {name: v.tobytes() for name, v in vars(forecaster).items() if isinstance(v, np.ndarray)}


@pytest.mark.parametrize("aoa_deg", [-90.0, 0.0, 17.0])
def test_stationary_ue_keeps_its_angle(method, aoa_deg):
    forecasts = run_method(method, create_track(TIME_S, np.full(100, aoa_deg)), 0.5, 0.2)
    assert forecasts["aoa_deg"] == pytest.approx(aoa_deg, abs=1e-6)
    assert forecasts["rate_dps"] == pytest.approx(0, abs=1e-6)


def test_constant_rate_is_forecast_on_both_axes(method):
    records = create_track(TIME_S, 10 * TIME_S - 20, elevation_deg=5 - 10 * TIME_S)
    forecasts = run_method(method, records, 0.04, 0.04)[20:]
    ahead_s, rate_dps = (0, 0) if method == "hold" else (0.04, 10)
    assert forecasts["aoa_deg"] == pytest.approx(10 * (TIME_S[20:] + ahead_s) - 20, abs=0.1)
    assert forecasts["elevation_deg"] == pytest.approx(5 - 10 * (TIME_S[20:] + ahead_s), abs=0.1)
    assert forecasts["filtered_deg"] == pytest.approx(10 * TIME_S[20:] - 20, abs=0.1)
    tolerance_dps = 3 if method == "svr" else 2  # a Gaussian kernel flattens outside its window
    assert forecasts["rate_dps"] == pytest.approx(rate_dps, abs=tolerance_dps)
    assert forecasts["elevation_rate_dps"] == pytest.approx(-rate_dps, abs=tolerance_dps)


def test_soundings_2560_ms_apart_are_extrapolated(method):
    time_s = np.arange(30) * 2.56
    forecasts = run_method(method, create_track(time_s, time_s - 40), 1.28)[10:]
    expected_deg = time_s[10:] - 40 + (0 if method == "hold" else 1.28)
    assert forecasts["aoa_deg"] == pytest.approx(expected_deg, abs=0.3)


def test_span_does_not_change_the_angle(method, rng):
    records = create_random_walk(rng, 0)
    point, wide = (run_method(method, records, 0.1, span_s)["aoa_deg"] for span_s in (0.0, 0.15))
    assert wide == pytest.approx(point, abs=1e-3)


def test_epoch_times_give_the_same_forecasts(method):
    aoa_deg = 30 * np.sin(TIME_S)
    zero, epoch = (run_method(method, create_track(t0 + TIME_S, aoa_deg), 0.1) for t0 in (0, 1.8e9))
    assert epoch["aoa_deg"] == pytest.approx(zero["aoa_deg"], abs=0.01)


def test_ues_and_batches_are_independent(method, rng):
    tracks = [create_random_walk(rng, ue_index) for ue_index in range(3)]
    forecaster = create_forecaster(method)
    batches = [Measurements(records) for records in np.stack(tracks, axis=1)]
    interleaved = np.array([forecaster.update_and_forecast(b, 0.1, 0.1).records for b in batches])
    for ue_index, records in enumerate(tracks):
        assert interleaved[:, ue_index].tolist() == run_method(method, records, 0.1, 0.1).tolist()


def test_forecasting_repeats_the_last_result_and_changes_no_state(method, rng):
    forecaster = create_forecaster(method)
    last = forecaster.update_and_forecast(Measurements(create_random_walk(rng, 2)), 0.1, 0.05)
    state = get_state_bytes(forecaster)
    first, second = (forecaster.forecast_angles([2], TIME_S[-1] + 0.1, 0.05) for _ in range(2))
    assert first.records.tobytes() == second.records.tobytes()
    assert first.records.item() == pytest.approx(last.records[-1].item(), abs=1e-9)
    assert get_state_bytes(forecaster) == state


def test_sigma_grows_beyond_the_next_sounding(method, rng):
    forecaster = create_forecaster(method)
    forecaster.update_tracks(Measurements(create_random_walk(rng, 0)))
    forecasts = forecaster.forecast_angles([0, 0, 0], TIME_S[-1] + np.array([0.04, 0.2, 1.0]))
    assert np.all(np.diff(forecasts.sigma_deg) > 0)


def test_a_ue_without_a_track_has_no_forecast(method, rng):
    forecaster = create_forecaster(method)
    for ue_index in 1, 3:
        forecaster.update_tracks(Measurements(create_random_walk(rng, ue_index)))
    forecaster.remove_ues([1, 99])
    is_valid = forecaster.forecast_angles([-1, 0, 1, 3, 99], 4.0).is_valid
    assert is_valid.tolist() == [False, False, False, True, False]


def test_a_negative_index_is_refused(method, rng):
    with pytest.raises(IndexError, match="got -1"):
        create_forecaster(method).update_tracks(Measurements(create_random_walk(rng, -1)))


def test_removed_tracks_restart_and_moved_tracks_continue(method, rng):
    forecaster, records = create_forecaster(method), create_random_walk(rng, 500)
    expected = run_method(method, records, 0.1, 0.1)[50:]
    forecaster.update_tracks(Measurements(create_random_walk(rng, 500)))
    forecaster.remove_ues(500)
    forecaster.update_and_forecast(Measurements(records[:50]), 0.1, 0.1)
    forecaster.move_ues(np.array([500]), np.array([0]))
    records["ue_index"] = 0
    forecasts = forecaster.update_and_forecast(Measurements(records[50:]), 0.1, 0.1)
    assert forecasts.records.tolist() == expected.tolist()
    assert sum(map(len, get_state_bytes(forecaster).values())) < 64 * 1024


def test_recovers_after_a_long_gap(method):
    records = create_track(np.r_[TIME_S, 600 + TIME_S], np.r_[10 * TIME_S, np.full(100, -35.0)])
    assert run_method(method, records, 0.1)["aoa_deg"][105:] == pytest.approx(-35)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    interval_s=st.sampled_from([1e-9, 1e-6, 1e-3, 0.04, 1.0, 2.9, 1e6]),
    step_deg=st.sampled_from([0.0, 0.01, 1.0, 10.0, 200.0]),
    snr_spread_db=st.sampled_from([0.0, 5.0, 300.0, np.nan]),
    horizon_s=st.sampled_from([0.0, 0.05, 10.0]),
)
def test_any_valid_input_gives_a_finite_forecast_in_range(
    method, seed, interval_s, step_deg, snr_spread_db, horizon_s
):
    rng, shape = np.random.default_rng(seed), (400, 4)
    time_s = np.cumsum(interval_s * 10 ** rng.uniform(-rng.choice([0, 3]), 0, 400))
    walk = rng.uniform(-90, 90, (2, 1, 4)) + np.cumsum(rng.normal(0, step_deg, (2, *shape)), axis=1)
    angles_deg = np.degrees(np.arcsin(np.clip(1.01 * np.sin(np.radians(walk)), -1, 1)))
    aoa_deg, elevation_deg = angles_deg.round(rng.choice([0, 9]))
    aoa_deg[:, 1:][rng.random((400, 3)) < rng.choice([0, 0.5, 1])] = np.nan
    snr_db = 10 + snr_spread_db * rng.uniform(-1, 1, shape)
    snr_db[rng.random(shape) < rng.choice([0, 0.3])] = np.nan
    records = create_track(time_s, aoa_deg, snr_db, elevation_deg if seed % 2 else None)
    forecasts = run_method(method, records, horizon_s, horizon_s)
    assert all(np.isfinite(forecasts[name]).all() for name in forecasts.dtype.names)
    assert np.all(np.abs([forecasts["aoa_deg"], forecasts["elevation_deg"]]) <= 90)
    assert np.all(forecasts["sigma_deg"] > 0)
