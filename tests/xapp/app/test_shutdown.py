import asyncio

import pytest

from tests.waiting import wait_until_async
from tests.xapp.peers import NODE
from xapp.app import shutdown
from xapp.net import rest_client

pytestmark = pytest.mark.slow


async def test_deregistration_waits_until_submgr_has_removed_the_route(start_xapp, services):
    services.removes_routes = False
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    stopping = asyncio.create_task(xapp.stop())
    await wait_until_async(lambda: services.get_bodies("unsubscribe"))
    services.requests.clear()
    await wait_until_async(lambda: len(services.get_bodies("list_subscriptions")) > 5)
    assert services.instances
    services.listed.clear()
    await stopping
    assert not services.instances


async def test_a_subscription_that_is_being_set_up_is_deleted_afterwards(start_xapp, services):
    services.outcomes, services.faults["unsubscribe"] = [None], [400] * 3
    xapp = await start_xapp()
    await wait_until_async(lambda: services.subscriptions)
    await xapp.stop()
    assert not services.subscriptions


async def test_a_subscription_known_only_by_its_notification_is_deleted(
    start_xapp, services, monkeypatch
):
    monkeypatch.setattr(rest_client, "REST_TIMEOUT_S", 0.5)
    services.lost_response_count = 1000
    xapp = await start_xapp()
    await wait_until_async(lambda: services.subscriptions)
    await xapp.stop()
    assert not services.subscriptions


async def test_shutdown_times_out_if_the_ric_hangs(start_xapp, services, monkeypatch, caplog):
    monkeypatch.setattr(rest_client, "REST_TIMEOUT_S", 600.0)
    monkeypatch.setattr(shutdown, "STEP_TIMEOUT_S", 0.1)
    monkeypatch.setattr(shutdown, "HANDOVER_DELAY_S", 0.1)
    xapp = await start_xapp(timers={"shutdown_timeout_s": 0.3})
    await wait_until_async(xapp.get_active_nodes)
    services.faults["unsubscribe"], services.faults["deregister"] = ["hang"], ["hang"]
    await xapp.stop()
    assert xapp.subscriptions.get_subscription_ids() == {"rest1": NODE}
    assert "could not deregister within 0.1 s" in caplog.text
