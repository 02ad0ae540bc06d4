"""E2AP v2 Indication, Control Request, Control Acknowledge and Control Failure.

These run for every report, and so have a codec of their own: pycrate is some thirty times slower
and not thread-safe. Decoders skip unknown IEs.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

from xapp.e2.aper import (
    IGNORE,
    REJECT,
    PduKind,
    decode_length_prefixed,
    decode_pdu,
    encode_ie,
    encode_length_prefixed,
    encode_pdu,
)
from xapp.e2.aper import MAX_PDU_BYTES as MAX_PDU_BYTES
from xapp.e2.cause import Cause, decode_cause, encode_cause
from xapp.errors import MalformedError

CONTROL_PROCEDURE = 4
INDICATION_PROCEDURE = 5

_IE_CAUSE = 1
_IE_FUNCTION = 5
_IE_ACTION = 15
_IE_CALL_PROCESS = 20
_IE_ACK_REQUEST = 21
_IE_CONTROL_HEADER = 22
_IE_CONTROL_MESSAGE = 23
_IE_INDICATION_HEADER = 25
_IE_INDICATION_MESSAGE = 26
_IE_SEQUENCE = 27
_IE_INDICATION_TYPE = 28
_IE_REQUEST = 29
_IE_OUTCOME = 32

_REQUEST_ID = struct.Struct(">xHH")
_U8 = struct.Struct(">B")
_U16 = struct.Struct(">H")
_FLAG_BYTES = (b"\x00", b"\x40")  # the two values of an extensible enumeration
_MAX_FUNCTION_ID = 4095


class Request(NamedTuple):
    """The RIC Request ID and RAN function that tie a message to its subscription."""

    requestor_id: int
    instance_id: int
    function_id: int


class Indication(NamedTuple):
    request: Request
    action_id: int
    header: bytes
    message: bytes
    sequence: int | None = None
    insert: bool = False
    call_process_id: bytes | None = None


class ControlRequest(NamedTuple):
    request: Request
    header: bytes
    message: bytes
    call_process_id: bytes | None = None
    ack: bool | None = True


class ControlOutcome(NamedTuple):
    """A Control Failure if it has a cause, else a Control Acknowledge."""

    request: Request
    call_process_id: bytes | None = None
    cause: Cause | None = None
    outcome: bytes | None = None


def encode_indication(indication: Indication) -> bytes:
    ies = [*_encode_request(indication.request)]
    ies.append(encode_ie(_IE_ACTION, _U8.pack(indication.action_id)))
    if indication.sequence is not None:
        ies.append(encode_ie(_IE_SEQUENCE, _U16.pack(indication.sequence)))
    ies.append(encode_ie(_IE_INDICATION_TYPE, _FLAG_BYTES[indication.insert]))
    _add_octets(ies, _IE_INDICATION_HEADER, indication.header)
    _add_octets(ies, _IE_INDICATION_MESSAGE, indication.message)
    _add_octets(ies, _IE_CALL_PROCESS, indication.call_process_id)
    return encode_pdu(PduKind.INITIATING, INDICATION_PROCEDURE, IGNORE, ies)


def decode_indication(pdu: bytes) -> Indication:
    ies = decode_pdu(pdu, PduKind.INITIATING, INDICATION_PROCEDURE)
    try:
        return Indication(
            _decode_request(ies[_IE_REQUEST], ies[_IE_FUNCTION]),
            _U8.unpack(ies[_IE_ACTION])[0],
            decode_length_prefixed(ies[_IE_INDICATION_HEADER]),
            decode_length_prefixed(ies[_IE_INDICATION_MESSAGE]),
            _U16.unpack(ies[_IE_SEQUENCE])[0] if _IE_SEQUENCE in ies else None,
            _decode_flag(ies[_IE_INDICATION_TYPE]),
            _decode_optional_octets(ies, _IE_CALL_PROCESS),
        )
    except (KeyError, struct.error) as error:
        raise _create_ie_error("Indication", error) from None


def encode_control_request(control: ControlRequest) -> bytes:
    ies = [*_encode_request(control.request)]
    _add_octets(ies, _IE_CALL_PROCESS, control.call_process_id)
    _add_octets(ies, _IE_CONTROL_HEADER, control.header)
    _add_octets(ies, _IE_CONTROL_MESSAGE, control.message)
    if control.ack is not None:
        ies.append(encode_ie(_IE_ACK_REQUEST, _FLAG_BYTES[control.ack]))
    return encode_pdu(PduKind.INITIATING, CONTROL_PROCEDURE, REJECT, ies)


def decode_control_request(pdu: bytes) -> ControlRequest:
    ies = decode_pdu(pdu, PduKind.INITIATING, CONTROL_PROCEDURE)
    try:
        return ControlRequest(
            _decode_request(ies[_IE_REQUEST], ies[_IE_FUNCTION]),
            decode_length_prefixed(ies[_IE_CONTROL_HEADER]),
            decode_length_prefixed(ies[_IE_CONTROL_MESSAGE]),
            _decode_optional_octets(ies, _IE_CALL_PROCESS),
            _decode_flag(ies[_IE_ACK_REQUEST]) if _IE_ACK_REQUEST in ies else None,
        )
    except (KeyError, struct.error) as error:
        raise _create_ie_error("Control Request", error) from None


def encode_control_outcome(outcome: ControlOutcome) -> bytes:
    ies = [*_encode_request(outcome.request)]
    _add_octets(ies, _IE_CALL_PROCESS, outcome.call_process_id)
    if outcome.cause is not None:
        ies.append(encode_ie(_IE_CAUSE, encode_cause(outcome.cause), IGNORE))
    _add_octets(ies, _IE_OUTCOME, outcome.outcome)
    kind = PduKind.SUCCESS if outcome.cause is None else PduKind.FAILURE
    return encode_pdu(kind, CONTROL_PROCEDURE, REJECT, ies)


def decode_control_outcome(pdu: bytes) -> ControlOutcome:
    failed = bool(pdu) and pdu[0] == PduKind.FAILURE
    ies = decode_pdu(pdu, PduKind.FAILURE if failed else PduKind.SUCCESS, CONTROL_PROCEDURE)
    try:
        return ControlOutcome(
            _decode_request(ies[_IE_REQUEST], ies[_IE_FUNCTION]),
            _decode_optional_octets(ies, _IE_CALL_PROCESS),
            decode_cause(ies[_IE_CAUSE]) if failed else None,
            _decode_optional_octets(ies, _IE_OUTCOME),
        )
    except (KeyError, struct.error) as error:
        raise _create_ie_error("Control Acknowledge or Failure", error) from None


@lru_cache(maxsize=1024)
def _encode_request(request: Request) -> tuple[bytes, bytes]:
    return (
        encode_ie(_IE_REQUEST, _REQUEST_ID.pack(request.requestor_id, request.instance_id)),
        encode_ie(_IE_FUNCTION, _U16.pack(request.function_id)),
    )


@lru_cache(maxsize=1024)
def _decode_request(request_id: bytes, function: bytes) -> Request:
    requestor_id, instance_id = _REQUEST_ID.unpack(request_id)
    (function_id,) = _U16.unpack(function)
    if function_id > _MAX_FUNCTION_ID:
        raise MalformedError(f"a RAN function id is at most {_MAX_FUNCTION_ID}, got {function_id}")
    return Request(requestor_id, instance_id, function_id)


def _add_octets(ies: list[bytes], ie: int, content: bytes | None) -> None:
    if content is not None:
        ies.append(encode_ie(ie, encode_length_prefixed(content)))


def _decode_optional_octets(ies: dict[int, bytes], ie: int) -> bytes | None:
    return decode_length_prefixed(ies[ie]) if ie in ies else None


def _decode_flag(value: bytes) -> bool:
    if value not in _FLAG_BYTES:
        raise MalformedError(f"{value[:4].hex()} is not a value of a two-valued E2AP enumeration")
    return value == _FLAG_BYTES[True]


def _create_ie_error(message: str, error: Exception) -> MalformedError:
    fault = f"lacks IE {error}" if isinstance(error, KeyError) else "has an IE of the wrong size"
    return MalformedError(f"a RIC {message} {fault}")
