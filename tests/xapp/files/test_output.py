"""No command loses a user's data through its output."""

import importlib
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import e2sim.commands
import xapp.commands
from e2sim.__main__ import main as e2sim_main
from tests.command import run
from tests.paths import FIXTURES
from tests.waiting import wait_until
from xapp.__main__ import main as xapp_main
from xapp.cli import OUTPUT_PATH
from xapp.errors import InputError
from xapp.files.output import write_atomically
from xapp.files.registry import register_outputs

XAPP = [sys.executable, "-m", "xapp"]
INPUTS = {
    "reports.csv": "time_s,ue,aoa_deg\n0,a,1\n1,a,2\n",
    "settings.json": '{"method": "hold"}',
    "scene.toml": 'trace = "reports.csv"',
}


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in INPUTS.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("main", "arguments"),
    [
        (xapp_main, "predict reports.csv --horizon-ms 1 --settings settings.json --out link"),
        (xapp_main, "predict reports.csv --horizon-ms 1 --out ./reports.csv"),
        (xapp_main, "tune reports.csv --horizon-ms 1 --out reports.csv"),
        (xapp_main, "replay run.pcap --settings settings.json --export settings.json"),
        (xapp_main, "run --settings settings.json --record hard_link"),
        (e2sim_main, "demo scene.toml --json scene.toml"),
        (e2sim_main, "demo scene.toml --record reports.csv"),
        (e2sim_main, "estimate run.pcap --calibration settings.json --out settings.json"),
    ],
)
def test_output_that_is_an_input_is_refused(main, arguments):
    Path("link").symlink_to("settings.json")
    Path("hard_link").hardlink_to("settings.json")
    Path("run.pcap").symlink_to(FIXTURES / "version1" / "recording.pcap")
    status, _, error = run(main, *arguments.split())
    assert (status, "it is the input file" in error) == (1, True)
    assert {name: Path(name).read_text() for name in INPUTS} == INPUTS


def test_output_that_is_an_imported_module_is_refused(tmp_path, monkeypatch):
    source = tmp_path / "module_under_output.py"
    source.write_text("VALUE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        pytest.raises(InputError, match="it is the input file"),
        register_outputs({"--out": source}),
        write_atomically(source),
    ):
        importlib.import_module(source.stem)
    assert source.read_text() == "VALUE = 1\n"


@pytest.mark.parametrize("package", [xapp.commands, e2sim.commands])
def test_every_output_file_option_has_the_output_type(package):
    for module in pkgutil.iter_modules(package.__path__):
        if "_" in module.name:
            continue
        for parameter in importlib.import_module(
            f"{package.__name__}.{module.name}"
        ).command.params:
            if parameter.opts[0] in ("--out", "--json", "--record", "--export"):
                assert parameter.type is OUTPUT_PATH or parameter.metavar == "DIR"


@pytest.mark.slow
def test_standard_output_as_a_path_appends():
    options = ["--horizon-ms", "0", "--method", "hold", "--out", "/dev/stdout"]
    Path("all.csv").write_text("earlier\n")
    with Path("all.csv").open("ab") as output:
        subprocess.run([*XAPP, "predict", "reports.csv", *options], stdout=output, check=True)
    lines = Path("all.csv").read_text().splitlines()
    assert (lines[:2], len(lines)) == (["earlier", "time_s,ue,predicted_deg,sigma_deg"], 4)


def test_descriptor_path_keeps_its_offset():
    with Path("all.csv").open("wb", buffering=0) as output:
        output.write(b"1")
        with write_atomically(Path(f"/dev/fd/{output.fileno()}")) as path:
            path.write_bytes(b"2")
        output.write(b"3")
    assert Path("all.csv").read_bytes() == b"123"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_leaves_no_temporary_file(tmp_path, number):
    command = [*XAPP, "tune", "/dev/stdin", "--horizon-ms", "1", "--out", "tuned.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        wait_until(lambda: list(tmp_path.glob(".*tuned.json")))
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert {path.name for path in tmp_path.iterdir()} == set(INPUTS)
