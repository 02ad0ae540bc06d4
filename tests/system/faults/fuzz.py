"""Coverage-guided fuzzing of the project's parsers. It is not part of the test run.

    python -m tests.system.faults.fuzz TARGET SECONDS

TARGET is the name of a `fuzz_` function. Set NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, so
that a kernel's bad index is a finding. atheris has no build for Python 3.15.
"""

import contextlib
import io
import random
import sys
import time
from collections import Counter

from e2sim.node import rc_encoder
from tests import rc_reports
from tests.paths import FIXTURES
from tests.reports import REQUEST, create_soundings, decode_beams, encode_beam_indication
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2 import cause, e2ap
from xapp.e2.beam import codec
from xapp.e2.rc import codec as rc_codec
from xapp.e2.rc import definition
from xapp.errors import InputError, MalformedError
from xapp.prediction.names import METHODS
from xapp.recording import reader, replay
from xapp.recording.export import Exporter
from xapp.ric.rmr import Address, Message, frame, routes

PDU = encode_beam_indication(create_soundings(0.5, {1: 10, 2: -20}), applied=1, age_s=0.002)
REPORT = e2ap.decode_indication(PDU)
RC_SETTINGS = ControlSettings(method="hold", beam_grids=rc_reports.BEAM_GRIDS)
RC_FUNCTION = rc_reports.create_rc_function()
RC_PDU = rc_reports.encode_beam_report(1, 10.3)
TABLE = b"""newrt|start|1
mse|12040|-1|%meid
rte|20011,a:1|b:2,c:3;d:4|5 # a comment
newrt|end|2
meid_map|start
mme_ar|b:2|x y
mme_del|y
meid_map|end|2
updatert|start
del|12040|-1
updatert|end|1
"""


def fuzz_frames(data):
    """The result must not depend on how the stream is split."""
    whole, cut = frame.FrameReader(Counter()), frame.FrameReader(Counter())
    offset = sum(data[-2:])
    assert whole.feed(data) == cut.feed(data[:offset]) + cut.feed(data[offset:])


def fuzz_tables(data):
    table, text = routes.RouteTable(Address("a", 1)), data.decode("latin-1")
    for state in table.feed(text):
        state.encode()
    table.resolve_targets(12040, 5, "x")
    with contextlib.suppress(MalformedError):
        table.load_seed(text)


def fuzz_pdus(data):
    for name in "indication", "control_request", "control_outcome":
        decode, encode = getattr(e2ap, f"decode_{name}"), getattr(e2ap, f"encode_{name}")
        try:
            message = decode(data)
        except MalformedError:
            continue
        assert decode(encode(message)) == message


def fuzz_beam_messages(data):
    for name in "event_trigger", "action_definition", "report_header", "control_header", "control":
        with contextlib.suppress(MalformedError):
            getattr(codec, f"decode_{name}")(data)
    controller = Controller(ControlSettings(method=METHODS[sum(data[-1:]) % len(METHODS)]))
    for pdu in PDU, e2ap.encode_indication(REPORT._replace(message=data[:8000])), PDU:
        decode_beams(controller.on_indication("node", pdu, 0))  # a node must accept each control


def fuzz_rc_messages(data):
    for decode in (
        definition.decode_capabilities,
        lambda data: rc_encoder.decode_subscription(data[4:], data[:4] + data[-4:]),
        lambda data: rc_encoder.decode_beam_control(data[:-8], data[-8:]),
    ):
        with contextlib.suppress(MalformedError):
            decode(data)
    controller = Controller(RC_SETTINGS)
    controller.set_node_function("node", RC_FUNCTION)
    pdus = RC_PDU, rc_reports.encode_rc_indication(data[:8000]), RC_PDU
    controls = [controller.on_indication("node", pdu, step / 4) for step, pdu in enumerate(pdus)]
    for pdu in filter(None, controls + [control.pdu for control in controller.poll_controls(9)]):
        assert rc_reports.decode_beam_control(pdu)[1] in (None, *range(rc_reports.BEAM_COUNT))


def fuzz_recordings(data):
    with contextlib.suppress(InputError):
        recording, exporter = reader.Recording(io.BytesIO(data), "fuzz"), Exporter(io.BytesIO())
        stats = replay.replay_recording(recording, recording.settings, exporter.add_report).stats
        exporter.write_csv(io.BytesIO())
        assert stats.reports == stats.controls + stats.dropped.total()


def build_seeds():
    control = Controller(ControlSettings()).on_indication("node", PDU, 0)
    outcomes = [
        e2ap.encode_control_outcome(e2ap.ControlOutcome(REQUEST, b"1", reason))
        for reason in (None, cause.decode_cause(b"\0\0"))
    ]
    longer = codec.decode_report(REPORT.message).soundings.repeat(8)
    longer["time_s"] += [step / 100 for step in range(len(longer))]
    return {
        fuzz_frames: [frame.encode_frame(Message(12050, PDU, 1, "node"), b"a:1", 8) * 2],
        fuzz_tables: [TABLE],
        fuzz_pdus: [PDU, control, *outcomes],
        fuzz_beam_messages: [
            REPORT.header,
            codec.encode_report(codec.Report(longer, 2, 0.01)),
            e2ap.decode_control_request(control).message,
            *Controller(ControlSettings(paper={"window": 9})).build_subscriptions("node", "owner")[
                0
            ],
        ],
        fuzz_rc_messages: [
            RC_FUNCTION.definition,
            e2ap.decode_indication(RC_PDU).message,
            rc_encoder.encode_state_change(ue_id := rc_encoder.create_ue_id(1), True),
            rc_encoder.encode_ue_list([ue_id, ("du", {"f1_id": 7})]),
            rc_codec.encode_control_header(ue_id) + rc_codec.encode_control_message(5),
            bytes.fromhex("00010100 00000000000045c00100"),
        ],
        fuzz_recordings: [(FIXTURES / "version1/recording.pcap").read_bytes()],
    }


def mutate_input(rng, corpus):
    data = bytearray(rng.choice(corpus))
    for _ in range(rng.randint(1, 4)):
        start, size = rng.randint(0, len(data)), rng.choice([0, 1, 1, 1, 2, 4, 16])
        donor = rng.choice(corpus)
        offset = rng.randint(0, len(donor))
        flipped = bytes(octet ^ 1 << rng.randrange(8) for octet in data[start : start + size])
        options = flipped, flipped, rng.randbytes(size), donor[offset : offset + size + 1], b""
        data[start : start + size] = rng.choice(options)
    return bytes(data)


def run_target(target, duration_s):
    """Keep each input that takes a new branch. An exception ends the run, with its input."""
    corpus, branches, rng = build_seeds()[target], [], random.Random(0)
    monitoring, tool = sys.monitoring, sys.monitoring.COVERAGE_ID
    monitoring.use_tool_id(tool, "fuzz")
    events = monitoring.events.BRANCH_LEFT, monitoring.events.BRANCH_RIGHT
    for event in events:
        monitoring.register_callback(
            tool, event, lambda *_: branches.append(1) or monitoring.DISABLE
        )
    monitoring.set_events(tool, sum(events))
    run_count, deadline_s = 0, time.process_time() + duration_s
    while time.process_time() < deadline_s:
        data, branch_count = mutate_input(rng, corpus), len(branches)
        try:
            target(data)
        except Exception as error:
            error.add_note(f"input: {data.hex()}")
            raise
        run_count += 1
        if len(branches) > branch_count:
            corpus.append(data)
    print(f"{run_count:,} inputs, of which {len(corpus)} were kept, raised no exception")


if __name__ == "__main__":
    Controller(ControlSettings()).warm_up(["hold"])
    run_target(globals()[sys.argv[1]], float(sys.argv[2]))
