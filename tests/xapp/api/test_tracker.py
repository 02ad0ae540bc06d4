import numpy as np
import pytest
from pytest import approx

from xapp.api import Tracker, forecast


@pytest.mark.parametrize("method", ["adaptive", "paper", "imm"])
def test_stream_gives_the_angles_of_a_table(rng, method):
    time_s = 1.8e9 + np.arange(40) / 25
    aoa_deg = np.arange(40)[:, None] * [0.1, 0.3] + [-30, 5] + rng.normal(0, 0.05, (40, 2))
    reports = {"time_s": time_s.repeat(2), "aoa_deg": aoa_deg.ravel(), "snr_db": [3, 20] * 40}
    tracker, actual = Tracker(method), []
    for time, angles in zip(time_s, aoa_deg, strict=True):
        tracker.update("bus", time, angles, [3, 20])
        tracker.update(("other", 1), time, -60)
        actual.append(tracker.predict("bus", time + 0.04)[0])
    # A table's forecaster knows the horizon when it updates. Allow a fifth of the noise for that.
    np.testing.assert_allclose(actual, forecast(reports, 40, method)["predicted_deg"], atol=0.01)


def test_removed_ue_starts_a_new_track_and_others_keep_theirs():
    tracker = Tracker()
    for ue in range(3):
        tracker.update(ue, 5.0, 10 * ue)
    tracker.remove(0)
    tracker.remove("unknown")
    assert (0 in tracker, 1 in tracker) == (False, True)
    tracker.update(0, 0.0, -50)
    tracker.update(3, 5.0, 30)
    assert [tracker.predict(ue, 5.0)[0] for ue in range(4)] == approx([-50, 10, 20, 30], abs=1e-3)


def test_missing_measurements_change_nothing():
    tracker = Tracker("hold")
    tracker.update("a", 0, [np.nan, 7, 0], [30, 5, -np.inf])
    tracker.update("a", 1, np.nan)
    tracker.update("a", 2, [])
    assert tracker.predict("a", 3)[0] == approx(7)


@pytest.mark.parametrize(
    ("method_name", "arguments", "message"),
    [
        ("update", ("a", 1, 5), "not after the last update"),
        ("update", ("a", np.nan, 5), "time_s must be"),
        ("update", ("a", 2, 91), "aoa_deg must be within ±90"),
        ("update", ("a", 2, [1, 2], [3]), "snr_db must have one value for each path"),
        ("update", ("a", 2, 5, None, 3), "in every update or in none"),
        ("predict", ("b", 2), "has no track"),
        ("predict", ("a", 0), "before the last update"),
        ("predict_elevation", ("a", 2), "no elevation"),
    ],
)
def test_invalid_call_is_named_and_changes_no_state(method_name, arguments, message):
    tracker = Tracker()
    tracker.update("a", 1, 3)
    expected = tracker.predict("a", 2)
    with pytest.raises(ValueError, match=message):
        getattr(tracker, method_name)(*arguments)
    assert tracker.predict("a", 2) == expected


def test_stream_gives_the_elevation_of_a_table():
    time_s = np.arange(40) / 25
    reports = {"time_s": time_s, "aoa_deg": 5 * time_s, "elevation_deg": -8 * time_s}
    tracker = Tracker()
    for time, aoa_deg, elevation_deg in zip(*reports.values(), strict=True):
        tracker.update("a", time, aoa_deg, elevation_deg=elevation_deg)
    actual = tracker.predict_elevation("a", time_s[-1] + 0.2)[0]
    assert actual == approx(-8 * (time_s[-1] + 0.2), abs=0.05)
    assert actual == approx(forecast(reports, 200)["predicted_elevation_deg"][-1], abs=0.01)
