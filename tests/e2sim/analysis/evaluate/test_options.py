import json
from unittest.mock import Mock

import pytest

from e2sim.__main__ import main
from e2sim.analysis.evaluate import evaluation
from e2sim.analysis.evaluate.plan import MethodSelection, build_paper_plan, build_scenario_plan
from e2sim.analysis.evaluate.report import describe_settings
from e2sim.analysis.evaluate.runs import RunSpec, execute_run
from e2sim.analysis.evaluate.setups import PARAMETER_ALIASES, RunSetup, parse_override, parse_sweep
from e2sim.scene.scenario import load_scenario
from tests.command import run
from xapp.control.settings import ControlSettings
from xapp.prediction.names import METHODS, ImportSpec


@pytest.fixture(scope="module")
def setup():
    return RunSetup(load_scenario("smooth", {"seconds": 0.6, "ues": 2}), ControlSettings())


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("snr=-5,0,7.5", (-5, 0, 7.5)),
        (" snr = 0, 10, ", (0, 10)),
        ("beams.precoder=matched, zf", ("matched", "zf")),
        ("ru.correct=true,false", (True, False)),
        ("speed=[30,50],[90,130]", ([30, 50], [90, 130])),
    ],
)
def test_sweep_values_are_parsed_as_toml_or_bare_strings(text, values):
    assert parse_sweep(text).values == values


OVERRIDES = [
    "snr=-5",
    "antennas=8",
    "interval=20",
    "speed=5",
    "window=3",
    "snapshots=20",
    "users=1",
    "delay=120",
    "channel.reflections=0",
    "xapp.paper.alpha=1",
]


@pytest.mark.slow
@pytest.mark.parametrize("override", OVERRIDES)
def test_each_sweep_parameter_changes_the_run(setup, override):
    before, after = (
        execute_run(RunSpec(run_setup, 1, "paper"), per_ue=False).methods["paper"].score
        for run_setup in (setup, setup.apply_override(*parse_override(override)))
    )
    assert after.rmse_deg != before.rmse_deg


def test_window_alias_sets_the_ru_and_the_xapp(setup):
    changed = setup.apply_override("window", 12)
    assert changed.scenario.ru.wlr.window == changed.settings.paper.window == 12


def test_the_papers_plan_sweeps_every_alias_and_compares_every_method():
    plan = build_paper_plan(ControlSettings(), MethodSelection(), 2, seed=None, seconds=None)
    assert set(plan.sweeps) == set(PARAMETER_ALIASES)
    assert set(plan.main_case.methods) == set(METHODS)


def test_a_case_that_sweeps_share_is_run_once(setup):
    sweeps = [parse_sweep("antennas=32,64"), parse_sweep("delay=50,80")]
    plan = build_scenario_plan(setup, sweeps, MethodSelection(["hold"]), seed_count=3)
    assert len(plan.cases) == 5
    assert [case.value for case in plan.period_cases] == ["40", "80"]
    assert len(plan.list_runs()) == (3 * 2 + 1) * 3  # three setups of two runs, and 80 ms


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "no scenario nowhere"),
        (["--seconds", "0"], "seconds"),
        (["--seeds", "0"], "--seeds"),
        (["--method", "psychic"], "psychic"),
        (["--sweep", "snr"], "expected KEY=VALUE,VALUE"),
        (["--sweep", "snr=1,,2"], "expected KEY=VALUE,VALUE"),
        (["--sweep", "snr=1,loud"], "channel.snr_db"),
        (["--sweep", "snr=nan"], "channel.snr_db"),
        (["--sweep", "snr=5,5.0"], "the value 5 is given twice"),
        (["--sweep", "snr=1", "--sweep", "snr=2"], "--sweep snr is given twice"),
        (["--sweep", "antennas=16,512"], "array.antennas"),
        (["--sweep", "snr=" + ",".join(map(str, range(-10, 55)))], "at most 64 values"),
        (["--sweep", "colour=1,2"], "unknown key 'colour': expected snr, antennas"),
        (["--sweep", "channel./../x=1"], "unknown key"),
        (["--sweep", "xapp.paper.delta=1"], "unknown key"),
        (["--sweep", "xapp.horizon_ms.x=1"], "unknown key"),
        (["--sweep", "xapp.method=hold,lr"], "--method"),
        (["site", "--set", "channel.scatter=1"], "channel.scatter has no effect on the site"),
        (["--set", "snr=1,2"], "use --sweep"),
        (
            ["--sweep", "snr=" + ",".join(map(str, range(30))), "--seeds", "1000"],
            "exceed the limit",
        ),
    ],
)
def test_a_bad_option_gives_one_error_line_and_no_directory(tmp_path, arguments, cause):
    completed = run(main, "evaluate", "--out", tmp_path / "out", *arguments)
    assert completed.status != 0
    assert cause in completed.err
    assert completed.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_sweep_that_a_trace_would_ignore_is_refused(tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("time_s,ue,aoa_deg\n0,a,1\n1,a,2\n")
    completed = run(
        main, "evaluate", "--out", tmp_path / "out", "--trace", trace, "--sweep=speed=5,50"
    )
    assert "speed has no effect on a trace" in completed.err


@pytest.fixture
def build_plan(monkeypatch, tmp_path):
    """Return the plan that a command line would run, with the given `--settings` content."""

    def build_from_arguments(*arguments, **settings):
        plans = []
        monkeypatch.setattr(
            evaluation, "run_evaluation", lambda plan, *_: plans.append(plan) or Mock()
        )
        (path := tmp_path / "settings.json").write_text(json.dumps(settings))
        completed = run(main, "evaluate", "--out=unused", "--settings", path, *arguments)
        assert completed.status == 0, completed.err
        return plans[0]

    return build_from_arguments


def test_method_of_the_settings_file_is_compared_unless_methods_are_given(build_plan):
    plan = build_plan("smooth", "--sweep=snr=0", method="svr")
    assert plan.sweeps["snr"][0].methods == ("adaptive", "paper", "svr")
    assert "svr" in build_plan(method="svr").scenes["rich"].methods
    assert build_plan("smooth", "--method=hold", method="svr").main_case.methods == ("hold",)


def test_an_imported_method_is_added_to_the_built_in_defaults():
    imported = ImportSpec("mine:AlphaBeta")
    assert MethodSelection([imported]).select_methods(METHODS) == (*METHODS, imported)
    assert MethodSelection([imported, "imm"]).select_methods(METHODS) == (imported, "imm")


def test_an_xapp_override_keeps_the_scene_and_the_other_settings(build_plan):
    plan = build_plan("--set=xapp.paper.alpha=2", paper={"window": 9})
    assert plan.reproduces_paper
    expected = ControlSettings(paper={"alpha": 2, "window": 9})
    assert {case.setup.settings for case in plan.scenes.values()} == {expected}
    assert describe_settings(expected) == "paper.window = 9, paper.alpha = 2"


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [
        {"paper": {"window": 3}},
        {"paper": {"gamma": 2}},
        {"paper": {"jump_deg": 0.1}},
        {"horizon_ms": 400},
        {"report_period_ms": 200},
        {"observe_only": True},
        {"max_ues": 1},
    ],
    ids=str,
)
def test_each_setting_changes_the_run(setup, values):
    default, changed = (
        execute_run(RunSpec(RunSetup(setup.scenario, settings), 1, "wlr"), per_ue=False)
        for settings in (ControlSettings(), ControlSettings(**values))
    )
    assert changed.methods["wlr"].score.rmse_deg != default.methods["wlr"].score.rmse_deg


def test_the_main_figure_has_the_swept_periods_or_those_that_fit_the_run(build_plan):
    def list_periods(*arguments):
        return [int(case.value) for case in build_plan("smooth", *arguments).period_cases]

    assert list_periods() == [40, 80, 160, 320, 640, 1280, 2560]
    assert list_periods("--seconds=1", "--set=interval=25") == [25, 40, 80, 160]
    assert list_periods("--sweep=interval=100,1000") == [100, 1000]


def test_a_trace_is_run_whole_with_fewer_seeds_if_it_is_long(build_plan, tmp_path):
    rows = (f"{20 * ue + step},car{ue},{step}\n" for ue in range(5) for step in range(3))
    (trace := tmp_path / "trace.csv").write_text("time_s,ue,aoa_deg\n" + "".join(rows))
    plan = build_plan("--trace", trace)
    assert (plan.main_case.scene, plan.main_case.setup.scenario.seconds) == ("trace", 82)
    assert plan.seed_count == 2
