"""Attribution of a node's E2SM-RC indications to its UEs."""

from typing import NamedTuple

from xapp.e2.rc import codec
from xapp.e2.rc.ue_id import UeId, compute_ue_number
from xapp.e2.service_model import UnusableReportError

MAX_LISTED_UES = 4096

_MAX_SHORT_LENGTH = 127


class RcUe(NamedTuple):
    number: int
    control_header: bytes

    @classmethod
    def from_id(cls, ue_id: UeId) -> RcUe:
        return cls(compute_ue_number(ue_id), codec.encode_control_header(ue_id))


class UeRoster:
    """The UEs that the node has announced, and the decoded envelope of each UE's reports."""

    def __init__(self) -> None:
        self.connected: dict[int, RcUe] = {}
        self.departed: list[int] = []
        """The UE numbers whose tracks the last message ended."""
        # All copies of one UE's RRC messages are equal outside the RRC message and its length.
        self._length_offset = 0
        self._ue_by_envelope: dict[tuple[bytes, bytes], RcUe] = {}

    def decode_message(self, message: bytes) -> tuple[RcUe | None, bytes | None]:
        """Return the UE, if the message names one, and the RRC message, if it has one."""
        self.departed = []
        offset = self._length_offset
        if offset < len(message) and message[offset] <= _MAX_SHORT_LENGTH:
            end = offset + 1 + message[offset]
            if ue := self._ue_by_envelope.get((message[:offset], message[end:])):
                return ue, message[offset + 1 : end]
        match codec.decode_indication_message(message):
            case codec.MessageCopy(rrc_message, ue_id):
                ue = None if ue_id is None else RcUe.from_id(ue_id)
                if ue and rrc_message:
                    self._store_envelope(message, rrc_message, ue)
                return ue, rrc_message
            case codec.StateChanges(changes):
                for ue, is_connected in [(RcUe.from_id(id_), state) for id_, state in changes]:
                    self.departed.append(ue.number)  # a new connection may reuse the number
                    self.connected.pop(ue.number, None)
                    if is_connected and len(self.connected) < MAX_LISTED_UES:
                        self.connected[ue.number] = ue
            case codec.UeList(ue_ids):
                listed = {ue.number: ue for ue in map(RcUe.from_id, ue_ids)}
                self.departed, self.connected = list(self.connected.keys() - listed.keys()), listed
        return None, None

    def get_only_ue(self) -> RcUe:
        """Return the sender of a report without a UE id. Raises `UnusableReportError`."""
        if len(self.connected) != 1:
            raise UnusableReportError(
                "no_ue_id",
                f"a MeasurementReport has no UE id, and {len(self.connected)} UEs are connected",
            )
        return next(iter(self.connected.values()))

    def _store_envelope(self, message: bytes, rrc_message: bytes, ue: RcUe) -> None:
        if len(rrc_message) > _MAX_SHORT_LENGTH or len(message) > 4 * _MAX_SHORT_LENGTH:
            return
        field = len(rrc_message).to_bytes(1) + rrc_message
        offset = message.find(field)
        if offset < 0 or offset != message.rfind(field):
            return
        if len(self._ue_by_envelope) >= MAX_LISTED_UES:
            self._ue_by_envelope.clear()
        self._length_offset = offset
        self._ue_by_envelope[message[:offset], message[offset + len(field) :]] = ue
