"""The messages of the E2AP procedures that `procedures` encodes, as plain values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from xapp.e2.cause import Cause
from xapp.e2.e2ap import Request
from xapp.e2.service_model import RanFunction as RanFunction

type NodeId = tuple[str, dict[str, Any]]
"""A `GlobalE2node-ID`, in pycrate's form."""

type Component = dict[str, Any]
"""The interface type and id of a part of a node, in pycrate's form."""


class Action(NamedTuple):
    id: int
    type: str
    definition: bytes
    subsequent: tuple[str, str] | None = None
    """The subsequent action's type and its time to wait."""


@dataclass(frozen=True, slots=True)
class SetupRequest:
    transaction: int
    node: NodeId
    functions: tuple[RanFunction, ...]
    components: tuple[Component, ...]


@dataclass(frozen=True, slots=True)
class SetupResponse:
    transaction: int
    revisions: tuple[tuple[int, int], ...]
    """The id and revision of each accepted function."""
    components: tuple[Component, ...]


@dataclass(frozen=True, slots=True)
class SetupFailure:
    transaction: int
    cause: Cause
    wait_s: int
    """How long the node must wait before the next Setup, or 0 if unspecified."""


@dataclass(frozen=True, slots=True)
class SubscriptionRequest:
    request: Request
    event_trigger: bytes
    actions: tuple[Action, ...]


@dataclass(frozen=True, slots=True)
class SubscriptionResponse:
    request: Request
    admitted: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class SubscriptionFailure:
    request: Request
    cause: Cause


@dataclass(frozen=True, slots=True)
class DeleteRequest:
    request: Request


@dataclass(frozen=True, slots=True)
class DeleteResponse:
    request: Request


@dataclass(frozen=True, slots=True)
class DeleteFailure:
    request: Request
    cause: Cause


@dataclass(frozen=True, slots=True)
class ResetRequest:
    transaction: int
    cause: Cause


@dataclass(frozen=True, slots=True)
class ResetResponse:
    transaction: int


@dataclass(frozen=True, slots=True)
class ErrorIndication:
    cause: Cause | None
    request: Request | None = None


@dataclass(frozen=True, slots=True)
class Unsupported:
    """A well-formed PDU of some other procedure."""

    procedure: int
    is_request: bool


type E2apMessage = (
    SetupRequest
    | SetupResponse
    | SetupFailure
    | SubscriptionRequest
    | SubscriptionResponse
    | SubscriptionFailure
    | DeleteRequest
    | DeleteResponse
    | DeleteFailure
    | ResetRequest
    | ResetResponse
    | ErrorIndication
)
