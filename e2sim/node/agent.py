"""The E2 agent of one cell: PDUs in, PDUs out. It has no socket and no clock."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from e2sim.cell import Cell
from e2sim.e2ap import procedures
from e2sim.e2ap.messages import (
    DeleteFailure,
    DeleteRequest,
    DeleteResponse,
    E2apMessage,
    ErrorIndication,
    ResetRequest,
    ResetResponse,
    SetupFailure,
    SetupRequest,
    SetupResponse,
    SubscriptionFailure,
    SubscriptionRequest,
    SubscriptionResponse,
    Unsupported,
)
from e2sim.e2ap.names import format_ran_name, make_gnb_id
from e2sim.e2ap.procedures import Procedure
from e2sim.node.beam_function import BeamFunction
from e2sim.node.function import NodeFunction, RefusedError
from xapp.e2 import e2ap
from xapp.e2.e2ap import ControlOutcome, ControlRequest, Request
from xapp.errors import MalformedError
lazy from e2sim.node.rc_function import RcFunction

MAX_SUBSCRIPTIONS = 32
MAX_STORED_DELAYS = 1 << 16

_TIME_TOLERANCE_S = 1e-6  # the cell rounds a time just below a slot up to it
_COMPONENT = {
    "e2nodeComponentInterfaceType": "ng",
    "e2nodeComponentID": ("e2nodeComponentInterfaceTypeNG", {"amf-name": "e2sim"}),
}


@dataclass(slots=True)
class AgentStats:
    indications: int = 0
    controls_applied: int = 0
    controls_refused: Counter[str] = field(default_factory=Counter)
    """By E2AP cause."""
    malformed: int = 0
    error_indications: int = 0
    """Received from the RIC."""
    last_fault: str = ""
    """Why the last subscription or control was refused."""
    loop_delays_s: deque[float] = field(default_factory=lambda: deque(maxlen=MAX_STORED_DELAYS))
    """From sounding to beam, for the latest controls."""


class Agent:
    """`node_id` is the gNB's 32-bit id. `clock_id` must change whenever the cell's clock does."""

    def __init__(self, cell: Cell, node_id: int, clock_id: int) -> None:
        self.cell = cell
        self.name = format_ran_name(make_gnb_id(node_id))
        self.stats = AgentStats()
        self.function: NodeFunction[Any] = (
            RcFunction(cell) if cell.scenario.e2sm == "rc" else BeamFunction(cell, clock_id)
        )
        self.subscriptions = self.function.subscriptions
        self.setup_answer: SetupResponse | SetupFailure | None = None
        self._node_id = node_id
        self._transaction = 0

    @property
    def subscribers(self) -> list[str]:
        """The name of each subscription's owner, without repeats."""
        return list(dict.fromkeys(each.owner for each in self.subscriptions.values()))

    def create_setup_request(self) -> bytes:
        """Return the first PDU of a connection. The RIC's response appears in `setup_answer`."""
        self.disconnect()
        self._transaction = (self._transaction + 1) % 256
        node, functions = make_gnb_id(self._node_id), (self.function.ran_function,)
        return procedures.encode_message(
            SetupRequest(self._transaction, node, functions, (_COMPONENT,))
        )

    def disconnect(self) -> None:
        """End the E2 connection's state. Applied controls stay until they expire."""
        self.setup_answer = None
        self._remove_subscriptions()

    def advance(self, until_s: float) -> list[bytes]:
        """Run the cell up to `until_s`, and return the indications that became due."""
        indications: list[bytes] = []
        while self.cell.next_sounding_s <= until_s + _TIME_TOLERANCE_S:
            soundings = self.cell.advance(self.cell.next_sounding_s)
            indications += self.function.create_indications(soundings)
        if until_s > self.cell.time_s:
            self.cell.advance(until_s)
        self.stats.indications += len(indications)
        return indications

    def receive(self, pdu: bytes) -> list[bytes]:
        """Answer a PDU from the RIC. A control takes effect at `cell.time_s`. Never raises."""
        procedure = procedures.get_procedure(pdu)
        try:
            if procedure == Procedure.CONTROL:
                return self._on_control(e2ap.decode_control_request(pdu))
            message = procedures.decode_message(pdu)
        except MalformedError:
            self.stats.malformed += 1
            if procedure == Procedure.ERROR_INDICATION:  # a response could start an endless loop
                return []
            error = ErrorIndication(("protocol", "transfer-syntax-error"))
            return [procedures.encode_message(error)]
        if isinstance(message, SubscriptionRequest):
            return self._on_subscription(message)
        response = self._on_message(message)
        return [procedures.encode_message(response)] if response else []

    def _on_message(self, message: E2apMessage | Unsupported) -> E2apMessage | None:
        match message:
            case SetupResponse() | SetupFailure():
                self.setup_answer = self.setup_answer or message
            case DeleteRequest(request):
                if request not in self.subscriptions:
                    return DeleteFailure(request, ("ricRequest", "request-id-unknown"))
                self.function.remove_subscription(request)
                return DeleteResponse(request)
            case ResetRequest(transaction):
                self._remove_subscriptions()
                return ResetResponse(transaction)
            case ErrorIndication():
                self.stats.error_indications += 1
            case Unsupported(is_request=True):
                return ErrorIndication(("protocol", "abstract-syntax-error-reject"))
            case _:
                return ErrorIndication(("protocol", "message-not-compatible-with-receiver-state"))
        return None

    def _on_subscription(self, message: SubscriptionRequest) -> list[bytes]:
        existing, indications = self.subscriptions.get(message.request), []
        if existing is None or existing.message != message:  # submgr repeats unanswered requests
            try:
                indications = self._add_subscription(message)
            except RefusedError as refusal:
                self.stats.last_fault = f"refused a subscription, {refusal}"
                failure = SubscriptionFailure(message.request, refusal.cause)
                return [procedures.encode_message(failure)]
        self.stats.indications += len(indications)
        response = SubscriptionResponse(message.request, (message.actions[0].id,))
        return [procedures.encode_message(response), *indications]

    def _add_subscription(self, message: SubscriptionRequest) -> list[bytes]:
        self._check_function_id(message.request)
        if message.request in self.subscriptions:
            raise RefusedError("duplicate-action", "its request id is in use")
        if len(self.subscriptions) >= MAX_SUBSCRIPTIONS:
            raise RefusedError("function-resource-limit", f"the limit is {MAX_SUBSCRIPTIONS}")
        if len(message.actions) > 1:
            raise RefusedError("excessive-actions", "expected one action")
        if [action.type for action in message.actions] != ["report"]:
            raise RefusedError("action-not-supported", "expected an action of type report")
        try:
            return self.function.add_subscription(message)
        except MalformedError as error:
            raise RefusedError("action-not-supported", error) from None

    def _remove_subscriptions(self) -> None:
        for request in list(self.subscriptions):
            self.function.remove_subscription(request)

    def _on_control(self, control: ControlRequest) -> list[bytes]:
        cause = None
        try:
            self._apply_control(control)
        except RefusedError as refusal:
            cause = refusal.cause
            self.stats.controls_refused[cause[1]] += 1
            self.stats.last_fault = f"refused a control, {refusal}"
        if cause is None and control.ack is False:
            return []
        outcome = ControlOutcome(control.request, control.call_process_id, cause)
        try:
            return [e2ap.encode_control_outcome(outcome)]
        except ValueError:  # the call process id is too long to echo
            return [e2ap.encode_control_outcome(outcome._replace(call_process_id=None))]

    def _apply_control(self, control: ControlRequest) -> None:
        self._check_function_id(control.request)
        try:
            delay_s = self.function.apply_control(control)
        except MalformedError as error:
            raise RefusedError("control-message-invalid", error) from None
        self.stats.controls_applied += 1
        if delay_s is not None:
            self.stats.loop_delays_s.append(delay_s)

    def _check_function_id(self, request: Request) -> None:
        if request.function_id != (expected := self.function.ran_function.id):
            detail = f"expected RAN function {expected}, got {request.function_id}"
            raise RefusedError("ran-function-id-invalid", detail)
