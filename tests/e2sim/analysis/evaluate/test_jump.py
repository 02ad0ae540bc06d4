import numpy as np
import pytest

from e2sim.analysis.evaluate.findings import check_jump_targets
from e2sim.analysis.evaluate.jump import run_jump_experiment
from e2sim.analysis.evaluate.setups import RunSetup
from e2sim.scene.scenario import load_scenario
from xapp.control.settings import ControlSettings

pytestmark = pytest.mark.slow


def run_with_overrides(overrides):
    return run_jump_experiment(RunSetup(load_scenario("jump", overrides), ControlSettings()))


@pytest.fixture(scope="module")
def jump():
    return run_with_overrides({})


def test_forecasts_use_only_earlier_samples(jump):
    assert jump.true_deg[jump.index] == pytest.approx(46.9, abs=0.01)
    for run in jump.runs.values():
        assert run.forecast_deg[jump.index] == pytest.approx(79.5, abs=2)
    assert jump.paper.forecast_deg[jump.index + 1] == pytest.approx(46.9, abs=0.5)


def test_the_fallback_decides_whether_a_beam_recovers(jump):
    for (_, has_fallback), run in jump.runs.items():
        assert (
            (jump.compute_recovery_time(run) is not None)
            == has_fallback
            == (run.fallback_count > 0)
        )
    assert jump.compute_recovery_time(jump.paper) < jump.compute_recovery_time(
        jump.runs["baseline", True]
    )


def test_plotted_fits_equal_least_squares(jump):
    newest = jump.index + 1
    for clustered, sample_count in (False, 5), (True, 2):
        window = jump.paper.measured_deg[newest + 1 - sample_count : newest + 1]
        step, at_newest = np.polyfit(np.arange(1 - sample_count, 1), window, 1)
        assert jump.fit_window(newest, clustered) == pytest.approx((at_newest, step, sample_count))


def test_target_check_fails_for_a_jump_within_the_scan_window():
    checks = check_jump_targets(
        run_with_overrides({"users.points": [[0, 20], [0.28, 20], [0.28, 16], [1, 16]]})
    )
    assert not checks[0].met
