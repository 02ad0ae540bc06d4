"""Malformed messages at every port of a running loop."""

import random
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

from tests.system.faults import malformed_inputs
from tests.system.faults.beam_comparison import count_controlled_slots
from tests.system.faults.process_metrics import FULL, MIB, read_resident_bytes
from tests.system.faults.proxy import encode_e2_frame
from tests.system.faults.standalone_xapp import connect_loopback
from xapp.e2 import e2ap
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Message, RmrType, encode_frame
from xapp.ric.submgr import NOTIFICATION_PATH

MESSAGES = 100_000 if FULL else 10_000
BATCH = 250
REFUSALS = ("malformed", "version", "unusable")


class E2Tap:
    """On E2, keeps the newest good PDUs and empties each report, so that no control is due."""

    indication = control = outcome = None
    emptying = False

    def __call__(self, direction, frame):
        pdu = frame[4:]
        if pdu[1] == e2ap.INDICATION_PROCEDURE:
            self.indication = pdu
            if self.emptying:
                empty = e2ap.decode_indication(pdu)._replace(message=b"")
                frame = encode_e2_frame(e2ap.encode_indication(empty))
        elif pdu[1] == e2ap.CONTROL_PROCEDURE:
            setattr(self, "outcome" if direction.to_server else "control", pdu)
        direction.send(frame)


class MalformedSender:
    """Each `send_` method sends a batch, and waits until its receiver has counted it."""

    def __init__(self, rig, tap):
        self._rig, self._tap, self._rng = rig, tap, random.Random(5)

    def build_frame(self, mtype, payload):
        instance_id = e2ap.decode_indication(self._tap.indication).request.instance_id
        return encode_frame(Message(mtype, payload, instance_id, self._rig.node.names[0]), b"t:1")

    def send_reports(self):
        """Reports that a busy xApp drops without decoding are sent again."""

        def count_refused_reports():
            found = self._rig.read_metrics()
            return sum(found[f"dropped_reports:{reason}"] for reason in REFUSALS)

        expected_count = count_refused_reports() + BATCH
        while (missing := expected_count - count_refused_reports()) > 0:
            pdus = [
                malformed_inputs.corrupt_indication(self._rng, self._tap.indication)
                for _ in range(missing)
            ]
            frames = [self.build_frame(RmrType.RIC_INDICATION, pdu) for pdu in pdus]
            self._send_over_rmr(self._rig.xapp.rmr_port, frames, self._count_nonempty_reports)

    def send_outcomes(self):
        self._send_to_xapp(
            RmrType.RIC_CONTROL_ACK,
            lambda: malformed_inputs.corrupt_pdu(self._rng, self._tap.outcome),
            lambda found: found["control_outcomes:malformed"],
        )

    def send_policies(self):
        self._send_to_xapp(
            RmrType.A1_POLICY_REQ,
            lambda: malformed_inputs.make_malformed_policy_request(self._rng),
            lambda found: found["policy_requests:malformed"] + found["policy_requests:error"],
        )

    def send_frames(self):
        """Valid reports in corrupt frames, followed by bytes that are not a frame."""
        good = self.build_frame(RmrType.RIC_INDICATION, self._tap.indication)
        frames = [malformed_inputs.corrupt_frame(self._rng, good) for _ in range(BATCH - 1)]
        frames.append(bytes(9) + self._rng.randbytes(50))
        self._send_over_rmr(
            self._rig.xapp.rmr_port,
            frames,
            lambda: self._rig.read_metrics()["rmr_faults:malformed"],
        )

    def send_tables(self):
        frames = [
            self.build_frame(
                RmrType.RMRRM_TABLE_DATA, malformed_inputs.make_malformed_table(self._rng)
            )
            for _ in range(BATCH)
        ]
        self._send_over_rmr(
            self._rig.xapp.route_port,
            frames,
            lambda: self._rig.read_metrics()["rmr_faults:bad_table"],
        )

    def send_notifications(self):
        good = {"SubscriptionId": "x", "SubscriptionInstances": [{"E2EventInstanceId": 9}]}
        self._send_over_http(self._rig.links["notify"].port, [NOTIFICATION_PATH], good)

    def send_controls(self):
        def count_refused_controls():
            status = self._rig.node.wait_for_status()
            return (
                status["dropped"]["malformed_pdu"]
                + status["dropped"].get("too_large", 0)
                + sum(status["controls_refused"].values())
            )

        pdus = [
            malformed_inputs.corrupt_control(self._rng, self._tap.control) for _ in range(BATCH)
        ]
        self._send_over_e2(pdus, False, count_refused_controls)

    def send_pdus_to_ric(self):
        good = [self._tap.indication, self._tap.outcome]
        pdus = [
            malformed_inputs.corrupt_pdu(self._rng, self._rng.choice(good)) for _ in range(BATCH)
        ]
        self._send_over_e2(pdus, True, self._count_ric_drops)

    def send_frames_to_ric(self):
        good = self.build_frame(RmrType.RIC_CONTROL_REQ, self._tap.control)
        frames = [malformed_inputs.corrupt_frame(self._rng, good) for _ in range(BATCH)]
        self._send_over_rmr(self._rig.loop.ports.rmr, frames, self._count_ric_drops)

    def send_calls_to_ric(self):
        paths = ["/ric/v1/register", "/ric/v1/deregister", "/ric/v1/subscriptions"]
        self._send_over_http(self._rig.loop.ports.http, paths, {"appName": "x", "Meid": "y"})

    def _count_nonempty_reports(self):
        found = self._rig.read_metrics()
        return found["reports"] - found["dropped_reports:empty"]

    def _count_ric_drops(self):
        dropped = Counter(self._rig.wait_until(lambda: self._rig.ric.get_body("/stats"))["dropped"])
        return dropped["malformed"] + dropped["too_large"]

    def _send_to_xapp(self, mtype, make, count):
        frames = [self.build_frame(mtype, make()) for _ in range(BATCH)]
        self._send_over_rmr(
            self._rig.xapp.rmr_port, frames, lambda: count(self._rig.read_metrics())
        )

    def _send_over_rmr(self, port, frames, count):
        expected_count = count() + len(frames)
        with connect_loopback(port) as sock:
            sock.sendall(b"".join(frames))
            self._rig.wait_until(lambda: count() >= expected_count)

    def _send_over_e2(self, pdus, to_ric, count):
        expected_count = count() + len(pdus)
        self._rig.links["e2"].inject(b"".join(map(encode_e2_frame, pdus)), to_server=to_ric)
        self._rig.wait_until(lambda: count() >= expected_count)

    def _send_over_http(self, port, paths, good):
        with closing(HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
            for _ in range(BATCH):
                body, headers = (
                    malformed_inputs.corrupt_json(self._rng, good),
                    {"Content-Type": "application/json"},
                )
                connection.request("POST", self._rng.choice(paths), body, headers)
                answer = connection.getresponse()
                assert 400 <= answer.status < 500, answer.read()
                answer.read()


def test_malformed_messages_are_counted_and_move_no_beam(proxied):
    rig = proxied
    tap = rig.links["e2"].rule = E2Tap()
    rig.wait_until(lambda: tap.control and tap.outcome)
    tap.emptying = True
    rig.wait_until(lambda: rig.read_metrics()["dropped_reports:empty"])
    rig.wait_until_uncontrolled()
    before, initial_metrics = rig.node.wait_for_status(), rig.read_metrics()
    memory = [read_resident_bytes(part.popen) for part in rig.loop.processes]

    inputs, sent = MalformedSender(rig, tap), Counter()
    while sent.total() < MESSAGES:
        for name in dir(inputs):
            if name.startswith("send_"):
                getattr(inputs, name)()
                sent[name.removeprefix("send_")] += BATCH

    after, found = rig.node.wait_for_status(), rig.read_metrics() - initial_metrics
    print(f"\n{sent.total()} sent: {dict(sent)}")
    print({name: n for name, n in found.items() if name.startswith("dropped_reports:")})
    assert found["controls"] == found["policies"] == found["soundings:accepted"] == 0
    assert after["controls_applied"] == before["controls_applied"]
    assert count_controlled_slots(after) == count_controlled_slots(before)
    assert found["dropped_reports:error"] == found["rmr_faults:handler_error"] == 0
    for part, held in zip(rig.loop.processes, memory, strict=True):
        grown = read_resident_bytes(part.popen) - held
        print(f"{part.name}: {grown / MIB:+.1f} MiB, {len(part.log.splitlines())} lines of log")
        assert grown < 32 * MIB
    rig.check_invariants()

    # The same report, uncorrupted and on the same port, does move the beams.
    with connect_loopback(rig.xapp.rmr_port) as sock:

        def is_steered():
            sock.sendall(inputs.build_frame(RmrType.RIC_INDICATION, tap.indication))
            return count_controlled_slots(rig.node.wait_for_status()) > count_controlled_slots(
                after
            )

        rig.wait_until(is_steered)
    rig.clear_faults()
    rig.wait_until_recovered()
