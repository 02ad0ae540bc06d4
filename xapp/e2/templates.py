"""Faster forms of the E2AP codec for one node, whose PDUs repeat everything but their payload.

Each class learns the constant bytes from the general codec, once for each PDU size.
"""

from typing import NamedTuple

from xapp.e2 import e2ap

_MAX_TEMPLATES = 256
_SEQUENCE_OFFSET = 3 + 3 + 9 + 6 + 5 + 4
"""The PDU's header less its length, the IE count, three IEs, and the next IE's header."""
_CALL_ID_BYTES = 4


class _IndicationTemplate(NamedTuple):
    before_sequence: bytes
    after_sequence: bytes
    sequence_end: int
    message_start: int
    request: e2ap.Request
    header: bytes


class IndicationDecoder:
    def __init__(self) -> None:
        self._templates: dict[int, _IndicationTemplate] = {}

    def decode_indication(self, pdu: bytes) -> tuple[e2ap.Request, bytes, bytes]:
        """Return the request, the header and the message. Raises `MalformedError`."""
        if template := self._templates.get(len(pdu)):
            before, after, sequence_end, message_start, request, header = template
            if pdu.startswith(before) and pdu.startswith(after, sequence_end):
                return request, header, pdu[message_start:]
        indication = e2ap.decode_indication(pdu)
        self._store_template(pdu, indication)
        return indication.request, indication.header, indication.message

    def _store_template(self, pdu: bytes, indication: e2ap.Indication) -> None:
        # Only the layout of `encode_indication` is known to end with the message.
        if indication.call_process_id is not None or e2ap.encode_indication(indication) != pdu:
            return
        message_start = len(pdu) - len(indication.message)
        start = end = 0
        if indication.sequence is not None:
            start = _SEQUENCE_OFFSET + (1 if pdu[3] < 128 else 2)
            end = start + 2
        if len(self._templates) >= _MAX_TEMPLATES:
            self._templates.clear()
        self._templates[len(pdu)] = _IndicationTemplate(
            pdu[:start],
            pdu[end:message_start],
            end,
            message_start,
            indication.request,
            indication.header,
        )


class ControlEncoder:
    """Encodes Control Requests of one request and header, with a call process id of 4 bytes.

    A message must not be empty.
    """

    def __init__(self, request: e2ap.Request, header: bytes) -> None:
        self.request = request
        self._header = header
        self._templates: dict[int, tuple[bytes, bytes, bytes]] = {}

    def encode_control_request(self, call_id: bytes, message: bytes) -> bytes:
        before, between, after = self._templates.get(len(message)) or self._add_template(
            len(message)
        )
        return b"".join((before, call_id, between, message, after))

    def _add_template(self, size: int) -> tuple[bytes, bytes, bytes]:
        """The bytes that differ between two encodings locate the call id and the message."""
        zeros, ones = (
            e2ap.encode_control_request(
                e2ap.ControlRequest(self.request, self._header, fill * size, fill * _CALL_ID_BYTES)
            )
            for fill in (b"\x00", b"\xff")
        )
        difference = (int.from_bytes(zeros) ^ int.from_bytes(ones)).to_bytes(len(zeros))
        id_start, message_end = difference.index(0xFF), difference.rindex(0xFF) + 1
        if len(self._templates) >= _MAX_TEMPLATES:
            self._templates.clear()
        between = zeros[id_start + _CALL_ID_BYTES : message_end - size]
        template = self._templates[size] = zeros[:id_start], between, zeros[message_end:]
        return template
