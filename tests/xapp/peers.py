"""An RMR peer for the xApp, builders of the messages that it sends, and HTTP helpers."""

import ctypes
import json
import random
import socket
from collections import defaultdict

import aiohttp

from tests.reports import create_soundings, encode_beam_indication
from xapp.control.policy import POLICY_TYPE_ID
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Endpoint, Message, RmrType

NODE = "gnb_001_001_00000001"
_PORT_GENERATOR = random.SystemRandom()


def find_free_port():
    """Return a port below the ephemeral range, so that no parallel test is assigned it."""
    while True:
        port = _PORT_GENERATOR.randrange(20_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port


def has_librmr():
    try:
        return bool(ctypes.CDLL("librmr_si.so"))
    except OSError:
        return False


def build_report(time_s=0.0, node=NODE, sub_id=7, ue_count=1, period_s=1.0):
    """The default period gives the report a lifetime longer than a loaded machine's stalls."""
    records = create_soundings(time_s, dict.fromkeys(range(1, ue_count + 1), 10.0))
    return Message(
        RmrType.RIC_INDICATION, encode_beam_indication(records, period_s=period_s), sub_id, node
    )


def build_policy_request(policy_id, policy=None):
    """A `policy` of None requests a deletion."""
    fields = {
        "operation": "DELETE" if policy is None else "CREATE",
        "policy_type_id": str(POLICY_TYPE_ID),
        "policy_instance_id": policy_id,
        "payload": "" if policy is None else json.dumps(policy),
    }
    return Message(RmrType.A1_POLICY_REQ, json.dumps(fields).encode(), POLICY_TYPE_ID)


class RmrPeer(Endpoint):
    """Stores the messages that it receives, by type."""

    def __init__(self, trace_bytes=0):
        super().__init__(
            lambda message, _: self.received[message.mtype].append(message), trace_bytes=trace_bytes
        )
        self.received = defaultdict(list)

    @classmethod
    async def start(cls, port=0, trace_bytes=0):
        peer = cls(trace_bytes)
        await peer.listen(LOOPBACK, port)
        return peer

    def build_table(self):
        """A route table that sends all of an xApp's messages to this peer."""
        return (
            f"newrt|start\nmse|12040|-1|%meid\nrte|20011|{self.name}\nrte|20012|{self.name}\n"
            f"newrt|end\nmeid_map|start\nmme_ar|{self.name}|{NODE}\nmeid_map|end|1\n"
        )


async def fetch_text(port, path, method="GET", **options):
    async with aiohttp.request(method, f"http://{LOOPBACK}:{port}{path}", **options) as response:
        return response.status, await response.text()
