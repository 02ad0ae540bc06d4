"""appmgr, rtmgr and submgr."""

import asyncio
import json

import pytest

from e2sim.e2ap import messages as m
from e2sim.ric.rtmgr import PUSH_TIMEOUT_S, RouteManager
from tests.e2sim.ric.peers import POLICY_TYPE, SUBSCRIPTIONS, receive_item
from tests.waiting import wait_until_async
from xapp.ric.rmr import Message, RmrType


async def test_registration_triggers_a_table_push_that_follows_the_nodes(ric):
    xapp = await ric.start_xapp()
    assert (xapp.tables[0].mtype, xapp.tables[0].is_call) == (20, True)
    node = await ric.connect_node()
    await wait_until_async(
        lambda: xapp.data.routes.resolve_targets(12040, -1, node.name) == [ric.addresses.rmr]
    )
    (app,) = await ric.get_json("/ric/v1/xapps")
    assert app["instances"][0]["txMessages"] == ["RIC_CONTROL_REQ"]
    names = {"appName": "app", "appInstanceName": "one"}
    statuses = [(await ric.http.post("/ric/v1/deregister", json=names)).status for _ in range(2)]
    assert statuses == [204, 400]


async def test_a_registration_just_after_the_last_failed_push_triggers_another(ric, monkeypatch):
    monkeypatch.setattr("e2sim.ric.rtmgr.PUSH_ATTEMPTS", 1)
    monkeypatch.setattr("e2sim.ric.rtmgr.PUSH_RETRY_S", 600.0)
    xapp = await ric.start_xapp(register=False)
    with monkeypatch.context() as patch:
        patch.setattr(xapp.data.routes, "feed", lambda _: [])
        await ric.http.post("/ric/v1/register", json=xapp.build_registration())
        await wait_until_async(lambda: xapp.tables)
        await asyncio.sleep(2 * PUSH_TIMEOUT_S)
    await xapp.register()


async def test_an_xapp_that_lists_no_message_gets_no_route(ric):
    xapp = await ric.start_xapp(register=False)
    ports = [{"name": "rmrroute", "port": xapp.control.name.port}, {"policies": [POLICY_TYPE]}]
    body = xapp.build_registration() | {"config": json.dumps({"messaging": {"ports": ports}})}
    await ric.http.post("/ric/v1/register", json=body)
    [table, *_] = await wait_until_async(lambda: xapp.tables)
    assert b"mse|20010|" not in table.payload


async def test_the_table_can_be_requested(ric):
    xapp = await ric.start_xapp(register=False)
    xapp.control.send_to(ric.addresses.rmr, Message(RmrType.RMRRM_REQ_TABLE))
    await wait_until_async(
        lambda: xapp.data.routes.resolve_targets(20012, -1, "") == [ric.addresses.rmr]
    )


@pytest.mark.parametrize(
    "change",
    [{"config": {}}, {"config": "{"}, {"rmrEndpoint": "nowhere"}, {"appInstanceName": None}],
)
async def test_a_bad_registration_is_refused(ric, change):
    body = (await ric.start_xapp(register=False)).build_registration() | change
    assert (await ric.http.post("/ric/v1/register", json=body)).status == 400


@pytest.mark.parametrize("path", ["/ric/v1/register", "/ric/v1/deregister"])
async def test_a_missing_name_is_unprocessable(ric, path):
    assert (await ric.http.post(path, json={"appName": "app"})).status == 422


async def test_a_ric_on_loopback_rejects_other_hosts(ric, monkeypatch):
    notifications = []
    monkeypatch.setattr(
        RouteManager, "on_xapps_changed", notifications.append
    )  # so none is contacted
    body = (await ric.start_xapp(register=False)).build_registration() | {
        "rmrEndpoint": "xapp.invalid:4560"
    }
    assert (await ric.http.post("/ric/v1/register", json=body)).status == 400
    assert not notifications


async def test_the_node_gets_the_bytes_under_requestor_123(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    rest_id = await xapp.post_subscription(xapp.build_request(node.name, b"\xff\x00"))
    message = await node.receive_message()
    assert message.request == (123, 1, 7)
    assert (message.event_trigger, message.actions) == (
        b"\x08\x01",
        ((1, "report", b"\xff\x00", None),),
    )
    assert (await ric.http.delete(f"{SUBSCRIPTIONS}/{rest_id}")).status == 400
    node.send_indication(message.request)
    assert (await receive_item(xapp.messages)).sub_id == 1  # before any notification
    node.send(m.SubscriptionResponse(message.request, (1,)))
    assert await receive_item(xapp.notifications) == {
        "SubscriptionId": rest_id,
        "SubscriptionInstances": [
            {
                "XappEventInstanceId": 5,
                "E2EventInstanceId": 1,
                "ErrorCause": " ",
                "ErrorSource": "E2Node",
            }
        ],
    }
    assert (await ric.http.delete(f"{SUBSCRIPTIONS}/{rest_id}")).status == 204
    assert await node.receive_message() == m.DeleteRequest(message.request)
    assert len(await ric.get_json(SUBSCRIPTIONS)) == 1, "listed until the node has responded"
    node.send(m.DeleteResponse(message.request))
    await wait_until_async(ric.has_no_subscriptions)
    assert (await ric.http.delete(f"{SUBSCRIPTIONS}/{rest_id}")).status == 204


async def test_requests_that_submgr_refuses(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    good = xapp.build_request(node.name)
    for body, status in [
        (xapp.build_request("gnb_other"), 503),
        (good | {"SubscriptionId": "unknown"}, 404),
        (xapp.build_request(node.name, bytes(1025)), 400),
        (good | {"RANFunctionID": "7"}, 400),
        (good | {"E2SubscriptionDirectives": {"RMRRoutingNeeded": True}}, 400),
        ({"client_endpoint": good["ClientEndpoint"], "meid": node.name}, 422),
        (good | {"RANFunctionID": 4096}, 422),
    ]:
        assert (await ric.http.post(SUBSCRIPTIONS, json=body)).status == status
    assert node.pdus.empty()


async def test_an_xapp_must_register_before_it_subscribes(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp(register=False)
    await xapp.post_subscription(xapp.build_request(node.name))
    outcome = await xapp.receive_outcome()
    assert (outcome["E2EventInstanceId"], outcome["ErrorSource"]) == (0, "RTMGR")
    assert node.pdus.empty()
    await xapp.register()
    await xapp.subscribe(node)


async def test_a_node_that_refuses_or_stays_silent_gives_instance_0(local_ric):
    ric = await local_ric.start(timer_scale=0.5)
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    await xapp.post_subscription(xapp.build_request(node.name))
    refusal = ("ricRequest", "action-not-supported")
    node.send(m.SubscriptionFailure((await node.receive_message()).request, refusal))
    outcome = await xapp.receive_outcome()
    assert (outcome["E2EventInstanceId"], outcome["ErrorSource"]) == (0, "E2Node")
    assert outcome["ErrorCause"].endswith("(Cause:1, Value 1)")
    directives = {"E2TimeoutTimerValue": 1, "RMRRoutingNeeded": True}
    await xapp.post_subscription(
        xapp.build_request(node.name) | {"E2SubscriptionDirectives": directives}
    )
    first, second, deletion = [await node.receive_message() for _ in range(3)]
    assert (second, deletion) == (first, m.DeleteRequest(first.request))
    node.send(m.DeleteResponse(first.request))
    assert (await xapp.receive_outcome())["TimeoutType"] == "E2-Timeout"
    assert await ric.get_json(SUBSCRIPTIONS) == []


async def test_directives_without_routing_deliver_no_indication(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    body = xapp.build_request(node.name) | {"E2SubscriptionDirectives": {"E2TimeoutTimerValue": 10}}
    node.send_indication(
        (await asyncio.gather(xapp.post_subscription(body), node.admit_subscription()))[1]
    )
    await wait_until_async(lambda: ric.count_dropped("no_route"))
    assert xapp.messages.empty()


async def test_an_identical_request_maps_to_the_same_subscription(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    rest_id, request = await xapp.subscribe(node)
    assert await xapp.post_subscription(xapp.build_request(node.name)) == rest_id
    assert (await xapp.receive_outcome())["E2EventInstanceId"] == request.instance_id
    assert node.pdus.empty()


async def test_merged_subscribers_take_the_reports_from_each_other(local_ric):
    ric = await local_ric.start(push_period_s=0.05)
    node, one, two = (
        await ric.connect_node(),
        await ric.start_xapp("one"),
        await ric.start_xapp("two"),
    )
    first_id, request = await one.subscribe(node)
    await two.post_subscription(two.build_request(node.name))
    assert (await two.receive_outcome())["E2EventInstanceId"] == request.instance_id
    (listed,) = await ric.get_json(SUBSCRIPTIONS)
    assert listed["ClientEndpoint"] == [str(one.data.name), str(two.data.name)]
    sent = []
    await wait_until_async(
        lambda: (
            sent.append(node.send_indication(request))
            or (one.messages.qsize() * two.messages.qsize())
        )
    )
    await wait_until_async(lambda: one.messages.qsize() + two.messages.qsize() == len(sent))
    await ric.http.delete(f"{SUBSCRIPTIONS}/{first_id}")
    assert (await ric.get_json(SUBSCRIPTIONS))[0]["ClientEndpoint"] == [str(two.data.name)]
    assert node.pdus.empty()


async def test_different_definitions_are_not_merged(ric):
    node, one, two = (
        await ric.connect_node(),
        await ric.start_xapp("one"),
        await ric.start_xapp("two"),
    )
    requests = [(await xapp.subscribe(node, xapp.name.encode()))[1] for xapp in (one, two)]
    for xapp, request in zip((one, two), requests, strict=True):
        pdu = node.send_indication(request)
        assert (await receive_item(xapp.messages)).payload == pdu
