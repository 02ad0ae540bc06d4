import sys

import pytest

from e2sim.__main__ import main
from tests.command import run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "scenario nowhere"),
        (["--seconds", "nan"], "seconds"),
        (["--ues", "-1"], "ues"),
        (["--antennas", "3"], "antennas"),
        (["--nodes", "0"], "--nodes"),
        (["--method", "best"], "--method"),
        (["--trace", "absent.csv"], "absent.csv"),
        (["--json", "absent/out.json"], "cannot write absent/out.json"),
        (["--json", "out", "--record", "./out"], "both name"),
        (["scene.toml", "--record", "scene.toml"], "it is the input file"),
    ],
)
def test_bad_input_gives_one_error_line_and_starts_no_process(
    arguments, cause, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scene.toml").write_text("seconds = 1")
    completed = run(main, "demo", *arguments)
    assert (completed.status != 0, completed.out, completed.err.count("\n")) == (True, "", 1)
    assert cause in completed.err
    assert [path.name for path in tmp_path.iterdir()] == ["scene.toml"]


@pytest.mark.parametrize("option", ["--json", "--record"])
def test_the_source_of_a_forecaster_is_not_overwritten(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    module, source = f"forecaster_{option[2:]}", "class Mine:\n    update = predict = print\n"
    (path := tmp_path / f"{module}.py").write_text(source)
    completed = run(main, "demo", f"--method={module}:Mine", option, path)
    assert "it is the input file" in completed.err
    assert path.read_text() == source
