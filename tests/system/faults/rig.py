"""The whole loop as real processes, with or without a proxy on every link of the xApp."""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.system.faults import process_metrics
from tests.system.faults.beam_comparison import (
    BeamComparison,
    compute_excess_loss_db,
    count_controlled_slots,
)
from tests.system.faults.proxy import PROXY_HOST, ProxyThread, read_e2, read_http, read_rmr
from tests.system.harness import LocalDeployment

CELL = Path(__file__).with_name("cell.toml")
TIMEOUT_S = 90
"""For a loop whose processes have all started."""


class FaultRig:
    def __init__(self, loop, redis_server, network=None):
        self.loop = loop
        self.links = {}
        self.comparisons = {}
        host = PROXY_HOST if network else "127.0.0.1"
        self._e2_option = f"--e2=tcp://{host}:{loop.ports.e2}"
        self.redis = loop.start_redis(redis_server)
        self.ric = loop.start_ric(
            f"--name={host}", "--push-period-s=3600"
        )  # recovery must not depend on it
        self.node = self.add_node(CELL)
        self.xapp = loop.start_xapp(rmr_host=host, ric_url=f"http://{host}:{loop.ports.http}")
        if network:
            self.links = {
                "e2": network.start_proxy(loop.ports.e2, read_e2),
                "reports": network.start_proxy(self.xapp.rmr_port, read_rmr),
                "controls": network.start_proxy(loop.ports.rmr, read_rmr),
                "routes": network.start_proxy(self.xapp.route_port, read_rmr),
                "rest": network.start_proxy(loop.ports.http, read_http),
                "notify": network.start_proxy(int(self.xapp.url.rpartition(":")[2]), read_http),
            }

    def add_node(self, scenario, nodes=1):
        node = self.loop.start_nodes(scenario, self._e2_option, nodes=nodes)
        self.comparisons[node] = BeamComparison(node)
        return node

    def read_metrics(self):
        return process_metrics.read_metrics(self.xapp.url)

    def wait_until(self, condition):
        return self.xapp.wait_until(condition, TIMEOUT_S)

    def kill_process(self, part):
        part.kill()
        if part in self.comparisons:
            self.comparisons[part].read_statuses()

    def start_process(self, part):
        """Start a process and wait until it is ready, regardless of the others."""
        starts = part.log.count("Ready to accept connections")
        part.start()
        if part is self.redis:
            part.wait_until(lambda: part.log.count("Ready to accept connections") > starts)
        elif part in self.comparisons:
            part.wait_for_status()
        else:
            part.wait_until_ready()

    def clear_faults(self):
        for link in self.links.values():
            link.clear_faults()

    def wait_until_uncontrolled(self):
        """Wait until no control is valid, and check that the beams equal the O-RU's local ones."""
        statuses = [self.node.wait_for_status()]

        def is_uncontrolled(status):
            statuses.append(status)
            before = statuses[-2]
            quiet = count_controlled_slots(status) == count_controlled_slots(before)
            return quiet and status["time_s"] > before["time_s"]

        self.node.wait_for_status(is_uncontrolled, timeout_s=TIMEOUT_S)
        assert compute_excess_loss_db(*statuses[-2:]) == pytest.approx(0, abs=1e-3)

    def wait_until_recovered(self):
        """Wait until controls steer every node, through one subscription, and Redis is in use."""
        self.xapp.wait_until_ready()
        written = self.read_metrics()["checkpoints:written"]
        for node in self.comparisons:
            for name in node.names:
                slots = count_controlled_slots(node.wait_for_status(name=name))
                node.wait_for_status(
                    lambda now, old=slots: count_controlled_slots(now) > old + 1000, name, TIMEOUT_S
                )
        self.wait_until(self._has_one_subscription_per_node)
        self.wait_until(lambda: self.read_metrics()["checkpoints:written"] > written)
        assert self.xapp.get_body("/ric/v1/health/alive")

    def check_invariants(self):
        """Assert that no process exited or raised, and that no excess loss outlasted a control."""
        for part in self.loop.processes:
            assert part.running, self.loop.format_logs()
            assert "Traceback" not in part.log, part.log[part.log.find("Traceback") :][:4000]
        return [comparison.check_invariants() for comparison in self.comparisons.values()]

    def _has_one_subscription_per_node(self):
        statuses = {
            name: s for node in self.comparisons for name, s in node.read_statuses().items()
        }
        listed = self.ric.list_subscriptions() or []
        held = {
            (name, node["subscription"]["instance_id"])
            for name, node in (self.xapp.get_view() or {"nodes": {}})["nodes"].items()
            if node["subscription"] and node["subscription"]["state"] == "active"
        }
        return (
            sorted((each["Meid"], each["SubscriptionId"]) for each in listed) == sorted(held)
            and len(held) == len(statuses)
            and all(status["subscribers"] == ["beam-xapp"] for status in statuses.values())
        )


@contextmanager
def start_closed_loop(directory, program, proxied):
    if proxied and sys.platform != "linux":
        pytest.skip(f"only Linux has the loopback address {PROXY_HOST}")
    with ExitStack() as stack:
        network = stack.enter_context(ProxyThread()) if proxied else None
        rig = FaultRig(
            stack.enter_context(LocalDeployment(directory)), program("redis-server"), network
        )
        rig.wait_until_recovered()
        yield rig
