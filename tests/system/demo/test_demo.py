import json
import os
import re
import signal
import socket
import subprocess

import psutil
import pytest

from tests.command import run
from tests.waiting import wait_until
from xapp.__main__ import main as xapp_main

pytestmark = pytest.mark.slow


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_demos_run_side_by_side_regardless_of_the_environment(start_demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as foreign_server:
        port = str(foreign_server.getsockname()[1])
        default = start_demo("--seconds=2", "--json", tmp_path / "a.json")
        configured = start_demo(
            *("--seconds=2", "--nodes=2", "--ues=3", "--antennas=32", "--seed=4"),
            *("--method=paper", "--delay-ms=30", "--json", tmp_path / "b.json"),
            RMR_SEED_RT=str(tmp_path / "absent"),
            RMR_RTG_SVC=f"127.0.0.1:{port}",
            DBAAS_SERVICE_HOST="127.0.0.1",
            DBAAS_SERVICE_PORT=port,
            BEAM_XAPP_OBSERVE_ONLY="true",
        )
        assert (default.wait_for_exit(), configured.wait_for_exit()) == (0, 0), (
            default.output + configured.output
        )
        foreign_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            foreign_server.accept()
    first, second = (json.loads((tmp_path / f"{name}.json").read_text()) for name in "ab")
    assert (first["indications"], second["indications"]) == (51, 102)
    assert 0 < first["controls_applied"] <= 51
    assert first["gain_loss_db"]["xapp"] < first["gain_loss_db"]["hold"] / 2
    assert first["rsrp_loss_db"]["xapp"] < first["rsrp_loss_db"]["hold"]
    assert f"{first['rsrp_loss_db']['ru_tracker']:.3f} dB" in default.output
    assert first["sounding_period_ms"] == pytest.approx(40)
    assert 30 <= second["loop_ms"]["p50"] <= second["loop_ms"]["p99"]
    assert (second["method"], second["nodes"], second["seed"]) == ("paper", 2, 4)


def test_a_recording_replays_byte_for_byte_and_wireshark_reads_it(start_demo, program, tmp_path):
    scenario, pcap = tmp_path / "slow.toml", tmp_path / "run.1.pcap"
    (earlier := tmp_path / "run.pcap").write_text("an earlier recording")
    scenario.write_text("[sounding]\nperiod_ms = 160\n")  # so that a busy machine drops no report
    demo = start_demo(scenario, "--seconds=3", "--ues=3", "--nodes=2", "--record", earlier)
    assert demo.wait_for_exit() == 0
    assert earlier.read_text() == "an earlier recording"
    assert f"recording to {pcap}" in demo.output
    matched = re.search(r"All (\d+) recorded controls match", run(xapp_main, "replay", pcap).out)
    assert int(matched[1]) >= 36
    to_nodes = "sctp.data_payload_proto_id == 70 && ip.src == 127.0.0.1"
    tshark = [program("tshark"), "-n", "-r", pcap, "-Y", to_nodes]
    assert len(subprocess.check_output(tshark).splitlines()) == int(matched[1])


def test_a_real_drive_loses_at_most_half_of_what_hold_last_does(start_demo, shared, tmp_path):
    trace, out = shared / "traces/highway_car.csv", tmp_path / "out.json"
    demo = start_demo("--trace", trace, "--seconds=5", "--json", out)
    assert demo.wait_for_exit() == 0
    assert re.search(r"From highway_car.csv: .* of its 6 UEs, for 5 of its", demo.output)
    losses = json.loads(out.read_text())["gain_loss_db"]
    assert losses["xapp"] <= losses["hold"] / 2


def test_ctrl_c_leaves_no_process_and_no_file(start_demo, tmp_path):
    demo = start_demo("--seconds=600", "--json", tmp_path / "out.json")
    demo.wait_for_controls()
    children = demo.list_children()
    os.killpg(demo.popen.pid, signal.SIGINT)
    assert demo.wait_for_exit() == 130
    assert len(children) == 3
    assert not any(map(is_alive, children))
    assert "Traceback" not in demo.output
    assert not list(tmp_path.glob("*out.json"))


def test_the_demo_outlives_its_xapp_and_no_process_outlives_a_killed_demo(start_demo, tmp_path):
    demo = start_demo("--seconds=600", "--json", tmp_path / "out.json")
    demo.wait_for_controls()
    children = demo.list_children()
    demo.find_child("xapp").kill()
    demo.wait_until(lambda: "the O-RU steers alone" in demo.output)
    demo.popen.kill()
    wait_until(lambda: not any(map(is_alive, children)), 60)


def test_compilation_is_announced(start_demo, tmp_path):
    demo = start_demo(NUMBA_CACHE_DIR=str(tmp_path / "empty"))
    assert demo.wait_until(lambda: "Compiling" in demo.output)


def test_a_failed_child_process_is_reported_on_one_line(start_demo, tmp_path):
    demo = start_demo("--record", tmp_path / "absent" / "out.pcap")
    assert demo.wait_for_exit() == 1
    assert "out.pcap: No such file or directory" in demo.output.splitlines()[-1]


FORECASTER = """
class OffsetOrFail:
    def update(self, time_s, aoa_deg, snr_db):
        self.aoa_deg = aoa_deg[0]

    def predict(self, time_s):
        if time_s < 1:
            raise RuntimeError("too early")
        return self.aoa_deg + 7, 0.1
"""


def test_an_imported_forecaster_steers_and_its_traceback_is_printed_once(start_demo, tmp_path):
    (tmp_path / "mine.py").write_text(FORECASTER)
    (tmp_path / "static.toml").write_text('[[users]]\nroute = "angles"\npoints = [[0, 20]]\n')
    demo = start_demo("static.toml", "--seconds=2.5", "--method=mine:OffsetOrFail", "--json=out")
    assert demo.wait_for_exit() == 0, demo.output
    results = json.loads((tmp_path / "out").read_text())
    assert results["method"] == "mine:OffsetOrFail"
    assert results["gain_loss_db"]["xapp"] > 1 > results["gain_loss_db"]["ru_only"]
    assert demo.output.count("RuntimeError: too early") == 1
