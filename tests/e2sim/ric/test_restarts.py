"""The release M behaviours that the local RIC reproduces, each shown with scripted peers."""

import asyncio
import contextlib
import socket
from collections import Counter

import aiohttp
import pytest

from e2sim.e2ap import messages as m
from e2sim.e2ap.transport import adopt_socket
from tests.e2sim.ric.peers import POLICY_TYPE, SUBSCRIPTIONS, ScriptedNode, receive_item
from tests.waiting import wait_until_async

NAMES = {"appName": "app", "appInstanceName": "one"}


async def list_instances(ric):
    apps = await ric.get_json("/ric/v1/xapps")
    return [instance["name"] for app in apps for instance in app["instances"]]


async def get_routed_ids(ric):
    return list((await ric.get_json("/ric/v1/getdebuginfo"))["Subscriptions"].values())


async def restart_and_wait(ric, service):
    await ric.restart_service(service)
    await asyncio.sleep(0.01)  # the RIC shares this event loop, and its timer is due first


async def test_simultaneous_connections_leave_a_backlog_that_blocks_later_nodes(local_ric):
    ric = await local_ric.start(strict=True)
    nodes = [ScriptedNode(number) for number in range(1, 4)]
    # Blocking calls, so that the RIC, which shares this event loop, cannot run between them.
    sockets = [socket.create_connection(ric.addresses.e2.address) for _ in range(2)]
    for node, sock in zip(nodes, sockets, strict=False):
        node.connection = await adopt_socket(sock, node.pdus.put_nowait, Counter())
        node.send_setup()
    await wait_until_async(lambda: ric.get_json("/v1/nodeb/states"))
    await asyncio.sleep(0.05)
    assert len(await ric.get_json("/v1/nodeb/states")) == 1
    await nodes[2].connect(ric.addresses.e2)
    nodes[2].send_setup()
    for node in nodes[:2]:
        assert isinstance(await node.receive_message(), m.SetupResponse)
    assert nodes[2].pdus.empty()
    for node in nodes:
        node.connection.close()


async def test_the_cleanup_window_starts_when_e2term_returns(local_ric):
    ric = await local_ric.start(strict=True)
    node = await ric.connect_node()
    await ric.restart_service("e2term", down_s=0.1)
    await node.connection.closed.wait()

    async def connect_node():
        with contextlib.suppress(ConnectionRefusedError):
            return await ric.connect_node(send_setup=False)

    node = await wait_until_async(connect_node)
    node.send_setup()
    assert (await node.receive_message()).wait_s == 60


async def test_the_route_of_a_deregistered_xapp_stays(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    rest_id, request = await xapp.subscribe(node)
    await ric.http.delete(f"{SUBSCRIPTIONS}/{rest_id}")
    await ric.http.post("/ric/v1/deregister", json=NAMES)
    node.send(m.DeleteResponse(request))
    await wait_until_async(ric.has_no_subscriptions)
    assert await get_routed_ids(ric) == [[request.instance_id]]


async def test_a_deletions_table_erases_a_route_that_was_created_after_it(local_ric, monkeypatch):
    ric = await local_ric.start(strict=True)
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    rest_id, old_request = await xapp.subscribe(node)
    monkeypatch.setattr("e2sim.ric.rtmgr.TABLE_LATENCY_S", 0.5)
    await ric.http.delete(f"{SUBSCRIPTIONS}/{rest_id}")
    await node.receive_message()
    node.send(m.DeleteResponse(old_request))
    await wait_until_async(ric.has_no_subscriptions)
    _, request = await xapp.subscribe(node, b"\x02")
    await wait_until_async(lambda: node.send_indication(request) and ric.count_dropped("no_route"))


async def test_a_restarted_submgr_needs_a_table_reuses_ids_and_leaves_old_routes(ric):
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    first_id, first_request = await xapp.subscribe(node)
    second_id, second_request = await xapp.subscribe(node, b"\x02")

    async def has_one_subscription():
        return len(await ric.get_json(SUBSCRIPTIONS)) == 1

    async def delete_subscription(rest_id):
        await ric.http.delete(f"{SUBSCRIPTIONS}/{rest_id}")
        node.send(m.DeleteResponse((await node.receive_message()).request))
        await wait_until_async(has_one_subscription)

    await delete_subscription(first_id)
    await restart_and_wait(ric, "submgr")
    await xapp.post_subscription(xapp.build_request(node.name, b"\x03"))
    assert node.pdus.empty()
    await xapp.register()
    assert await node.admit_subscription() == first_request
    await delete_subscription(second_id)
    assert await get_routed_ids(ric) == [[1, second_request.instance_id]]


@pytest.mark.parametrize(("registration_count", "expected"), [(1, ["one", "two"]), (2, ["two"])])
async def test_appmgr_restores_an_xapp_that_registered_an_odd_number_of_times(
    local_ric, registration_count, expected
):
    ric = await local_ric.start(timer_scale=0.02)
    xapp = await ric.start_xapp("one", register=False)
    for _ in range(registration_count):
        await xapp.register()
    await ric.start_xapp("two")
    await restart_and_wait(ric, "appmgr")

    async def is_restored():
        return "two" in await list_instances(ric)

    await wait_until_async(is_restored)
    assert await list_instances(ric) == expected


async def test_a_registration_before_the_restoration_removes_other_xapps_routes(ric):
    node, other = await ric.connect_node(), await ric.start_xapp("other")
    _, request = await other.subscribe(node)
    await restart_and_wait(ric, "appmgr")
    await ric.start_xapp()
    node.send_indication(request)
    await wait_until_async(lambda: ric.count_dropped("no_route"))


async def test_an_unreachable_xapp_makes_other_xapps_subscriptions_fail(local_ric):
    ric = await local_ric.start(strict=True, timer_scale=0.05)
    node, other = await ric.connect_node(), await ric.start_xapp("other")
    unreachable = await ric.start_xapp(register=False)
    await unreachable.control.close()
    await ric.http.post("/ric/v1/register", json=unreachable.build_registration())
    await other.post_subscription(other.build_request(node.name))
    assert (await other.receive_outcome())["ErrorSource"] == "RTMGR"


async def test_a_restarted_mediator_sends_nothing_until_the_next_table(ric):
    xapp = await ric.start_xapp()
    path = f"/A1-P/v2/policytypes/{POLICY_TYPE}"
    body = {"name": "t", "description": "", "policy_type_id": POLICY_TYPE, "create_schema": {}}
    await ric.http.put(path, json=body)
    await restart_and_wait(ric, "a1")
    assert (await ric.http.put(f"{path}/policies/lost", json={})).status == 202
    await xapp.register()
    await ric.http.put(f"{path}/policies/delivered", json={})
    assert b"delivered" in (await receive_item(xapp.messages)).payload


async def test_a_restarted_rtmgr_rebuilds_its_routes(local_ric):
    ric = await local_ric.start(timer_scale=0.2)
    node, xapp = await ric.connect_node(), await ric.start_xapp()
    _, request = await xapp.subscribe(node)
    await restart_and_wait(ric, "rtmgr")
    await wait_until_async(lambda: get_routed_ids(ric))
    assert await get_routed_ids(ric) == [[request.instance_id]]


async def test_after_dbaas_restarts_e2mgr_has_no_record_of_connected_nodes(ric):
    node = await ric.connect_node()
    await ric.restart_service("dbaas")
    assert (await ric.get_json("/v1/nodeb/states"))[0]["connectionStatus"] == "CONNECTED"
    assert (await ric.http.get(f"/v1/nodeb/{node.name}")).status == 404


async def test_a_stopped_service_is_unreachable_and_a_bad_restart_is_rejected(ric):
    await ric.restart_service("e2mgr", down_s=600)
    with pytest.raises(aiohttp.ClientError):
        await ric.http.get("/v1/nodeb/states")
    assert await ric.get_json("/ric/v1/xapps") == []
    for service, status in (("e2mgr", 409), ("unknown", 400)):
        assert (await ric.http.post("/restart", json={"service": service})).status == status
