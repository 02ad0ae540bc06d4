import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycrate_asn1dir import E2AP

from tests.mutations import mutate_bytes
from xapp.e2 import e2ap
from xapp.e2.cause import CAUSES
from xapp.e2.templates import ControlEncoder, IndicationDecoder
from xapp.errors import MalformedError

u16 = st.integers(0, 65535)
octets = st.binary(max_size=140) | st.integers(0, 3900).map(lambda size: b"\xa5" * size)
call_ids = st.none() | st.binary(max_size=130)
requests = st.builds(e2ap.Request, u16, u16, st.integers(0, 4095))
indications = st.builds(
    e2ap.Indication,
    *(requests, st.integers(0, 255), octets, octets, st.none() | u16, st.booleans(), call_ids),
)
controls = st.builds(
    e2ap.ControlRequest, requests, octets, octets, call_ids, st.none() | st.booleans()
)
CODECS = {
    "RICindication": (e2ap.decode_indication, e2ap.encode_indication),
    "RICcontrolRequest": (e2ap.decode_control_request, e2ap.encode_control_request),
    "RICcontrolAcknowledge": (e2ap.decode_control_outcome, e2ap.encode_control_outcome),
    "RICcontrolFailure": (e2ap.decode_control_outcome, e2ap.encode_control_outcome),
}


def encode_with_pycrate(kind, code, criticality, name, request, *ies):
    request_id = {"ricRequestorID": request.requestor_id, "ricInstanceID": request.instance_id}
    ies = [(29, "RICrequestID", request_id), (5, "RANfunctionID", request.function_id), *ies]
    fields = [
        {"id": ie, "criticality": "ignore" if ie == 1 else "reject", "value": (type_, value)}
        for ie, type_, value in ies
        if value is not None
    ]
    body = {"procedureCode": code, "criticality": criticality}
    pdu = E2AP.E2AP_PDU_Descriptions.E2AP_PDU
    return pdu.to_aper((kind, {**body, "value": (name, {"protocolIEs": fields})}))


@given(indications)
def test_indication_bytes_equal_pycrates(message):
    expected = encode_with_pycrate(
        *("initiatingMessage", 5, "ignore", "RICindication", message.request),
        (15, "RICactionID", message.action_id),
        (27, "RICindicationSN", message.sequence),
        (28, "RICindicationType", "insert" if message.insert else "report"),
        (25, "RICindicationHeader", message.header),
        (26, "RICindicationMessage", message.message),
        (20, "RICcallProcessID", message.call_process_id),
    )
    assert e2ap.encode_indication(message) == expected
    assert e2ap.decode_indication(expected) == message


@given(controls)
def test_control_request_bytes_equal_pycrates(message):
    expected = encode_with_pycrate(
        *("initiatingMessage", 4, "reject", "RICcontrolRequest", message.request),
        (20, "RICcallProcessID", message.call_process_id),
        (22, "RICcontrolHeader", message.header),
        (23, "RICcontrolMessage", message.message),
        (21, "RICcontrolAckRequest", {None: None, True: "ack", False: "noAck"}[message.ack]),
    )
    assert e2ap.encode_control_request(message) == expected
    assert e2ap.decode_control_request(expected) == message


@given(requests, call_ids, st.none() | octets)
def test_control_outcome_bytes_equal_pycrates_for_every_cause(request, call_id, outcome):
    for cause in None, *((group, name) for group in CAUSES for name in CAUSES[group]):
        kind, name = ("unsuccessful", "Failure") if cause else ("successful", "Acknowledge")
        expected = encode_with_pycrate(
            *(f"{kind}Outcome", 4, "reject", f"RICcontrol{name}", request),
            (20, "RICcallProcessID", call_id),
            (1, "Cause", cause),
            (32, "RICcontrolOutcome", outcome),
        )
        message = e2ap.ControlOutcome(request, call_id, cause, outcome)
        assert e2ap.encode_control_outcome(message) == expected
        assert e2ap.decode_control_outcome(expected) == message


def test_cause_from_a_later_version_is_still_a_failure():
    pdu = encode_with_pycrate(
        *("unsuccessfulOutcome", 4, "reject", "RICcontrolFailure", e2ap.Request(1, 2, 3)),
        (1, "Cause", ("ricRequest", "duplicate-ric-request-id")),
    )
    assert e2ap.decode_control_outcome(pdu).cause == ("misc", "unspecified")


def test_other_projects_bytes_decode_and_encode_again(shared):
    vectors = json.loads((shared / "vectors/e2ap.json").read_text())
    relevant = [vector for vector in vectors if vector["procedure"] in CODECS]
    assert {vector["procedure"] for vector in relevant} == set(CODECS)
    for vector in relevant:
        decode, encode = CODECS[vector["procedure"]]
        message = decode(bytes.fromhex(vector["hex"]))
        ies = {ie["id"]: ie["value"] for ie in vector["decoded_ies"]}
        assert message.request == (*ies[29].values(), ies[5])
        if payload := ies.get(23) or ies.get(26):
            assert message.message.hex() == payload
        assert encode(message).hex() == vector["hex"]


VALID_PDU = e2ap.encode_indication(e2ap.Indication(e2ap.Request(1, 2, 3), 1, b"h", b"m" * 200, 5))


@given(
    st.sampled_from([VALID_PDU, b"\x00\x04" + VALID_PDU[2:], b"\x40\x04" + VALID_PDU[2:]]).flatmap(
        mutate_bytes
    )
)
def test_damaged_pdu_is_refused_or_survives_a_round_trip(pdu):
    for decode, encode in CODECS.values():
        with contextlib.suppress(MalformedError):
            assert decode(encode(decode(pdu))) == decode(pdu)


def test_every_truncation_is_refused():
    for size in range(len(VALID_PDU)):
        with pytest.raises(MalformedError):
            e2ap.decode_indication(VALID_PDU[:size])


def test_pdu_beyond_e2terms_limit_is_neither_written_nor_read():
    with pytest.raises(ValueError, match="8192"):
        e2ap.encode_indication(e2ap.Indication(e2ap.Request(1, 2, 3), 1, b"", bytes(8170)))
    with pytest.raises(MalformedError, match="8192"):
        e2ap.decode_indication(VALID_PDU + bytes(8192))


@given(indications, u16, st.data())
def test_template_decoder_equals_the_general_one(first, sequence, data):
    decoder = IndicationDecoder()
    decoder.decode_indication(e2ap.encode_indication(first))
    second = first._replace(message=first.message[::-1], sequence=first.sequence and sequence)
    pdu = e2ap.encode_indication(second)
    assert decoder.decode_indication(pdu) == (second.request, second.header, second.message)
    pdu = data.draw(mutate_bytes(pdu))
    try:
        expected = e2ap.decode_indication(pdu)
    except MalformedError:
        with pytest.raises(MalformedError):
            decoder.decode_indication(pdu)
    else:
        assert decoder.decode_indication(pdu) == (expected.request, *expected[2:4])


@given(requests, st.binary(max_size=140), octets.filter(len), st.binary(min_size=4, max_size=4))
def test_template_encoder_equals_the_general_one(request, header, message, call_id):
    expected = e2ap.encode_control_request(e2ap.ControlRequest(request, header, message, call_id))
    assert ControlEncoder(request, header).encode_control_request(call_id, message) == expected
