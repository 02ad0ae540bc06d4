"""e2term's end of the RMR socket, cheap enough to load an xApp process from one other core."""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from e2sim.analysis.bench import workload
from e2sim.demo.launch import build_child_command, build_child_environment, reserve_ports
from xapp.e2 import e2ap
from xapp.errors import InputError
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import FrameReader, Message, RmrType, encode_frame

REQUEST = e2ap.Request(123, 1, 1)
_START_TIMEOUT_S = 240.0  # a first run compiles
_TRACE_BYTES = 200  # as e2term sends
_NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def encode_e2term_frame(mtype: RmrType, pdu: bytes, node: str) -> bytes:
    return encode_frame(Message(mtype, pdu, REQUEST.instance_id, node), b"e2term:1", _TRACE_BYTES)


def generate_sounding_frames(node: str, ue_count: int) -> Iterator[list[bytes]]:
    """For each sounding of a node, its indications of up to 128 UEs, as RMR frames."""
    for step, records in enumerate(workload.generate_soundings(ue_count)):
        pdus = workload.encode_indications(records, REQUEST, step)
        yield [encode_e2term_frame(RmrType.RIC_INDICATION, pdu, node) for pdu in pdus]


def encode_acknowledgement(control: Message) -> bytes:
    call_id = e2ap.decode_control_request(control.payload).call_process_id
    pdu = e2ap.encode_control_outcome(e2ap.ControlOutcome(REQUEST, call_id))
    return encode_e2term_frame(RmrType.RIC_CONTROL_ACK, pdu, control.meid)


class Feeder:
    """Starts a process, sends RMR frames to it, and receives the messages that it routes back."""

    process: subprocess.Popen[bytes]

    def __init__(self, stack: ExitStack) -> None:
        self.rmr_port, self.http_port = reserve_ports(stack, 2)
        self._stack = stack
        self._listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        self.answer_port: int = self._listener.getsockname()[1]
        self._answers: socket.socket | None = None
        self._reader = FrameReader(Counter())
        self._buffer = memoryview(bytearray(1 << 18))

    def start(self, command: Sequence[str], environment: dict[str, str]) -> None:
        self.process = self._stack.enter_context(
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
        )
        self._stack.callback(self.process.kill)
        for _ in self.poll_startup():
            try:
                connection = socket.create_connection((LOOPBACK, self.rmr_port), _START_TIMEOUT_S)
            except ConnectionRefusedError:
                continue
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.send = self._stack.enter_context(connection).sendall
            return

    def poll_startup(self) -> Iterator[None]:
        """Yield every 50 ms, and raise if the process exits or `_START_TIMEOUT_S` passes."""
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline_s:
            yield
            time.sleep(0.05)
        raise InputError(f"benchmarked process exited or was not ready in {_START_TIMEOUT_S:g} s")

    def receive(self, timeout_s: float) -> list[Message]:
        """The messages of one read, or an empty list after `timeout_s`."""
        try:
            if self._answers is None:
                self._listener.settimeout(timeout_s)
                self._answers = self._stack.enter_context(self._listener.accept()[0])
            if self._answers.gettimeout() != timeout_s:
                self._answers.settimeout(timeout_s)
            messages: list[Message] = []
            while not messages and (size := self._answers.recv_into(self._buffer)):
                messages = self._reader.feed(self._buffer[:size].tobytes())
        except TimeoutError, BlockingIOError:
            return []
        return messages

    def fetch_view(self) -> Any:
        """The xApp's JSON view."""
        with _NO_PROXY_OPENER.open(
            f"http://{LOOPBACK}:{self.http_port}/ric/v1/view", timeout=30
        ) as response:
            return json.load(response)


@contextmanager
def start_echo() -> Iterator[Feeder]:
    with ExitStack() as stack:
        feeder = Feeder(stack)
        ports = str(feeder.rmr_port), str(feeder.answer_port)
        feeder.start(
            [sys.executable, "-m", f"{__package__}.echo", *ports], build_child_environment()
        )
        yield feeder


@contextmanager
def start_xapp(nodes: Sequence[str]) -> Iterator[Feeder]:
    """`beam-xapp run` with static routes and no RIC, ready to serve these nodes."""
    with ExitStack() as stack:
        feeder = Feeder(stack)
        route_table_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "routes")
        route = f"rte|{RmrType.RIC_CONTROL_REQ:d}|{LOOPBACK}:{feeder.answer_port}"
        route_table_path.write_text(f"newrt|start\n{route}\nnewrt|end\n")
        settings = {
            "BEAM_XAPP_NODES": ",".join(nodes),
            "BEAM_XAPP_REGISTRATION": "false",
            "BEAM_XAPP_RIC_URL": f"http://{LOOPBACK}:{reserve_ports(stack, 1)[0]}",
            "BEAM_XAPP_HTTP_PORT": str(feeder.http_port),
            "BEAM_XAPP_RMR_PORT": str(feeder.rmr_port),
            "BEAM_XAPP_ROUTE_PORT": "0",
            "RMR_RTG_SVC": "-1",
            "RMR_SEED_RT": str(route_table_path),
        }
        feeder.start(build_child_command("xapp", "run"), build_child_environment() | settings)
        for _ in feeder.poll_startup():
            try:
                view = feeder.fetch_view()
            except OSError:
                continue
            if view["ready"] and set(nodes) <= set(view["nodes"]):
                break
        yield feeder
