"""The UE id of O-RAN's service models, in the forms that a gNB, a CU or a DU sends."""

import zlib
from typing import Any

from xapp.e2.rc.per import (
    Choice,
    Fields,
    FixedBits,
    Integer,
    ListOf,
    OptionalField,
    UnsupportedType,
    VariableBits,
)
from xapp.errors import MalformedError

type UeId = tuple[str, dict[str, Any]]
"""A value of UE_ID."""

PLMN = FixedBits(24)
_U32 = Integer(0, (1 << 32) - 1)
_RAN_ID = OptionalField(FixedBits(64))
_E1_IDS = OptionalField(ListOf(Fields(e1_id=_U32)))
_MAX_NUMBER = 1 << 48

UE_ID = Choice(
    gnb=Fields(
        amf_id=Integer(0, (1 << 40) - 1),
        guami=Fields(plmn=PLMN, region=FixedBits(8), set=FixedBits(10), pointer=FixedBits(6)),
        f1_ids=OptionalField(ListOf(Fields(f1_id=_U32), max_count=4)),
        e1_ids=_E1_IDS,
        ran_id=_RAN_ID,
        xn_id=OptionalField(_U32),
        node=OptionalField(Fields(plmn=PLMN, id=Choice(gnb=VariableBits((22, 32))))),
    ),
    du=Fields(f1_id=_U32, ran_id=_RAN_ID),
    cu_up=Fields(e1_id=_U32, ran_id=_RAN_ID),
    ng_enb=UnsupportedType(),
    ng_enb_du=UnsupportedType(),
    en_gnb=Fields(
        x2_id=Integer(0, 4095),
        x2_id_extension=OptionalField(Integer(0, 4095, is_extensible=True)),
        node=Fields(plmn=PLMN, id=Choice(macro=FixedBits(20), home=FixedBits(28))),
        f1_id=OptionalField(_U32),
        e1_ids=_E1_IDS,
        ran_id=_RAN_ID,
    ),
    enb=UnsupportedType(),
)


def compute_ue_number(ue_id: UeId) -> int:
    """Return the number, below 2⁴⁸, that identifies the UE in policies, views and exports.

    The RAN's own ids come first, because the AMF assigns its id only after the UE has connected.
    """
    form, fields = ue_id
    if form not in UE_ID.alternatives:
        raise MalformedError("a UE id has an unknown form")
    if "ran_id" in fields:
        # The standard gives these eight octets no byte order. OpenAirInterface's is little-endian.
        octets = fields["ran_id"].to_bytes(8)
        number = min(int.from_bytes(octets), int.from_bytes(octets, "little"))
        return number if number < _MAX_NUMBER else zlib.crc32(octets)
    fields = {**fields, **fields.get("f1_ids", [{}])[0]}
    if "f1_id" not in fields and "x2_id" in fields:
        return int(fields.get("x2_id_extension", 0) % 4096 << 12 | fields["x2_id"])
    return int(next(fields[name] for name in ("f1_id", "e1_id", "amf_id") if name in fields))
