"""Feeding a recording through the controller, and comparing the controls."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from xapp.arrays import Records
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.control.stats import Stats
from xapp.e2.beam.model import describe_control_difference
from xapp.e2.e2ap import (
    CONTROL_PROCEDURE,
    ControlOutcome,
    decode_control_request,
    encode_control_outcome,
)
from xapp.e2.service_model import ServiceModel
from xapp.e2.setup import SETUP_PROCEDURE
from xapp.recording.reader import RecordedPdu, Recording

_MAX_BACKLOG = 8192  # more reports than an xApp queues
_UNANSWERED = "only the replay answered this report"


@dataclass(frozen=True, slots=True)
class ReplayResult:
    stats: Stats
    recorded_control_count: int
    uncompared_control_count: int
    """The recorded controls of E2SM-RC, which `recorded_control_count` omits."""
    difference: str | None
    """Where the replayed controls first differ from the recorded ones."""


class _ControlComparison:
    """Pairs each node's recorded controls with the replayed ones, in order, until they differ."""

    def __init__(self) -> None:
        self.difference: str | None = None
        self._unpaired: defaultdict[str, deque[tuple[RecordedPdu, bytes]]] = defaultdict(deque)

    def add_replayed(self, report: RecordedPdu, control: bytes | None) -> None:
        if control is not None and not self.difference:
            self._unpaired[report.node].append((report, control))
            if len(self._unpaired[report.node]) > _MAX_BACKLOG:
                self.check_unpaired()

    def add_recorded(self, control: RecordedPdu) -> None:
        if self.difference:
            return
        if not self._unpaired[control.node]:
            self._set_difference(control, "the replay sent no control here")
            return
        report, replayed = self._unpaired[control.node].popleft()
        if replayed != control.pdu:
            description = describe_control_difference(control.pdu, replayed)
            self._set_difference(report, description or _UNANSWERED)

    def check_unpaired(self) -> None:
        if reports := [queue[0][0] for queue in self._unpaired.values() if queue]:
            self._set_difference(min(reports), _UNANSWERED)

    def _set_difference(self, item: RecordedPdu, description: str) -> None:
        location = f"packet {item.packet_number}, {item.node!r}"
        self.difference = self.difference or f"{location}: {description}"


def replay_recording(
    recording: Recording,
    settings: ControlSettings,
    on_report: Callable[[str, ServiceModel, Records], None] | None = None,
) -> ReplayResult:
    # The recorded line was fitted with the recorded parameters, so other ones need a new fit.
    controller = Controller(settings, use_node_wlr=settings.wlr == recording.settings.wlr)
    controller.on_report = on_report
    comparison = _ControlComparison()
    compared_count, uncompared_count, last_expiry_s = 0, 0, -math.inf
    for item in recording:
        node, procedure = item.node, int.from_bytes(item.pdu[1:2])
        if abs(item.wall_s - last_expiry_s) >= 1:
            controller.expire_state(last_expiry_s := item.wall_s)
        if controller.next_control_s <= item.wall_s:
            for timed in controller.poll_controls(item.wall_s):
                _acknowledge_control(controller, timed.node, timed.pdu, item.wall_s)
        if item.function:
            controller.set_node_function(node, item.function)
        # E2SM-RC's controls depend on arrival times and timers, which a replay cannot reproduce.
        is_compared = controller.is_periodic(node)
        if not item.from_node and is_compared:
            compared_count += 1
            comparison.add_recorded(item)
        elif not item.from_node:
            uncompared_count += 1
        elif procedure == CONTROL_PROCEDURE:
            if is_compared:
                controller.on_outcome(node, item.pdu, item.wall_s)
        elif procedure != SETUP_PROCEDURE:
            control = controller.on_indication(node, item.pdu, item.wall_s)
            if is_compared:
                comparison.add_replayed(item, control)
            elif control is not None:
                _acknowledge_control(controller, node, control, item.wall_s)
    if recording.truncated_after is None:  # a truncation may separate a report from its control
        comparison.check_unpaired()
    return ReplayResult(controller.stats, compared_count, uncompared_count, comparison.difference)


def _acknowledge_control(controller: Controller, node: str, pdu: bytes, now_s: float) -> None:
    """The recorded outcomes belong to other controls, and an unanswered one would be repeated."""
    outcome = ControlOutcome(decode_control_request(pdu).request)
    controller.on_outcome(node, encode_control_outcome(outcome), now_s)
