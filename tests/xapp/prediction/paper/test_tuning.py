import gzip
import json

import numpy as np
import pytest

from tests.command import run
from tests.xapp.prediction.helpers import create_track
from xapp.__main__ import main
from xapp.prediction.paper.tuning import MAX_SOUNDINGS, CrossValidation, generate_candidates
from xapp.prediction.settings import PaperSettings
from xapp.radio.measurements import Measurements

TIME_S = np.arange(150) * 0.02


def compute_true_deg(ue, time_s):
    return 10 * ue - 30 + (ue + 1) * time_s


def write_reports(path, rng, ue_count, time_s=TIME_S, outlier_fraction=0.0):
    """Write slow, noisy motion, for which the default window is far too short."""

    def draw_error_deg():
        return rng.normal(30 * (rng.random() < outlier_fraction), 0.2)

    rows = [
        f"{t:.4f},{ue},{compute_true_deg(ue, t) + draw_error_deg():.4f}\n"
        for t in time_s
        for ue in range(ue_count)
    ]
    path.write_text("time_s,ue,aoa_deg\n" + "".join(rows))
    return path


def create_validation(records, horizon_s):
    return CrossValidation(Measurements(records), horizon_s, "reports")


def run_tune(reports, *options):
    return run(main, "tune", reports, "--horizon-ms", 100, "--candidates", 25, *options)


def compute_error_deg(reports, *options):
    result = run(main, "predict", reports, "--horizon-ms", 100, *options)
    time_s, ue, predicted_deg, _ = np.loadtxt(result.out.splitlines()[1:], delimiter=",").T
    return np.mean(np.abs(predicted_deg - compute_true_deg(ue, time_s + 0.1)))


@pytest.mark.parametrize(
    ("ue_count", "held_out"), [(6, "UEs"), (2, "time segments"), (1, "time segments")]
)
def test_tuned_settings_forecast_fresh_reports_better(tmp_path, rng, ue_count, held_out):
    out_path = tmp_path / "settings.json"
    result = run_tune(
        write_reports(tmp_path / "old.csv", rng, ue_count), "--out", out_path, "--method", "paper"
    )
    assert (result.status, result.out) == (0, "")
    assert f"held-out {held_out}" in result.err
    assert json.loads(out_path.read_text())["method"] == "paper"
    fresh = write_reports(tmp_path / "new.csv", rng, ue_count)
    assert compute_error_deg(fresh, "--settings", out_path) < 0.5 * compute_error_deg(
        fresh, "--method", "paper"
    )


def test_standard_output_is_the_same_json_each_time(tmp_path, rng):
    plain, packed = write_reports(tmp_path / "a.csv", rng, 2), tmp_path / "a.csv.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    assert json.loads(run_tune(plain).out) == json.loads(run_tune(packed).out)


def test_defaults_stay_where_nothing_beats_them():
    tuning = create_validation(create_track(TIME_S, np.full(150, 12.0)), 0.1).select_settings(
        generate_candidates(10)
    )
    assert tuning.settings == PaperSettings()


def test_forecasts_are_scored_against_the_report_at_the_horizon():
    # A window of 2 with no jump is exact on a line; cut into single samples, it lags 10°/s · 0.1 s.
    trial = create_validation(create_track(TIME_S, 10 * TIME_S), 0.1)
    tuning = trial.select_settings([PaperSettings(jump_deg=0.01), PaperSettings(window=2)])
    assert tuning.untuned_error_deg == pytest.approx(1.0, rel=0.01)
    assert tuning.tuned_error_deg < 0.02


def test_a_long_track_is_sampled_from_end_to_end(rng):
    time_s = np.arange(3 * MAX_SOUNDINGS) * 0.01
    noisy_at_the_end = (time_s > 0.8 * time_s[-1]) * rng.normal(0, 0.2, len(time_s))
    assert (
        create_validation(create_track(time_s, noisy_at_the_end), 0.05)
        .select_settings(generate_candidates(1))
        .untuned_error_deg
        > 0
    )


@pytest.mark.parametrize("time_s", [TIME_S[:1], TIME_S[:20], TIME_S / 100])
def test_too_few_scorable_reports_are_refused(tmp_path, rng, time_s):
    reports = write_reports(tmp_path / "short.csv", rng, 2, time_s)
    result = run_tune(reports, "--out", tmp_path / "settings.json")
    assert result.status == 1
    assert "tuning needs 50 reports" in result.err
    assert list(tmp_path.iterdir()) == [reports]


def test_the_input_is_never_overwritten(tmp_path, rng):
    reports = write_reports(tmp_path / "a.csv", rng, 1)
    assert "it is the input file" in run_tune(reports, "--out", reports).err


def test_the_default_method_stays_where_it_is_more_accurate(tmp_path, rng):
    result = run_tune(write_reports(tmp_path / "a.csv", rng, 6, outlier_fraction=0.1))
    assert json.loads(result.out)["method"] == "adaptive"
    assert "`--method paper` selects" in result.err


def test_paper_is_selected_where_it_is_more_accurate():
    # The strongest path alternates between two angles, which `adaptive` does not follow.
    snr_db = np.where((np.arange(600) // 3 % 2)[:, None] == [0, 1], 20.0, 19.9)
    records = create_track(np.arange(600) * 0.02, np.tile([-30.0, 30.0], (600, 1)), snr_db)
    result = create_validation(records, 0.02).select_settings(generate_candidates(3))
    assert result.beats_default_method
