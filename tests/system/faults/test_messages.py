"""Lost, delayed, duplicated, reordered and truncated messages, and failing REST calls."""

from collections import Counter

import pytest

from tests.system.faults.beam_comparison import LIFETIME_S
from tests.system.faults.process_metrics import FULL
from tests.system.faults.proxy_rules import (
    MESSAGE_FAULTS,
    REST_CALLS,
    REST_FAULTS,
    MessageFault,
    RestFault,
)
from tests.system.faults.rig import CELL, start_closed_loop
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.ric.rmr import FrameReader, RmrType, encode_frame

LINKS = ("e2", "reports", "controls")
RUNNING_CALLS = [call for call in REST_CALLS if call != "deregister"]


def inject_faults(rig, links, fault_name, share, hit_count):
    rules = {link: MessageFault(fault_name, share) for link in links}
    for link, rule in rules.items():
        rig.links[link].rule = rule
    rig.wait_until(lambda: min(rule.hit_count for rule in rules.values()) >= hit_count)
    rig.clear_faults()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("fault_name", MESSAGE_FAULTS)
def test_loop_recovers_from_message_faults(proxied, link, fault_name):
    if fault_name == "disconnect":
        inject_faults(proxied, [link], fault_name, 0.2, hit_count=3)
    else:
        inject_faults(proxied, [link], fault_name, 0.5, hit_count=100 if FULL else 12)
        inject_faults(proxied, [link], fault_name, 1.0, hit_count=200 if FULL else 25)
    proxied.wait_until_recovered()
    print(f"\n{fault_name} on {link}:", *proxied.check_invariants())


@pytest.mark.parametrize("fault_name", MESSAGE_FAULTS)
def test_loop_recovers_from_route_table_faults(proxied, fault_name):
    rule = proxied.links["routes"].rule = MessageFault(fault_name)
    if FULL or fault_name == "drop":
        proxied.kill_process(proxied.xapp)
        proxied.start_process(proxied.xapp)
    else:
        proxied.links["e2"].close_connections()  # rtmgr then pushes new tables
    proxied.wait_until(lambda: rule.hit_count >= 2)
    proxied.clear_faults()
    proxied.wait_until_recovered()
    proxied.check_invariants()


def test_loop_recovers_from_lost_route_pushes(tmp_path, program):
    with start_closed_loop(tmp_path, program, proxied=True) as rig:
        rig.links["routes"].rule = MessageFault("drop")
        rig.add_node(CELL)
        rig.xapp.wait_until(lambda: rig.read_metrics()["rmr_faults:no_route"])
        rig.wait_until(lambda: "does not take its route table" in rig.ric.log)
        rig.clear_faults()
        rig.wait_until_recovered()
        rig.check_invariants()


def test_beam_comparison_detects_offset_beams(proxied):
    def offset_first_beam(direction, frame):
        (message,) = FrameReader(Counter()).feed(frame)
        if message.mtype == RmrType.RIC_CONTROL_REQ:
            request = e2ap.decode_control_request(message.payload)
            control = codec.decode_control(request.message)
            beams = control.beams.copy()
            beams["aoa_deg"][0] += 1
            beams["correctable"] = False
            content = codec.encode_control(control._replace(beams=beams))
            pdu = e2ap.encode_control_request(request._replace(message=content))
            frame = encode_frame(message._replace(payload=pdu), message.source.encode())
        direction.send(frame)

    comparison = proxied.comparisons[proxied.node]
    proxied.links["controls"].rule = offset_first_beam
    proxied.wait_until(
        lambda: comparison.read_statuses() or comparison.longest_interior_s > LIFETIME_S
    )
    proxied.clear_faults()
    proxied.wait_until_recovered()
    with pytest.raises(AssertionError, match="below the O-RU"):
        comparison.check_invariants()


def inject_rest_fault(rig, rest_fault, calls):
    rig.links["rest"].rule = rig.links["notify"].rule = rule = RestFault(rest_fault, calls)
    return rule


@pytest.mark.parametrize("rest_fault", REST_FAULTS)
@pytest.mark.parametrize(
    "calls",
    [RUNNING_CALLS, *([call] for call in RUNNING_CALLS if FULL)],
    ids=lambda calls: calls[0] if len(calls) == 1 else "all",
)
def test_loop_recovers_from_rest_faults(proxied, rest_fault, calls):
    rule = inject_rest_fault(proxied, rest_fault, calls)
    # Missing reports make the xApp repeat discovery, registration and subscription.
    silences = proxied.read_metrics()["subscription_events:silent"]
    proxied.links["reports"].rule = MessageFault("drop")
    proxied.wait_until(lambda: proxied.read_metrics()["subscription_events:silent"] > silences)
    proxied.links["reports"].clear_faults()
    proxied.wait_until(lambda: not rule.pending_calls)
    proxied.wait_until_recovered()
    proxied.check_invariants()


@pytest.mark.parametrize("rest_fault", REST_FAULTS if FULL else ["hang"])
def test_next_run_deletes_subscriptions_left_by_a_failed_shutdown(proxied, rest_fault):
    rule = inject_rest_fault(proxied, rest_fault, ["unsubscribe", "deregister"])
    assert proxied.xapp.stop() == 0
    assert not rule.pending_calls
    # With another period, the new subscription cannot be merged with the one left behind.
    variables = proxied.xapp.environment
    period_ms = int(variables.get("BEAM_XAPP_REPORT_PERIOD_MS", 10)) + 1
    variables["BEAM_XAPP_REPORT_PERIOD_MS"] = str(period_ms)
    proxied.start_process(proxied.xapp)
    proxied.wait_until_recovered()
    proxied.check_invariants()
