"""RMR's wire format (version 3, as in librmr_si 4.9), and stream framing."""

import struct
from collections import Counter

from xapp.errors import MalformedError
from xapp.ric.rmr.message import Message

MAX_FRAME_BYTES = 1 << 20

_VERSION = 3
_CALL_FLAG = 4
_MARKER = b"$"
_PREFIX_BYTES = 50
_CALL_DATA_BYTES = 4
_LENGTH = struct.Struct("<I4xc")
# The length twice and the marker; type, payload length and version; transaction id, source and
# meid; flags (little-endian); the lengths of the header, the trace and two data areas;
# subscription id; source address. Text fields end in a NUL.
_ENCODED_HEADER = struct.Struct(">4sIc41x iII 32s32x63sx31sx20x B3x IIII i 63sx")
_DECODED_HEADER = struct.Struct(">50x iII 32s32x64s32s20x B3x IIII i 64x")
_HEADER_BYTES = _DECODED_HEADER.size - _PREFIX_BYTES


def encode_frame(message: Message, source: bytes, trace_bytes: int = 0) -> bytes:
    """The frame for `message` from `source` (`name:port`), with an empty trace of that size."""
    mtype, payload, sub_id, meid, xid, call_id, is_call, _ = message
    length = _ENCODED_HEADER.size + trace_bytes + _CALL_DATA_BYTES + len(payload)
    header = _ENCODED_HEADER.pack(
        length.to_bytes(4, "little"), length, _MARKER,
        mtype, len(payload), _VERSION,
        xid, source, meid.encode("latin-1"),
        _CALL_FLAG if is_call else 0,
        _HEADER_BYTES, trace_bytes, _CALL_DATA_BYTES, 0,
        sub_id,
        source,
    )  # fmt: skip
    call_data = call_id.to_bytes(_CALL_DATA_BYTES, "little")
    return b"".join((header, bytes(trace_bytes), call_data, payload))


def decode_frame(data: bytes, start: int, end: int) -> Message:
    """The message in `data[start:end]`, which holds at least a header."""
    (mtype, payload_bytes, version, xid, source, meid, flags,
     header_bytes, trace_bytes, call_bytes, spare_bytes, sub_id,
    ) = _DECODED_HEADER.unpack_from(data, start)  # fmt: skip
    call_offset = start + _DECODED_HEADER.size + trace_bytes
    payload_offset = call_offset + call_bytes + spare_bytes
    if version != _VERSION or header_bytes != _HEADER_BYTES:
        raise MalformedError(f"RMR version {version} with a header of {header_bytes} bytes")
    if payload_offset + payload_bytes > end:
        raise MalformedError(f"RMR payload_bytes={payload_bytes} exceeds the frame")
    return Message(
        mtype,
        data[payload_offset : payload_offset + payload_bytes],
        sub_id,
        meid.partition(b"\0")[0].decode("latin-1"),
        xid.rstrip(b"\0"),
        data[call_offset] if call_bytes else 0,
        flags & _CALL_FLAG != 0,
        source.partition(b"\0")[0].decode("latin-1"),
    )


class FrameReader:
    """Reassembles one TCP stream into messages, and counts malformed frames in `faults`."""

    def __init__(self, faults: Counter[str]) -> None:
        self.is_desynchronized = False
        """Set once the frame boundaries are lost. Nothing more can be read from the stream."""
        self._faults = faults
        self._partial_frame = bytearray()
        self._required_bytes = 0

    def feed(self, data: bytes) -> list[Message]:
        messages: list[Message] = []
        if self.is_desynchronized:
            return messages
        if self._partial_frame:
            self._partial_frame += data
            if len(self._partial_frame) < self._required_bytes:
                return messages
            data = bytes(self._partial_frame)
            self._partial_frame.clear()
        start, size = 0, len(data)
        while start < size:
            length = _LENGTH.size
            if size - start >= length:
                length, marker = _LENGTH.unpack_from(data, start)
                if marker != _MARKER or not _DECODED_HEADER.size <= length <= MAX_FRAME_BYTES:
                    self._faults["malformed"] += 1
                    self.is_desynchronized = True
                    break
            if size - start < length:
                self._partial_frame += data[start:]
                self._required_bytes = length
                break
            try:
                messages.append(decode_frame(data, start, start + length))
            except MalformedError:
                self._faults["malformed"] += 1
            start += length
        return messages
