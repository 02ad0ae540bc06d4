"""The closed loop in virtual time: the same agent, codecs and controller, with no socket."""

import math
from collections import deque

from e2sim.cell import Cell
from e2sim.e2ap import procedures
from e2sim.e2ap.messages import Action, SubscriptionRequest
from e2sim.node.agent import Agent
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2.e2ap import Request

_SUBMGR_REQUESTOR_ID = 123


class VirtualLoop:
    """Each control reaches the cell `delay_s` after the controller has sent it."""

    def __init__(self, cell: Cell, settings: ControlSettings | Controller, delay_s: float) -> None:
        self.cell = cell
        self.agent = Agent(cell, node_id=1, clock_id=1)
        self.controller = settings if isinstance(settings, Controller) else Controller(settings)
        self._delay_s = delay_s
        self._in_flight: deque[tuple[float, bytes]] = deque()
        self._last_expiry_s = 0.0
        self._create_subscriptions()

    def run(self, until_s: float) -> None:
        """Advance to `until_s`, one sounding, timed control or arriving control at a time."""
        while True:
            arrival_s = self._in_flight[0][0] if self._in_flight else math.inf
            timer_s = max(self.controller.next_control_s, self.cell.time_s)
            now_s = min(self.cell.next_sounding_s, arrival_s, timer_s)
            self._advance_cell(min(now_s, until_s))
            if now_s > until_s:
                return
            while self._in_flight and self._in_flight[0][0] <= now_s:
                for outcome in self.agent.receive(self._in_flight.popleft()[1]):
                    self.controller.on_outcome(self.agent.name, outcome, now_s)

    def _create_subscriptions(self) -> None:
        name, function, scenario = (
            self.agent.name,
            self.agent.function.ran_function,
            self.cell.scenario,
        )
        grid = scenario.beam_grid if scenario.e2sm == "rc" else None
        self.controller.set_node_function(name, function, grid)
        details = self.controller.build_subscriptions(name, "virtual")
        for instance_id, (trigger, definition) in enumerate(details, 1):
            request = Request(_SUBMGR_REQUESTOR_ID, instance_id, function.id)
            message = SubscriptionRequest(request, trigger, (Action(1, "report", definition),))
            _, *indications = self.agent.receive(procedures.encode_message(message))
            self._deliver_indications(indications, self.cell.time_s)

    def _advance_cell(self, now_s: float) -> None:
        self._deliver_indications(self.agent.advance(now_s), now_s)
        if self.controller.next_control_s <= now_s:
            for control in self.controller.poll_controls(now_s):
                self._in_flight.append((now_s + self._delay_s, control.pdu))
        if now_s - self._last_expiry_s >= 1:
            self._last_expiry_s = now_s
            self.controller.expire_state(now_s)

    def _deliver_indications(self, indications: list[bytes], now_s: float) -> None:
        for indication in indications:
            if control := self.controller.on_indication(self.agent.name, indication, now_s):
                self._in_flight.append((now_s + self._delay_s, control))
