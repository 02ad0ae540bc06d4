"""A node's global id, and the name that e2term derives from it."""

from typing import NamedTuple

from e2sim.e2ap.messages import NodeId
from xapp.errors import MalformedError

TEST_PLMN = bytes.fromhex("00f110")

_GLOBAL_ID_KEYS = {
    "gNB": ("global-gNB-ID", "plmn-id", "gnb-id"),
    "en-gNB": ("global-en-gNB-ID", "pLMN-Identity", "gNB-ID"),
    "ng-eNB": ("global-ng-eNB-ID", "plmn-id", "enb-id"),
    "eNB": ("global-eNB-ID", "pLMN-Identity", "eNB-ID"),
}
_PREFIXES = {
    "gnb-ID": "gnb",
    "gNB-ID": "en_gnb",
    "enb-ID-macro": "ng_enB_macro",
    "enb-ID-shortmacro": "ng_enB_shortmacro",
    "enb-ID-longmacro": "ng_enB_longmacro",
    "macro-eNB-ID": "enB_macro",
    "home-eNB-ID": "enB_home",
    "short-Macro-eNB-ID": "enB_shortmacro",
    "long-Macro-eNB-ID": "enB_longmacro",
}
_GNB_PARTS = {"gNB-CU-UP-ID": "gnbc", "gNB-DU-ID": "gnbd"}


class NodeIdParts(NamedTuple):
    prefix: str
    plmn: bytes
    number: int
    bits: int


def make_gnb_id(number: int) -> NodeId:
    """The id of the gNB with this 32-bit number in the test network 001-01."""
    return "gNB", {"global-gNB-ID": {"plmn-id": TEST_PLMN, "gnb-id": ("gnb-ID", (number, 32))}}


def parse_node_id(node: NodeId) -> NodeIdParts:
    """The parts that every kind of node id has. Raises `MalformedError` for an unknown kind."""
    try:
        kind, fields = node
        outer, plmn_key, id_key = _GLOBAL_ID_KEYS[kind]
        form, (number, bits) = fields[outer][id_key]
        return NodeIdParts(_PREFIXES[form], fields[outer][plmn_key], number, bits)
    except KeyError, TypeError, ValueError:
        raise MalformedError("an E2 node id of an unknown kind") from None


def format_ran_name(node: NodeId) -> str:
    """The name by which the RIC knows a node, such as `gnb_001_001_00000001`."""
    prefix, plmn, number, bits = parse_node_id(node)
    mcc1, mcc2, mcc3, mnc1, mnc2, mnc3 = (n for byte in plmn for n in (byte & 15, byte >> 4))
    network = f"{mcc1}{mcc2}{mcc3}_{0 if mnc1 == 15 else mnc1}{mnc2}{mnc3}"
    digits = number.to_bytes((bits + 7) // 8).hex()
    parts = [key for key in _GNB_PARTS if key in node[1]]
    if len(parts) == 1:
        return f"{_GNB_PARTS[parts[0]]}_{network}_{digits}_{node[1][parts[0]]:x}"
    return f"{prefix}_{network}_{digits}"
