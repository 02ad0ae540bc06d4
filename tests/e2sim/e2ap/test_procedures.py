import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2sim.e2ap import messages as m
from e2sim.e2ap.names import format_ran_name, make_gnb_id
from e2sim.e2ap.procedures import TIME_TO_WAIT_CHOICES_S, decode_message, encode_message
from xapp.e2.cause import CAUSES
from xapp.e2.e2ap import Request
from xapp.errors import MalformedError

u8, u16 = st.integers(0, 255), st.integers(0, 65535)
requests = st.builds(Request, u16, u16, st.integers(0, 4095))
causes = st.sampled_from([(group, value) for group in CAUSES for value in CAUSES[group]])
actions = st.builds(
    m.Action,
    u8,
    st.sampled_from(["report", "insert", "policy"]),
    st.binary(max_size=200),
    st.none() | st.just(("continue", "w10ms")),
)
functions = st.builds(m.RanFunction, st.integers(0, 4095), st.binary(), u8, st.just("2.25.1"))
components = st.just(
    (
        {
            "e2nodeComponentInterfaceType": "ng",
            "e2nodeComponentID": ("e2nodeComponentInterfaceTypeNG", {"amf-name": "amf"}),
        },
    )
)
nodes = st.integers(0, 2**32 - 1).map(make_gnb_id)


def draw_tuples(items):
    return st.lists(items, min_size=1, max_size=3).map(tuple)


messages = st.one_of(
    st.builds(m.SetupRequest, u8, nodes, draw_tuples(functions), components),
    st.builds(m.SetupResponse, u8, draw_tuples(st.tuples(u8, u8)), components),
    st.builds(m.SetupFailure, u8, causes, st.sampled_from((0, *TIME_TO_WAIT_CHOICES_S))),
    st.builds(m.SubscriptionRequest, requests, st.binary(max_size=200), draw_tuples(actions)),
    st.builds(m.SubscriptionResponse, requests, draw_tuples(u8)),
    st.builds(m.SubscriptionFailure, requests, causes),
    st.builds(m.DeleteRequest, requests),
    st.builds(m.DeleteResponse, requests),
    st.builds(m.DeleteFailure, requests, causes),
    st.builds(m.ResetRequest, u8, causes),
    st.builds(m.ResetResponse, u8),
    st.builds(m.ErrorIndication, st.none() | causes, st.none() | requests),
)


@pytest.fixture(scope="module")
def vectors(shared):
    entries = json.loads((shared / "vectors/e2ap.json").read_text())
    return {entry["name"]: bytes.fromhex(entry["hex"]) for entry in entries}


@given(messages)
def test_messages_survive_a_round_trip(message):
    assert decode_message(encode_message(message)) == message


@given(messages, st.data())
def test_a_damaged_pdu_decodes_or_is_malformed_and_does_not_affect_the_next(message, data):
    pdu = bytearray(encode_message(message))
    pdu[data.draw(st.integers(0, len(pdu) - 1))] = data.draw(u8)
    with contextlib.suppress(MalformedError):
        decode_message(bytes(pdu[: data.draw(st.integers(0, len(pdu) + 20))]))
    assert decode_message(encode_message(message)) == message


@pytest.mark.parametrize(
    "name",
    [
        "RICsubscriptionRequest-2",
        "RICsubscriptionRequest-3",
        "RICsubscriptionFailure-1",
        "RICsubscriptionDeleteRequest-1",
        "RICsubscriptionDeleteResponse-1",
        "RICsubscriptionDeleteFailure-1",
        "E2setupFailure-1",
        "ResetRequest-2",
        "ResetResponse-2",
        "ErrorIndication-5",
    ],
)
def test_reference_vectors_are_reencoded_identically(vectors, name):
    assert encode_message(decode_message(vectors[name])) == vectors[name]


def test_every_vector_decodes_to_its_own_kind(vectors):
    kinds = {
        "E2setupRequest": m.SetupRequest,
        "E2setupResponse": m.SetupResponse,
        "RICsubscriptionRequest": m.SubscriptionRequest,
        "RICsubscriptionResponse": m.SubscriptionResponse,
        "ErrorIndication": m.ErrorIndication,
        "ResetRequest": m.ResetRequest,
        "RICserviceQuery": m.Unsupported,
        "E2connectionUpdate": m.Unsupported,
    }
    for name, pdu in vectors.items():
        assert isinstance(decode_message(pdu), kinds.get(name.partition("-")[0], object)), name


def test_nodes_are_named_as_e2term_names_them(vectors):
    assert format_ran_name(make_gnb_id(1)) == "gnb_001_001_00000001"
    assert (
        format_ran_name(decode_message(vectors["E2setupRequest-4"]).node) == "gnb_311_048_00010201"
    )
    assert (
        format_ran_name(decode_message(vectors["E2setupRequest-5"]).node)
        == "ng_enB_shortmacro_310_141_02aaaa"
    )
    kind, fields = make_gnb_id(1)
    assert format_ran_name((kind, {**fields, "gNB-DU-ID": 26})) == "gnbd_001_001_00000001_1a"


@pytest.mark.parametrize(
    ("message", "expected_hex"),
    [
        (
            m.SubscriptionRequest(
                Request(123, 1, 300), b"\x08\x0a", (m.Action(1, "report", b"\x01"),)
            ),
            "00080024000003001d000500007b000100050002012c001e000e0002080a00001340054001000101",
        ),
        (
            m.SubscriptionResponse(Request(123, 1, 300), (1,)),
            "2008001d000003001d000500007b000100050002012c0011000700000e40020001",
        ),
        (m.DeleteRequest(Request(123, 1, 300)), "00090012000002001d000500007b000100050002012c"),
        (
            m.SetupFailure(1, ("misc", "om-intervention"), 60),
            "400100130000030031000200010001400154001f400150",
        ),
    ],
)
def test_the_encoding_is_pinned_without_the_reference_data(message, expected_hex):
    assert encode_message(message).hex() == expected_hex
