"""e2term and e2mgr."""

import asyncio
import json
import os
import struct
import subprocess
import sys

import pytest

from e2sim.e2ap import messages as m
from e2sim.ric import e2term
from tests.e2sim.ric.peers import COMPONENT, SUBSCRIPTIONS, receive_item
from tests.waiting import wait_until_async
from xapp.e2 import e2ap
from xapp.ric.rmr import Address, Message, RmrType


async def is_disconnected(ric, node):
    state = await ric.get_json(f"/v1/nodeb/states/{node.name}")
    return state["connectionStatus"] == "DISCONNECTED"


async def test_setup_is_answered_and_the_node_is_listed(ric):
    node = await ric.connect_node(send_setup=False)
    node.send_setup()
    assert await node.receive_message() == m.SetupResponse(9, ((0, 0), (7, 3)), (COMPONENT,))
    (state,) = await ric.get_json("/v1/nodeb/states")
    assert state["inventoryName"] == "gnb_001_001_00000001"
    info = await ric.get_json("/v1/nodeb/gnb_001_001_00000001")
    assert info["gnb"]["ranFunctions"][1]["ranFunctionId"] == 7
    assert info["gnb"]["ranFunctions"][0] == {
        "ranFunctionDefinition": "AB",
        "ranFunctionOid": "1.2",
    }
    missing = await ric.http.get("/v1/nodeb/other")
    assert (missing.status, (await missing.json())["errorCode"]) == (404, 404)


PARSE_WITH_RNIB = """
import json, sys
from google.protobuf.json_format import ParseDict
from ricxappframe.entities.rnib.nb_identity_pb2 import NbIdentity
from ricxappframe.entities.rnib.nodeb_info_pb2 import NodebInfo
state, info = json.load(sys.stdin)
print(ParseDict(state, NbIdentity()).inventory_name)
print(*(function.ran_function_id for function in ParseDict(info, NodebInfo()).gnb.ran_functions))
"""


@pytest.mark.slow
async def test_responses_parse_as_the_platforms_rnib_entities(ric):
    node = await ric.connect_node()
    responses = [await ric.get_json(f"/v1/nodeb/{path}{node.name}") for path in ("states/", "")]
    result = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-c", PARSE_WITH_RNIB],
        # The entities' generated code is too old for protobuf's compiled back end.
        env=os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
        input=json.dumps(responses),
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines() == [node.name, "0 7"], result.stderr


async def test_a_setup_without_ie_50_is_never_answered(ric, monkeypatch):
    monkeypatch.setattr(e2term, "SETUP_TIMEOUT_S", 0.3)
    node = await ric.connect_node(send_setup=False)
    node.send_setup(components=())
    await wait_until_async(node.connection.closed.is_set)
    assert node.pdus.empty()
    assert await ric.get_json("/v1/nodeb/states") == []


async def test_a_node_that_has_just_disconnected_gets_a_time_to_wait(local_ric):
    ric = await local_ric.start(cleanup_s=60)
    node = await ric.connect_node()
    node.connection.close()
    await wait_until_async(lambda: is_disconnected(ric, node))
    again = await ric.connect_node(send_setup=False)
    again.send_setup()
    assert await again.receive_message() == m.SetupFailure(
        9, ("misc", "control-processing-overload"), 60
    )


async def test_a_second_node_of_one_name_does_not_displace_the_first(ric):
    first, second = await ric.connect_node(), await ric.connect_node(send_setup=False)
    second.send_setup()
    assert isinstance(await second.receive_message(), m.SetupFailure)
    second.connection.close()
    xapp = await ric.start_xapp()
    await xapp.subscribe(first)


async def test_pdus_cross_unchanged_with_the_meid_and_instance_id(ric):
    node, other, xapp = await ric.connect_node(1), await ric.connect_node(2), await ric.start_xapp()
    _, request = await xapp.subscribe(node)
    pdu = node.send_indication(request)
    assert (await receive_item(xapp.messages))[:4] == (12050, pdu, request.instance_id, node.name)
    assert xapp.data.send(Message(RmrType.RIC_CONTROL_REQ, b"control", meid=node.name))
    assert await receive_item(node.pdus) == b"control"
    for cause, mtype in ((None, 12041), (("misc", "unspecified"), 12042)):
        node.connection.send(e2ap.encode_control_outcome(e2ap.ControlOutcome(request, cause=cause)))
        assert (await receive_item(xapp.messages)).mtype == mtype
    assert other.pdus.empty()


async def test_an_indication_has_200_trace_bytes(ric):
    frames = asyncio.Queue()

    async def on_connection(reader, writer):
        frames.put_nowait(await reader.readexactly(330))
        writer.close()

    async with await asyncio.start_server(on_connection, "127.0.0.1", 0) as server:
        node, xapp = await ric.connect_node(), await ric.start_xapp(register=False)
        xapp.data.name = Address(*server.sockets[0].getsockname())
        await xapp.register()
        node.send_indication((await xapp.subscribe(node))[1])
        assert struct.unpack_from(">I", await receive_item(frames), 250) == (200,)


async def test_oversized_and_malformed_pdus_are_counted_and_the_connection_stays(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    _, request = await xapp.subscribe(node)
    for pdu in (b"\x00\x05" + bytes(8191), b"", b"\x00\x05junk", b"\xff" * 40):
        node.connection.send(pdu)
    pdu = node.send_indication(request)
    assert (await receive_item(xapp.messages)).payload == pdu
    for size in (8193, 8192):
        xapp.data.send(Message(RmrType.RIC_CONTROL_REQ, bytes(size), meid=node.name))
    assert len(await receive_item(node.pdus)) == 8192
    assert (await ric.count_dropped("too_large"), await ric.count_dropped("malformed")) == (2, 3)


async def test_a_peer_with_other_framing_is_disconnected(ric):
    reader, writer = await asyncio.open_connection(*ric.addresses.e2.address)
    writer.write(b"POST / HTTP/1.1\r\n\r\n")
    assert await reader.read() == b""
    writer.close()
    assert await ric.count_dropped("malformed") == 1


async def test_connections_past_the_limit_are_closed(ric, monkeypatch):
    monkeypatch.setattr(e2term, "MAX_E2_CONNECTIONS", 1)
    first, second = await ric.connect_node(1), await ric.connect_node(2, send_setup=False)
    await wait_until_async(second.connection.closed.is_set)
    assert not first.connection.closed.is_set()


async def test_a_reset_or_a_disconnect_ends_subscriptions_without_a_notification(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    await xapp.subscribe(node)
    node.send(m.ResetRequest(4, ("misc", "om-intervention")))
    assert await node.receive_message() == m.ResetResponse(4)
    assert await ric.get_json(SUBSCRIPTIONS) == []
    await xapp.subscribe(node)
    node.connection.close()
    await wait_until_async(lambda: is_disconnected(ric, node))
    assert await ric.get_json(SUBSCRIPTIONS) == []
    assert xapp.notifications.empty()
