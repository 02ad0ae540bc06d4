import csv
import io
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from e2sim.analysis.evaluate.estimates import estimate_mean
from e2sim.analysis.evaluate.plan import MethodSelection, build_scenario_plan
from e2sim.analysis.evaluate.results import LAYER_TITLES, aggregate_results
from e2sim.analysis.evaluate.runs import REFERENCE_ARMS, RunSpec, execute_run
from e2sim.analysis.evaluate.setups import RunSetup
from e2sim.analysis.evaluate.tables import TABLE_ENCODERS
from e2sim.scene.scenario import load_scenario
from tests.e2sim.cells import run_virtual
from xapp.control.settings import ControlSettings

pytestmark = pytest.mark.slow

SEED_COUNT = 3


def evaluate_scenario(scenario, methods):
    plan = build_scenario_plan(
        RunSetup(scenario, ControlSettings()), [], MethodSelection(methods), SEED_COUNT
    )
    plan = replace(plan, period_cases=[plan.main_case])
    return plan, aggregate_results(
        plan, {run: execute_run(run, per_ue=True) for run in plan.list_runs()}
    )


def read_table(results, name):
    return list(csv.DictReader(io.StringIO(TABLE_ENCODERS[name](*results).decode())))


@pytest.fixture(scope="module", params=["smooth", "paper"], ids=["full", "windowed"])
def scenario(request):
    return load_scenario(request.param, {"seconds": 1.2, "ues": 2, "seed": 5})


@pytest.fixture(scope="module")
def results(scenario):
    return evaluate_scenario(scenario, ["paper", "adaptive"])


@pytest.mark.parametrize("seeds", [2, 3, 8, 100])
def test_interval_equals_students_t_interval(rng, seeds):
    samples = rng.normal(3, 2, seeds)
    mean, ci95 = estimate_mean(samples.tolist())
    expected = stats.ttest_1samp(samples, 0).confidence_interval(0.95)
    assert (mean - ci95, mean + ci95) == pytest.approx(tuple(expected))


def test_missing_samples_are_ignored():
    assert estimate_mean([None, 2.0]) == pytest.approx((2.0, math.nan), nan_ok=True)
    assert np.isnan(estimate_mean([None, None])).all()


def test_rows_equal_the_scores_of_one_closed_loop(scenario, results):
    """The references are scored in a separate run, which must have the same channel."""
    rows = {row["method"]: row for row in read_table(results, "runs.csv") if row["seed"] == "6"}
    loop = run_virtual(
        scenario.apply_overrides({"seed": 6}),
        ControlSettings(method="paper"),
    )
    scores = loop.cell.summary().scores
    for method, arm in (
        ("paper", "xapp"),
        ("ru_only", "ru_only"),
        ("hold_last", "hold"),
        ("ru_tracker", "ru_tracker"),
    ):
        for metric in "rsrp_loss_db", "gain_loss_db", "rmse_deg", "alignment_rate":
            expected = getattr(scores[arm], metric)
            assert float(rows[method][metric]) == pytest.approx(expected, rel=1e-3)
    assert float(rows["oracle"]["rmse_deg"]) == 0


def test_the_cdf_agrees_with_the_mean_and_the_best_beam_is_the_bound(results):
    cdf_rows = read_table(results, "cdf.csv")
    for row in read_table(results, "results.csv"):
        points = [point for point in cdf_rows if point["method"] == row["method"]]
        loss_db, share = (
            [float(point[key]) for point in points] for key in ("rsrp_loss_db", "share")
        )
        # The mean of a non-negative variable is the integral of 1 - CDF.
        mean_db = np.trapezoid(1 - np.array(share), loss_db)
        assert mean_db == pytest.approx(float(row["rsrp_loss_db"]), rel=0.03, abs=0.01)
        assert (float(row["rsrp_loss_db"]) == 0) == (row["method"] == "best_beam")


def test_the_main_figure_has_the_losses_of_a_full_sweep():
    setup = RunSetup(load_scenario("smooth", {"seconds": 1, "ues": 2}), ControlSettings())
    plan = build_scenario_plan(setup, [], MethodSelection(["baseline", "adaptive"]), 1)
    fast_case = plan.period_cases[-1]
    assert (fast_case.value, fast_case.has_links) == ("160", False)
    full_case = replace(fast_case, has_links=True)
    plan = replace(plan, scenes={"full": full_case}, period_cases=[fast_case])
    results = aggregate_results(plan, {run: execute_run(run, True) for run in plan.list_runs()})
    assert results[fast_case].scores.keys() == results[full_case].scores.keys() - {"best_beam"}
    for method, scores in results[fast_case].scores.items():
        expected_db = results[full_case].scores[method]["rsrp_loss_db"].mean
        assert scores["rsrp_loss_db"].mean == pytest.approx(expected_db, rel=0.02)


def test_a_sampled_rsrp_loss_is_within_one_percent(monkeypatch):
    scenario = load_scenario("smooth", {"seconds": 8, "ues": 4, "sounding.period_ms": 160})
    run = RunSpec(RunSetup(scenario, ControlSettings()), 1, None, ("hold_last",), has_links=False)
    expected = execute_run(run, per_ue=False).methods["hold_last"].score
    monkeypatch.setattr("e2sim.analysis.evaluate.runs._MIN_SAMPLED_DURATION_S", 8)
    sampled = execute_run(run, per_ue=False).methods["hold_last"].score
    assert 0 < abs(sampled.rsrp_loss_db / expected.rsrp_loss_db - 1) < 0.01


def test_the_sounding_period_is_measured(scenario, results):
    for row in read_table(results, "results.csv"):
        if row["method"] in ("codebook", "oracle", "best_beam"):
            assert row["sounding_period_ms"] == ""
        else:
            assert float(row["sounding_period_ms"]) == pytest.approx(scenario.sounding.period_ms)


def test_results_are_the_means_of_the_runs(results):
    runs = read_table(results, "runs.csv")
    rows = read_table(results, "results.csv")
    methods = ["adaptive", "paper", *REFERENCE_ARMS]
    assert [row["method"] for row in rows] == methods
    for row in rows:
        values = [float(run["throughput_mbps"]) for run in runs if run["method"] == row["method"]]
        assert len(set(values)) == int(row["seeds"]) == SEED_COUNT
        actual = float(row["throughput_mbps"]), float(row["throughput_mbps_ci95"])
        assert actual == pytest.approx(estimate_mean(values), rel=1e-3)


def test_the_snr_gain_is_over_hold_last_at_the_same_seed(results):
    runs = read_table(results, "runs.csv")
    reference_db = {
        run["seed"]: float(run["snr_db"]) for run in runs if run["method"] == "hold_last"
    }
    for run in runs:
        expected = float(run["snr_db"]) - reference_db[run["seed"]]
        assert float(run["snr_gain_db"]) == pytest.approx(expected, abs=2e-4)


def test_the_ues_throughputs_average_to_the_cells(results):
    ues = [row for row in read_table(results, "ues.csv") if row["method"] == "adaptive"]
    assert len(ues) == 2
    mean = np.mean([float(row["throughput_mbps"]) for row in ues])
    # A UE misses up to a sounding's slots when it arrives, so the weights differ by a few percent.
    assert mean == pytest.approx(
        float(read_table(results, "results.csv")[0]["throughput_mbps"]), 0.02
    )


def test_each_layer_is_timed_in_a_separate_file(results):
    rows = read_table(results, "timings.csv")
    assert [row["method"] for row in rows] == ["adaptive", "paper"]
    layers = LAYER_TITLES.keys() - {"fallback"}
    assert all(float(row[f"{layer}_us"]) > 0 for row in rows for layer in layers)
    scores = {row["method"]: row for row in read_table(results, "results.csv")}
    for row in rows:
        assert (float(row["fallback_us"]) > 0) == (
            float(scores[row["method"]]["fallback_rate"]) > 0
        )
    assert not any(name.endswith("_us") for name in read_table(results, "results.csv")[0])


def test_only_the_baseline_runs_without_the_fallback():
    setup = RunSetup(load_scenario("jump"), ControlSettings())
    rates = {
        name: result.score.fallback_rate
        for method in ("baseline", "paper", None)
        for name, result in execute_run(
            RunSpec(setup, 1, method, () if method else ("ru_only", "oracle")), per_ue=False
        ).methods.items()
    }
    assert rates["baseline"] == 0
    assert min(rates["paper"], rates["ru_only"]) > 0
    assert rates["oracle"] is None


def test_a_ue_that_never_arrives_has_empty_cells():
    users = [{"label": "early"}, {"label": "late", "arrive_s": 9}]
    results = evaluate_scenario(load_scenario("jump", {"users": users, "seconds": 0.1}), ["hold"])
    cells = {
        row["ue"]: row["rmse_deg"]
        for row in read_table(results, "ues.csv")
        if row["method"] == "oracle"
    }
    assert cells == {"early 1": "0.0", "late 2": ""}
