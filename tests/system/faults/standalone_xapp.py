"""An xApp process with no RIC. The test acts as e2term and rtmgr."""

import socket
from collections import Counter
from contextlib import ExitStack, contextmanager

from e2sim.analysis.bench.feeder import Feeder
from e2sim.demo.launch import RicPorts, build_child_command, reserve_ports
from tests.system.faults import process_metrics
from tests.system.harness import send_http_request
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import FrameReader, Message, RmrType, encode_frame


def connect_loopback(port):
    return socket.create_connection((LOOPBACK, port), 60)


def send_rmr_call(port, mtype, payload=b""):
    """The payload of the first answer to an RMR call."""
    reader = FrameReader(Counter())
    with connect_loopback(port) as sock:
        sock.sendall(encode_frame(Message(mtype, payload, call_id=2, is_call=True), b"test:1"))
        while data := sock.recv(1 << 16):
            if answers := reader.feed(data):
                return answers[0].payload
    return None


class StandaloneXapp(Feeder):
    def __init__(self, stack):
        super().__init__(stack)
        (self.route_port,) = reserve_ports(stack, 1)
        self.ric = RicPorts.reserve(stack)
        self.url = f"http://{LOOPBACK}:{self.http_port}"

    def push_routes(self):
        """Whether the xApp accepted a table that sends its controls here."""
        route = f"rte|{RmrType.RIC_CONTROL_REQ:d}|{LOOPBACK}:{self.answer_port}"
        table = f"newrt|start\n{route}\nnewrt|end\n".encode()
        return send_rmr_call(self.route_port, RmrType.RMRRM_TABLE_DATA, table).startswith(b"OK")

    def is_healthy(self):
        probes = [
            send_http_request("GET", f"{self.url}/ric/v1/health/{name}")[0]
            for name in ("alive", "ready")
        ]
        return (
            probes == [200, 200]
            and send_rmr_call(self.rmr_port, RmrType.RIC_HEALTH_CHECK_REQ) == b"OK\n"
        )

    def read_metrics(self):
        return process_metrics.read_metrics(self.url)

    def reset_control_connection(self):
        """Close the connection that carries controls, and accept the next one."""
        self._answers.close()
        self._answers, self._reader = None, FrameReader(Counter())


@contextmanager
def start_standalone_xapp(nodes, **variables):
    with ExitStack() as stack:
        xapp = StandaloneXapp(stack)
        settings = {
            "BEAM_XAPP_NODES": ",".join(nodes),
            "BEAM_XAPP_REGISTRATION": "false",
            "BEAM_XAPP_HTTP_PORT": str(xapp.http_port),
            "BEAM_XAPP_RMR_PORT": str(xapp.rmr_port),
            "BEAM_XAPP_ROUTE_PORT": str(xapp.route_port),
            **variables,
        }
        xapp.start(build_child_command("xapp", "run"), xapp.ric.build_xapp_environment() | settings)
        for _ in xapp.poll_startup():
            if xapp.read_metrics()["nodes"] == len(nodes):
                break
        assert xapp.push_routes()
        yield xapp
