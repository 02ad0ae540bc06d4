import json
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.xapp.tables.samples import (
    CLEAN,
    HEADER,
    format_csv,
    get_error,
    parse_column,
    parse_figures,
    parse_output,
)
from xapp.prediction.names import METHODS

USER_MODULE = """
class Offset:
    def update(self, time_s, aoa_deg, snr_db):
        self.aoa_deg = aoa_deg[0]
    def predict(self, time_s):
        return self.aoa_deg + 1, 0.5

class FailsAboveTen(Offset):
    def predict(self, time_s):
        assert self.aoa_deg < 10
        return 0, 1
"""


@pytest.fixture
def user_module(predict, monkeypatch):
    Path("predict_test_module.py").write_text(USER_MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield "predict_test_module"
    sys.modules.pop("predict_test_module", None)


def make_ramp(times, *extra, ue="a", rate_dps=10):
    return [(round(time, 3), ue, round(rate_dps * time, 4), *extra) for time in times]


def test_one_row_per_time_and_ue_forecasts_the_strongest_path(predict):
    rows = parse_output(predict(CLEAN))
    assert list(rows[0]) == ["time_s", "ue", "predicted_deg", "sigma_deg"]
    assert [row["ue"] for row in rows] == ["1", "2", "10"] * 30
    assert float(rows[-1]["predicted_deg"]) == approx(10 + 31 * 0.317, abs=0.1)


def test_first_path_is_the_strongest_without_snr(predict):
    assert parse_column(predict(f"{HEADER}\n0,a,30,\n0,a,-5,N/A\n", "--method", "hold")) == [30]


def test_labels_stay_text_in_a_spreadsheet(predict):
    rows = parse_output(predict('ue,time_s,aoa_deg\n=1+1,0,1\n-3,0,1\n"a,b",0,1\n#7,0,1\n'))
    assert {row["ue"] for row in rows} == {"'=1+1", "-3", "a,b", "#7"}


def test_more_ues_than_one_block(predict):
    rows = [(time, ue, ue / 10) for time in (0, 1) for ue in range(700)]
    result = predict(format_csv("time_s,ue,aoa_deg", rows))
    assert parse_column(result) == approx([ue / 10 for ue in parse_column(result, "ue")])


def test_one_label_in_two_cells_is_two_ues(predict):
    times = np.arange(30) / 25
    cells = {"north": make_ramp(times, "north"), "south": make_ramp(times, "south", rate_dps=-5)}
    header = "time_s,ue,aoa_deg,cell"
    rows = parse_output(predict(format_csv(header, cells["south"] + cells["north"])))
    assert [row["cell"] for row in rows] == ["north", "south"] * 30
    assert rows[1::2] == parse_output(predict(format_csv(header, cells["south"])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "magic"], "expected one of adaptive"),
        (["--method", "absent:Class"], "no module absent"),
        (["--horizon-ms", "nan"], "horizon"),
        (["--out", "absent/out.csv"], "cannot write"),
        (["--settings", "reports.csv"], "not JSON"),
        (["--settings", "absent.json"], "No such file"),
    ],
)
def test_invalid_option_gives_a_one_line_error(predict, options, message):
    assert message in get_error(predict(CLEAN, *options))


def test_settings_file_applies_and_the_method_option_overrides_it(predict):
    Path("tuned.json").write_text(json.dumps({"method": "paper", "paper": {"window": 12}}))
    tuned = parse_output(predict(CLEAN, "--settings=tuned.json"))
    assert tuned != parse_output(predict(CLEAN, "--method=paper"))
    overridden = parse_output(predict(CLEAN, "--settings=tuned.json", "--method=hold"))
    assert overridden == parse_output(predict(CLEAN, "--method=hold"))


def test_user_class_forecasts_and_its_source_is_not_replaced(predict, user_module):
    method = f"--method={user_module}:Offset"
    held = np.array(parse_column(predict(CLEAN, "--method=hold")))
    assert parse_column(predict(CLEAN, method)) == approx(held + 1)
    assert "it is the input" in get_error(predict(CLEAN, method, f"--out={user_module}.py"))
    assert Path(f"{user_module}.py").read_text() == USER_MODULE


def test_failed_forecasts_are_empty_and_counted(predict, user_module):
    method = f"--method={user_module}:FailsAboveTen"
    result = predict(f"{HEADER}\n0,a,1\n1,a,11", method)
    assert [row["predicted_deg"] for row in parse_output(result)] == ["0.0", ""]
    assert "failed for 1 of 2 soundings" in result[2]
    assert "failed for all 1 soundings" in get_error(predict(f"{HEADER}\n0,a,11", method))


@pytest.mark.parametrize(("offset_s", "count"), [(0, 48), (0.01, 48)])
def test_truth_scores_each_method_at_the_forecast_instant(predict, user_module, offset_s, count):
    times = np.arange(50) / 25
    Path("truth.csv").write_text(format_csv(HEADER, make_ramp(times + offset_s, ue="7.0")))
    method = f"{user_module}:Offset"
    options = "--truth=truth.csv", f"--method={method}", "--out=out.csv"
    result = predict(format_csv(HEADER, make_ramp(times, ue=7)), *options)
    figures = parse_figures(result)
    assert list(figures) == [method, *METHODS]
    # The angle moves 0.8° within the horizon.
    errors = dict.fromkeys(["mean_deg", "rmse_deg", "median_deg", "p95_deg"], 0.2)
    assert figures[method] == {"count": count, **errors, "coverage": 1}
    assert (figures["hold"]["mean_deg"], figures["lr"]["median_deg"]) == (0.8, 0)
    assert ("interpolated" in result[2]) == bool(offset_s)
    assert len(Path("out.csv").read_text().splitlines()) == 51


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (f"{HEADER}\n0.08,b,1", "none of the reports' UEs"),
        (f"{HEADER}\n100,1,1\n101,1,1", "none of the forecast instants"),
        ("time_s,ue,aoa_deg,cell\n0.08,1,1,x\n0.08,1,1,y", "need a cell column"),
    ],
)
def test_truth_that_matches_nothing_is_refused(predict, truth, message):
    Path("truth.csv").write_text(truth)
    assert message in get_error(predict(CLEAN, "--truth=truth.csv"))


@pytest.mark.parametrize("method", ["adaptive", "paper", "imm"])
def test_elevation_is_forecast_and_scored(predict, method):
    times = np.round(np.arange(50) / 25, 2)
    # The weaker path shares the stronger one's horizontal angle.
    rows = [
        row
        for time in times
        for row in ((time, "a", 10 * time, 5, 40), (time, "a", 10 * time, 20, -5 * time))
    ]
    content = format_csv(f"{HEADER},elevation_deg", rows)
    Path("truth.csv").write_text(content)
    last = parse_output(predict(content, f"--method={method}"))[-1]
    actual = float(last["predicted_deg"]), float(last["predicted_elevation_deg"])
    assert actual == approx((20.4, -10.2), abs=0.1)
    figures = parse_figures(predict(content, "--truth=truth.csv"))
    assert figures["hold"]["elevation_mean_deg"] == 0.4 > 4 * figures[method]["elevation_mean_deg"]


def test_missing_elevation_skips_a_row_but_never_a_whole_ue(predict):
    header = "time_s,ue,aoa_deg,elevation_deg"
    assert len(parse_output(predict(f"{header}\n0,a,1,2\n1,a,1,"))) == 1
    assert "row 3, column elevation_deg" in get_error(predict(f"{header}\n0,a,1,2\n1,b,1,"))
    assert "is beyond ±90" in get_error(predict(f"{header}\n0,a,1,95"))
