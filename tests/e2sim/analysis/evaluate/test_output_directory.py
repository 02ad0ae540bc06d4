import errno
import hashlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from e2sim.__main__ import main
from e2sim.analysis.evaluate.experiment import compute_experiment_digests
from e2sim.analysis.evaluate.output_directory import MANIFEST_NAME, OutputDirectory
from e2sim.analysis.evaluate.plan import MethodSelection, build_scenario_plan
from e2sim.analysis.evaluate.setups import RunSetup, parse_sweep
from e2sim.scene.scenario import load_scenario
from tests.command import run
from tests.paths import FIXTURES
from xapp.control.settings import ControlSettings
from xapp.errors import InputError
from xapp.prediction.names import ImportSpec

FIRST = {"index.html": b"first", "figures/a.png": b"a", "figures/b.png": b"b"}
SECOND = {"index.html": b"second", "figures/c.png": b"c"}
EXPERIMENT = {"seeds": "1", "methods": "1"}
TRACE = "time_s,ue,aoa_deg\n0,a,1\n1,a,2\n"


def write_files(path, files, experiment=EXPERIMENT, overwrite=False):
    OutputDirectory(path, experiment, overwrite).write_files(files)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_NAME)
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


@pytest.fixture
def before_second_figure(monkeypatch):
    """Register a callback that runs before the second figure of FIRST is written."""

    def register_callback(callback):
        write_bytes = Path.write_bytes
        monkeypatch.setattr(
            Path,
            "write_bytes",
            lambda path, data: (data == b"b" and callback()) or write_bytes(path, data),
        )

    return register_callback


def raise_disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def test_the_same_experiment_replaces_only_the_files_in_the_manifest(tmp_path):
    write_files(tmp_path, FIRST)
    user_files = {"notes.txt": b"user", "figures/user.png": b"user", "figures/b.png": b"edited"}
    for name, data in user_files.items():
        (tmp_path / name).write_bytes(data)
    write_files(tmp_path, SECOND)
    assert read_files(tmp_path) == SECOND | user_files


def test_a_different_experiment_needs_overwrite(tmp_path):
    write_files(tmp_path, FIRST)
    other = EXPERIMENT | {"seeds": "2"}
    with pytest.raises(InputError, match=r"different experiment \(it differs in: seeds\)"):
        write_files(tmp_path, SECOND, other)
    assert read_files(tmp_path) == FIRST
    write_files(tmp_path, SECOND, other, overwrite=True)
    assert read_files(tmp_path) == SECOND


def compute_digests(overrides=None, sweeps=(), methods=("hold",), seed_count=2, **settings):
    setup = RunSetup(load_scenario("smooth", overrides), ControlSettings(**settings))
    plan = build_scenario_plan(setup, sweeps, MethodSelection(methods), seed_count)
    return compute_experiment_digests(plan)


def list_differences(first, second):
    return [name for name in first if first[name] != second[name]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, []),
        ({"overrides": {"array.antennas": 32}}, ["scenarios"]),
        ({"overrides": {"seed": 9}}, ["seeds"]),
        ({"seed_count": 3}, ["seeds"]),
        ({"methods": ["lr"]}, ["methods"]),
        ({"horizon_ms": 5}, ["settings"]),
        ({"sweeps": [parse_sweep("snr=15")]}, ["sweeps"]),
    ],
)
def test_each_input_is_part_of_the_experiment(arguments, expected):
    assert list_differences(compute_digests(), compute_digests(**arguments)) == expected


def test_input_files_and_forecasters_count_by_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    trace, source = Path("trace.csv"), Path("digest_forecaster.py")
    trace.write_text(TRACE)
    source.write_text("class Mine:\n    update = predict = print\n")
    methods = [ImportSpec("digest_forecaster:Mine")]
    original = compute_digests({"trace": trace}, methods=methods)
    assert compute_digests({"trace": trace.resolve()}, methods=methods) == original
    trace.write_text(TRACE.replace("a,2", "a,3"))
    source.write_text(source.read_text() + "    gain = 2\n")
    edited = compute_digests({"trace": trace}, methods=methods)
    assert list_differences(original, edited) == ["input files", "forecaster source"]


def test_a_version_1_directory_is_kept_until_overwrite(tmp_path):
    directory = shutil.copytree(FIXTURES / "version1" / "evaluation", tmp_path / "out")
    original = read_files(directory)
    completed = run(main, "evaluate", "jump", "--out", directory)
    assert completed.status == 1
    assert "different experiment (written by beam-xapp 0.1)" in completed.err
    assert read_files(directory) == original
    write_files(directory, SECOND, overwrite=True)
    assert read_files(directory) == SECOND


def test_an_input_with_the_name_of_an_output_is_not_overwritten(tmp_path):
    (trace := tmp_path / "runs.csv").write_text(TRACE)
    completed = run(main, "evaluate", "--trace", trace, "--out", tmp_path, "--overwrite")
    assert "runs.csv was not written by an evaluation" in completed.err
    assert read_files(tmp_path) == {"runs.csv": TRACE.encode()}


def test_an_edited_file_is_not_overwritten(tmp_path):
    write_files(tmp_path, FIRST)
    (tmp_path / "index.html").write_bytes(b"edited")
    with pytest.raises(InputError, match="was modified after"):
        write_files(tmp_path, SECOND, overwrite=True)
    assert read_files(tmp_path) == FIRST | {"index.html": b"edited"}


@pytest.mark.parametrize("path", ["file", "file/below"])
def test_a_file_in_the_output_path_is_refused(tmp_path, path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file is not a directory"):
        write_files(tmp_path / path, FIRST)


def test_a_full_disk_leaves_no_new_directory(tmp_path, before_second_figure):
    before_second_figure(raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_files(tmp_path / "new" / "deeper", FIRST)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_previous_report_intact(tmp_path, before_second_figure):
    write_files(tmp_path, SECOND)
    before_second_figure(raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_files(tmp_path, FIRST)
    assert read_files(tmp_path) == SECOND
    assert OutputDirectory(tmp_path, EXPERIMENT).check_writable(SECOND) == set(SECOND)


def test_a_signal_is_deferred_until_all_files_are_written(tmp_path, before_second_figure):
    before_second_figure(lambda: os.kill(os.getpid(), signal.SIGTERM))
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_files(tmp_path, FIRST)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert read_files(tmp_path) == FIRST


def write_manifest(directory, version, name):
    (directory / name).write_bytes(b"content")
    manifest = {"version": version, "sha256": {name: hashlib.sha256(b"content").hexdigest()}}
    (directory / MANIFEST_NAME).write_text(json.dumps(manifest))


def test_a_later_manifest_version_is_refused(tmp_path):
    write_manifest(tmp_path, 3, "index.html")
    with pytest.raises(InputError, match="version"):
        write_files(tmp_path, FIRST, overwrite=True)


def test_a_manifest_cannot_name_a_file_outside_its_directory(tmp_path):
    (directory := tmp_path / "out").mkdir()
    write_manifest(directory, 1, "../thesis.tex")
    with pytest.raises(InputError, match=MANIFEST_NAME):
        write_files(directory, FIRST, overwrite=True)
    assert (tmp_path / "thesis.tex").exists()
