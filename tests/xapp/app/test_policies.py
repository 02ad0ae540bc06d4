import json

import pytest

from tests.waiting import wait_until_async
from tests.xapp.peers import NODE, build_policy_request, build_report
from xapp.app import policies
from xapp.control.policy import Policy
from xapp.ric.rmr import Message, RmrType

pytestmark = pytest.mark.slow


def get_statuses(peer):
    responses = (json.loads(message.payload) for message in peer.received[RmrType.A1_POLICY_RESP])
    return [(response["policy_instance_id"], response["status"]) for response in responses]


async def test_an_invalid_update_is_rejected_and_the_previous_policy_stays(start_xapp, put_policy):
    xapp = await start_xapp()
    valid = {"method": "hold", "horizon_ms": 5, "scope": {"ues": [1]}}
    for invalid in (
        {"method": "os:system"},
        {"horizon_ms": -1},
        {"observe_only": "no"},
        {"x": 1},
        [],
    ):
        assert await put_policy(xapp, "p", valid) == "OK"
        assert await put_policy(xapp, "p", invalid) == "ERROR"
        assert xapp.policy_table.active["p"].method == "hold"
    assert await put_policy(xapp, "p", None) == "DELETED"


async def test_oversized_and_malformed_requests_are_rejected(
    start_xapp, peer, put_policy, monkeypatch
):
    monkeypatch.setattr(policies, "MAX_POLICIES", 1)
    xapp = await start_xapp()
    other_type = build_policy_request("x", {}).payload.replace(b"20100", b"20008")
    for payload in (b"", b"[" * 9999, b'{"operation": "CREATE"}', other_type):
        peer.send_to(xapp.rmr, Message(RmrType.A1_POLICY_REQ, payload))
    await wait_until_async(lambda: xapp.policies.requests["malformed"] == 4)
    assert await put_policy(xapp, "large", {"scope": {"nodes": ["n" * 60] * 2000}}) == "ERROR"
    assert [await put_policy(xapp, name, {}) for name in "aba"] == ["OK", "ERROR", "OK"]


async def test_the_audit_applies_bodies_and_reports_each_status_once(start_xapp, services, peer):
    policy_id = "a/b ?#%"
    services.policies = {policy_id: {"method": "hold"}, "invalid": {"method": 1}}
    xapp = await start_xapp()
    await wait_until_async(lambda: len(services.get_bodies("get_policy")) > 8)
    assert sorted(get_statuses(peer)) == [(policy_id, "OK"), ("invalid", "ERROR")]
    services.policies[policy_id] = {"observe_only": True}
    await wait_until_async(
        lambda: xapp.policy_table.active == {policy_id: Policy(observe_only=True)}
    )


async def test_a_crashed_runs_reports_get_no_control_before_the_policies_are_loaded(
    start_xapp, services, peer
):
    services.policies = {"observe": {"observe_only": True}}
    services.faults["get_policy"] = [503] * 10_000
    xapp = await start_xapp(nodes=[NODE], report_period_ms=1000)
    stats = xapp.controller.stats
    await wait_until_async(
        lambda: peer.send_to(xapp.rmr, build_report()) and xapp.service_failures["a1"] > 5
    )
    assert not services.subscriptions
    services.faults.clear()
    await wait_until_async(
        lambda: peer.send_to(xapp.rmr, build_report()) and stats.dropped["observe_only"]
    )
    assert not stats.controls


async def test_a_withheld_policy_delays_control_only_until_the_timeout(
    start_xapp, services, caplog
):
    services.policies, services.faults["get_policy"] = {"withheld": {}}, [503] * 10_000
    xapp = await start_xapp(timers={"policy_start_timeout_s": 0.2})
    await wait_until_async(xapp.get_active_nodes)
    assert "continuing without A1 policies" in caplog.text


async def test_a_lost_deletion_is_detected_but_an_unavailable_mediator_deletes_nothing(
    start_xapp, services, peer, put_policy
):
    xapp = await start_xapp()
    await put_policy(xapp, "p", {"observe_only": True})
    services.faults["list_policies"], services.policies = [503] * 10_000, {}
    await wait_until_async(lambda: xapp.service_failures["a1"] > 2)
    assert "p" in xapp.policy_table.active
    [query] = await wait_until_async(lambda: peer.received[RmrType.A1_POLICY_QUERY])
    assert json.loads(query.payload) == {"policy_type_id": 20100}
    services.faults.clear()
    await wait_until_async(lambda: not xapp.policy_table.active)


async def test_shards_converge_through_sdl_after_an_empty_restart_of_redis(
    start_xapp, services, redis_server, put_policy
):
    services.faults["list_policies"] = [503] * 100_000
    east, west = [await start_xapp(redis_server, instance=name) for name in ("east", "west")]
    await put_policy(east, "first", {"method": "hold"})
    await wait_until_async(lambda: "first" in west.policy_table.active)
    redis_server.kill()
    await put_policy(west, "first", None)
    await put_policy(east, "second", {"method": "lr"})
    await redis_server.start()
    expected = {"second": Policy(method="lr")}
    await wait_until_async(lambda: east.policy_table.active == west.policy_table.active == expected)
    await wait_until_async(lambda: len(redis_server.client.keys("*policy/*")) == 2)


async def test_a_small_update_parses_no_other_policy(
    start_xapp, services, redis_server, put_policy, monkeypatch
):
    large = {"scope": {"ues": list(range(4096))}, "method": "hold"}
    services.policies = {f"large{number}": large for number in range(16)}
    client = redis_server.client
    xapp = await start_xapp(redis_server)
    await wait_until_async(lambda: client.scard("{beam-xapp},policy-revisions") == 16)
    parsed_sizes, parse_policy = [], policies._parse_policy
    monkeypatch.setattr(
        policies, "_parse_policy", lambda body: parsed_sizes.append(len(body)) or parse_policy(body)
    )
    await put_policy(xapp, "small", {"horizon_ms": 5})
    await wait_until_async(lambda: client.scard("{beam-xapp},policy-revisions") == 17)
    assert max(parsed_sizes) < 100
