import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.command import run
from tests.paths import ROOT
from xapp.__main__ import main


def compute_true_deg(ue, time_s):
    return 40 * np.sin(0.1 * (ue + 2) * time_s + ue)


def write_reports(path, rng, ue_ids):
    time_s, ue = (grid.ravel() for grid in np.meshgrid(np.arange(150) * 0.04, ue_ids))
    table = np.c_[time_s, ue, rng.normal(compute_true_deg(ue, time_s), 0.05)]
    np.savetxt(path, table, "%g", ",", header="time_s,ue,aoa_deg", comments="")


def compute_error_deg(method):
    result = run(main, "predict", "test.csv", "--horizon-ms", 100, "--method", method)
    time_s, ue, predicted_deg, _ = np.loadtxt(result.out.splitlines()[1:], delimiter=",").T
    return np.mean(np.abs(predicted_deg - compute_true_deg(ue, time_s + 0.1)))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, rng):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_reports("test.csv", rng, [1, 3])


def test_alpha_beta_filter_beats_hold():
    assert compute_error_deg("alpha_beta:AlphaBeta") < 0.2 * compute_error_deg("hold")


@pytest.mark.slow
def test_learned_model_beats_hold_on_other_ues(rng):
    write_reports("training.csv", rng, [0, 2, 4])
    subprocess.run([sys.executable, "learned.py", "training.csv", "100"], check=True)
    assert compute_error_deg("learned:Learned") < 0.2 * compute_error_deg("hold")
