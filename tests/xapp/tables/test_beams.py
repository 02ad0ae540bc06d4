"""`predict --beams`, and the same through the Python API."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.xapp.tables.samples import CLEAN, get_error, parse_figures, parse_output
from xapp.api import Tracker, forecast
from xapp.radio.geometry import ArrayGeometry

TIME_S = np.round(np.arange(100) * 0.04, 2)
AOA_DEG, ELEVATION_DEG = 20 * TIME_S - 40, 12 * TIME_S - 24


def make_grid(columns=32, rows=1):
    sines = np.meshgrid(*((np.arange(count) + 0.5) / count * 2 - 1 for count in (columns, rows)))
    aoa_deg, elevation_deg = np.degrees(np.arcsin(sines)).reshape(2, -1)
    grid = pd.DataFrame({"beam": 1 + np.arange(columns * rows), "aoa_deg": aoa_deg})
    return grid.assign(elevation_deg=elevation_deg) if rows > 1 else grid


def make_sweeps(grid, array):
    """Return the RSRP of every beam at every time, for one moving UE."""
    weights = array.compute_response(grid.aoa_deg, grid.get("elevation_deg", 0.0)).conj().T
    gain = np.abs(array.compute_response(AOA_DEG, ELEVATION_DEG) @ weights)
    columns = {"time_s": TIME_S.repeat(len(grid)), "ue": 1, "beam": np.tile(grid.beam, len(TIME_S))}
    return pd.DataFrame(
        columns | {"rsrp_dbm": np.round(20 * np.log10(gain.ravel() + 1e-3) - 100, 2)}
    )


def select_strongest_beams(sweeps, count=4):
    return sweeps[sweeps.groupby("time_s").rsrp_dbm.rank(method="first", ascending=False) <= count]


GRID = make_grid()
SWEEPS = make_sweeps(GRID, ArrayGeometry(16))
REPORTS = select_strongest_beams(SWEEPS)


@pytest.fixture
def predict_beams(predict):
    def run_predict(reports, *options, grid=GRID, truth=None):
        Path("grid.csv").write_text(grid if isinstance(grid, str) else grid.to_csv(index=False))
        if truth is not None:
            truth.to_csv("truth.csv", index=False)
            options = *options, "--truth=truth.csv"
        content = reports if isinstance(reports, str) else reports.to_csv(index=False)
        return predict(content, "--beams=grid.csv", *options)

    return run_predict


def test_forecast_beams_are_the_strongest_at_the_horizon(predict_beams):
    output = pd.read_csv(io.StringIO(predict_beams(REPORTS)[1]))
    assert list(output)[2:] == ["predicted_deg", "sigma_deg", "beam", "beam_2", "beam_3"]
    assert np.abs(output.predicted_deg - AOA_DEG - 1.6)[20:].mean() < 0.3  # beams are 3.6° apart
    expected = 1 + np.argsort(-SWEEPS.rsrp_dbm.to_numpy().reshape(100, -1))[2:, :3]
    assert (output.iloc[20:-2, -3:].to_numpy() == expected[20:]).mean() > 0.85


@pytest.mark.parametrize(
    "reports",
    [
        REPORTS.sample(frac=1, random_state=1),
        REPORTS.sort_values(["beam", "time_s"]),
        pd.concat([REPORTS, REPORTS]),
        REPORTS.astype({"beam": float}),
        SWEEPS.assign(rsrp_dbm=REPORTS.rsrp_dbm),
        SWEEPS.assign(rsrp_dbm=REPORTS.rsrp_dbm).fillna(-np.inf),
        REPORTS.assign(time_s=np.round(REPORTS.time_s % 2.56, 2)),
    ],
    ids=["shuffled", "by beam", "twice", "float labels", "empty", "padded", "wrapping clock"],
)
def test_variant_gives_the_clean_result(predict_beams, reports):
    assert parse_output(predict_beams(reports)) == parse_output(predict_beams(REPORTS))


def test_figures_equal_those_computed_from_the_output(predict_beams):
    options = "--horizon-ms=400", "--method=hold", "--out=out.csv"
    figures = parse_figures(predict_beams(REPORTS, *options, truth=SWEEPS))
    rsrp_dbm = SWEEPS.rsrp_dbm.to_numpy().reshape(100, -1)
    rankings = {
        "hold": pd.read_csv("out.csv").iloc[:-10, -3:].to_numpy() - 1,
        "sample_and_hold": np.argsort(-rsrp_dbm, kind="stable")[:-10, :3],
    }
    for method, ranking in rankings.items():
        loss_db = rsrp_dbm[10:].max(1)[:, None] - np.take_along_axis(rsrp_dbm[10:], ranking, 1)
        expected = {
            "count": 90,
            "top1": np.mean(loss_db[:, 0] == 0),
            "top3": np.mean(loss_db.min(1) == 0),
            "top1_1db": np.mean(loss_db[:, 0] <= 1),
            "top3_1db": np.mean(loss_db.min(1) <= 1),
            "loss_db": loss_db[:, 0].mean(),
            "p95_db": np.percentile(loss_db[:, 0], 95),
            "overhead_saved": 0,
        }
        assert {name: figures[method][name] for name in expected} == approx(expected, abs=1e-3)
    assert (figures["exhaustive_sweep"]["top1"], figures["exhaustive_sweep"]["loss_db"]) == (1, 0)


def test_forecast_loses_far_less_than_sample_and_hold(predict_beams):
    figures = parse_figures(predict_beams(REPORTS, "--horizon-ms=400", truth=SWEEPS))
    assert figures["adaptive"]["loss_db"] < 0.1 * figures["sample_and_hold"]["loss_db"]


def test_measured_subset_finds_unmeasured_beams(predict_beams):
    is_measured = (SWEEPS.beam % 2 == 0) & SWEEPS.time_s.isin(TIME_S[::2])
    figures = parse_figures(
        predict_beams(select_strongest_beams(SWEEPS[is_measured]), truth=SWEEPS)
    )
    assert figures["adaptive"]["overhead_saved"] == 0.75
    assert figures["adaptive"]["top1"] > 0.8 > 0.55 > figures["sample_and_hold"]["top1"]


def test_beam_that_the_truth_does_not_list_is_a_miss(predict_beams):
    result = predict_beams(REPORTS, "--horizon-ms=2000", truth=select_strongest_beams(SWEEPS, 1))
    figures = parse_figures(result)["sample_and_hold"]
    assert (figures["top3_1db"], figures["unlisted"], "loss_db" in figures) == (0, 1, False)


def test_grid_in_two_angles(predict_beams):
    grid = make_grid(16, 8)
    sweeps = make_sweeps(grid, ArrayGeometry(16, 8))
    result = predict_beams(
        select_strongest_beams(sweeps, 6), "--out=out.csv", grid=grid, truth=sweeps
    )
    assert "predicted_elevation_deg" in pd.read_csv("out.csv")
    assert parse_figures(result)["adaptive"]["top1"] > 0.85


def test_angle_reports_get_beams_with_their_labels(predict_beams):
    rows = parse_output(predict_beams(CLEAN, grid="beam,aoa_deg\n=left,-30\nSSB 2,20\n"))
    assert [rows[-1][name] for name in ("beam", "beam_2", "beam_3")] == ["SSB 2", "'=left", ""]


@pytest.mark.parametrize(
    ("reports", "keywords", "message"),
    [
        (REPORTS.assign(beam=REPORTS.beam + 31), {}, "is not in grid.csv, which has 1 to 32"),
        (REPORTS.drop(columns="rsrp_dbm"), {}, "no column rsrp_dbm"),
        (REPORTS.assign(time_s=REPORTS.time_s.round()), {}, "may have been rounded"),
        (REPORTS.assign(time_s=np.round(REPORTS.time_s % 1.72, 2)), {}, "clock goes back"),
        (REPORTS, {"grid": "beam,aoa_deg\n1,0\n1,5"}, "row 3, column beam: '1' appears more"),
        (REPORTS, {"grid": "beam,aoa_deg\n1,"}, "row 2, column aoa_deg: is empty"),
        (REPORTS, {"grid": "beam,aoa_deg\n"}, "must have 1 to 4,096 beams"),
        (REPORTS, {"truth": SWEEPS.assign(time_s=SWEEPS.time_s + 0.02)}, "a horizon that matches"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_is_named(predict_beams, reports, keywords, message):
    assert message in get_error(predict_beams(reports, **keywords))


def test_beam_reports_without_a_grid_name_the_option(predict):
    assert "--beams" in get_error(predict(REPORTS.to_csv(index=False)))


def test_python_api_gives_the_result_of_the_command(predict_beams):
    expected = pd.read_csv(io.StringIO(predict_beams(REPORTS, "--method=imm")[1]))
    actual = forecast(REPORTS, 80, "imm", beams=GRID)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-6)
    tracker, rankings = Tracker("imm", beams=GRID), []
    for time_s, report in REPORTS.groupby("time_s"):
        tracker.update_beams("a", time_s, dict(zip(report.beam, report.rsrp_dbm, strict=True)))
        rankings.append(tracker.predict_beams("a", time_s + 0.08))
    assert rankings == expected.iloc[:, -3:].to_numpy().tolist()
    with pytest.raises(ValueError, match="beam 99 is not in the grid"):
        tracker.update_beams("a", 10, {99: -80})
