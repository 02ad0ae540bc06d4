"""Policies, warm restarts and shards, with the RIC, the nodes and Redis as real processes."""

import pytest
import redis

from tests.reports import decode_beams
from tests.system.harness import LocalDeployment
from tests.waiting import wait_until
from xapp.control.controller import Controller
from xapp.recording.reader import Recording

SMALL_CELL = ("--ues", "2", "--antennas", "16")

pytestmark = pytest.mark.slow


@pytest.fixture
def deployment(tmp_path):
    with LocalDeployment(tmp_path) as deployment:
        yield deployment


@pytest.fixture
def redis_process(deployment, program):
    return deployment.start_redis(program("redis-server"))


def is_steered_by_xapp(status):
    return any(ue["forecast_deg"] is not None for ue in status["ues"])


def get_subscribers(nodes):
    return {name: status["subscribers"] for name, status in nodes.read_statuses().items()}


def count_nodes_per_shard(nodes):
    """Return None until each node has exactly one subscriber."""
    subscribers = list(get_subscribers(nodes).values())
    if len(subscribers) == len(nodes.names) and all(len(names) == 1 for names in subscribers):
        return {name: subscribers.count([name]) for [name] in subscribers}
    return None


def test_a_policy_stops_control_survives_a_restart_and_is_undone(deployment, redis_process):
    ric, node, xapp = (
        deployment.start_ric(),
        deployment.start_nodes(*SMALL_CELL),
        deployment.start_xapp(),
    )
    node.wait_for_status(is_steered_by_xapp)
    assert ric.put_policy(observe_only=True) == 202
    ric.wait_until(ric.is_enforced)
    applied = node.wait_for_status(lambda status: not is_steered_by_xapp(status))[
        "controls_applied"
    ]

    xapp.kill()
    redis_process.restart()  # only the mediator still has the policy
    xapp.start()
    xapp.wait_until(lambda: (xapp.get_view() or {}).get("dropped", {}).get("observe_only", 0) > 5)
    assert node.wait_for_status()["controls_applied"] == applied

    assert ric.delete_policy() == 202
    node.wait_for_status(is_steered_by_xapp)


def test_a_policy_changes_the_nodes_report_period_and_is_undone(deployment, redis_process):
    ric, node, xapp = (
        deployment.start_ric(),
        deployment.start_nodes(*SMALL_CELL),
        deployment.start_xapp(),
    )
    node.wait_for_controls()

    def get_period_ms():
        return xapp.get_view()["nodes"][node.names[0]].get("period_ms")

    default_ms = get_period_ms()
    ric.put_policy(report_period_ms=200, scope={"nodes": node.names})
    xapp.wait_until(lambda: get_period_ms() == pytest.approx(200))
    ric.delete_policy()
    xapp.wait_until(lambda: get_period_ms() == default_ms and len(ric.list_subscriptions()) == 1)


def test_after_kill_9_the_first_control_comes_from_restored_tracks(
    deployment, redis_process, tmp_path
):
    recording = tmp_path / "run.pcap"
    trace = tmp_path / "pedestrians.csv"  # however slow the restart is, the same UEs are there
    rows = (f"{t},{ue},{t / 10 - 30 * ue}\n" for t in range(600) for ue in (1, 2))
    trace.write_text("time_s,ue,aoa_deg\n" + "".join(rows))
    ric, node = deployment.start_ric(), deployment.start_nodes(*SMALL_CELL, "--trace", trace)
    xapp = deployment.start_xapp("--record", recording, method="lr", ue_timeout_s=600)
    client = redis.Redis("127.0.0.1", deployment.redis_port)
    xapp.wait_until(lambda: client.strlen(f"{{beam-xapp}},tracks/{node.names[0]}") > 1000)
    xapp.restart().wait_until_ready()
    xapp.wait_until(lambda: xapp.get_view()["controls"] > 5)
    assert "beam_xapp_restored_ues_total 2.0" in xapp.get_metrics()
    xapp.wait_until(lambda: len(ric.list_subscriptions()) == 1)
    assert xapp.stop() == 0
    ric.wait_until(lambda: not ric.list_subscriptions())

    [second_recording] = set(tmp_path.glob("*.pcap")) - {recording}
    with second_recording.open("rb") as file:
        recorded = Recording(file, "second run")
        traffic = list(recorded)
    first = next(n for n, item in enumerate(traffic) if not item.from_node)
    report, control = traffic[first - 1 : first + 1]
    cold = decode_beams(Controller(recorded.settings).on_indication(report.node, report.pdu, 0.0))
    assert not cold["rate_dps"].any(), "one report alone gives no rate"
    assert decode_beams(control.pdu)["rate_dps"].all()


def test_three_shards_serve_six_nodes_through_a_crash_and_a_redis_outage(deployment, redis_process):
    ric, nodes = (
        deployment.start_ric("--push-period-s=1"),
        deployment.start_nodes(*SMALL_CELL, nodes=6),
    )
    shards = {name: deployment.start_xapp(instance=name, shards=3) for name in ("a", "b", "c")}
    nodes.wait_until(lambda: count_nodes_per_shard(nodes) == {"a": 2, "b": 2, "c": 2})
    nodes.wait_for_controls()

    def all_use_method(method):
        views = [shard.get_view() for shard in shards.values()]
        return {node.get("method") for view in views for node in view["nodes"].values()} == {method}

    ric.put_policy(method="wlr")
    ric.wait_until(lambda: all_use_method("wlr"))
    for shard in shards.values():
        shard.wait_until(
            lambda shard=shard: 'checkpoints_total{event="written"}' in shard.get_metrics()
        )

    orphans = {name for name, subscribers in get_subscribers(nodes).items() if subscribers == ["a"]}
    shards.pop("a").kill()
    for name in orphans:
        takeover_status = nodes.wait_for_status(
            lambda status: status["subscribers"][-1:] in (["b"], ["c"]), name
        )
        nodes.wait_for_status(
            lambda now, then=takeover_status: now["controls_applied"] > then["controls_applied"],
            name,
        )

    nodes.wait_until(
        lambda: (
            count_nodes_per_shard(nodes) == {"b": 3, "c": 3} and len(ric.list_subscriptions()) == 6
        )
    )
    assert all("beam_xapp_restored_ues_total 0.0" not in s.get_metrics() for s in shards.values())
    ric.delete_policy()
    ric.wait_until(lambda: all_use_method("adaptive"))

    initial_subscribers = get_subscribers(nodes)
    redis_process.kill()
    end_s = (
        nodes.wait_for_status()["time_s"] + 3
    )  # three table pushes, and over five heartbeat periods
    nodes.wait_for_status(lambda status: status["time_s"] > end_s)
    nodes.wait_for_controls()
    assert get_subscribers(nodes) == initial_subscribers
    redis_process.start()
    wait_until(lambda: all("beam_xapp_redis_up 1.0" in s.get_metrics() for s in shards.values()))
    nodes.wait_for_controls()
    assert get_subscribers(nodes) == initial_subscribers

    assert shards.pop("b").stop() == 0
    nodes.wait_until(lambda: count_nodes_per_shard(nodes) == {"c": 6})
    nodes.wait_for_controls()
