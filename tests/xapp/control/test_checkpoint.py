import contextlib
import json
import struct

import pytest
from hypothesis import given
from pytest import approx

from tests.mutations import mutate_bytes
from tests.paths import FIXTURES
from tests.reports import create_soundings, decode_beams, encode_beam_indication
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.errors import MalformedError

# Clock 1, a loop delay of 0.25 s, and UE 7 at 10° at 1 s and at 12° at 2 s.
VERSION_1 = bytes.fromhex(
    "4245414d434b5054 0100 0100000000000000 000000000000d03f"
    "000000000000f03f 07000000 00002041 000000000000000000000000 00002041 0000000000000000"
    "d007d007d007d007 00000000 01005a00"
    "0000000000000040 07000000 00004041 000000000000000000000000 00004041 0000000000000000"
    "d007d007d007d007 00000000 01005a00"
)


def encode_report(step, **header):
    return encode_beam_indication(
        create_soundings(step / 25, {ue: ue + step / 5 for ue in range(3)}), **header
    )


def create_checkpoint(steps):
    controller = Controller(ControlSettings(horizon_ms=200))
    for step in range(steps):
        controller.on_indication("a", encode_report(step), 0)
    return controller.save_checkpoint("a")


@pytest.mark.parametrize(("clock_id", "lead_deg"), [(1, 1.0), (2, 0.0)])
def test_restored_tracks_forecast_at_the_first_report_of_the_same_clock(clock_id, lead_deg):
    controller = Controller(ControlSettings(horizon_ms=200))
    controller.restore_checkpoint("a", create_checkpoint(100), 0)
    beams = decode_beams(controller.on_indication("a", encode_report(110, clock_id=clock_id), 0))
    assert beams["aoa_deg"] - [22, 23, 24] == approx([lead_deg] * 3, abs=0.1)
    assert controller.stats.restored_ues == 3


def test_checkpoint_does_not_grow_with_time():
    assert len(create_checkpoint(400)) == len(create_checkpoint(40))


def test_version_1_opens():
    controller = Controller(ControlSettings(method="lr"))
    controller.restore_checkpoint("a", VERSION_1, 0)
    assert controller.save_checkpoint("a") == VERSION_1
    (beam,) = decode_beams(
        controller.on_indication("a", encode_beam_indication(create_soundings(3, {7: 14})), 0)
    )
    assert beam["aoa_deg"] == approx(14 + 2 * 0.255)


def test_later_version_is_refused_by_name():
    with pytest.raises(MalformedError, match="version 3"):
        Controller(ControlSettings()).restore_checkpoint(
            "a", VERSION_1.replace(b"T\x01", b"T\x03"), 0
        )


@given(mutate_bytes(VERSION_1))
def test_damaged_checkpoint_never_stops_control(data):
    controller = Controller(ControlSettings())
    with contextlib.suppress(MalformedError):
        controller.restore_checkpoint("a", data, 0)
    json.dumps(controller.get_view(), allow_nan=False)
    assert len(decode_beams(controller.on_indication("a", encode_report(0), 0))) == 3


def test_checkpoint_of_release_0_1_is_read_completely():
    data = (FIXTURES / "version1/checkpoint.bin").read_bytes()
    controller = Controller(ControlSettings())
    controller.restore_checkpoint("a", data, 0)
    view = controller.get_view()["a"]
    assert [(track["ue"], track["soundings"]) for track in view["tracks"]] == [(1, 10), (2, 10)]
    assert (view["loop_delay_ms"], controller.save_checkpoint("a")) == (approx(20), data)


def test_control_resumes_within_three_reports_of_a_checkpoint_with_a_future_time():
    controller = Controller(ControlSettings())
    damaged = VERSION_1.replace(struct.pack("<d", 2), struct.pack("<d", 11))
    controller.restore_checkpoint("a", damaged, 0)
    pdus = [encode_beam_indication(create_soundings(2 + step / 100, {7: 12})) for step in range(3)]
    assert [len(decode_beams(controller.on_indication("a", pdu, 0))) for pdu in pdus] == [0, 0, 1]
