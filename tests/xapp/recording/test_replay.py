import contextlib
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import dpkt
import numpy as np
import pytest
from hypothesis import given

from tests.command import run
from tests.mutations import mutate_bytes
from tests.paths import FIXTURES
from tests.reports import create_soundings, encode_beam_indication
from xapp.__main__ import main
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2 import e2ap
from xapp.errors import InputError
from xapp.recording import Recorder
from xapp.recording.destination import find_unused_path
from xapp.recording.export import Exporter
from xapp.recording.packets import RecordedSettings, StartNote, encode_note
from xapp.recording.reader import Recording
from xapp.recording.replay import replay_recording

VERSION_1 = FIXTURES / "version1/recording.pcap"


def write_recording(path, method, steps=30, dropped_step=None, **settings):
    settings, rng = ControlSettings(method=method, **settings), np.random.default_rng(1)
    controller, recorder = Controller(settings), Recorder(path, settings)
    for step in range(steps):
        for node in "gnb_1", "=gnb_2":
            angles = {ue: 10 * ue + step / 5 + rng.normal(0, 0.05) for ue in range(2)}
            pdu = encode_beam_indication(
                create_soundings(step / 100, angles, attach=step // 20), step, 0.003
            )
            recorder.record_received(node, pdu, wall_s := 1.8e9 + step / 100)
            if step != dropped_step:
                control = controller.on_indication(node, pdu, wall_s)
                recorder.record_sent(node, control, wall_s)
                sent = e2ap.decode_control_request(control)
                answer = e2ap.ControlOutcome(sent.request, sent.call_process_id)
                recorder.record_received(node, e2ap.encode_control_outcome(answer), wall_s)
    recorder.close()
    return recorder.path


@pytest.fixture
def pcap(tmp_path):
    return write_recording(tmp_path / "run.pcap", "adaptive")


def test_replay_with_the_recorded_settings_matches(pcap):
    ran = run(main, "replay", pcap)
    assert "All 60 recorded controls match, byte for byte" in ran.out
    assert "truncated" not in ran.out


def test_replay_reports_the_first_difference_after_another_method_or_a_drop(pcap, tmp_path):
    out = run(main, "replay", pcap, "--method", "hold").out
    assert "first differ from those recorded at packet 3, 'gnb_1': UE 0 had" in out
    out = run(main, "replay", write_recording(tmp_path / "drop.pcap", "hold", dropped_step=2)).out
    assert "packet 16, 'gnb_1': only the replay answered" in out


def test_truncated_recording_replays_its_complete_packets(pcap):
    data = pcap.read_bytes()
    for size in range(len(data) - 1, len(data) - 700, -7):
        recording = Recording(io.BytesIO(data[:size]), "cut")
        result = replay_recording(recording, recording.settings)
        assert (result.difference, recording.truncated_after is None) == (None, False)
        assert result.recorded_control_count >= 58
    pcap.write_bytes(data[:-200])
    assert "truncated after packet" in run(main, "replay", pcap).out


def test_export_feeds_predict_and_gives_each_user_a_label(pcap, tmp_path):
    out = tmp_path / "reports.csv"
    assert "Wrote 120 rows" in run(main, "replay", pcap, "--export", out).out
    labels = {row["ue"] for row in csv.DictReader(out.read_text().splitlines())}
    assert out.read_text().startswith("time_s,ue,aoa_deg,snr_db,cell\n")
    assert {"gnb_1/0", "gnb_1/0/2", "'=gnb_2/1"} < labels
    assert run(main, "predict", out, "--horizon-ms", 10).out.count("\n") == 121


def test_dpkt_finds_the_pdus_in_sctp(pcap):
    with pcap.open("rb") as file:
        packets = [dpkt.ip.IP(packet) for _, packet in dpkt.pcap.Reader(file)]
    chunks = [p.data.chunks[0].data for p in packets if p.p == dpkt.ip.IP_PROTO_SCTP]
    assert len(chunks) == 180
    assert int.from_bytes(chunks[0][8:12]) == 70
    assert e2ap.decode_indication(chunks[0][12:]).action_id == 1


def test_version_1_is_read_completely():
    with VERSION_1.open("rb") as file:
        recording = Recording(file, "version 1")
        traffic = list(recording)
    assert (recording.settings.method, recording.truncated_after, len(traffic)) == (
        "hold",
        None,
        12,
    )
    assert {item.node for item in traffic} == {"gnb_1", "=gnb_2"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "not a pcap"),
        (lambda data: b"time_s,ue,aoa_deg\n" * 9, "not a pcap"),
        (lambda data: data.replace(b'"version":2', b'"version":3'), "version 3"),
    ],
)
def test_other_file_format_gives_a_one_line_error(pcap, change, message):
    pcap.write_bytes(change(pcap.read_bytes()))
    ran = run(main, "replay", pcap)
    assert (ran.status, message in ran.err, ran.err.count("\n")) == (1, True, 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_full_disk_is_reported():
    with pytest.raises(InputError, match="No space"):
        write_recording(Path("/dev/full"), "hold")


@given(mutate_bytes(VERSION_1.read_bytes()))
def test_damaged_recording_is_refused_or_replayed(data):
    with contextlib.suppress(InputError):
        recording, exporter = Recording(io.BytesIO(data), "damaged"), Exporter(io.BytesIO())
        stats = replay_recording(recording, recording.settings, exporter.add_report).stats
        exporter.write_csv(io.BytesIO())
        assert stats.reports == stats.controls + stats.dropped.total()


def write_settings(tmp_path, **settings):
    (path := tmp_path / "settings.json").write_text(json.dumps(settings))
    return path


def test_settings_file_changes_the_line_and_keeps_the_other_recorded_keys(tmp_path):
    pcap = write_recording(tmp_path / "run.pcap", "wlr", paper={"window": 9})
    outputs = [
        run(main, "replay", pcap, "--settings", write_settings(tmp_path, paper=paper)).out
        for paper in ({"alpha": 2}, {"window": 3}, {"window": 3, "gamma": 3})
    ]
    assert "controls match" in outputs[0]
    assert len(set(outputs)) == 3


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (tmp_path / "replayed_forecaster.py").write_text(
        "class Hold:\n"
        "    def update(self, time_s, aoa_deg, snr_db): self.aoa_deg = aoa_deg[0]\n"
        "    def predict(self, time_s): return self.aoa_deg, 1.0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield "replayed_forecaster"
    sys.modules.pop("replayed_forecaster", None)


def test_recorded_user_forecaster_runs_only_when_the_command_line_names_it(tmp_path, user_module):
    pcap = write_recording(tmp_path / "run.pcap", method := f"{user_module}:Hold")
    del sys.modules[user_module]
    assert f"The recorded method is {method!r}" in run(main, "replay", pcap).out
    assert user_module not in sys.modules
    assert "All 60 recorded controls match" in run(main, "replay", pcap, "--method", method).out


def test_recording_whose_settings_name_a_module_is_refused(tmp_path, user_module):
    start = StartNote.model_construct(
        settings=RecordedSettings.model_construct(method=f"{user_module}:Hold")
    )
    with (pcap := tmp_path / "run.pcap").open("wb") as file:
        dpkt.pcap.Writer(file, linktype=101).writepkt(encode_note(start))
    ran = run(main, "replay", pcap)
    assert (ran.status, "settings.method" in ran.err, user_module in sys.modules) == (
        1,
        True,
        False,
    )


def test_export_never_replaces_an_input(pcap, tmp_path):
    settings = write_settings(tmp_path)
    for path in pcap, settings:
        before = path.read_bytes()
        ran = run(main, "replay", pcap, "--settings", settings, "--export", path)
        assert (ran.status, path.read_bytes()) == (1, before)


def test_second_recording_keeps_the_first(pcap):
    before = pcap.read_bytes()
    assert find_unused_path(pcap) == write_recording(pcap, "hold") == pcap.with_name("run.1.pcap")
    assert pcap.read_bytes() == before


def test_concurrent_recorders_on_one_path_each_get_a_complete_file(tmp_path):
    recorders = [Recorder(tmp_path / "run.pcap", ControlSettings()) for _ in range(3)]
    for number, recorder in enumerate(recorders):
        recorder.record_received(f"node_{number}", b"pdu", 0)
        recorder.close()
        recording = Recording(io.BytesIO(recorder.path.read_bytes()), "")
        assert [item.node for item in recording] == [f"node_{number}"]
        assert recording.truncated_after is None


def test_fifo_blocks_neither_start_nor_close_and_a_late_reader_gets_everything(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with pytest.raises(InputError, match="no reader"):
        Recorder(fifo, ControlSettings()).close()
    recorder = Recorder(fifo, ControlSettings())
    recorder.record_received("a", b"pdu", 0)
    with fifo.open("rb") as reader:
        recorder.close()
        assert [item.pdu for item in Recording(reader, "")] == [b"pdu"]


@pytest.mark.slow
def test_recording_that_wireshark_saved_as_pcapng_replays_the_same(pcap, program):
    pcapng = pcap.with_suffix(".pcapng")
    subprocess.run([program("editcap"), "-a", "3:a comment", pcap, pcapng], check=True)
    assert pcapng.read_bytes()[:4] == b"\n\r\r\n"
    assert run(main, "replay", pcapng) == run(main, "replay", pcap)
