import time
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.reports import decode_beams
from tests.waiting import wait_until_async
from tests.xapp.peers import (
    NODE,
    build_report,
)
from xapp.app import dispatch
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.ric.rmr import RmrType

LIFETIME_S = 3.03  # of reports with a period of 1 s


@pytest.fixture
def bench():
    controller, sent = Controller(ControlSettings(method="hold", report_period_ms=1000)), []
    controller.warm_up(["hold"])
    dispatcher = dispatch.Dispatcher(controller, sent.append, print, "run id")
    dispatcher.open_queue(NODE)

    def deliver_report(message, age_s=0.0, has_backlog=False):
        dispatcher.on_message(
            message, SimpleNamespace(has_backlog=has_backlog, arrived_s=time.monotonic() - age_s)
        )

    stats = controller.stats
    yield SimpleNamespace(
        dispatcher=dispatcher,
        controller=controller,
        deliver_report=deliver_report,
        sent=sent,
        dropped=stats.dropped,
    )
    assert stats.reports == stats.controls + stats.dropped.total()


def get_basis_times(sent):
    return [decode_beams(control.payload)["basis_s"][0] for control in sent]


def test_a_single_report_is_processed_without_an_event_loop(bench):
    bench.deliver_report(build_report())
    [control] = bench.sent
    assert (control.mtype, control.meid, control.sub_id) == (RmrType.RIC_CONTROL_REQ, NODE, 7)
    assert decode_beams(control.payload)["aoa_deg"] == pytest.approx([10.0])


def test_dropped_reports_are_counted_by_reason(bench):
    bench.dispatcher.queues[NODE].instance_ids = {7}
    bench.deliver_report(build_report(node="unknown"))
    bench.deliver_report(build_report(sub_id=6))
    bench.deliver_report(build_report(), age_s=LIFETIME_S)
    bench.deliver_report(build_report()._replace(payload=bytes(8193)))
    bench.deliver_report(build_report()._replace(payload=b"junk"))
    assert bench.dropped == {"not_served": 1, "old_subscription": 1, "stale": 1, "malformed": 2}
    assert not bench.sent


async def test_a_burst_is_answered_in_order(bench):
    for index in range(20):
        bench.deliver_report(build_report(index / 100), has_backlog=index < 19)
    await wait_until_async(lambda: not bench.dispatcher.queued_count)
    assert get_basis_times(bench.sent) == [index / 100 for index in range(20)]


async def test_a_backlog_loses_its_oldest_reports(bench):
    for index, lifetime_fraction in enumerate((1.5, 0.9, 0.5, 0.4, 0.0, 0.0)):
        bench.deliver_report(
            build_report(index), age_s=lifetime_fraction * LIFETIME_S, has_backlog=True
        )
    await wait_until_async(lambda: not bench.dispatcher.queued_count)
    assert get_basis_times(bench.sent) == [4, 5]
    assert bench.dropped == {"stale": 2, "overload": 2}


async def test_the_parts_of_a_split_report_are_dropped_evenly(bench):
    first_part_indices = []
    for index in range(60):
        bench.deliver_report(build_report(index), age_s=LIFETIME_S, has_backlog=True)
        await wait_until_async(lambda: not bench.dispatcher.queued_count)
        bench.sent.clear()
        shared_origin = SimpleNamespace(has_backlog=True, arrived_s=time.monotonic())
        for part in range(4):
            bench.dispatcher.on_message(build_report(index + part / 4), shared_origin)
        await wait_until_async(lambda: not bench.dispatcher.queued_count)
        first_part_indices.append(4 - len(bench.sent))
    assert set(first_part_indices) == {0, 1, 2, 3}


async def test_a_flooding_node_does_not_starve_another(bench, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_QUEUED_REPORTS", 50)
    bench.dispatcher.open_queue("quiet")
    for index in range(500):
        bench.deliver_report(build_report(index / 100), has_backlog=True)
        if index % 100 == 0:
            bench.deliver_report(build_report(index / 100, node="quiet"), has_backlog=True)
        assert bench.dispatcher.queued_count <= 50
    await wait_until_async(lambda: not bench.dispatcher.queued_count)
    assert Counter(control.meid for control in bench.sent[:10]) == {NODE: 5, "quiet": 5}
    assert get_basis_times(bench.sent)[-1] == 4.99
    assert bench.dropped["overload"] == 505 - len(bench.sent)


async def test_a_node_after_its_handover_gets_no_more_controls(bench):
    bench.deliver_report(build_report(), has_backlog=True)
    bench.dispatcher.close_queue(NODE)
    bench.dispatcher.open_queue("other")
    bench.deliver_report(build_report(node="other"), has_backlog=True)
    await wait_until_async(lambda: bench.sent)
    assert [control.meid for control in bench.sent] == ["other"]
    assert bench.dropped == {"not_served": 1}


def test_repeated_controller_exceptions_make_the_dispatcher_unhealthy(bench, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("xapp.control.node.NodeState.answer_report", lambda *_: 1 / 0)
        for _ in range(dispatch.MAX_CONSECUTIVE_FAILURES):
            assert bench.dispatcher.is_healthy
            bench.deliver_report(build_report())
    assert not bench.dispatcher.is_healthy
    bench.deliver_report(build_report())
    assert bench.dispatcher.is_healthy and len(bench.sent) == 1
