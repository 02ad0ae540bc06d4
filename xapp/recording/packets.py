"""The packets of a recording.

A recording is a pcap of raw IPv4. Each E2AP PDU is one SCTP DATA chunk between the RIC, at
127.0.0.1, and a node, at an address counted from 127.1.0.1. Metadata travels in notes, which are
JSON in UDP to the discard port. Checksums above IP are zero.
"""

import struct
from typing import Annotated, Literal, NamedTuple, Self

import dpkt
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from xapp.control.settings import ControlSettings
from xapp.e2.service_model import RanFunction
from xapp.errors import InputError, MalformedError
from xapp.prediction.names import DEFAULT_METHOD, ImportSpec, Method
from xapp.validation import Model, describe_validation_error

VERSION = 2
LINKTYPE_RAW = 101
MAX_PACKET_BYTES = 65535
MAX_PAYLOAD_BYTES = 65484
RIC_ADDRESS = 0x7F000001
FIRST_NODE_ADDRESS = 0x7F010001

_DATA_FIELDS = struct.Struct(">IHHI")  # TSN, stream, stream sequence number, PPID
_E2_PORT, _E2AP_PPID, _DISCARD_PORT = 36422, 70, 9
_UNFRAGMENTED = 3


class RecordedSettings(ControlSettings):
    """Settings that cannot name code to import, because a recording is not trusted."""

    method: Method = DEFAULT_METHOD


class StartNote(Model):
    """The first packet."""

    note: Literal["beam-xapp recording"] = "beam-xapp recording"
    version: int = VERSION
    settings: RecordedSettings
    custom_method: str | None = None
    """The `module:Class` that ran in place of `settings.method`. It is only displayed."""

    @classmethod
    def from_settings(cls, settings: ControlSettings) -> Self:
        values = settings.model_dump(include=set(ControlSettings.model_fields))
        is_custom = isinstance(settings.method, ImportSpec)
        custom_method = str(values.pop("method")) if is_custom else None
        return cls(settings=RecordedSettings(**values), custom_method=custom_method)


class NodeNote(Model):
    """Precedes a node's first PDU."""

    note: Literal["node"] = "node"
    name: str
    address: int


class FunctionNote(Model):
    """The RAN function of a node's later PDUs. Without one, it is E2SM-BEAM."""

    note: Literal["function"] = "function"
    address: int
    id: int
    definition_hex: str = Field(pattern="^([0-9a-f]{2})*$")
    revision: int
    oid: str

    @classmethod
    def from_function(cls, address: int, function: RanFunction) -> Self:
        id_, definition, revision, oid = function
        return cls(
            address=address, id=id_, definition_hex=definition.hex(), revision=revision, oid=oid
        )

    @property
    def function(self) -> RanFunction:
        return RanFunction(self.id, bytes.fromhex(self.definition_hex), self.revision, self.oid)


class EndNote(Model):
    """The last packet, unless the recording is truncated."""

    note: Literal["end"] = "end"
    lost: int = 0
    """The number of PDUs that were omitted because the write queue was full."""


type Note = StartNote | NodeNote | FunctionNote | EndNote
_NOTE: TypeAdapter[Note] = TypeAdapter(
    Annotated[StartNote | NodeNote | FunctionNote | EndNote, Field(discriminator="note")]
)


class PduPacket(NamedTuple):
    node_address: int
    from_node: bool
    data: bytes


def encode_pdu(pdu: PduPacket, number: int) -> bytes:
    """`number` counts the packets of this node and direction."""
    fields = _DATA_FIELDS.pack(number % (1 << 32), 0, number % (1 << 16), _E2AP_PPID)
    chunk = dpkt.sctp.Chunk(type=dpkt.sctp.DATA, flags=_UNFRAGMENTED, data=fields + pdu.data)
    chunk.len = chunk.__hdr_len__ + len(chunk.data)
    chunk.padding = bytes(-chunk.len % 4)
    tag = 2 * pdu.node_address + pdu.from_node
    # `bytes(header)` would compute a CRC in Python, at about a millisecond for a full PDU.
    header = dpkt.sctp.SCTP(sport=_E2_PORT, dport=_E2_PORT, vtag=tag).pack_hdr()
    ends = (pdu.node_address, RIC_ADDRESS) if pdu.from_node else (RIC_ADDRESS, pdu.node_address)
    return _encode_ip(dpkt.ip.IP_PROTO_SCTP, *ends, header + bytes(chunk))


def encode_note(note: Note) -> bytes:
    text = note.model_dump_json().encode()
    if len(text) > MAX_PAYLOAD_BYTES:
        raise InputError(
            f"cannot record {len(text):,} bytes of settings; the limit is {MAX_PAYLOAD_BYTES:,}"
        )
    datagram = dpkt.udp.UDP(sport=_DISCARD_PORT, dport=_DISCARD_PORT, data=text)
    datagram.ulen = len(datagram)
    return _encode_ip(dpkt.ip.IP_PROTO_UDP, RIC_ADDRESS, RIC_ADDRESS, bytes(datagram))


def decode_packet(packet: bytes) -> PduPacket | Note:
    try:
        ip = dpkt.ip.IP(packet)
    except dpkt.Error:
        raise MalformedError("not an IPv4 packet") from None
    if (ip.v, ip.len) != (4, len(packet)):
        raise MalformedError("not a complete IPv4 packet")
    if isinstance(ip.data, dpkt.udp.UDP):
        return _decode_note(ip.data.data)
    chunks = ip.data.chunks if isinstance(ip.data, dpkt.sctp.SCTP) else []
    data = chunks[0].data if chunks else b""
    if len(data) < _DATA_FIELDS.size or _DATA_FIELDS.unpack_from(data)[-1] != _E2AP_PPID:
        raise MalformedError("a packet is not E2AP over SCTP")
    from_node = int.from_bytes(ip.src) != RIC_ADDRESS
    address = int.from_bytes(ip.src if from_node else ip.dst)
    return PduPacket(address, from_node, data[_DATA_FIELDS.size :])


def _decode_note(text: bytes) -> Note:
    try:
        fields = from_json(text)
    except ValueError as error:
        raise MalformedError(f"a note is not JSON: {error}") from None
    # The version comes first, because a later one may have keys that this release refuses.
    version = fields.get("version", VERSION) if isinstance(fields, dict) else VERSION
    if version not in range(1, VERSION + 1):
        raise MalformedError(f"recording version {version!r} is not supported, only 1 to {VERSION}")
    try:
        return _NOTE.validate_json(text)
    except ValidationError as error:
        raise MalformedError(f"a note is invalid: {describe_validation_error(error)}") from None


def _encode_ip(protocol: int, source: int, destination: int, payload: bytes) -> bytes:
    ip = dpkt.ip.IP(p=protocol, src=source.to_bytes(4), dst=destination.to_bytes(4), data=payload)
    return bytes(ip)
