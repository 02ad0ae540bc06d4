import asyncio
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.waiting import wait_until_async
from tests.xapp.peers import (
    NODE,
    build_report,
    fetch_text,
)
from xapp.net import http_server
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Message, RmrType
from xapp.ric.submgr import NOTIFICATION_PATH

pytestmark = pytest.mark.slow


@pytest.fixture
async def xapp(start_xapp, peer):
    xapp = await start_xapp(report_period_ms=1000)
    await wait_until_async(lambda: xapp.subscriptions.events["made"])
    for message in (
        build_report(0, ue_count=3),
        build_report(1, ue_count=3),
        build_report()._replace(payload=b"?"),
        Message(9),
    ):
        peer.send_to(xapp.rmr, message)
    await wait_until_async(
        lambda: xapp.controller.stats.reports == 3 and xapp.dispatcher.ignored_messages
    )
    return xapp


async def test_metrics_count_the_reports(xapp):
    _, text = await fetch_text(xapp.http_port, "/ric/v1/metrics")
    samples = {
        (sample.name.removeprefix("beam_xapp_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("reports_total",): 3,
        ("controls_total",): 2,
        ("dropped_reports_total", "malformed"): 1,
        ("dropped_reports_total", "overload"): 0,
        ("soundings_total", "accepted"): 6,
        ("latency_seconds_bucket", "+Inf"): 2,
        ("forecast_error_degrees_count",): 3,
        ("ues",): 3,
        ("nodes",): 1,
        ("subscriptions", "active"): 1,
        ("rmr_faults_total", "unexpected_type"): 1,
    }
    assert {key: samples[key] for key in expected} == expected


async def test_the_view_shows_nodes_and_tracks_and_is_read_only(xapp):
    _, text = await fetch_text(xapp.http_port, "/ric/v1/view")
    node = json.loads(text)["nodes"][NODE]
    assert [track["ue"] for track in node["tracks"]] == [1, 2, 3]
    assert node["subscription"]["instance_id"] == 7
    assert (await fetch_text(xapp.http_port, "/ric/v1/view", "POST"))[0] == 405


async def test_readiness_does_not_wait_for_the_ric(start_xapp, services):
    await services.close()
    xapp = await start_xapp()
    assert await fetch_text(xapp.http_port, "/ric/v1/health/ready") == (200, '{"ready": true}')


async def test_liveness_fails_when_a_task_raises(xapp, peer, monkeypatch):
    assert (await fetch_text(xapp.http_port, "/ric/v1/health/alive"))[0] == 200
    monkeypatch.setattr(xapp.controller, "expire_state", lambda _: 1 / 0)
    await wait_until_async(xapp.list_faults)
    status, text = await fetch_text(xapp.http_port, "/ric/v1/health/alive")
    assert (status, json.loads(text)["faults"]) == (503, ["maintenance failed"])


async def test_both_health_checks_fail_when_control_does(xapp, peer, monkeypatch):
    monkeypatch.setattr(xapp.controller, "on_indication", lambda *_: 1 / 0)
    await wait_until_async(lambda: peer.send_to(xapp.rmr, build_report()) and xapp.list_faults())
    assert (await fetch_text(xapp.http_port, "/ric/v1/health/alive"))[0] == 503
    reply = await peer.call(xapp.rmr, Message(RmrType.RIC_HEALTH_CHECK_REQ), 20)
    assert reply.payload.startswith(b"ERROR")


async def test_bad_requests_are_refused_and_counted(xapp):
    as_json = {"Content-Type": "application/json"}
    path_as_id = {"SubscriptionId": "../x", "SubscriptionInstances": [{"E2EventInstanceId": 1}]}
    requests = [
        (400, {"data": "{", "headers": as_json}),
        (400, {"data": "[" * 10_000, "headers": as_json}),
        (400, {"json": {"SubscriptionId": "a", "SubscriptionInstances": []}}),
        (400, {"json": path_as_id}),
        (413, {"data": " " * (http_server.MAX_BODY_BYTES + 1), "headers": as_json}),
        (415, {"data": "{}"}),
        (403, {"json": {}, "headers": {"Host": "elsewhere.example"}}),
    ]
    for status, options in requests:
        assert (await fetch_text(xapp.http_port, NOTIFICATION_PATH, "POST", **options))[0] == status
    assert xapp.http_faults.total() == len(requests)


async def test_idle_connections_cannot_lock_the_probes_out(xapp, monkeypatch):
    monkeypatch.setattr(http_server, "MAX_HTTP_CONNECTIONS", 4)
    idle = [await asyncio.open_connection(LOOPBACK, xapp.http_port) for _ in range(12)]
    assert (await fetch_text(xapp.http_port, "/ric/v1/health/alive"))[0] == 200
    await wait_until_async(lambda: sum(reader.at_eof() for reader, _ in idle) >= 8)
    for _, writer in idle:
        writer.close()
