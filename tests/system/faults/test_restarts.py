"""Processes that are killed and restarted, or paused so that they stop reading."""

import time
from itertools import permutations

import pytest

from tests.system.faults.process_metrics import FULL

PARTS = ("xapp", "node", "ric", "redis")
# A balanced Latin square: each process is once at each index and once after each other one.
BALANCED = [
    ("xapp", "node", "redis", "ric"),
    ("node", "ric", "xapp", "redis"),
    ("ric", "redis", "node", "xapp"),
    ("redis", "xapp", "ric", "node"),
]
ORDERS = [
    *permutations(PARTS, 1),
    *([*permutations(PARTS, 2), *permutations(PARTS)] if FULL else BALANCED),
]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_loop_recovers_after_sigkill(direct, order):
    parts = [getattr(direct, name) for name in order]
    for part in parts:
        direct.kill_process(part)
    if "node" not in order and order != ("redis",):
        direct.wait_until_uncontrolled()
    for part in parts:
        direct.start_process(part)
    started_s = time.monotonic()
    direct.node.wait_for_controls(1)
    print(f"\n{order}: a control {time.monotonic() - started_s:.1f} s after the last was up")
    direct.wait_until_recovered()
    print(*direct.check_invariants())


@pytest.mark.parametrize("name", PARTS)
def test_loop_recovers_after_sigstop(direct, name):
    part, before = getattr(direct, name), direct.read_metrics()

    def make_increase_check(metric):
        return lambda: direct.read_metrics()[metric] > before[metric]

    part.pause()
    try:
        if name == "redis":
            direct.wait_until(make_increase_check("service_failures:sdl"))
            direct.node.wait_for_controls()
        elif name == "xapp":
            direct.wait_until_uncontrolled()
            until_s = direct.node.wait_for_status()["time_s"] + 3  # longer than its report timeout
            direct.node.wait_for_status(lambda status: status["time_s"] > until_s)
        else:
            direct.wait_until(make_increase_check("subscription_events:silent"))
            direct.wait_until(
                make_increase_check(
                    "service_failures" if name == "ric" else "subscription_events:failed"
                )
            )
    finally:
        part.resume()
    direct.wait_until_recovered()
    if name == "xapp":
        direct.wait_until(make_increase_check("dropped_reports:stale"))
    print(f"\n{name}:", *direct.check_invariants())
