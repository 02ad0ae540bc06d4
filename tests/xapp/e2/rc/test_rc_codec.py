import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2sim.e2ap import procedures
from e2sim.node import rc_encoder
from tests.mutations import mutate_bytes
from xapp.e2.beam import codec as beam_codec
from xapp.e2.rc import codec, definition
from xapp.e2.rc.roster import UeRoster
from xapp.e2.rc.ue_id import UE_ID, compute_ue_number
from xapp.e2.registry import select_function
from xapp.e2.service_model import RanFunction, UnsupportedNodeError
from xapp.e2.setup import encode_setup_request
from xapp.errors import MalformedError

DU_UE_7 = "du", {"f1_id": 7}
DEFINITION = rc_encoder.encode_function_definition()
GUAMI = {"plmn": 0x00F110, "region": 1, "set": 1, "pointer": 1}
NODE_ID = {"plmn": 0x00F110, "id": ("gnb", (5, 22))}
UE_IDS = [
    # Each form with the UE's number, and pycrate's encoding of the control header for it.
    (
        ("gnb", {"amf_id": 1 << 39, "guami": GUAMI}),
        1 << 39,
        "00020080000000000000f110010041010a000001",
    ),
    (
        (
            "gnb",
            {
                "amf_id": 1,
                "guami": GUAMI,
                "f1_ids": [{"f1_id": 70000}],
                "e1_ids": [{"e1_id": 2}],
                "xn_id": 3,
                "node": NODE_ID,
                "...": [bytes.fromhex("0000f11000000014")],
            },
        ),
        70000,
        "00ec00010000f110010041100111700000000200030000f1100000001404080000f11000000014010a000001",
    ),
    (
        ("gnb", {"amf_id": 1, "guami": GUAMI, "ran_id": 5 << 56}),
        5,
        "001000010000f1100100410500000000000000010a000001",
    ),
    (DU_UE_7, 7, "010007010a000001"),
    (("cu_up", {"e1_id": 9, "ran_id": 300}), 300, "024009000000000000012c010a000001"),
    (
        (
            "en_gnb",
            {"x2_id": 6, "x2_id_extension": 1, "node": {"plmn": 0x00F110, "id": ("macro", 5)}},
        ),
        4102,
        "054000060000010000f11000000050010a000001",
    ),
]


def test_control_equals_the_reference_vectors(shared):
    vectors = json.loads((shared / "vectors/e2sm.json").read_text())["vectors"]
    expected = {vector["name"]: bytes.fromhex(vector["hex"]) for vector in vectors}
    assert codec.encode_control_header(DU_UE_7) == expected["rc_hdr_gob"]
    assert codec.encode_control_message(37) == expected["rc_msg_beam37"]
    assert codec.encode_control_message(256) == expected["rc_msg_beam256"]
    for name, data in expected.items():
        per_type = codec.CONTROL_HEADER if "hdr" in name else codec.CONTROL_MESSAGE
        assert per_type.encode(per_type.decode(data)) == data


@pytest.mark.parametrize(("index", "tail"), [(0, "0100"), (37, "0125"), (128, "020080")])
def test_beam_index_is_a_minimal_signed_integer(index, tail):
    message = codec.encode_control_message(index)
    assert message.hex() == "000001002d01" + tail
    assert codec.decode_control(codec.encode_control_header(DU_UE_7), message) == (DU_UE_7, index)


@pytest.mark.parametrize(("ue_id", "number", "header"), UE_IDS)
def test_each_form_of_ue_id_is_numbered_and_addressed_as_received(ue_id, number, header):
    ue, _ = UeRoster().decode_message(rc_encoder.encode_message_copy(b"rrc", ue_id))
    assert (ue.number, ue.control_header.hex()) == (number, header)
    assert compute_ue_number(UE_ID.decode(UE_ID.encode(ue_id))) == number


def test_subscriptions_have_the_bytes_that_flexric_decodes():
    details = codec.encode_subscriptions(definition.decode_capabilities(DEFINITION))
    assert [(trigger.hex(), action.hex()) for trigger, action in details] == [
        ("00000000000045c00100", "00010100000100020003"),
        ("00000000000045c00101", "00010100000100020003"),
        ("1800000000000030", "00010400000000c9"),
        ("2000", "0001050000000000"),
    ]


def test_only_listed_styles_and_parameters_are_requested():
    capabilities = definition.RcCapabilities({1: frozenset([3]), 4: frozenset([201])}, False)
    actions = [action.hex() for _, action in codec.encode_subscriptions(capabilities)]
    assert actions == ["0001010000000002"] * 2


def test_beam_model_is_preferred_and_an_unusable_function_is_explained():
    beam = RanFunction(1, b"", beam_codec.VERSION, beam_codec.OID)
    rc = RanFunction(2, DEFINITION, 0, definition.OID)
    assert select_function([rc, beam]) == beam
    assert select_function([beam._replace(revision=2), rc]) == rc
    value = definition.DEFINITION.decode(DEFINITION)
    del value["reports"]
    for data, reason in (definition.DEFINITION.encode(value), "style 1"), (b"\xff", "malformed"):
        with pytest.raises(UnsupportedNodeError, match=reason):
            select_function([rc._replace(definition=data)])


def test_unknown_extensions_of_a_definition_are_skipped():
    value = definition.DEFINITION.decode(DEFINITION)
    value["..."] = value["reports"]["styles"][0]["parameters"][0]["..."] = [None, b"later"]
    extended = definition.DEFINITION.encode(value)
    assert definition.decode_capabilities(extended) == definition.decode_capabilities(DEFINITION)


def test_recorded_setup_request_is_what_pycrate_decodes():
    function = RanFunction(3, DEFINITION, 1, definition.OID)
    procedures._PDU.from_aper(pdu := encode_setup_request(9, function))
    _, node, functions = (
        ie["value"][1] for ie in procedures._PDU.get_val()[1]["value"][1]["protocolIEs"]
    )
    assert node[1]["global-gNB-ID"]["gnb-id"] == ("gnb-ID", (9, 32))
    assert tuple(functions[0]["value"][1].values()) == function
    assert procedures._PDU.to_aper() == pdu


MESSAGES = [
    rc_encoder.encode_beam_report(7, [3, 4], [-80, -85], use_csi_rs=False),
    rc_encoder.encode_state_change(DU_UE_7, is_connected=True),
    rc_encoder.encode_ue_list(ue_id for ue_id, *_ in UE_IDS),
]


def decode_with(roster, message):
    try:
        return roster.decode_message(message)
    except MalformedError:
        return None


@given(st.sampled_from(MESSAGES).flatmap(mutate_bytes))
def test_damaged_message_decodes_the_same_with_a_cached_envelope(message):
    warm_roster = UeRoster()
    warm_roster.decode_message(MESSAGES[0])
    assert decode_with(warm_roster, message) == decode_with(UeRoster(), message)


@given(mutate_bytes(DEFINITION))
def test_damaged_definition_is_decoded_or_refused(data):
    with contextlib.suppress(UnsupportedNodeError):
        function = select_function([RanFunction(1, data, 1, definition.OID)])
        assert codec.encode_subscriptions(definition.decode_capabilities(function.definition))


def test_deep_nesting_is_refused():
    nested_structure = bytes.fromhex("0000 44 0000")
    with pytest.raises(MalformedError, match="nested"):
        codec.decode_indication_message(bytes(3) + nested_structure * 1500)
