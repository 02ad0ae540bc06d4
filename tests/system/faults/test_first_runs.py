"""Start-up faults that are common in other xApps, tested against real processes."""

import json
import subprocess

import pytest

from e2sim.demo.launch import build_child_command, build_child_environment
from tests.system.faults.process_metrics import read_metrics
from tests.system.harness import TIMEOUT_S, LocalDeployment, ManagedProcess


@pytest.fixture
def loop(tmp_path):
    with LocalDeployment(tmp_path) as loop:
        yield loop


def test_processes_log_their_dependencies_and_an_emptied_cell_frees_its_state(loop, tmp_path):
    scenario = tmp_path / "crowd.toml"
    scenario.write_text(
        "[sounding]\nperiod_ms = 40\n[channel]\nsnr_db = 20\n"
        "[[users]]\ncount = 200\nspeed_kmh = 5\narrive_s = 1\nstay_s = 2\nvisits = 1\n"
    )
    node, xapp = loop.start_nodes("--await-xapp", scenario), loop.start_xapp(ue_timeout_s=1)
    node.wait_until(lambda: f"waits for a RIC at tcp://127.0.0.1:{loop.ports.e2}" in node.log)
    xapp.wait_until(
        lambda: f"waiting to register: appmgr at {loop.ports.url} cannot be" in xapp.log
    )
    loop.start_ric()
    assert node.wait_for_status(lambda status: status["time_s"] > 3.5)["ues"] == []
    found = xapp.wait_until(lambda: (found := read_metrics(xapp.url))["ues"] == 0 and found)
    assert found["dropped_reports:empty"] > 0
    assert found["soundings:accepted"] >= 200
    assert node.wait_for_status()["controls_applied"] > 0
    assert [each["tracks"] for each in xapp.get_view()["nodes"].values()] == [[]]
    assert "Traceback" not in loop.format_logs()


def test_the_demo_runs_twice_in_a_row_after_kill_9(loop, tmp_path):
    out, recording = tmp_path / "out.json", tmp_path / "out.pcap"
    demo = build_child_command("e2sim", "demo", f"--json={out}", f"--record={recording}")
    killed = ManagedProcess(loop, "demo", [*demo, "--seconds=600"], build_child_environment())
    loop.processes.append(killed.start())
    killed.wait_until(lambda: recording.exists() and recording.stat().st_size > 10_000)
    killed.kill()
    for _ in range(2):
        ran = subprocess.run([*demo, "--seconds=1"], capture_output=True, timeout=TIMEOUT_S)
        assert ran.returncode == 0, ran.stderr
        assert json.loads(out.read_text())["controls_applied"] > 0
        out.unlink()
