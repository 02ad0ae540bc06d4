import os
import subprocess
import sys

import numpy as np
import pytest

from tests.command import run
from xapp.__main__ import main


@pytest.mark.slow
@pytest.mark.parametrize("method", ["adaptive", "paper", "imm"])
def test_predict_gives_the_same_forecasts_without_compilation(tmp_path, rng, method):
    time_s = np.arange(60).repeat(2) * 0.04
    aoa_deg = rng.normal(np.tile([-20, 30], 60) + 8 * time_s, 0.05)
    snr_db = rng.normal(np.tile([20, 12], 60), 1) - 25 * ((time_s > 1.5) & (aoa_deg < 20))
    path, table = tmp_path / "reports.csv", np.c_[time_s, 0 * time_s, aoa_deg, snr_db]
    np.savetxt(path, table, "%g", ",", header="time_s,ue,aoa_deg,snr_db", comments="")
    arguments = ["predict", str(path), "--horizon-ms=100", f"--method={method}"]
    interpreted = subprocess.check_output(
        [sys.executable, "-m", "xapp", *arguments],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        text=True,
    )
    actual, expected = (
        np.loadtxt(text.splitlines()[1:], delimiter=",")
        for text in (interpreted, run(main, *arguments).out)
    )
    assert actual == pytest.approx(expected, abs=2e-6)
