"""Reading a recording in pcap or pcapng format, up to its end or its first damaged packet."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import dpkt

from xapp.e2.registry import select_function
from xapp.e2.service_model import RanFunction
from xapp.errors import InputError, MalformedError
from xapp.recording.packets import (
    LINKTYPE_RAW,
    EndNote,
    FunctionNote,
    NodeNote,
    PduPacket,
    StartNote,
    decode_packet,
)

_MAX_BLOCK_BYTES = 1 << 20
_PCAPNG_MAGIC = dpkt.pcapng.PCAPNG_BT_SHB.to_bytes(4)
_READ_ERRORS = (ValueError, struct.error, dpkt.Error)


class RecordedPdu(NamedTuple):
    packet_number: int
    """From 1, as in Wireshark."""
    wall_s: float
    node: str
    from_node: bool
    pdu: bytes
    function: RanFunction | None = None


class _BoundedReader:
    """Refuses a damaged length field before it allocates. `magic` needs no seek, as on a pipe."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.magic = self._unread = file.read(len(_PCAPNG_MAGIC))

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_BLOCK_BYTES:
            raise MalformedError(f"a block length of {size} bytes is out of range")
        prefix, self._unread = self._unread[:size], self._unread[size:]
        return prefix + self._file.read(size - len(prefix))


class Recording:
    """Yields the PDUs once. After that, `truncated_after` and `lost_count` are final."""

    def __init__(self, file: BinaryIO, source: str) -> None:
        self.truncated_after: int | None = None
        """The number of the last complete packet, if the end note is missing."""
        self.lost_count = 0
        foreign_message = f"{source}: not a pcap that beam-xapp recorded"
        stream = _BoundedReader(file)
        try:
            pcap = (dpkt.pcapng if stream.magic == _PCAPNG_MAGIC else dpkt.pcap).Reader(stream)
            self._packets = iter(pcap)
            start = decode_packet(next(self._packets)[1])
        except MalformedError as error:
            raise InputError(f"{foreign_message}: {error}") from None
        except (*_READ_ERRORS, StopIteration):
            raise InputError(foreign_message) from None
        if pcap.datalink() != LINKTYPE_RAW or not isinstance(start, StartNote):
            raise InputError(foreign_message)
        self.settings = start.settings
        self.custom_method = start.custom_method

    def __iter__(self) -> Iterator[RecordedPdu]:
        names: dict[int, str] = {}
        functions: dict[int, RanFunction] = {}
        number, has_ended = 1, False
        try:
            for wall_s, packet in self._packets:
                content = decode_packet(packet)
                number += 1
                match content:
                    case PduPacket(address, from_node, data):
                        name = names.get(address, str(address))
                        yield RecordedPdu(
                            number, float(wall_s), name, from_node, data, functions.get(address)
                        )
                    case FunctionNote():
                        functions[content.address] = select_function([content.function])
                    case NodeNote():
                        names[content.address] = content.name
                    case EndNote():
                        self.lost_count, has_ended = content.lost, True
        except _READ_ERRORS:
            has_ended = False
        if not has_ended:
            self.truncated_after = number
