import asyncio
import json

import pytest

from tests.e2sim.ric.peers import POLICY_TYPE, receive_item
from tests.waiting import wait_until_async
from xapp.ric.rmr import Message, RmrType

TYPE = f"/A1-P/v2/policytypes/{POLICY_TYPE}"
POLICY = f"{TYPE}/policies/p"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


async def put_type(ric, schema=SCHEMA, type_id=POLICY_TYPE):
    body = {"name": "t", "description": "", "policy_type_id": type_id, "create_schema": schema}
    return (await ric.http.put(TYPE, json=body)).status


async def receive_request(xapp):
    message = await receive_item(xapp.messages)
    assert (message.mtype, message.sub_id) == (20010, POLICY_TYPE)
    body = json.loads(message.payload)
    assert (body["policy_type_id"], body["policy_instance_id"]) == (str(POLICY_TYPE), "p")
    return body["operation"], body["payload"]


def send_json(xapp, mtype, **body):
    assert xapp.data.send(Message(mtype, json.dumps(body).encode()))


async def is_enforced(ric):
    return await ric.get_json(f"{POLICY}/status") == {"enforceStatus": "ENFORCED"}


async def test_a_policy_is_created_answered_replayed_updated_and_deleted(ric):
    xapp = await ric.start_xapp()
    assert await put_type(ric) == 201
    assert (await ric.http.put(POLICY, json={"n": 1})).status == 202
    assert await receive_request(xapp) == ("CREATE", '{"n":1}')
    answer = {"policy_instance_id": "p", "handler_id": "one", "status": "OK"}
    send_json(xapp, RmrType.A1_POLICY_RESP, policy_type_id=str(POLICY_TYPE), **answer)
    await wait_until_async(lambda: ric.count_dropped("malformed"))
    assert not await is_enforced(ric)
    send_json(xapp, RmrType.A1_POLICY_RESP, policy_type_id=POLICY_TYPE, **answer)
    await wait_until_async(lambda: is_enforced(ric))
    send_json(xapp, RmrType.A1_POLICY_QUERY, policy_type_id=POLICY_TYPE)
    assert await receive_request(xapp) == ("CREATE", '{"n":1}')
    await ric.http.put(POLICY, json={"n": 2})
    assert await receive_request(xapp) == ("UPDATE", '{"n":2}')
    assert (await ric.get_json(f"{TYPE}/policies"), await ric.get_json(POLICY)) == (["p"], {"n": 2})
    assert (await ric.http.delete(TYPE)).status == 400
    assert (await ric.http.delete(POLICY)).status == 202
    assert await receive_request(xapp) == ("DELETE", "")
    assert (await ric.http.delete(TYPE)).status == 204
    assert await ric.get_json("/A1-P/v2/policytypes") == []


async def test_refusals_have_the_codes_of_the_mediators_source(ric):
    assert (await ric.http.put(POLICY, json={})).status == 503
    assert (await ric.http.get(TYPE)).status == 404
    assert (await ric.http.get("/A1-P/v2/policytypes/0")).status == 422
    assert (await ric.http.put(TYPE, json={"name": "t"})).status == 422
    assert (await ric.http.put(TYPE, json={"name": 5})).status == 400
    assert [await put_type(ric, type_id=5), await put_type(ric), await put_type(ric)] == [
        400,
        201,
        400,
    ]
    assert (await ric.http.put(POLICY, json={"n": "one"})).status == 400
    assert (await ric.http.get(f"{POLICY}/status")).status == 404
    assert (await ric.http.delete(POLICY)).status == 503


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"type": 5}, {"pattern": "("}])
async def test_a_broken_schema_refuses_its_policies(ric, schema):
    await put_type(ric, schema)
    assert (await ric.http.put(POLICY, json="text")).status == 400


async def test_a_type_with_a_backquote_is_refused(ric):
    assert await put_type(ric, {"description": "Overrides `method`."}) == 400


async def test_a_schema_fetches_nothing(ric):
    connections = []
    async with await asyncio.start_server(
        lambda *s: connections.append(s), "127.0.0.1", 0
    ) as server:
        await put_type(ric, {"$ref": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/s"})
        assert (await ric.http.put(POLICY, json={})).status == 400
    assert not connections


async def test_a_policy_reaches_only_one_of_two_xapps(ric):
    one, two = await ric.start_xapp("one"), await ric.start_xapp("two")
    await put_type(ric)
    await ric.http.put(POLICY, json={})
    await ric.http.delete(POLICY)
    await wait_until_async(lambda: one.messages.qsize() + two.messages.qsize() >= 2)
    assert sorted([one.messages.qsize(), two.messages.qsize()]) == [0, 2]
