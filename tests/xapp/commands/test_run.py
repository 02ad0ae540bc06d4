"""`beam-xapp run` as a process. The RMR tests are the contract of both back ends."""

import asyncio
import io
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.reports import decode_beams
from tests.waiting import wait_until_async
from tests.xapp.peers import (
    NODE,
    RmrPeer,
    build_policy_request,
    build_report,
    fetch_text,
    find_free_port,
    has_librmr,
)
from xapp.recording.reader import Recording
from xapp.recording.replay import replay_recording
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Address, Message, RmrType

CONTROL = RmrType.RIC_CONTROL_REQ

pytestmark = pytest.mark.slow


@pytest.fixture(params=["asyncio", "native"])
def backend(request):
    if request.param == "native" and not has_librmr():
        pytest.skip("librmr_si.so is not installed")
    return request.param


class RunCommand:
    def __init__(self, arguments, environ):
        self.http_port = find_free_port()
        self.rmr, self.routes = (Address(LOOPBACK, find_free_port()) for _ in range(2))
        self.environ = {
            "BEAM_XAPP_HTTP_PORT": self.http_port,
            "BEAM_XAPP_RMR_PORT": self.rmr.port,
            "BEAM_XAPP_ROUTE_PORT": self.routes.port,
            "BEAM_XAPP_NODES": NODE,
            "BEAM_XAPP_REPORT_PERIOD_MS": 1000,
        } | environ
        self.popen = subprocess.Popen(
            [sys.executable, "-m", "xapp", "run", *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in self.environ.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    async def get_view(self):
        return json.loads((await fetch_text(self.http_port, "/ric/v1/view"))[1])

    async def is_serving(self):
        assert self.popen.poll() is None, self.popen.stderr.read()
        try:
            return (await self.get_view())["nodes"]
        except OSError:
            return False

    async def wait_for_exit(self):
        await wait_until_async(lambda: self.popen.poll() is not None, timeout_s=60)
        return self.popen.returncode, *self.popen.communicate()


@pytest.fixture
def start_process(services):
    processes = []

    def start_process(*arguments, **environ):
        processes.append(RunCommand(arguments, {"BEAM_XAPP_RIC_URL": services.url} | environ))
        return processes[-1]

    yield start_process
    for process in processes:
        process.popen.kill()
        process.popen.communicate()


@pytest.fixture
def start_serving(start_process):
    async def start_serving(*arguments, **environ):
        process = start_process(*arguments, **environ)
        await wait_until_async(process.is_serving, timeout_s=300)
        return process

    return start_serving


async def push_table(peer, xapp, table):
    message = Message(RmrType.RMRRM_TABLE_DATA, table.encode())
    return (await wait_until_async(lambda: peer.call(xapp.routes, message, 5))).payload


async def wait_for_control(sender, xapp, receiver):
    """Send reports until a control reaches `receiver`, and return it."""
    receiver.received[CONTROL].clear()

    def send_and_check():
        sender.send_to(xapp.rmr, build_report(time.monotonic(), ue_count=140))
        return receiver.received[CONTROL]

    return (await wait_until_async(send_and_check))[0]


async def test_a_seed_routes_controls_policies_and_health_replies(
    start_serving, backend, peer, seed_path
):
    xapp = await start_serving(BEAM_XAPP_RMR_BACKEND=backend, RMR_SEED_RT=seed_path, RMR_RTG_SVC=-1)
    control = await wait_for_control(peer, xapp, peer)
    assert (control.meid, control.sub_id, control.source) == (NODE, 7, str(xapp.rmr))
    assert decode_beams(control.payload)["aoa_deg"] == pytest.approx([10.0] * 140, abs=0.01)

    request = Message(RmrType.RIC_HEALTH_CHECK_REQ, b"?", sub_id=0, xid=b"x" * 32)
    reply = await peer.call(xapp.rmr, request, 20)
    assert reply[:5] == (RmrType.RIC_HEALTH_CHECK_RESP, b"OK\n", 0, "", request.xid)

    peer.send_to(xapp.rmr, build_policy_request("p", {"method": "hold"}))
    [answer] = await wait_until_async(lambda: peer.received[RmrType.A1_POLICY_RESP])
    assert json.loads(answer.payload)["status"] == "OK"


async def test_pushed_tables_are_answered_and_followed_through_a_restart(
    start_serving, backend, peer
):
    xapp = await start_serving(BEAM_XAPP_RMR_BACKEND=backend)
    assert not (await xapp.get_view())["routed"]
    assert await push_table(peer, xapp, peer.build_table()) == b"OK <id-missing> \n\0"
    await wait_for_control(peer, xapp, peer)

    rejection = await push_table(peer, xapp, "newrt|start|t2\nrte|1|127.0.0.1:1\nnewrt|end|2\n")
    assert rejection.startswith(b"ERR t2 missing table records: expected 2 got 1")
    await wait_for_control(peer, xapp, peer)

    e2term = await RmrPeer.start()
    moved = f"meid_map|start|m\nmme_ar|{e2term.name}|{NODE}\nmeid_map|end|1\n"
    assert await push_table(peer, xapp, moved) == b"OK m \n\0"
    await wait_for_control(peer, xapp, e2term)
    await e2term.close()
    e2term = await RmrPeer.start(e2term.name.port)
    await wait_for_control(peer, xapp, e2term)
    await e2term.close()


async def test_a_table_is_requested_from_the_route_manager(start_serving, backend, peer):
    xapp = await start_serving(BEAM_XAPP_RMR_BACKEND=backend, RMR_RTG_SVC=peer.name)
    [request, *_] = await wait_until_async(lambda: peer.received[RmrType.RMRRM_REQ_TABLE])
    assert request.payload.startswith(f"{xapp.rmr} ts=".encode())
    assert (request.sub_id, request.source) == (0, str(xapp.routes))  # where rtmgr sends it


async def test_reports_that_waited_in_the_kernel_are_not_answered(
    start_serving, backend, peer, seed_path
):
    xapp = await start_serving(
        BEAM_XAPP_RMR_BACKEND=backend, RMR_SEED_RT=seed_path, BEAM_XAPP_REPORT_PERIOD_MS=10
    )
    await peer.call(xapp.rmr, Message(RmrType.RIC_HEALTH_CHECK_REQ), 20)
    xapp.popen.send_signal(signal.SIGSTOP)
    os.waitpid(xapp.popen.pid, os.WUNTRACED)  # noqa: ASYNC222
    for n in range(40):
        peer.send_to(xapp.rmr, build_report(n / 100, ue_count=140, period_s=0.01))
    await asyncio.sleep(0.2)  # the reports' lifetime is 0.06 s
    xapp.popen.send_signal(signal.SIGCONT)

    async def get_complete_view():
        view = await xapp.get_view()
        return view["reports"] == 40 and view

    assert (await wait_until_async(get_complete_view))["dropped"] == {"stale": 40}


async def test_a_busy_port_or_a_bad_seed_gives_a_one_line_error(
    start_process, backend, peer, tmp_path
):
    (seed_path := tmp_path / "bad.rt").write_text("newrt|start\nrte|1|nowhere\nnewrt|end\n")
    (recording := tmp_path / "earlier.pcap").write_text("earlier content")
    for environ, message in (
        ({"BEAM_XAPP_RMR_PORT": peer.name.port}, f"cannot listen for RMR on {peer.name}"),
        ({"RMR_SEED_RT": seed_path}, f"{seed_path}: line 2: expected host:port"),
    ):
        process = start_process("--record", recording, BEAM_XAPP_RMR_BACKEND=backend, **environ)
        status, _, errors = await process.wait_for_exit()
        assert (
            status == 1 and errors.startswith(f"beam-xapp: {message}") and errors.count("\n") == 1
        )
    assert recording.read_text() == "earlier content"


async def test_sigterm_cleans_up_and_the_recording_replays(
    start_serving, backend, services, peer, seed_path, tmp_path
):
    (settings := tmp_path / "tuned.json").write_text('{"method": "lr", "paper": {"window": 7}}')
    recording = tmp_path / "run.pcap"
    arguments = ("--settings", settings, "--method", "paper", "--record", recording)
    xapp = await start_serving(
        *arguments, BEAM_XAPP_RMR_BACKEND=backend, RMR_SEED_RT=seed_path, POD_NAME="pod-1"
    )
    await wait_until_async(lambda: services.subscriptions)
    for n in range(30):
        peer.send_to(xapp.rmr, build_report(n / 100, ue_count=3))
    await wait_until_async(lambda: len(peer.received[CONTROL]) == 30)
    xapp.popen.terminate()
    status, output, errors = await xapp.wait_for_exit()
    assert status == 0 and "Traceback" not in errors
    assert not services.subscriptions and services.get_bodies("deregister")

    lines = [json.loads(line) for line in output.splitlines()]
    assert all(line.keys() == {"ts", "crit", "id", "mdc", "msg"} for line in lines)
    assert {(line["id"], line["mdc"]["POD_NAME"]) for line in lines} == {("beam-xapp", "pod-1")}
    assert "ready, with the method paper" in output

    recorded = Recording(io.BytesIO(recording.read_bytes()), "run.pcap")
    replayed = replay_recording(recorded, recorded.settings)
    assert (replayed.recorded_control_count, replayed.difference) == (30, None)


async def test_a_full_log_pipe_blocks_neither_control_nor_the_exit(start_serving, peer, seed_path):
    xapp = await start_serving(RMR_SEED_RT=seed_path)
    for n in range(600):  # each is logged, and together they overfill the pipe
        peer.send_to(xapp.rmr, build_policy_request(f"{n:0200}", {"method": "magic"}))
    await wait_until_async(lambda: len(peer.received[RmrType.A1_POLICY_RESP]) == 600, timeout_s=60)
    await wait_for_control(peer, xapp, peer)
    xapp.popen.terminate()
    assert (await xapp.wait_for_exit())[0] == 0


@pytest.mark.skipif(has_librmr(), reason="librmr_si.so is installed")
async def test_the_native_back_end_names_its_missing_library(start_process):
    status, _, errors = await start_process(BEAM_XAPP_RMR_BACKEND="native").wait_for_exit()
    assert status == 1 and "librmr_si.so" in errors and errors.count("\n") == 1


async def test_an_imported_forecaster_named_in_a_variable_steers(
    start_serving, peer, seed_path, tmp_path
):
    (tmp_path / "constant.py").write_text(
        "class Constant:\n"
        "    def update(self, time_s, aoa_deg, snr_db): pass\n"
        "    def predict(self, time_s): return 33.0, 1.0\n"
    )
    xapp = await start_serving(
        RMR_SEED_RT=seed_path,
        BEAM_XAPP_METHOD="constant:Constant",
        PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]),
    )
    control = await wait_for_control(peer, xapp, peer)
    assert decode_beams(control.payload)["aoa_deg"] == pytest.approx([33.0] * 140)


async def test_a_forecaster_import_failure_gives_a_one_line_error(start_process):
    status, _, errors = await start_process(BEAM_XAPP_METHOD="absent:Class").wait_for_exit()
    assert status == 1 and "absent" in errors and errors.count("\n") == 1
