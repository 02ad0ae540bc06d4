"""The node's side of E2SM-BEAM."""

import math

from e2sim.cell import Cell
from e2sim.e2ap.messages import SubscriptionRequest
from e2sim.node.beam_encoder import encode_report_messages, unpack_control
from e2sim.node.function import NodeFunction, NodeSubscription, RefusedError
from e2sim.ru.batches import Soundings
from xapp.e2.beam import codec
from xapp.e2.e2ap import ControlRequest, Request
from xapp.e2.service_model import RanFunction
from xapp.prediction.settings import WlrSettings

FUNCTION_ID = 300
OWNERSHIP_S = 1.0
"""For this long after a control, controls of earlier subscriptions are refused."""

_TIME_TOLERANCE_S = 1e-6


class BeamSubscription(NodeSubscription):
    """Buffers soundings until a report is due. Raises `MalformedError` for a bad request."""

    def __init__(self, message: SubscriptionRequest, cell: Cell, clock_id: int, epoch: int) -> None:
        action = codec.decode_action_definition(message.actions[0].definition)
        super().__init__(message, action.owner)
        self.wlr = action.wlr
        self.epoch = epoch
        self.applied_sequence = 0
        self.applied_age_s = 0.0
        requested_s = codec.decode_event_trigger(message.event_trigger) / 1000
        round_count = max(1, math.ceil(round(requested_s / cell.sounding_period_s, 6)))
        # Scheduled soundings have no common period, so none is held back.
        self._is_buffered = round_count > 1 and not cell.sounding_budget_s
        self._period_s = cell.sounding_period_s * (round_count if self._is_buffered else 1)
        self._due_s = cell.next_sounding_s + self._period_s - cell.sounding_period_s
        header = codec.ReportHeader(clock_id, epoch, self._period_s, cell.sounding_budget_s)
        self._header = codec.encode_report_header(header)
        self._rounds: list[Soundings] = []

    def add_soundings(self, soundings: Soundings, now_s: float) -> list[bytes]:
        """Take one round and return the due indications. An idle period ends in an empty one."""
        if len(soundings):
            self._rounds.append(soundings)
        if now_s < self._due_s - _TIME_TOLERANCE_S and (self._is_buffered or not self._rounds):
            return []
        self._due_s = (self._due_s if self._is_buffered else now_s) + self._period_s
        soundings, self._rounds = Soundings.concatenate(self._rounds), []
        messages = encode_report_messages(soundings, self.applied_sequence, self.applied_age_s)
        return [self.encode_indication(self._header, message) for message in messages]


class BeamFunction(NodeFunction[BeamSubscription]):
    """`clock_id` must change whenever the cell's clock restarts."""

    def __init__(self, cell: Cell, clock_id: int) -> None:
        definition = codec.encode_function_definition()
        super().__init__(RanFunction(FUNCTION_ID, definition, codec.VERSION, codec.OID))
        self._cell = cell
        self._clock_id = clock_id
        self._last_epoch = 0
        self._owner_epoch = 0
        self._owned_until_s = -math.inf
        self._wlr: WlrSettings | None = None

    def add_subscription(self, message: SubscriptionRequest) -> list[bytes]:
        subscription = BeamSubscription(message, self._cell, self._clock_id, self._last_epoch + 1)
        self._last_epoch = subscription.epoch
        self.subscriptions[message.request] = subscription
        self._apply_newest_wlr()
        return []

    def remove_subscription(self, request: Request) -> None:
        super().remove_subscription(request)
        self._apply_newest_wlr()

    def create_indications(self, soundings: Soundings) -> list[bytes]:
        subscriptions, now_s = self.subscriptions.values(), self._cell.time_s
        return [pdu for each in subscriptions for pdu in each.add_soundings(soundings, now_s)]

    def apply_control(self, request: ControlRequest) -> float | None:
        header = codec.decode_control_header(request.header)
        control = codec.decode_control(request.message)
        subscription = self._authorise_control(header)
        controls, now_s = unpack_control(control), self._cell.time_s
        if not len(controls):
            return None
        basis_s = float(controls.records["basis_s"].max())
        if basis_s > now_s + _TIME_TOLERANCE_S:
            detail = f"basis_s={basis_s} exceeds node time_s={now_s}"
            raise RefusedError("control-message-invalid", detail)
        self._cell.apply(controls)
        subscription.applied_sequence = control.sequence
        subscription.applied_age_s = max(now_s - basis_s, 0.0)
        self._owner_epoch, self._owned_until_s = header.epoch, now_s + OWNERSHIP_S
        return subscription.applied_age_s

    def _apply_newest_wlr(self) -> None:
        wlr = next((s.wlr for s in reversed(self.subscriptions.values()) if s.wlr), None)
        if wlr != self._wlr:
            self._wlr = wlr
            self._cell.set_wlr(wlr)

    def _authorise_control(self, header: codec.ControlHeader) -> BeamSubscription:
        if header.clock_id != self._clock_id:
            detail = f"clock_id={header.clock_id} is not the node's {self._clock_id}"
            raise RefusedError("control-timer-expired", detail)
        if header.epoch < self._owner_epoch and self._cell.time_s < self._owned_until_s:
            detail = f"epoch={header.epoch} precedes the controlling epoch {self._owner_epoch}"
            raise RefusedError("control-failed-to-execute", detail)
        for subscription in self.subscriptions.values():
            if subscription.epoch == header.epoch:
                return subscription
        raise RefusedError("request-id-unknown", f"no subscription has epoch={header.epoch}")
