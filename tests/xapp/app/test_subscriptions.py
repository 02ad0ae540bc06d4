"""Subscriptions, against a submgr that reorders, loses and rejects."""

import asyncio

import pytest

from tests.waiting import wait_until_async
from tests.xapp.mock_services import build_function, send_notification
from tests.xapp.peers import NODE, build_report
from xapp.e2.beam.codec import decode_action_definition, decode_event_trigger
from xapp.net import rest_client
from xapp.ric.rmr import Address, Message, RmrType

pytestmark = pytest.mark.slow
FAILURE = {"E2EventInstanceId": 0, "ErrorCause": "timeout"}


def get_periods_ms(services):
    details = (body["SubscriptionDetails"][0] for body in services.subscriptions.values())
    return [decode_event_trigger(bytes(detail["EventTriggers"])) for detail in details]


async def test_the_request_has_submgrs_format(start_xapp, services):
    xapp = await start_xapp(instance="east", report_period_ms=500)
    await wait_until_async(xapp.get_active_nodes)
    [request] = services.get_bodies("subscribe")
    [detail] = request.pop("SubscriptionDetails")
    [action] = detail.pop("ActionToBeSetupList")
    endpoint = {"Host": "127.0.0.1", "HTTPPort": xapp.http_port, "RMRPort": xapp.rmr.port}
    assert request == {"ClientEndpoint": endpoint, "Meid": NODE, "RANFunctionID": 300}
    assert decode_event_trigger(bytes(detail.pop("EventTriggers"))) == 500
    assert decode_action_definition(bytes(action.pop("ActionDefinition"))).owner == "east"
    assert (detail, action) == ({"XappEventInstanceId": 1}, {"ActionID": 1, "ActionType": "report"})


@pytest.mark.parametrize(
    "handler", ["register", "list_xapps", "list_nodes", "get_node", "subscribe", "list_policies"]
)
async def test_each_request_may_fail_hang_or_get_an_invalid_response(
    start_xapp, services, monkeypatch, handler
):
    monkeypatch.setattr(rest_client, "REST_TIMEOUT_S", 0.5)
    monkeypatch.setattr(rest_client, "MAX_RESPONSE_BYTES", 10_000)
    services.faults[handler] = [503, "hang", 302, b"<html>", b"[" * 5000, b" " * 20_000]
    if handler != "register":
        services.faults[handler] += [b"[1]", b'{"gnb": {"ranFunctions": [{"ranFunctionId": "x"}]}}']
    xapp = await start_xapp()
    await wait_until_async(lambda: xapp.get_active_nodes() and not services.faults[handler])
    assert len(services.subscriptions) == 1 and not xapp.list_faults()
    assert xapp.service_failures.total() >= 6


async def test_a_lost_response_creates_no_second_subscription(start_xapp, services, monkeypatch):
    monkeypatch.setattr(rest_client, "REST_TIMEOUT_S", 0.5)
    services.lost_response_count = 1
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    assert list(services.subscriptions) == ["rest1"] and len(services.get_bodies("subscribe")) > 1


async def test_reports_may_precede_the_notification(start_xapp, services, peer):
    services.outcomes = [None]
    xapp = await start_xapp(report_period_ms=1000)
    await wait_until_async(xapp.subscriptions.get_subscription_ids)
    peer.send_to(xapp.rmr, build_report())
    await wait_until_async(lambda: peer.received[RmrType.RIC_CONTROL_REQ])
    assert not xapp.get_active_nodes()
    await send_notification(xapp.http_port, "rest1", {"E2EventInstanceId": 7})
    await wait_until_async(xapp.get_active_nodes)
    assert xapp.subscriptions.get_view()[NODE]["instance_id"] == 7


async def test_submgrs_list_confirms_a_reporting_subscription_without_a_notification(
    start_xapp, services, peer, caplog
):
    services.outcomes = [None]
    xapp = await start_xapp(timers={"slow_notification_s": 0.05})
    await wait_until_async(xapp.subscriptions.get_subscription_ids)
    peer.send_to(xapp.rmr, build_report())
    await wait_until_async(xapp.get_active_nodes)
    assert list(services.subscriptions) == ["rest1"] and "check `http_host`" in caplog.text


async def test_without_a_notification_or_a_report_the_request_is_repeated(
    start_xapp, services, caplog
):
    services.outcomes = [None]
    xapp = await start_xapp(timers={"slow_notification_s": 0.02, "notification_timeout_s": 0.1})
    await wait_until_async(xapp.get_active_nodes)
    assert list(services.subscriptions) == ["rest2"] and "check `http_host`" in caplog.text


async def test_a_new_period_is_confirmed_before_the_old_subscription_is_deleted(
    start_xapp, services, put_policy
):
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    services.requests.clear()
    await put_policy(xapp, "slow", {"report_period_ms": 80})
    await wait_until_async(lambda: get_periods_ms(services) == [80])
    await put_policy(xapp, "slow", None)
    await wait_until_async(lambda: get_periods_ms(services) == [10])
    assert services.get_state_changes() == ["subscribe", "unsubscribe"] * 2


async def test_the_old_subscriptions_reports_do_not_confirm_the_new_one(
    start_xapp, services, peer, put_policy
):
    xapp = await start_xapp(timers={"slow_notification_s": 0.02})
    await wait_until_async(xapp.get_active_nodes)
    services.outcomes = [None]
    await put_policy(xapp, "slow", {"report_period_ms": 80})
    await wait_until_async(
        lambda: peer.send_to(xapp.rmr, build_report()) and len(services.get_bodies("register")) > 3
    )
    assert peer.received[RmrType.RIC_CONTROL_REQ] and not xapp.get_active_nodes()
    await send_notification(xapp.http_port, "rest2", FAILURE)
    await wait_until_async(lambda: list(services.subscriptions) == ["rest3"])
    assert xapp.subscriptions.get_view()[NODE]["instance_id"] == 9


async def test_a_late_failure_ends_an_active_subscription(start_xapp, services):
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    await send_notification(xapp.http_port, "rest1", FAILURE)
    await wait_until_async(lambda: list(services.subscriptions) == ["rest2"])


async def test_a_subscription_that_submgr_no_longer_lists_is_replaced(start_xapp, services, caplog):
    xapp = await start_xapp(
        timers={"min_silence_s": 0.4, "max_silence_s": 600}, report_period_ms=1000
    )
    await wait_until_async(xapp.get_active_nodes)
    services.listed.clear()
    await wait_until_async(lambda: list(services.subscriptions) == ["rest2"])
    assert f"submgr no longer lists the subscription to {NODE}" in caplog.text


async def test_no_subscription_is_requested_while_a_route_removal_is_in_progress(
    start_xapp, services, put_policy
):
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    services.removes_routes = False
    await put_policy(xapp, "period", {"report_period_ms": 80})
    await wait_until_async(lambda: services.get_bodies("unsubscribe"))
    await put_policy(xapp, "period", {"report_period_ms": 90})
    await asyncio.sleep(0.2)
    assert get_periods_ms(services) == [80]
    services.removes_routes = True
    del services.listed["rest1"]
    await wait_until_async(lambda: get_periods_ms(services) == [90])


async def test_a_replacement_waits_until_rtmgr_stops_pushing(
    start_xapp, services, peer, put_policy
):
    xapp = await start_xapp(timers={"table_quiet_s": 600})
    await wait_until_async(xapp.get_active_nodes)
    table = Message(RmrType.RMRRM_TABLE_DATA, peer.build_table().encode())
    assert await peer.call(Address("127.0.0.1", xapp.router.route_port), table, 20)
    await put_policy(xapp, "period", {"report_period_ms": 80})
    await asyncio.sleep(0.2)
    assert get_periods_ms(services) == [10]
    xapp.router.last_push_s -= 600
    await wait_until_async(lambda: get_periods_ms(services) == [80])


async def test_a_silent_subscription_is_logged_and_replaced(start_xapp, services, caplog):
    xapp = await start_xapp(timers={"min_silence_s": 0.1})
    await wait_until_async(lambda: services.get_bodies("unsubscribe"))
    services.nodes[NODE] = [build_function(5)]  # the node reconnected between two polls
    await wait_until_async(
        lambda: [body["RANFunctionID"] for body in services.subscriptions.values()] == [5]
    )
    assert xapp.subscriptions.events["silent"] and f"no report from {NODE}" in caplog.text


async def test_control_continues_while_every_service_is_unreachable(start_xapp, services, peer):
    xapp = await start_xapp(report_period_ms=1000)
    await wait_until_async(xapp.get_active_nodes)
    await services.close()
    await wait_until_async(lambda: xapp.service_failures["e2mgr"] > 2)
    peer.send_to(xapp.rmr, build_report())
    await wait_until_async(lambda: peer.received[RmrType.RIC_CONTROL_REQ])
