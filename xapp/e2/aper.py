"""The framing that all E2AP PDUs share, in aligned PER.

With L(x) a length followed by x, a PDU is its kind, procedure code and criticality, then
L(00, u16 count, IEs). An IE is u16 id, criticality, L(value). An octet string is a value with a
second L inside.
"""

from enum import IntEnum

from xapp.errors import MalformedError

MAX_PDU_BYTES = 8192
"""The size of e2term's receive buffer."""

REJECT = 0x00
IGNORE = 0x40


class PduKind(IntEnum):
    INITIATING = 0x00
    SUCCESS = 0x20
    FAILURE = 0x40


def encode_length_prefixed(content: bytes) -> bytes:
    """Return L(content): one length byte below 128, else two with the top bit set."""
    size = len(content)
    if size > MAX_PDU_BYTES:
        raise ValueError(f"{size} bytes do not fit in an E2AP PDU of {MAX_PDU_BYTES}")
    return (size.to_bytes(1) if size < 128 else (0x8000 | size).to_bytes(2)) + content


def decode_length_prefixed(value: bytes) -> bytes:
    """Return the content of L(content), which must fill `value`."""
    if value and value[0] < 128 and value[0] == len(value) - 1:
        return value[1:]
    if len(value) > 1 and (value[0] << 8 | value[1]) == 0x8000 + len(value) - 2:
        return value[2:]
    raise MalformedError("an E2AP length does not match its content")


def encode_ie(ie: int, value: bytes, criticality: int = REJECT) -> bytes:
    return (ie << 8 | criticality).to_bytes(3) + encode_length_prefixed(value)


def encode_pdu(kind: PduKind, procedure: int, criticality: int, ies: list[bytes]) -> bytes:
    body = encode_length_prefixed(len(ies).to_bytes(3) + b"".join(ies))
    if len(body) + 3 > MAX_PDU_BYTES:
        raise ValueError(f"an E2AP PDU of {len(body) + 3} bytes exceeds {MAX_PDU_BYTES}")
    return bytes((kind, procedure, criticality)) + body


def decode_pdu(pdu: bytes, kind: PduKind, procedure: int) -> dict[int, bytes]:
    """Return the IE values of a PDU of `kind` and `procedure`, by IE id."""
    if not 7 <= len(pdu) <= MAX_PDU_BYTES:
        raise MalformedError(f"an E2AP PDU has 7 to {MAX_PDU_BYTES} bytes, got {len(pdu)}")
    if pdu[0] != kind or pdu[1] != procedure:
        raise MalformedError(f"expected E2AP procedure {procedure}, got {pdu[:2].hex()}")
    body = decode_length_prefixed(pdu[3:])
    count, offset, values = int.from_bytes(body[1:3]), 3, {}
    try:
        for _ in range(count):
            ie, size = body[offset] << 8 | body[offset + 1], body[offset + 3]
            offset += 4
            if size > 127:
                size = (size - 128) << 8 | body[offset]
                offset += 1
            values[ie] = body[offset : offset + size]
            offset += size
    except IndexError:
        raise MalformedError("an E2AP PDU ends inside an IE") from None
    if offset != len(body) or len(values) != count:
        raise MalformedError("an E2AP PDU's IEs have duplicate ids or do not match its length")
    return values
