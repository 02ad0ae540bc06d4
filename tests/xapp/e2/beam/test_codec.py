import json
import re
from pathlib import Path

import numpy as np
import pytest
from pycrate_asn1rt.asnobj_basic import INT
from pycrate_asn1rt.asnobj_construct import SEQ
from pycrate_asn1rt.asnobj_str import STR_PRINT
from pycrate_asn1rt.dictobj import ASN1Dict
from pycrate_asn1rt.setobj import ASN1RangeInt, ASN1Set

from tests.paths import FIXTURES
from tests.reports import add_elevations, create_soundings, encode_beam_indication
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.e2.beam import e2sm_beam_pb2 as pb
from xapp.e2.beam.records import (
    BEAM,
    BEAM_ELEVATION,
    MAX_PANEL_SOUNDINGS_PER_REPORT,
    MAX_SOUNDINGS_PER_REPORT,
    SOUNDING,
)
from xapp.errors import MalformedError
from xapp.prediction.settings import WlrSettings

PROTO = Path(codec.__file__).with_name("e2sm_beam.proto").read_text()


def create_beams():
    beams = np.zeros(3, BEAM)
    beams["life_s"], beams["aoa_deg"] = 0.1, [-90, 0, 90]
    return beams


def test_messages_survive_a_round_trip():
    assert codec.decode_event_trigger(codec.encode_event_trigger(40)) == 40
    for wlr in None, WlrSettings(window=9, gamma=0):
        action = codec.ActionDefinition("beam-xapp-1", wlr)
        assert codec.decode_action_definition(codec.encode_action_definition(action)) == action
    header = codec.ReportHeader(2**64 - 1, 3, 0.04)
    assert codec.decode_report_header(codec.encode_report_header(header)) == header
    control = codec.decode_control(codec.encode_control(codec.Control(create_beams(), 9)))
    assert (control.beams.tobytes(), control.sequence) == (create_beams().tobytes(), 9)


def test_proto_documents_the_records_and_the_oid():
    documented = re.findall(r"//\s+(\d+) ([fiu])(\d+)(?:\[4\])?\s+(\w+)", PROTO)
    coded = [
        (str(offset), field.base.kind, str(8 * field.base.itemsize), name)
        for dtype in (SOUNDING, BEAM)
        for name, (field, offset) in dtype.fields.items()
    ]
    assert documented == coded
    assert codec.OID in PROTO


@pytest.mark.parametrize("count", [MAX_SOUNDINGS_PER_REPORT, MAX_PANEL_SOUNDINGS_PER_REPORT])
def test_largest_report_and_its_largest_control_fit_in_a_pdu(count):
    is_panel = count == MAX_PANEL_SOUNDINGS_PER_REPORT
    records = create_soundings(0, dict.fromkeys(range(count), 0))
    records = add_elevations(records, 0) if is_panel else records
    assert (
        len(encode_beam_indication(records, 2**32 - 1, 1.0, 2**64 - 1, 2**32 - 1))
        <= e2ap.MAX_PDU_BYTES
    )
    elevations = np.zeros(count, BEAM_ELEVATION) if is_panel else None
    control = codec.Control(
        np.zeros(count, BEAM), 2**32 - 1, elevations, np.ones(count), [2**32 - 1] * count
    )
    assert len(codec.encode_control(control)) < e2ap.MAX_PDU_BYTES - 100


def test_optional_fields_survive_a_round_trip():
    panel = add_elevations(create_soundings(1, {1: 5, 2: 6}), [-10, 20])
    decoded = codec.decode_report(codec.encode_report(codec.Report(panel))).soundings
    assert (decoded.dtype, decoded.tobytes()) == (panel.dtype, panel.tobytes())
    header = codec.ReportHeader(1, 1, 2.56, sounding_budget_s=0.64)
    assert codec.decode_report_header(codec.encode_report_header(header)) == header
    elevations = np.array([(-5, 1, 2, 3)] * 3, BEAM_ELEVATION)
    sent = codec.Control(create_beams(), 1, elevations, np.array([0.5, np.nan, 10]), [7])
    control = codec.decode_control(codec.encode_control(sent))
    assert (control.elevations.tolist(), control.full_scan_ues) == (elevations.tolist(), [7])
    np.testing.assert_array_equal(control.next_soundings_s, sent.next_soundings_s)


@pytest.mark.parametrize(
    "fields",
    [
        {"elevations": np.zeros(2, BEAM_ELEVATION)},
        {"elevations": np.array([(91, 0, 0, 0)] * 3, BEAM_ELEVATION)},
        {"next_soundings_s": np.array([1, 1, 0])},
        {"next_soundings_s": np.array([1, 1, np.inf])},
    ],
)
def test_control_with_a_bad_optional_field_is_refused(fields):
    with pytest.raises(MalformedError):
        codec.decode_control(codec.encode_control(codec.Control(create_beams(), 1, **fields)))


def test_exchange_with_a_node_of_release_0_1_is_unchanged():
    vectors = json.loads((FIXTURES / "version1/e2_messages.json").read_text())
    messages = {name: bytes.fromhex(text) for name, text in vectors.items()}
    controller = Controller(ControlSettings(method="hold", paper={"window": 9}))
    assert codec.encode_function_definition() == messages["function_definition"]
    assert controller.build_subscriptions("a", "beam-xapp") == (
        (messages["event_trigger"], messages["action_definition"]),
    )
    assert controller.on_indication("a", messages["indication"], 0) == messages["control_request"]
    controller.on_outcome("a", messages["control_acknowledge"], 0)
    assert controller.stats.outcomes == {"acknowledged": 1}
    failure = e2ap.decode_control_outcome(messages["control_failure"])
    assert failure.cause == ("ricRequest", "control-message-invalid")


def test_other_version_is_refused_by_name():
    with pytest.raises(codec.VersionError, match="E2SM-BEAM version 2"):
        codec.decode_report_header(pb.ReportHeader(version=2, period_s=1).SerializeToString())


@pytest.mark.parametrize("field", [name for name in BEAM.names if BEAM[name].kind == "f"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_control_with_one_bad_value_is_refused(field, value):
    beams = create_beams()
    beams[field][1] = value
    with pytest.raises(MalformedError, match="out of range"):
        codec.decode_control(codec.encode_control(codec.Control(beams, 1)))


@pytest.mark.parametrize("data", [b"\x23" * 8000, b"\x0a\x03abc", b"\x0a\xff", b"\x12\x01\xff"])
def test_malformed_protobuf_is_refused(data):
    with pytest.raises(MalformedError):
        codec.decode_action_definition(data)
    with pytest.raises(MalformedError):
        codec.decode_report(data + b"\x0a\x01x")


def test_function_definition_equals_pycrates_encoding_of_a_ran_function_name():
    def create_string_type(name, max_length):
        string = STR_PRINT(name=name)
        string._const_sz = ASN1Set(rr=[ASN1RangeInt(lb=1, ub=max_length)], ev=[], er=[])
        string._const_sz._set_root_bnd()
        return string

    def create_sequence_type(name, mandatory, optional=()):
        sequence = SEQ(name=name)
        sequence._cont = ASN1Dict([(part._name, part) for part in (*mandatory, *optional)])
        sequence._root, sequence._ext, sequence._ext_nest = list(sequence._cont), [], []
        sequence._root_mand, sequence._root_opt = (
            [p._name for p in ps] for ps in (mandatory, optional)
        )
        return sequence

    strings = (
        create_string_type("short", 150),
        create_string_type("oid", 1000),
        create_string_type("description", 150),
    )
    definition = create_sequence_type(
        "definition", [create_sequence_type("name", strings, [INT(name="instance")])]
    )
    definition.from_aper(codec.encode_function_definition())
    assert (definition()["name"]["short"], definition()["name"]["oid"]) == (codec.NAME, codec.OID)
    assert definition.to_aper() == codec.encode_function_definition()
