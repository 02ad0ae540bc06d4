import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from xapp.api import forecast

TIME_S = np.arange(50) / 25


def test_arrays_of_one_ue():
    result = forecast({"time_s": TIME_S, "aoa_deg": 5 * TIME_S}, horizon_ms=200)
    assert list(result) == ["time_s", "predicted_deg", "sigma_deg"]
    assert result["predicted_deg"][-1] == approx(5 * (TIME_S[-1] + 0.2), abs=0.05)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("labels", [["bus", "car"], [2, 10]])
def test_data_frame_keeps_its_type_and_its_labels(frame, labels):
    columns = {"Time_S": np.tile(TIME_S, 2), "ue": np.repeat(labels, 50).tolist()}
    result = forecast(frame({**columns, "aoa_deg": np.repeat([10, -20], 50)}), 100, "paper")
    assert isinstance(result, frame)
    assert list(result["ue"]) == labels * 50
    assert list(result["predicted_deg"]) == approx([10, -20] * 50, abs=0.02)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_the_result_does_not_depend_on_how_ues_are_spread_over_threads(rng, monkeypatch, method):
    ue = rng.integers(0, 40, 4000) ** 2 // 50  # tracks of unequal lengths
    reports = {"time_s": np.arange(4000) / 500, "ue": ue, "aoa_deg": ue + rng.normal(0, 0.1, 4000)}
    expected = forecast(reports, 50, method)
    monkeypatch.setattr("xapp.prediction.offline._ROWS_PER_BLOCK", 300)
    monkeypatch.setattr("xapp.prediction.offline._UES_PER_BLOCK", 7)
    np.testing.assert_equal(forecast(reports, 50, method), expected)


@pytest.mark.parametrize(
    ("reports", "options", "message"),
    [
        ({"time_s": [0]}, {}, "no column aoa_deg"),
        ({"time_s": [0, 1], "aoa_deg": [0]}, {}, "as long as time_s"),
        ({"time_s": [0, 1], "aoa_deg": [0, 91]}, {}, "row 1, column aoa_deg"),
        ({"time_s": [0, 1], "aoa_deg": ["0", "x"]}, {}, "row 1, column aoa_deg: 'x'"),
        (pd.DataFrame({"time_s": [0, 1], "aoa_deg": 0, "ue": ["a", None]}), {}, "row 1, column ue"),
        ({"time_s": [0], "aoa_deg": [1j]}, {}, "real numbers"),
        ({"time_s": [0], "aoa_deg": [0]}, {"paper": {"window": 99}}, "paper.window"),
        ({"time_s": [0], "aoa_deg": [0]}, {"method": int}, "must define"),
        ([1, 2], {}, "expected a DataFrame"),
    ],
)
def test_invalid_input_is_named(reports, options, message):
    with pytest.raises(ValueError, match=message):
        forecast(reports, 100, **options)


@pytest.mark.parametrize(
    "time",
    [
        pd.to_timedelta(np.arange(50) * 40, "ms"),
        pd.date_range("2027-01-01", periods=50, freq="40ms"),
        pd.date_range("2027-01-01", periods=50, freq="40ms", tz="Asia/Kolkata"),
    ],
)
def test_date_times_give_the_result_of_seconds(time):
    expected = forecast({"time_s": TIME_S, "aoa_deg": 5 * TIME_S}, 100)
    frame = pd.DataFrame({"time": time, "bearing": 5 * TIME_S})
    actual = forecast(frame, 100, columns={"aoa_deg": "bearing"})
    assert list(actual["predicted_deg"]) == list(expected["predicted_deg"])


def test_nan_angles_are_missing_and_cells_keep_their_type():
    reports = {"time_s": [0, 0, 1], "ue": [1, 1, 1], "cell": [8, 7, 7], "aoa_deg": [3, 4, np.nan]}
    result = forecast(reports, 0, "hold")
    assert (list(result["cell"]), list(result["predicted_deg"])) == ([7, 8], [4, 3])


def test_user_class_is_accepted_directly():
    class Mirror:
        def update(self, time_s, aoa_deg, snr_db):
            self.aoa_deg = aoa_deg[0]

        def predict(self, time_s):
            return -self.aoa_deg, 1.0

    result = forecast({"time_s": TIME_S, "aoa_deg": TIME_S}, 100, Mirror)
    assert result["predicted_deg"] == approx(-TIME_S)
