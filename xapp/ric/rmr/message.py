"""An RMR message, and the interface of its origin."""

import asyncio
from collections import Counter
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

NO_SUBSCRIPTION = -1
MAX_MEID_BYTES = 31


class RmrType(IntEnum):
    """Message types, under the names that rtmgr and descriptors use."""

    RMRRM_TABLE_DATA = 20
    RMRRM_REQ_TABLE = 21
    RMRRM_TABLE_STATE = 22
    RIC_HEALTH_CHECK_REQ = 100
    RIC_HEALTH_CHECK_RESP = 101
    RIC_CONTROL_REQ = 12040
    RIC_CONTROL_ACK = 12041
    RIC_CONTROL_FAILURE = 12042
    RIC_INDICATION = 12050
    A1_POLICY_REQ = 20010
    A1_POLICY_RESP = 20011
    A1_POLICY_QUERY = 20012


def get_no_route_reason(mtype: int) -> str:
    """The fault label of an unroutable message. A RIC may legitimately lack an A1 mediator."""
    is_a1 = mtype in (RmrType.A1_POLICY_RESP, RmrType.A1_POLICY_QUERY)
    return "no_a1_route" if is_a1 else "no_route"


class Message(NamedTuple):
    mtype: int
    payload: bytes = b""
    sub_id: int = NO_SUBSCRIPTION
    meid: str = ""
    """The E2 node's name."""
    xid: bytes = b""
    """The transaction id, which a reply echoes."""
    call_id: int = 0
    is_call: bool = False
    source: str = ""
    """The sender's `name:port`. An endpoint sets it when sending."""


class Origin(Protocol):
    """The connection of a received message. It is valid only while the handler runs."""

    has_backlog: bool
    """Whether other messages are queued behind this one."""
    arrived_s: float
    """When the message reached this host, by the receiver's arrival clock."""

    def reply(self, request: Message, mtype: int, payload: bytes) -> bool:
        """Reply to the sender of `request`, without a route. False if it was dropped."""


type Handler = Callable[[Message, Origin], None]


def deliver_message(
    handler: Handler, message: Message, origin: Origin, faults: Counter[str]
) -> None:
    """Call the handler. An exception is reported, and does not affect later messages."""
    try:
        handler(message, origin)
    except Exception as error:
        faults["handler_error"] += 1
        context = {"message": f"handling RMR type {message.mtype} failed", "exception": error}
        asyncio.get_running_loop().call_exception_handler(context)
