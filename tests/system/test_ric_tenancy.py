"""Restarts, stops and policies against `e2sim ric --strict`, with a second xApp on the same nodes.

The tests share one deployment. Each leaves it with all nodes under control.
"""

import json
import sys
import time

import pytest
import redis

from tests.system.harness import LocalDeployment

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="--strict needs epoll"),
]

TIMEOUT_S = 45
"""Shorter than the 60 s that a node must wait after a rejected E2 Setup."""
RIC_OPTIONS = ("--strict", "--timer-scale=0.25", "--cleanup-s=1", "--push-period-s=3600")
NODE_OPTIONS = ("--ues=1", "--antennas=8", "--holdoff-s=1.5")


class Tenancy:
    def __init__(self, deployment, redis_executable):
        self.deployment = deployment
        self.redis = deployment.start_redis(redis_executable)
        self.ric = deployment.start_ric(*RIC_OPTIONS)
        self.nodes = [deployment.start_nodes(*NODE_OPTIONS, nodes=count) for count in (4, 2)]
        self.node_names = {name for process in self.nodes for name in process.names}
        self.xapp = deployment.start_xapp(instance="ours", method="hold")
        self.neighbour = deployment.start_xapp(
            instance="neighbour", sdl_namespace="neighbour", method="hold", observe_only=True
        )
        for process in (self.xapp, self.neighbour):
            process.wait_until_ready()
        for process in self.nodes:
            process.wait_for_status()

    def wait_until(self, condition):
        return self.ric.wait_until(condition, TIMEOUT_S)

    def get_nodes(self, xapp=None):
        return ((xapp or self.xapp).get_view() or {"nodes": {}})["nodes"]

    def get_active_ids(self, xapp):
        subscriptions = (node["subscription"] or {} for node in self.get_nodes(xapp).values())
        return {each["instance_id"] for each in subscriptions if each.get("state") == "active"}

    def get_routed_subscribers(self):
        return self.ric.get_body("/ric/v1/getdebuginfo")["Subscriptions"].keys()

    def has_period(self, period_ms):
        periods_ms = [node.get("period_ms") for node in self.get_nodes().values()]
        return periods_ms == [pytest.approx(period_ms)] * len(self.node_names)

    def wait_for_recovery(self):
        """Wait until each xApp has one listed subscription per node, and controls are applied."""

        def is_consistent():
            active_ids = self.get_active_ids(self.xapp) | self.get_active_ids(self.neighbour)
            listed_ids = {each["SubscriptionId"] for each in self.ric.list_subscriptions() or ()}
            return active_ids == listed_ids and len(active_ids) == 2 * len(self.node_names)

        self.wait_until(is_consistent)
        for process in self.nodes:
            process.wait_for_controls(1, TIMEOUT_S)

    def start_second_shard(self):
        shard = self.deployment.start_xapp(instance="second", method="hold").wait_until_ready()
        self.wait_until(lambda: [len(self.get_active_ids(x)) for x in (self.xapp, shard)] == [3, 3])
        return shard

    def pause_nodes(self, duration_s):
        """Delay the nodes' responses, and with them the removal of routes."""
        for process in self.nodes:
            process.pause()
        time.sleep(duration_s)
        for process in self.nodes:
            process.resume()


@pytest.fixture(scope="module")
def shared_tenancy(tmp_path_factory, program):
    with LocalDeployment(tmp_path_factory.mktemp("tenancy")) as deployment:
        yield Tenancy(deployment, program("redis-server"))


@pytest.fixture
def tenancy(shared_tenancy):
    shared_tenancy.wait_for_recovery()
    yield shared_tenancy
    for policy_id in shared_tenancy.ric.get_body("/A1-P/v2/policytypes/20100/policies"):
        shared_tenancy.ric.delete_policy(policy_id)
    shared_tenancy.wait_until(lambda: not shared_tenancy.xapp.get_view()["policies"])
    assert "Traceback" not in shared_tenancy.deployment.format_logs()


def test_the_nodes_of_two_processes_all_connect(tenancy):
    states = tenancy.ric.get_body("/v1/nodeb/states")
    assert [state["connectionStatus"] for state in states] == ["CONNECTED"] * 6


def test_no_route_stays_after_sigterm(tenancy):
    tenancy.xapp.popen.terminate()
    tenancy.pause_nodes(0.5)
    assert tenancy.xapp.stop() == 0
    tenancy.wait_until(lambda: len(tenancy.ric.list_subscriptions()) == 6)
    instances, subscribers = tenancy.ric.list_instances(), tenancy.get_routed_subscribers()
    tenancy.xapp.start().wait_until_ready()
    assert instances == {"neighbour"}
    assert subscribers == {f"127.0.0.1:{tenancy.neighbour.rmr_port}"}


def test_shards_follow_a_policy_without_redis_and_no_route_stays_after_a_crash(tenancy):
    ric, shard = tenancy.ric, tenancy.start_second_shard()

    def have_policy(policy):
        return all(x.get_view()["policies"] == {"test": policy} for x in (tenancy.xapp, shard))

    ric.put_policy(horizon_ms=5)
    tenancy.wait_until(lambda: have_policy({"horizon_ms": 5}))
    tenancy.redis.kill()
    try:
        ric.put_policy(observe_only=True)
        tenancy.wait_until(lambda: have_policy({"observe_only": True}))
    finally:
        tenancy.redis.start()
    client = redis.Redis("127.0.0.1", tenancy.deployment.redis_port)
    tenancy.wait_until(lambda: all("redis_up 1" in x.get_metrics() for x in (tenancy.xapp, shard)))
    tenancy.wait_until(lambda: client.scard("{beam-xapp},shards") == 2)

    shard.kill()
    tenancy.wait_until(lambda: "second" not in ric.list_instances())
    assert f"127.0.0.1:{shard.rmr_port}" not in tenancy.get_routed_subscribers()


def test_repeated_period_changes_lose_no_report(tenancy):
    unrouted_count = tenancy.ric.count_dropped("no_route")
    for period_ms in (80, 40) * 3:
        tenancy.ric.put_policy(report_period_ms=period_ms)
        tenancy.wait_until(lambda period_ms=period_ms: tenancy.has_period(period_ms))
    assert tenancy.ric.count_dropped("no_route") == unrouted_count


def test_a_period_change_after_a_restart_of_submgr_takes_effect(tenancy):
    tenancy.ric.restart_service("submgr")
    tenancy.ric.put_policy(report_period_ms=120)
    tenancy.wait_until(lambda: tenancy.has_period(120))
    tenancy.wait_for_recovery()


def test_no_setup_is_rejected_after_a_restart_of_e2term_or_of_the_nodes(tenancy):
    tenancy.ric.restart_service("e2term", down_s=0.5)
    tenancy.nodes[0].wait_for_status(lambda status: not status["connected"])
    tenancy.wait_for_recovery()
    tenancy.nodes[1].restart().wait_for_status()
    tenancy.wait_for_recovery()
    assert "is refused" not in tenancy.ric.log


def test_a_restarted_appmgr_restores_both_xapps(tenancy):
    ric, log_offset = tenancy.ric, len(tenancy.ric.log)
    ric.restart_service("appmgr")
    tenancy.wait_until(lambda: ric.list_instances() == {"ours", "neighbour"})
    assert ric.log[log_offset:].count("is restored") == 2


def test_a_policy_acts_while_the_restarted_mediator_has_no_routes(tenancy):
    tenancy.ric.restart_service("a1")
    tenancy.wait_until(lambda: tenancy.ric.put_policy("stop", observe_only=True) == 202)
    tenancy.wait_until(lambda: "stop" in tenancy.xapp.get_view()["policies"])
    tenancy.ric.put_policy("stop", observe_only=True, horizon_ms=5)
    tenancy.wait_until(lambda: tenancy.xapp.get_view()["policies"]["stop"].get("horizon_ms"))
    assert all(node["observe_only"] for node in tenancy.get_nodes().values())
    assert "A1 policy 'stop' is active" in tenancy.xapp.log
    tenancy.wait_until(lambda: tenancy.ric.is_enforced("stop"))


def test_after_the_rics_redis_restarts_empty_the_cause_is_named_until_the_nodes_return(tenancy):
    tenancy.ric.restart_service("dbaas")
    tenancy.xapp.restart().wait_until_ready()
    try:
        tenancy.wait_until(lambda: "restarted empty" in str(tenancy.xapp.get_view()["waiting"]))
    finally:
        tenancy.ric.restart_service("e2mgr")
        tenancy.ric.restart_service("e2term")
    tenancy.wait_for_recovery()
    tenancy.wait_until(lambda: not tenancy.xapp.get_view()["waiting"])


def test_a_scope_without_a_connected_node_is_reported(tenancy):
    tenancy.ric.put_policy(observe_only=True, scope={"nodes": ["gnb_typo"]})
    [warning] = tenancy.wait_until(lambda: tenancy.xapp.get_view()["waiting"])
    assert all(name in warning for name in ("gnb_typo", *tenancy.node_names))
    tenancy.wait_until(lambda: warning in tenancy.xapp.log)


def test_a_small_policy_update_does_not_rewrite_the_large_policies(tenancy):
    scope = {"ues": list(range(1000, 5096))}
    client = redis.Redis("127.0.0.1", tenancy.deployment.redis_port)

    def read_stored_values():
        keys = [key for key in client.keys("{beam-xapp},polic*") if client.type(key) == b"string"]
        return set(filter(None, client.mget(keys)))

    for number in range(16):
        tenancy.ric.put_policy(f"large-{number}", method="hold", scope=scope)
    tenancy.wait_until(lambda: b"".join(read_stored_values()).count(b"5095]") == 16)
    before = read_stored_values()
    tenancy.ric.put_policy("small", horizon_ms=5)
    tenancy.wait_until(lambda: b"small" in b"".join(read_stored_values()))
    assert sum(map(len, read_stored_values() - before)) < len(json.dumps(scope))


@pytest.mark.parametrize("dbaas_host", ["127.0.0.1", ""], ids=["with Redis", "without Redis"])
def test_a_second_instance_with_the_same_name_exits(tenancy, dbaas_host):
    active_ids = tenancy.get_active_ids(tenancy.xapp)
    duplicate = tenancy.deployment.start_xapp(
        instance="duplicate",  # the name of its log file
        timer_scale=0.1,
        environment={"BEAM_XAPP_INSTANCE": "ours", "DBAAS_SERVICE_HOST": dbaas_host},
    )
    try:
        assert duplicate.popen.wait(TIMEOUT_S) == 1
    finally:
        duplicate.kill()
    assert "beam-xapp: another instance named ours is running" in duplicate.log.splitlines()[-1]
    assert tenancy.get_active_ids(tenancy.xapp) == active_ids
    assert "ours" in tenancy.ric.list_instances()


def test_an_xapp_that_rtmgr_cannot_reach_deregisters_and_backs_off(tmp_path):
    with LocalDeployment(tmp_path) as deployment:
        ric = deployment.start_ric("--strict", "--timer-scale=0.02")
        xapp = deployment.start_xapp(rmr_host="127.0.0.9", http_host="127.0.0.1", timer_scale=0.02)
        xapp.wait_until_ready()
        xapp.wait_until(lambda: "stays deregistered for 4.8 s" in xapp.log, TIMEOUT_S)
        xapp.kill()
        assert f"cannot connect to 127.0.0.9:{xapp.route_port}" in xapp.log
        assert ric.log.count("is registered") == ric.log.count("is deregistered") == 4
