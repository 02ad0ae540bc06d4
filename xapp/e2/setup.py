"""An E2 Setup Request for recordings, from which Wireshark learns a function's service model."""

from xapp.e2.aper import IGNORE, REJECT, PduKind, encode_ie, encode_pdu
from xapp.e2.rc.per import Choice, Fields, FixedBits, Integer, Octets, Text, VariableBits
from xapp.e2.service_model import RanFunction

SETUP_PROCEDURE = 1

_IE_NODE_ID, _IE_FUNCTION_ITEM, _IE_FUNCTIONS, _IE_TRANSACTION = 3, 8, 10, 49
_TEST_PLMN = 0x00F110
# The flags that select a gNB with no optional ids are zeros that fill the padding before `plmn`.
_GNB_ID = Fields(plmn=FixedBits(24), id=Choice(gnb=VariableBits((22, 32))))
_FUNCTION = Fields(
    id=Integer(0, 4095), definition=Octets(), revision=Integer(0, 4095), oid=Text(1000)
)


def encode_setup_request(gnb_id: int, function: RanFunction) -> bytes:
    """Raises `ValueError` if `function` is out of range or too large for a PDU."""
    node_id = _GNB_ID.encode({"plmn": _TEST_PLMN, "id": ("gnb", (gnb_id, 32))})
    item = encode_ie(_IE_FUNCTION_ITEM, _FUNCTION.encode(function._asdict()), IGNORE)
    ies = [
        encode_ie(_IE_TRANSACTION, bytes(2)),
        encode_ie(_IE_NODE_ID, node_id),
        encode_ie(_IE_FUNCTIONS, bytes(1) + item),  # the count of items, less one
    ]
    return encode_pdu(PduKind.INITIATING, SETUP_PROCEDURE, REJECT, ies)
