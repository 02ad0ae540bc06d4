"""The hot path: passes RMR messages to the controller, and sheds load when it falls behind."""

import asyncio
import math
import random
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from xapp.control.controller import Controller, NodeControl
from xapp.control.stats import Histogram
from xapp.e2.e2ap import MAX_PDU_BYTES
from xapp.recording import Recorder
from xapp.ric.identity import RUN_ID_PROBE
from xapp.ric.log import logger
from xapp.ric.rmr import Message, Origin, RmrType

MAX_QUEUED_REPORTS = 4096
MAX_UNCONFIRMED_IDS = 64
MAX_CONSECUTIVE_FAILURES = 100
TIME_SLICE_S = 0.002
"""How long to process a backlog before yielding to sockets, probes and timers."""
LATENCY_BOUNDS_S = (5e-5, 1e-4, 2e-4, 5e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)

# Fractions of a report's lifetime. The first leaves time for the control. Trimming the queue to the
# second keeps an overloaded xApp from processing only reports that are about to expire.
_STALE_FRACTION = 0.65
_BACKLOG_FRACTION = 0.3

_INDICATION = int(RmrType.RIC_INDICATION)
_CONTROL = int(RmrType.RIC_CONTROL_REQ)
_OUTCOMES = frozenset(map(int, (RmrType.RIC_CONTROL_ACK, RmrType.RIC_CONTROL_FAILURE)))


@dataclass(slots=True, eq=False)
class NodeQueue:
    """The queued reports of one served node."""

    node: str
    instance_ids: frozenset[int] = frozenset()
    """The confirmed subscriptions. If there are any, reports with other ids are dropped."""
    unconfirmed_ids: set[int] = field(default_factory=set)
    """The other ids that reports have carried."""
    last_report_s: float = 0.0
    reports: deque[tuple[Message, float]] = field(default_factory=deque)
    is_scheduled: bool = False
    was_shed: bool = False


class Dispatcher:
    """Processes a single report immediately, and a backlog round-robin over the nodes."""

    def __init__(
        self,
        controller: Controller,
        send_message: Callable[[Message], bool],
        on_policy: Callable[[bytes], None],
        run_id: str,
    ) -> None:
        self.queues: dict[str, NodeQueue] = {}
        self.recorder: Recorder | None = None
        self.queued_count = 0
        self.latency_s = Histogram(LATENCY_BOUNDS_S)
        self.ignored_messages: Counter[str] = Counter()
        self._controller = controller
        self._send_message = send_message
        self._on_policy = on_policy
        self._run_id = run_id.encode()
        self._round_robin: deque[NodeQueue] = deque()
        self._is_backlog_scheduled = False
        self._consecutive_failure_count = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_s = math.inf
        self._rng = random.Random(0)

    @property
    def is_healthy(self) -> bool:
        """False after `MAX_CONSECUTIVE_FAILURES` reports in a row have raised exceptions."""
        return self._consecutive_failure_count < MAX_CONSECUTIVE_FAILURES

    def open_queue(self, node: str) -> NodeQueue:
        return self.queues.setdefault(node, NodeQueue(node))

    def close_queue(self, node: str) -> None:
        if queue := self.queues.pop(node, None):
            while queue.reports:
                self._drop_oldest(queue, "not_served")

    def update_timer(self) -> None:
        """Schedule the controller's next timed control, if it has become earlier."""
        if (due_s := self._controller.next_control_s) < self._timer_s:
            if self._timer:
                self._timer.cancel()
            self._timer_s, delay_s = due_s, max(due_s - time.monotonic(), 0.0)
            self._timer = asyncio.get_running_loop().call_later(delay_s, self._on_timer)

    def release_node(self, node: str) -> None:
        """Release the beams of a node whose controls do not expire."""
        self._send_timed_controls(self._controller.release_node(node, time.monotonic()))

    def on_message(self, message: Message, origin: Origin) -> None:
        mtype = message.mtype
        if mtype == _INDICATION:
            self._on_indication(message, origin)
        elif mtype in _OUTCOMES:
            if self.recorder and message.meid in self.queues:
                self.recorder.record_received(message.meid, message.payload, time.time())
            self._controller.on_outcome(message.meid, message.payload, origin.arrived_s)
        elif mtype == RmrType.A1_POLICY_REQ:
            self._on_policy(message.payload)
        elif mtype == RmrType.RIC_HEALTH_CHECK_REQ:
            health = b"OK\n" if self.is_healthy else b"ERROR the control loop is failing\n"
            payload = self._run_id if message.payload == RUN_ID_PROBE else health
            origin.reply(message, RmrType.RIC_HEALTH_CHECK_RESP, payload)
        else:
            self.ignored_messages["unexpected_type"] += 1

    def _on_indication(self, message: Message, origin: Origin) -> None:
        queue = self.queues.get(message.meid)
        if queue is None:
            self._controller.count_dropped_report(message.meid, message.payload, "not_served")
        elif message.sub_id not in queue.instance_ids and not _admit_unconfirmed(queue, message):
            self._drop_report(message, "old_subscription")
        elif len(message.payload) > MAX_PDU_BYTES:
            self._drop_report(message, "malformed")
        else:
            queue.last_report_s = now_s = time.monotonic()
            if self.queued_count or origin.has_backlog:
                self._enqueue_report(queue, message, origin.arrived_s)
            elif (
                now_s - origin.arrived_s
                > _STALE_FRACTION * self._controller.get_report_lifetime_s(queue.node)
            ):
                self._drop_report(message, "stale")
            else:
                self._process_report(message, origin.arrived_s)

    def _process_report(self, report: Message, arrived_s: float) -> None:
        node = report.meid
        if self.recorder:
            self.recorder.record_received(node, report.payload, time.time())
        try:
            control = self._controller.on_indication(node, report.payload, arrived_s)
        except Exception:
            self._controller.stats.dropped["error"] += 1
            self._consecutive_failure_count += 1
            logger.exception("the controller raised an exception on a report of %s", node)
            return
        self._consecutive_failure_count = 0
        if control is not None:
            self._send_message(Message(_CONTROL, control, report.sub_id, node))
            self.latency_s.observe(time.monotonic() - arrived_s)
            if self.recorder:
                self.recorder.record_sent(node, control, time.time())
        self.update_timer()

    def _on_timer(self) -> None:
        self._timer, self._timer_s = None, math.inf
        self._send_timed_controls(self._controller.poll_controls(time.monotonic()))
        self.update_timer()

    def _send_timed_controls(self, controls: list[NodeControl]) -> None:
        for node, pdu, instance_id in controls:
            self._send_message(Message(_CONTROL, pdu, instance_id, node))
            if self.recorder:
                self.recorder.record_sent(node, pdu, time.time())

    def _enqueue_report(self, queue: NodeQueue, report: Message, arrived_s: float) -> None:
        if self.queued_count >= MAX_QUEUED_REPORTS:
            longest = max(self._round_robin, key=lambda other: len(other.reports))
            for _ in range((len(longest.reports) + 1) // 2):
                self._drop_oldest(longest, "overload")
        queue.reports.append((report, arrived_s))
        self.queued_count += 1
        if not queue.is_scheduled:
            queue.is_scheduled = True
            self._round_robin.append(queue)
        self._schedule_backlog()

    def _schedule_backlog(self) -> None:
        if not self._is_backlog_scheduled:
            self._is_backlog_scheduled = True
            asyncio.get_running_loop().call_soon(self._process_backlog)

    def _process_backlog(self) -> None:
        self._is_backlog_scheduled = False
        now_s = time.monotonic()
        deadline_s = now_s + TIME_SLICE_S
        while self._round_robin and now_s < deadline_s:
            queue = self._round_robin.popleft()
            self._shed_load(queue, now_s)
            if queue.reports:
                self.queued_count -= 1
                self._process_report(*queue.reports.popleft())
            if queue.reports:
                self._round_robin.append(queue)
            else:
                queue.is_scheduled = False
            now_s = time.monotonic()
        if self._round_robin:
            self._schedule_backlog()

    def _shed_load(self, queue: NodeQueue, now_s: float) -> None:
        reports, lifetime_s = queue.reports, self._controller.get_report_lifetime_s(queue.node)
        if reports and now_s - reports[0][1] > _STALE_FRACTION * lifetime_s:
            queue.was_shed = True
            while reports and now_s - reports[0][1] > _STALE_FRACTION * lifetime_s:
                self._drop_oldest(queue, "stale")
            while len(reports) > 1 and now_s - reports[0][1] > _BACKLOG_FRACTION * lifetime_s:
                self._drop_oldest(queue, "overload")
        if reports and queue.was_shed:
            # The parts of a split report share an arrival time. Always resuming at the first part
            # would concentrate the losses on the UEs in the last parts.
            queue.was_shed, oldest_s = False, reports[0][1]
            part_count = sum(1 for _ in takewhile(lambda entry: entry[1] == oldest_s, reports))
            for _ in range(self._rng.randrange(part_count)):
                self._drop_oldest(queue, "overload")

    def _drop_oldest(self, queue: NodeQueue, reason: str) -> None:
        self.queued_count -= 1
        self._drop_report(queue.reports.popleft()[0], reason)

    def _drop_report(self, report: Message, reason: str) -> None:
        if self.recorder:
            self.recorder.record_received(report.meid, report.payload, time.time())
        self._controller.count_dropped_report(report.meid, report.payload, reason)


def _admit_unconfirmed(queue: NodeQueue, report: Message) -> bool:
    """Record the report's id, and return whether to process it. It may precede its notification."""
    if len(queue.unconfirmed_ids) < MAX_UNCONFIRMED_IDS:
        queue.unconfirmed_ids.add(report.sub_id)
    return not queue.instance_ids
