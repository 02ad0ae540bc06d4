"""The site model through `xapp.api` and `beam-xapp predict`."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.command import run
from tests.xapp.prediction.site.traffic import generate_traffic
from xapp.__main__ import main
from xapp.api import SiteModels, Tracker, forecast
from xapp.prediction.site.memory import MAX_EXAMPLES

pytestmark = pytest.mark.slow

HORIZON_MS = 320


@pytest.fixture(scope="module")
def traffic():
    return generate_traffic([1] * 40)


@pytest.fixture(scope="module")
def reports(traffic):
    return traffic.create_reports(period_steps=2)


@pytest.fixture(scope="module")
def result(reports):
    return forecast(reports, HORIZON_MS)


def select_rows(columns, is_selected):
    return {name: values[is_selected] for name, values in columns.items()}


def compute_loss_ratio(traffic, reports, ues, site_model=True):
    """The loss with the site model over the loss without it."""
    results = [forecast(reports, HORIZON_MS, site_model=model) for model in (site_model, False)]
    losses_db = [traffic.compute_forecast_loss_db(r, HORIZON_MS / 1000, ues) for r in results]
    return losses_db[0] / losses_db[1]


def test_later_users_gain_from_earlier_ones(traffic, reports):
    assert compute_loss_ratio(traffic, reports, range(20, 40)) < 0.6


def test_the_first_forecasts_are_the_trackers(reports, result):
    tracked = forecast(reports, HORIZON_MS, site_model=False)
    assert (result["predicted_deg"][:200] == tracked["predicted_deg"][:200]).all()
    assert (result["predicted_deg"][-200:] != tracked["predicted_deg"][-200:]).any()


@pytest.mark.parametrize("period_steps", [1, 4])
def test_users_without_shared_routes_lose_under_two_percent(period_steps):
    traffic = generate_traffic(range(100, 160))
    assert compute_loss_ratio(traffic, traffic.create_reports(period_steps), range(60)) < 1.02


@pytest.mark.parametrize("later_sites", [[2] * 40, range(100, 140)], ids=["new", "unshared"])
def test_a_change_of_the_site_costs_under_two_percent(later_sites):
    traffic = generate_traffic([*[1] * 40, *later_sites])
    assert compute_loss_ratio(traffic, traffic.create_reports(2), range(40, 80)) < 1.02


def test_no_forecast_depends_on_a_later_report(reports, result):
    early = forecast(select_rows(reports, reports["time_s"] < 55), HORIZON_MS)
    assert (early["predicted_deg"] == result["predicted_deg"][: len(early["ue"])]).all()


def test_row_order_and_the_clocks_origin_change_nothing(reports, result):
    shuffled = select_rows(reports, np.random.default_rng(0).permutation(len(reports["ue"])))
    shuffled["time_s"] = shuffled["time_s"] + 1.7e9
    assert (forecast(shuffled, HORIZON_MS)["predicted_deg"] == result["predicted_deg"]).all()


def test_each_cell_has_its_own_model(reports, result):
    other = generate_traffic([2] * 10).create_reports(2)
    frames = [
        pl.DataFrame(columns).with_columns(cell=pl.lit(cell))
        for cell, columns in {"a": other, "b": reports}.items()
    ]
    joint = forecast(pl.concat(frames), HORIZON_MS).filter(cell="b")
    assert (joint["predicted_deg"].to_numpy() == result["predicted_deg"]).all()


def test_sigma_covers_the_error_no_less_often_than_the_trackers(traffic, reports, result):
    keys = traffic.ue * 1e6 + traffic.time_s
    targets = result["ue"] * 1e6 + result["time_s"] + HORIZON_MS / 1000
    rows = np.minimum(np.searchsorted(keys, targets - 1e-3), len(keys) - 1)
    is_scored = (result["ue"] >= 20) & (np.abs(keys[rows] - targets) < 1e-3)
    true_deg = traffic.aoa_deg[rows, traffic.power_db[rows].argmax(1)]
    coverage, tracker_coverage = (
        (np.abs(r["predicted_deg"] - true_deg) < 1.96 * r["sigma_deg"])[is_scored].mean()
        for r in (result, forecast(reports, HORIZON_MS, site_model=False))
    )
    assert coverage >= tracker_coverage


def test_a_jump_moves_the_elevation_with_the_angle():
    time_s = np.arange(50) * 0.08
    aoa_deg = 10 * time_s - 20
    is_blocked = aoa_deg > 0
    reports = {
        "time_s": np.concatenate([time_s + 5 * ue for ue in range(20)]),
        "ue": np.arange(20).repeat(50),
        "aoa_deg": np.tile(np.where(is_blocked, 50, aoa_deg), 20),
        "elevation_deg": np.tile(np.where(is_blocked, 12.0, -10.0), 20),
    }
    last = select_rows(result := forecast(reports, HORIZON_MS), result["ue"] == 19)
    row = is_blocked.argmax() - 2
    assert last["predicted_deg"][row] == approx(50, abs=0.5)
    assert last["predicted_elevation_deg"][row] == approx(12, abs=0.5)


def test_a_saved_model_serves_the_first_users_of_another_run(reports, tmp_path):
    models = SiteModels()
    forecast(reports, HORIZON_MS, site_model=models)
    models.save(tmp_path / "site.bin")
    loaded = SiteModels.load(tmp_path / "site.bin")
    assert loaded.get_status()[""][:4] == models.get_status()[""][:4]
    assert loaded.get_status()[""].support_vectors > 0
    traffic = generate_traffic([1] * 4, seed=9)
    assert compute_loss_ratio(traffic, traffic.create_reports(2), range(4), loaded) < 0.6


def test_the_size_is_bounded(reports):
    models = SiteModels(use_svr=False)
    for _ in range(8):
        forecast(reports, HORIZON_MS, site_model=models)
    status = models.get_status()[""]
    assert status.examples == MAX_EXAMPLES
    assert status.size_bytes < 4e6


def test_the_tracker_learns_the_site(traffic, reports):
    soundings = (
        pl.DataFrame(reports).group_by("time_s", "ue").agg(pl.all()).sort("time_s", "ue").rows()
    )
    losses_db = []
    for tracker in Tracker(), Tracker(site_model=False):
        output = []
        for time_s, ue, aoa_deg, snr_db in soundings:
            tracker.update(ue, time_s, aoa_deg, snr_db)
            output.append((time_s, ue, tracker.predict(ue, time_s + 0.32)[0]))
        frame = pl.DataFrame(output, ["time_s", "ue", "predicted_deg"], orient="row")
        columns = {column.name: column.to_numpy() for column in frame}
        losses_db.append(traffic.compute_forecast_loss_db(columns, 0.32, range(20, 40)))
    assert losses_db[0] < 0.6 * losses_db[1]


@pytest.fixture
def predict(tmp_path, monkeypatch, reports):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(reports).write_csv("all.csv")
    pl.DataFrame(reports).filter(ue=0).write_csv("first.csv")
    return lambda file, *options: run(main, "predict", file, "--horizon-ms", HORIZON_MS, *options)


def test_predict_saves_loads_and_disables_the_model(predict):
    learned = predict("all.csv", "--save-site-model", "site.bin").out
    assert learned == predict("all.csv").out != predict("all.csv", "--no-site-model").out
    assert predict("first.csv", "--site-model", "site.bin").out != predict("first.csv").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--site-model", "all.csv"], "all.csv: not a site model"),
        (["--save-site-model", "site.bin", "--method", "hold"], "need the method adaptive"),
        (["--save-site-model", "site.bin", "--no-site-model"], "site model is switched off"),
    ],
)
def test_predict_rejects_invalid_site_model_options(predict, options, message):
    outcome = predict("first.csv", *options)
    assert outcome.status != 0
    assert message in outcome.err


def test_a_small_predict_loads_no_part_of_the_model(predict):
    script = (
        "import atexit, sys; from xapp.__main__ import main\n"
        "heavy_modules = {'sklearn', 'xapp.prediction.site.model'}\n"
        "atexit.register(lambda: print(heavy_modules & {*sys.modules}))\n"
        "main()"
    )
    arguments = "predict", "first.csv", "--horizon-ms", "80", "--out", "out.csv"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert output.strip() == "set()"
