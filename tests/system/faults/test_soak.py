"""A long run with UEs that come and go, and one fault after another."""

import itertools
import random
import statistics
import time
from collections import Counter

import pytest

from tests.system.faults.process_metrics import (
    FULL,
    MIB,
    count_open_sockets,
    group_by_label,
    read_resident_bytes,
)
from tests.system.faults.proxy_rules import (
    MESSAGE_FAULTS,
    REST_CALLS,
    REST_FAULTS,
    MessageFault,
    RestFault,
)
from tests.system.faults.rig import CELL, start_closed_loop
from xapp.ric.rmr import RmrType

SOAK_S = 600 if FULL else 30
FAULT_S, IDLE_S = (1.5, 1.5) if FULL else (0.6, 0.6)


class FaultInjector:
    """Each generator method injects a fault, yields while it lasts, and clears it.

    The xApp and the node with the UEs that come and go are never killed, so that leaks accumulate.
    """

    def __init__(self, rig):
        self._rig, self._rng = rig, random.Random(7)

    def cycle_faults(self):
        rig = self._rig
        kinds = [
            *((self.inject_message_fault, name) for name in MESSAGE_FAULTS),
            *((self.inject_rest_fault, name) for name in REST_FAULTS),
            *((self.restart_process, part) for part in (rig.node, rig.ric, rig.redis)),
            *((self.pause_process, part) for part in (rig.node, rig.ric, rig.redis, rig.xapp)),
            (self.close_links, None),
            (self.put_policy, None),
        ]
        while True:
            yield from self._rng.sample(kinds, len(kinds))

    def inject_message_fault(self, name):
        link = self._rng.choice(["e2", "reports", "controls"])
        self._rig.links[link].rule = MessageFault(name, 0.5, self._rng.random())
        yield
        self._rig.links[link].clear_faults()

    def inject_rest_fault(self, name):
        """The rule stays armed until later faults trigger those calls."""
        links = self._rig.links
        links["rest"].rule = links["notify"].rule = RestFault(name, REST_CALLS)
        yield

    def restart_process(self, part):
        self._rig.kill_process(part)
        yield
        self._rig.start_process(part)

    def pause_process(self, part):
        part.pause()
        yield
        part.resume()

    def close_links(self, _):
        for link in self._rig.links.values():
            link.close_connections()
        yield

    def put_policy(self, _):
        assert self._rig.ric.put_policy(method="imm", report_period_ms=40) == 202
        yield
        assert self._rig.ric.delete_policy() == 202


def count_idle_sockets(rig, parts):
    """The minimum over ten status lines, which excludes REST calls in progress."""
    counts = [
        [count_open_sockets(part.popen) for part in parts]
        for _ in range(10)
        if rig.node.wait_for_status()
    ]
    return [min(column) for column in zip(*counts, strict=True)]


def read_final_metrics(rig):
    """Stop the reports, and return the metrics once every report and control is accounted for."""
    rig.links["reports"].rule = MessageFault("drop")

    def get_balanced_metrics():
        found = rig.read_metrics()
        delivered = rig.links["reports"].delivered[RmrType.RIC_INDICATION]
        ends = sum(found[f"control_outcomes:{e}"] for e in ("acknowledged", "failed", "unanswered"))
        return found["reports"] == delivered and found["controls"] == ends and found

    found = rig.wait_until(get_balanced_metrics)
    assert found["reports"] == found["controls"] + found["dropped_reports"]
    assert found["dropped_reports:error"] == found["rmr_faults:handler_error"] == 0
    return found


@pytest.mark.timeout(SOAK_S + 600)
def test_soak(tmp_path, program):
    with start_closed_loop(tmp_path, program, proxied=True) as rig:
        churn = rig.add_node(CELL.with_name("churn.toml"), nodes=2)
        watched = {"xApp": rig.xapp, "node": churn}
        rig.wait_until_recovered()
        sockets = count_idle_sockets(rig, watched.values())
        memory, done, start_s = [], Counter(), time.monotonic()
        faults = FaultInjector(rig).cycle_faults()
        for fault, argument in itertools.takewhile(
            lambda _: time.monotonic() < start_s + SOAK_S, faults
        ):
            for _ in fault(argument):
                time.sleep(FAULT_S)
            time.sleep(IDLE_S)
            done[fault.__name__] += 1
            memory.append([read_resident_bytes(part.popen) for part in watched.values()])
        rig.clear_faults()
        rig.wait_until_recovered()
        rig.wait_until(lambda: rig.read_metrics()["policies"] == 0)
        rig.wait_until_recovered()
        # The REST client may by now keep an idle connection for each node.
        rig.wait_until(lambda: count_open_sockets(rig.xapp.popen) <= sockets[0] + 3)
        sockets_after = count_idle_sockets(rig, watched.values())
        assert sockets_after[1] == sockets[1]
        found = read_final_metrics(rig)

        print(f"\n{done.total()} faults in {SOAK_S} s: {dict(done)}")
        print(f"sockets of {list(watched)}: {sockets} before, {sockets_after} after")
        print(f"{found['reports']} reports, {found['controls']} controls")
        for name in ("dropped_reports", "control_outcomes", "subscription_events"):
            print(f"{name}: {group_by_label(found, name)}")
        fifth = max(len(memory) // 5, 1)
        for name, readings in zip(watched, zip(*memory, strict=True), strict=True):
            warm, last = readings[fifth], statistics.median(readings[-fifth:])
            print(f"{name}: {warm / MIB:.1f} MiB after warm-up, {last / MIB:.1f} at the end")
            print("on the way:", *(f"{size / MIB:.1f}" for size in readings[:: max(fifth // 2, 1)]))
            assert last < 1.05 * warm
        print(*rig.check_invariants(), sep="\n")

        assert rig.xapp.stop() == 0
        rig.ric.wait_until(lambda: rig.ric.list_subscriptions() == [])
        for name in churn.names:
            churn.wait_for_status(lambda status: not status["subscribers"], name)
