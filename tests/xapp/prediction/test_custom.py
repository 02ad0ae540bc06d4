"""Users' own forecasters: loading, both interfaces, and fault containment."""

import logging
import math
import sys

import numpy as np
import pytest

from xapp.errors import InputError
from xapp.prediction.names import ImportSpec, parse_method
from xapp.prediction.offline import forecast_rows
from xapp.prediction.registry import create_forecaster
from xapp.prediction.settings import ForecastSettings, PaperSettings
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements


def check_input(aoa_deg):
    if np.any(aoa_deg == 13):
        raise KeyError("unexpected angle")


def compute_angle_deg(last_s, last_deg, time_s):
    """Move at 10°/s. The angles 14 and 15 trigger faults."""
    if np.any(last_deg == 15):
        sys.exit("unexpected angle")
    return np.where(last_deg == 14, math.nan, last_deg + 10 * (time_s - last_s))


@pytest.fixture(params=["per_ue", "batched"])
def user_class(request):
    """A new class for each test, because faults are logged once per class."""

    class PerUe:
        def update(self, time_s, aoa_deg, snr_db):
            check_input(aoa_deg)
            self.last = time_s, aoa_deg[0]
            aoa_deg[:] = -1

        def predict(self, time_s):
            return compute_angle_deg(*self.last, time_s), 0.5

    class Batched:
        def __init__(self):
            self.last = np.zeros((2, 8))

        def update_tracks(self, measurements):
            assert len(set(measurements.ue_index)) == len(measurements)
            check_input(measurements.aoa_deg)
            self.last[:, measurements.ue_index] = measurements.time_s, measurements.aoa_deg[:, 0]
            measurements.aoa_deg[:] = -1

        def forecast_angles(self, ue_indices, time_s):
            return Forecasts.from_arrays(compute_angle_deg(*self.last[:, ue_indices], time_s), 0.5)

        def remove_ues(self, ue_indices):
            self.last[:, ue_indices] = math.nan

    return PerUe if request.param == "per_ue" else Batched


def test_each_row_gets_a_trajectory_and_the_input_is_unchanged(user_class):
    measurements = Measurements.from_arrays([0, 1, 0], [0, 0, 1], [5, 20, 7])
    forecasts = create_forecaster(user_class).update_and_forecast(measurements, 0.1, 0.04)
    assert forecasts.aoa_deg == pytest.approx([6, 21, 8])
    assert forecasts.rate_dps == pytest.approx(10)
    assert forecasts.sigma_deg == pytest.approx(0.5)
    assert measurements.aoa_deg[:, 0].tolist() == [5, 20, 7]


def test_removed_and_unknown_ues_have_no_forecast(user_class):
    forecaster = create_forecaster(user_class)
    forecaster.update_tracks(Measurements.from_arrays([0, 1], 0, [5, 20]))
    forecaster.remove_ues([0, 7])
    assert forecaster.forecast_angles([0, 1, 2], 1.0).is_valid.tolist() == [False, True, False]
    assert forecaster.fault_count == 0


@pytest.mark.parametrize(
    ("aoa_deg", "cause"), [(13, "KeyError"), (14, "expected finite"), (15, "SystemExit")]
)
def test_a_fault_is_logged_once_counted_and_recovered_from(user_class, caplog, aoa_deg, cause):
    forecaster = create_forecaster(user_class)
    measurements = Measurements.from_arrays(0, range(5), [5, aoa_deg, aoa_deg, aoa_deg, 7])
    with caplog.at_level(logging.ERROR):
        forecasts = forecaster.update_and_forecast(measurements, 0.1, 0.04)
    assert forecasts.is_valid.tolist() == [True, False, False, False, True]
    assert forecaster.fault_count == 3
    assert len(caplog.records) == 1
    assert cause in caplog.text
    assert user_class.__name__ in caplog.text


def test_a_nan_affects_only_its_own_ue(user_class):
    measurements = Measurements.from_arrays([0, 1], 0, [14, 20])
    forecasts = create_forecaster(user_class).update_and_forecast(measurements, 0.1)
    assert forecasts.is_valid.tolist() == [False, True]


def test_elevation_is_held_for_a_class_that_does_not_forecast_it(user_class):
    measurements = Measurements.from_arrays([0, 1], 0, [5, 20], elevation_deg=[-8, -3])
    forecasts = create_forecaster(user_class).update_and_forecast(measurements, 0.1, 0.04)
    assert forecasts.elevation_deg.tolist() == [-8, -3]


def test_a_table_reaches_a_batched_class_in_time_order():
    class CountRows:
        row_count = 0

        def update_tracks(self, measurements):
            self.row_count += len(measurements)

        def forecast_angles(self, ue_indices, time_s):
            return Forecasts.from_arrays(np.full(len(ue_indices), self.row_count), 1)

        def remove_ues(self, ue_indices):
            pass

    measurements = Measurements.from_arrays([0, 0, 1, 1], [0, 2, 0, 1], np.zeros(4))
    clock_s = np.array([0, 2, 1, 2.0])
    forecasts = forecast_rows(measurements, 0.1, CountRows, PaperSettings(), clock_s=clock_s)
    assert forecasts.aoa_deg.tolist() == [1, 4, 2, 4]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no module user_module in"),
        ("import absent_dependency", "No module named 'absent_dependency'"),
        ("\n1 / 0", r"ZeroDivisionError.*user_module.py, line 2"),
        ("class Mine(:", "SyntaxError"),
        ("Mine = 3", "defines no class Mine"),
        ("class Mine: update = print", "must define either update and predict"),
        ("class Mine:\n update = predict = print\n def __init__(s, gain): 0", "argument: 'gain'"),
    ],
)
def test_a_bad_class_is_refused_with_its_cause(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    if source:
        (tmp_path / "user_module.py").write_text(source)
    with pytest.raises(InputError, match=message):
        create_forecaster(ImportSpec("user_module:Mine"))
    sys.modules.pop("user_module", None)


def test_a_plain_string_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="must be one of"):
        create_forecaster("untrusted:Mine")
    assert "untrusted" not in sys.modules


def test_methods_are_parsed_by_type():
    assert parse_method(" Paper ") == "paper"
    assert isinstance(ForecastSettings(method="package.mine:Mine").method, ImportSpec)
    for text, message in ("magic", "module:Class"), ("mine.py:Mine", "as in mine:Mine"):
        with pytest.raises(InputError, match=message):
            parse_method(text)
