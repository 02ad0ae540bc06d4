"""Input far past a stated limit is refused, and a real process uses little memory to refuse it."""

import contextlib
import gzip
import itertools
import json
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from e2sim.analysis.bench.feeder import encode_e2term_frame
from e2sim.demo.launch import build_child_command, build_child_environment
from tests.reports import create_soundings, encode_beam_indication
from tests.system.faults.process_metrics import MIB, read_resident_bytes
from tests.system.faults.standalone_xapp import (
    connect_loopback,
    send_rmr_call,
    start_standalone_xapp,
)
from tests.waiting import wait_until
from xapp.control.policy import POLICY_TYPE_ID
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import RmrType
from xapp.ric.rmr.connection import MAX_CONNECTIONS
from xapp.ric.submgr import NOTIFICATION_PATH

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")

GIB = 1 << 30
MAX_UES = 1024
XAPP_GROWTH_MIB = 48
COMMAND_PEAK_MIB = 400
POST = f"POST {NOTIFICATION_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def read_peak_bytes(popen):
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{popen.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


@pytest.fixture(scope="module")
def _xapp():
    with start_standalone_xapp(["node"], BEAM_XAPP_MAX_UES=str(MAX_UES)) as xapp:
        yield xapp


@pytest.fixture
def xapp(_xapp, request):
    """After the test it must be healthy, and its peak of memory low."""
    Path(f"/proc/{_xapp.process.pid}/clear_refs").write_text("5")  # resets VmHWM
    held, start_s = read_resident_bytes(_xapp.process), time.monotonic()
    _xapp.allowed_mib = XAPP_GROWTH_MIB
    yield _xapp
    assert _xapp.is_healthy()
    grown_mib = (read_peak_bytes(_xapp.process) - held) / MIB
    print(f"\n{request.node.name}: {grown_mib:+.1f} MiB, {time.monotonic() - start_s:.2f} s")
    assert grown_mib < _xapp.allowed_mib


def send_repeatedly(sock, head, chunk, total=GIB):
    """Send `head`, then `chunk` up to `total` bytes. True if the peer disconnects first."""
    try:
        sock.sendall(head)
        for _ in range(total // len(chunk)):
            sock.sendall(chunk)
    except ConnectionError:
        return True
    return False


def wait_for_metric(xapp, metric, count=1):
    wait_until(lambda: xapp.read_metrics()[metric] >= count, 60)


@pytest.mark.parametrize("port", ["rmr_port", "route_port"])
def test_oversized_frame_closes_the_connection(xapp, port):
    with connect_loopback(getattr(xapp, port)) as sock:
        assert send_repeatedly(sock, b"\xff" * 8 + b"$", bytes(MIB))


def test_oversized_pdus_are_dropped(xapp):
    for _ in range(200):
        xapp.send(encode_e2term_frame(RmrType.RIC_INDICATION, bytes(MIB - 1000), "node"))
    wait_for_metric(xapp, "dropped_reports:malformed", 200)


def test_connections_with_partial_frames_are_limited(xapp):
    xapp.allowed_mib += MAX_CONNECTIONS
    most = encode_e2term_frame(RmrType.RIC_INDICATION, bytes(MIB - 1000), "node")[:-1]
    with contextlib.ExitStack() as stack:
        for _ in range(3 * MAX_CONNECTIONS):
            send_repeatedly(stack.enter_context(connect_loopback(xapp.route_port)), most, b"x", 0)
        wait_for_metric(xapp, "rmr_faults:too_many_connections", 2 * MAX_CONNECTIONS)
        assert xapp.push_routes()


def test_oversized_route_table_is_refused(xapp):
    routes = (f"mse|1|{number}|{LOOPBACK}:{xapp.answer_port}\n" for number in itertools.count())
    with connect_loopback(xapp.route_port) as sock:
        sock.sendall(encode_e2term_frame(RmrType.RMRRM_TABLE_DATA, b"newrt|start\n", ""))
        for _ in range(50):
            lines = "".join(itertools.islice(routes, 10_000)).encode()
            sock.sendall(encode_e2term_frame(RmrType.RMRRM_TABLE_DATA, lines, ""))
        sock.sendall(encode_e2term_frame(RmrType.RMRRM_TABLE_DATA, b"newrt|end\n", ""))
        assert b"ERR <id-missing> more than 16384 entries" in sock.recv(MIB)


def test_message_with_many_tables_leaves_routing_usable(xapp):
    tables = b"meid_map|start\nmeid_map|end\n" * 30_000
    assert send_rmr_call(xapp.route_port, RmrType.RMRRM_TABLE_DATA, tables).startswith(b"OK")
    assert xapp.push_routes()


@pytest.mark.parametrize(
    ("head", "chunk", "status"),
    [
        (f"Content-Length: {GIB}\r\n\r\n", b" " * 4096, b"413"),
        ("Transfer-Encoding: chunked\r\n\r\n", b"1000\r\n" + b" " * 4096 + b"\r\n", b"413"),
        ("Content-Length: 200000\r\n\r\n", b"[" * 200_000, b"400"),
        ("Long: ", b"x" * 4096, b"400"),
        ("", b"More: headers\r\n" * 256, b"400"),
    ],
    ids=["long body", "endless body", "nesting", "long header", "endless headers"],
)
def test_oversized_http_request_is_refused(xapp, head, chunk, status):
    with connect_loopback(xapp.http_port) as sock:
        send_repeatedly(
            sock, (POST + head).encode(), chunk, len(chunk) if b"[" in chunk else 128 * MIB
        )
        with contextlib.suppress(ConnectionResetError):  # a reset may overtake the answer
            assert sock.recv(12)[-3:] == status


def test_unbounded_rest_response_is_aborted(xapp):
    with socket.create_server((LOOPBACK, xapp.ric.http)) as e2mgr:
        e2mgr.settimeout(60)
        with e2mgr.accept()[0] as sock:
            sock.recv(MIB)
            assert send_repeatedly(sock, b"HTTP/1.1 200 OK\r\n\r\n[", b"{}," * 100_000)


def test_policy_size_depth_and_count_are_limited(xapp):
    payloads = [" " * 900_000 + "{}", "[" * 60_000] * 50 + ["{}"] * 1000
    for number, payload in enumerate(payloads):
        request = {
            "operation": "CREATE",
            "policy_type_id": str(POLICY_TYPE_ID),
            "policy_instance_id": str(number),
            "payload": payload,
        }
        xapp.send(encode_e2term_frame(RmrType.A1_POLICY_REQ, json.dumps(request).encode(), ""))
    wait_for_metric(xapp, "policy_requests", len(payloads))
    assert xapp.read_metrics()["policies"] == xapp.read_metrics()["policy_requests:ok"] == 256


def test_ue_and_node_counts_are_limited(xapp):
    for start in range(0, 100 * MAX_UES, 128):
        pdu = encode_beam_indication(
            create_soundings(0, dict.fromkeys(range(start, start + 128), 5)), period_s=2
        )
        xapp.send(encode_e2term_frame(RmrType.RIC_INDICATION, pdu, "node"))
        for unknown_node in range(start, start + 32):
            xapp.send(encode_e2term_frame(RmrType.RIC_INDICATION, pdu, f"node_{unknown_node}"))
    wait_for_metric(xapp, "dropped_reports:not_served", 25 * MAX_UES)
    wait_for_metric(xapp, "soundings:ue_limit")
    assert xapp.read_metrics()["ues"] <= MAX_UES


def write_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(8 * GIB)


def write_gzip_bomb(path):
    path.write_bytes(gzip.compress(bytes(16 * MIB)) * 512)


def make_nested_writer(before, level, after=""):
    return lambda path: path.write_text(before + level * 100_000 + after)


def write_oversized_pcap(path):
    """A pcap whose first packet claims four gigabytes."""
    write_sparse_file(path)
    with path.open("r+b") as file:
        file.write(struct.pack("<IHH8xII8xII", 0xA1B2C3D4, 2, 4, 65535, 101, 2**32 - 1, 2**32 - 1))


PREDICT = "xapp predict --horizon-ms 10"
EVALUATE = "e2sim evaluate --out out"


FILES = [
    (PREDICT, "large.csv", write_sparse_file, "limit"),
    (PREDICT, "inflating.csv.gz", write_gzip_bomb, "limit"),
    (f"{PREDICT} good.csv --settings", "inflating.json", write_gzip_bomb, "limit"),
    (
        f"{PREDICT} good.csv --settings",
        "deep.json",
        make_nested_writer('{"a":', "["),
        "recursion limit",
    ),
    ("xapp replay", "long.pcap", write_oversized_pcap, "not a pcap"),
    (EVALUATE, "large.toml", write_sparse_file, "limit"),
    (EVALUATE, "deep.toml", make_nested_writer("seed = ", "["), "deep.toml"),
    (EVALUATE, "dotted.toml", make_nested_writer("", "a.", "a = 1"), "16 dotted parts"),
    (EVALUATE, "inline.toml", make_nested_writer("x = {", "'a' . ", "a = 1}"), "16 dotted parts"),
    (EVALUATE, "crowd.toml", lambda p: p.write_text("[[users]]\ncount=4096\n" * 9000), "4096"),
    ("e2sim estimate --out out", "large.npz", write_sparse_file, "large.npz"),
]


@pytest.mark.parametrize(("command", "name", "write", "cause"), FILES, ids=[f[1] for f in FILES])
def test_oversized_file_is_refused_in_bounded_memory(tmp_path, command, name, write, cause):
    write(tmp_path / name)
    (tmp_path / "good.csv").write_text("time_s,ue,aoa_deg\n0,a,1\n")
    peak, start_s = 0, time.monotonic()
    with (tmp_path / "log").open("w") as log:
        arguments = build_child_command(*command.split(), name)
        popen = subprocess.Popen(arguments, cwd=tmp_path, env=build_child_environment(), stderr=log)
    try:
        while popen.poll() is None:
            peak = max(peak, read_peak_bytes(popen))
            assert peak < COMMAND_PEAK_MIB * MIB
            time.sleep(0.005)
    finally:
        popen.kill()
        popen.wait()
        (tmp_path / name).unlink()
    print(f"\n{name}: peak {peak / MIB:.0f} MiB, {time.monotonic() - start_s:.1f} s")
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert popen.returncode == 1
    assert cause in line.replace("4,096", "4096")
    assert not (tmp_path / "out").exists()
