import json
import time
from collections import Counter

import pytest

from tests.waiting import wait_until_async
from tests.xapp.mock_services import build_function
from tests.xapp.peers import NODE, build_report, fetch_text
from xapp.net.rest_client import RestClient
from xapp.ric.appmgr import AppmgrClient
from xapp.ric.descriptor import Descriptor
from xapp.ric.identity import InstanceIdentity
from xapp.ric.rmr import Address

pytestmark = pytest.mark.slow


async def test_the_request_has_appmgrs_format_and_the_config_is_served(start_xapp, services):
    xapp = await start_xapp(instance="east")
    await wait_until_async(xapp.get_active_nodes)
    [request] = services.get_bodies("register")
    _, served = await fetch_text(xapp.http_port, request.pop("configPath"))
    assert [entry["config"] for entry in json.loads(served)] == [request["config"]]
    await xapp.stop()
    assert services.get_state_changes() == ["register", "subscribe", "unsubscribe", "deregister"]
    config = json.loads(request.pop("config"))
    assert request == {
        "appName": "beam-xapp",
        "appVersion": config["version"],
        "appInstanceName": "east",
        "httpEndpoint": f"127.0.0.1:{xapp.http_port}",
        "rmrEndpoint": str(xapp.rmr),
    }
    ports = {port["name"]: port for port in config["messaging"]["ports"]}
    assert ports["rmrroute"]["port"] == xapp.router.route_port
    assert ports["rmrdata"]["policies"] == [20100]
    assert services.get_bodies("deregister") == [
        {"appName": "beam-xapp", "appInstanceName": "east"}
    ]


async def test_a_failing_registration_is_logged_once_and_blocks_subscriptions(
    start_xapp, services, caplog
):
    services.faults["register"] = [503] * 10_000
    await start_xapp()
    await wait_until_async(lambda: len(services.get_bodies("register")) > 10)
    assert caplog.text.count(f"waiting to register: appmgr at {services.url} answered 503") == 1
    assert not services.get_bodies("subscribe")


async def test_registration_waits_for_readiness(start_xapp, services, monkeypatch):
    early_requests = []

    def warm_up(_):
        time.sleep(0.3)
        early_requests.extend(services.get_bodies("register"))

    monkeypatch.setattr("xapp.control.controller.Controller.warm_up", warm_up)
    await start_xapp()
    await wait_until_async(lambda: services.get_bodies("register"))
    assert not early_requests


@pytest.mark.parametrize(
    "error", [{"ErrorSource": "RTMGR"}, {"ErrorSource": "SUBMGR", "TimeoutType": "RTMGR-Timeout"}]
)
async def test_an_unlisted_xapp_registers_early_only_if_rtmgr_has_dropped_it(
    start_xapp, services, error, caplog
):
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    services.instances.clear()
    services.requests.clear()
    xapp.registration.request_registration()
    await wait_until_async(lambda: len(services.get_bodies("list_xapps")) > 5)
    assert not services.instances and "appmgr no longer lists beam-xapp" in caplog.text
    services.outcomes = [{"E2EventInstanceId": 0, **error}] * 10_000
    services.nodes["second"] = [build_function(1)]
    await wait_until_async(lambda: services.instances)


async def test_an_xapp_that_appmgr_does_not_restore_registers_again(start_xapp, services):
    await start_xapp(timers={"restoration_timeout_s": 0.1})
    await wait_until_async(lambda: services.instances)
    services.instances.clear()
    await wait_until_async(lambda: services.instances)


async def test_an_unreachable_appmgr_does_not_block_new_subscriptions(start_xapp, services):
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    services.faults["list_xapps"] = [503] * 10_000
    await wait_until_async(lambda: xapp.service_failures["appmgr"])
    services.nodes["second"] = [build_function(1)]
    await wait_until_async(lambda: xapp.get_active_nodes() == {NODE, "second"})


async def test_a_missing_route_triggers_two_registrations_which_keep_the_stored_entry(
    start_xapp, services, peer, caplog
):
    services.nodes = {"unrouted": [build_function(1)]}
    xapp = await start_xapp(report_period_ms=1000, timers={"route_check_s": 0.3})
    await wait_until_async(xapp.get_active_nodes)
    peer.send_to(xapp.rmr, build_report(node="unrouted"))
    await wait_until_async(lambda: caplog.text.count("registered with appmgr") == 2)
    assert len(services.get_bodies("register")) == 3 and "controls have no route" in caplog.text


async def test_without_a_table_the_registration_is_repeated_once_before_the_timeout(
    start_xapp, services
):
    await start_xapp(seed=None)
    await wait_until_async(lambda: len(services.get_bodies("list_xapps")) > 12)
    assert services.get_state_changes() == ["register", "deregister", "register"]


async def test_instances_that_a_restarted_appmgr_lists_under_one_name_are_distinguished(services):
    instances = [
        {"name": "east", "ip": f"service-ricxapp-{name}-rmr.invalid", "port": 4560}
        for name in ("west", "east")
    ]
    services.faults["list_xapps"] = [json.dumps([{"name": "app", "instances": instances}]).encode()]
    client, address = RestClient("appmgr", services.url, Counter()), Address("127.0.0.1", 1)
    appmgr = AppmgrClient(client, Descriptor(), InstanceIdentity("east", "", address, address, 2))
    assert [each.instance for each in await appmgr.list_instances()] == ["west", "east"]
    await client.close()


async def test_a_crashed_runs_entry_is_replaced(start_xapp, services, peer):
    await peer.close()
    services.instances["beam-xapp"] = peer.name
    xapp = await start_xapp()
    await wait_until_async(xapp.get_active_nodes)
    assert services.get_state_changes() == ["deregister", "register", "subscribe"]


async def test_of_two_instances_that_both_registered_the_later_stops(start_xapp, services):
    earlier = await start_xapp()
    await wait_until_async(earlier.get_active_nodes)
    services.instances.clear()  # as if both had started at once
    later = await start_xapp()
    assert "another instance named beam-xapp" in str(await later.name_conflict)
    await later.stop()
    assert not earlier.name_conflict.done()
    assert services.instances == {"beam-xapp": Address(*earlier.rmr)}
