import json
import struct
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xapp.ric.rmr import FrameReader, Message, encode_frame
from xapp.ric.rmr.frame import MAX_FRAME_BYTES

SOURCE = "127.0.0.1:4560"
INT32 = st.integers(-(2**31), 2**31 - 1)
MESSAGES = st.builds(
    Message,
    mtype=INT32,
    payload=st.binary(max_size=600),
    sub_id=INT32,
    meid=st.text(st.characters(min_codepoint=1, max_codepoint=255), max_size=31),
    xid=st.binary(max_size=32).map(lambda xid: xid.rstrip(b"\0")),
    call_id=st.integers(0, 255),
    is_call=st.booleans(),
    source=st.just(SOURCE),
)
VALID_MESSAGE = Message(12050, b"report", 7, "gnb", source=SOURCE)


def build_frame(message=VALID_MESSAGE, trace_bytes=0):
    return encode_frame(message, message.source.encode(), trace_bytes)


@pytest.fixture
def vectors(shared):
    return json.loads((shared / "vectors/rmr.json").read_text())["vectors"]


def build_captured_message(vector):
    fields = vector["fields"]
    return Message(
        fields["mtype"],
        bytes.fromhex(fields["payload"]),
        fields["sub_id"],
        fields["meid"],
        fields["xid"].encode(),
        fields["call_id"],
        fields["is_call"],
        fields["src"],
    )


def test_frames_of_the_c_library_decode(vectors):
    stream = b"".join(bytes.fromhex(vector["hex"]) for vector in vectors)
    assert FrameReader(Counter()).feed(stream) == [build_captured_message(v) for v in vectors]


def test_our_frames_equal_the_c_librarys_but_for_its_uninitialised_bytes(vectors):
    for vector in vectors:
        captured = bytearray.fromhex(vector["hex"])
        call_offset = 330 + vector["trace_len"]
        captured[9:50] = bytes(41)
        captured[330:call_offset] = bytes(vector["trace_len"])
        captured[call_offset + 1 : call_offset + 4] = bytes(3)
        assert build_frame(build_captured_message(vector), vector["trace_len"]) == captured, vector[
            "name"
        ]


@given(st.lists(MESSAGES, max_size=5), st.sampled_from([0, 200]), st.integers(1, 900))
def test_messages_survive_any_segmentation_of_the_stream(messages, trace_bytes, segment_bytes):
    stream = b"".join(build_frame(message, trace_bytes) for message in messages)
    reader = FrameReader(Counter())
    segments = [
        stream[start : start + segment_bytes] for start in range(0, len(stream), segment_bytes)
    ]
    assert [message for data in segments for message in reader.feed(data)] == messages


@given(st.lists(st.tuples(st.integers(9, 339), st.integers(0, 255)), min_size=1, max_size=8))
def test_damage_inside_a_frame_does_not_affect_the_next(changes):
    damaged, faults = bytearray(build_frame()), Counter()
    for offset, value in changes:
        damaged[offset] = value
    messages = FrameReader(faults).feed(bytes(damaged) + build_frame())
    assert messages[-1] == VALID_MESSAGE
    assert len(messages) + faults["malformed"] == 2


@given(st.binary(min_size=9, max_size=800).filter(lambda data: data[8:9] != b"$"))
def test_a_stream_that_is_not_rmr_is_rejected(data):
    faults = Counter()
    reader = FrameReader(faults)
    assert reader.feed(build_frame() + data) == [VALID_MESSAGE]
    assert reader.feed(build_frame()) == []
    assert reader.is_desynchronized and faults == {"malformed": 1}


@pytest.mark.parametrize("length", [0, 329, MAX_FRAME_BYTES + 1, 2**32 - 1])
def test_an_impossible_length_is_refused_from_its_first_bytes(length):
    reader = FrameReader(Counter())
    reader.feed(struct.pack("<I4xc", length, b"$"))
    assert reader.is_desynchronized


def test_the_layout_is_pinned_without_the_reference_data():
    expected = bytearray(334) + b"report"
    for offset, field in {
        0: bytes.fromhex("54010000 00000154") + b"$",
        50: bytes.fromhex("00002f12 00000006 00000003"),
        126: SOURCE.encode(),
        190: b"gnb",
        246: bytes.fromhex("00000118 00000000 00000004 00000000 00000007"),
        266: SOURCE.encode(),
    }.items():
        expected[offset : offset + len(field)] = field
    assert build_frame() == expected
