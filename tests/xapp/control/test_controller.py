import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from pytest import approx

from tests.mutations import mutate_bytes
from tests.reports import REQUEST, create_soundings, decode_beams, encode_beam_indication
from xapp.control.controller import Controller
from xapp.control.settings import ControlSettings
from xapp.e2 import e2ap
from xapp.e2.beam import codec
from xapp.prediction.names import METHODS


def create_controller(**settings):
    return Controller(ControlSettings(**settings))


def send_report(controller, records, node="a", now_s=0.0, **header):
    return decode_beams(
        controller.on_indication(node, encode_beam_indication(records, **header), now_s)
    )


def get_tracks(controller, node="a"):
    return controller.get_view()[node]["tracks"]


# A bare RBF SVR falls back towards its bias outside the window, so it does not extend a line.
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"hold", "svr"}))
def test_control_aims_at_the_middle_of_its_period_after_the_measured_delay(method):
    controller = create_controller(method=method)
    for step in range(60):
        records = create_soundings(step / 100, {4: step / 10}, rate_dps=10)
        (beam,) = send_report(controller, records, applied=step, age_s=0.02)
    assert beam["horizon_s"] == approx(0.02 + 0.005)
    assert beam["aoa_deg"] == approx(5.9 + 10 * 0.025, abs=0.1)  # holding would be 0.25 short
    assert beam["life_s"] > 0.02 + 0.01


def test_one_delay_outlier_barely_changes_the_horizon():
    controller = create_controller()
    for step in range(1, 20):
        age_s = 1.5 if step == 19 else 0.002
        (beam,) = send_report(
            controller, create_soundings(step / 100, {1: 0}), applied=step, age_s=age_s
        )
    assert beam["horizon_s"] < 0.01


def test_control_is_addressed_by_its_report():
    pdu = encode_beam_indication(create_soundings(0, {1: 5}), clock_id=77, epoch=3)
    control = e2ap.decode_control_request(create_controller().on_indication("a", pdu, 0))
    assert control.request == REQUEST
    assert codec.decode_control_header(control.header) == (77, 3)


def test_several_soundings_of_a_ue_give_one_beam_from_the_newest():
    records = np.concatenate(
        [create_soundings(step / 1000, {1: step, 2: -step}) for step in range(5)]
    )
    beams = send_report(create_controller(method="hold"), records)
    assert beams[["ue", "aoa_deg", "basis_s"]].tolist() == [(1, 4, 0.004), (2, -4, 0.004)]


def test_crossing_ues_a_reused_id_and_one_id_on_two_nodes_have_separate_tracks():
    controller = create_controller()
    for step in range(41):
        angle = (step - 20) / 10
        crossing = send_report(controller, create_soundings(step / 100, {0: angle, 1: -angle}))
        other_node = send_report(controller, create_soundings(step / 100, {0: 60}), node="b")
    assert crossing["aoa_deg"] == approx([2.05, -2.05], abs=0.05)
    assert other_node["aoa_deg"] == approx([60], abs=0.01)
    (new_ue,) = send_report(controller, create_soundings(0.41, {0: 3}, attach=1))
    assert (new_ue["aoa_deg"], new_ue["attach"]) == (approx(3, abs=1e-3), 1)


def test_no_ues_then_many_then_none_frees_their_state():
    controller = create_controller()
    assert len(send_report(controller, create_soundings(0, {}))) == 0
    for first in range(0, 1400, 140):
        ues = {ue * 65536: ue / 20 for ue in range(first, first + 140)}
        assert send_report(controller, create_soundings(1, ues))["aoa_deg"] == approx(
            list(ues.values())
        )
    assert controller.ue_count == 1400
    send_report(controller, create_soundings(20, {}), now_s=20)
    controller.expire_state(20)
    assert (controller.ue_count, get_tracks(controller)) == (0, [])
    assert len(controller.save_checkpoint("a")) < 100
    controller.expire_state(40)
    assert controller.get_view() == {}


def test_reused_index_starts_a_new_track_and_keeps_the_others():
    controller = create_controller()
    for step in range(20):
        send_report(controller, create_soundings(step / 100, {1: step, 2: -30}))
    send_report(controller, create_soundings(0.2, {2: -30}), now_s=20)
    controller.expire_state(20)
    assert send_report(controller, create_soundings(0.21, {3: 50, 2: -30}))["aoa_deg"] == approx(
        [50, -30]
    )
    assert {track["ue"]: track["soundings"] for track in get_tracks(controller)} == {2: 22, 3: 1}


@pytest.mark.parametrize("epoch_s", [-500.0, 0.0, 1.8e9])
def test_late_and_repeated_reports_are_counted_under_any_epoch(epoch_s):
    controller = create_controller(method="hold")
    times = [0.0, 0.02, 0.01, 0.02, 0.03]
    answered = [len(send_report(controller, create_soundings(epoch_s + t, {1: 5}))) for t in times]
    assert answered == [1, 1, 0, 0, 1]
    assert controller.stats.soundings["late"] == 2


@pytest.mark.parametrize(("previous_s", "clock_id"), [(3.0, 2), (500.0, 1)])
def test_node_clock_that_restarts_is_followed_at_once(previous_s, clock_id):
    controller = create_controller()
    send_report(controller, create_soundings(previous_s, {1: 5}))
    (beam,) = send_report(controller, create_soundings(0.0, {1: -40}), clock_id=clock_id)
    assert (beam["aoa_deg"], beam["basis_s"]) == (approx(-40), 0)
    controller.expire_state(0)
    assert controller.ue_count == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((field, np.nan) for field in ("time_s", "aoa_deg", "wlr_deg", "wlr_rate_dps")),
        *[("aoa_deg", 90.5), ("wlr_mse_deg2", -1), ("paths", 5), ("scan", 9)],
    ],
)
def test_bad_value_is_counted_and_never_reaches_a_track(field, value):
    controller = create_controller()
    records = create_soundings(0, {1: 10, 2: 20})
    records[field][0] = value
    assert send_report(controller, records)["ue"].tolist() == [2]
    assert (controller.stats.soundings["invalid"], controller.ue_count) == (1, 1)


@pytest.mark.parametrize("age_s", [np.nan, np.inf, -1e9])
def test_impossible_loop_delay_is_ignored(age_s):
    (beam,) = send_report(create_controller(), create_soundings(0, {1: 0}), applied=1, age_s=age_s)
    assert beam["horizon_s"] == approx(0.005)


def test_sounding_without_a_path_gets_no_control():
    records = create_soundings(0, {1: 10})
    records["paths"] = 0
    controller = create_controller()
    assert len(send_report(controller, records)) == 0
    assert controller.stats.soundings["noise"] == 1


def test_other_version_is_counted_and_named():
    controller = create_controller()
    pdu = encode_beam_indication(create_soundings(0, {1: 0})).replace(
        b"\x08\x01\x11", b"\x08\x02\x11"
    )
    assert controller.on_indication("a", pdu, 0) is None
    assert controller.stats.dropped == {"version": 1}
    assert "version 2" in controller.faults["version"]


def test_nodes_and_ues_beyond_the_limits_are_dropped():
    controller = create_controller(max_nodes=2, max_ues=3)
    answered = [
        len(send_report(controller, create_soundings(0, {1: 0, 2: 0}), node)) for node in "abc"
    ]
    assert answered == [2, 1, 0]
    assert (controller.stats.soundings["ue_limit"], controller.stats.dropped["node_limit"]) == (
        1,
        1,
    )
    controller.remove_node("a")
    assert len(send_report(controller, create_soundings(0, {1: 0, 2: 0}), "c")) == 2


def test_outcomes_are_matched_with_their_controls():
    controller = create_controller()
    pdus = [
        controller.on_indication("a", encode_beam_indication(create_soundings(t, {1: 0})), 0)
        for t in range(3)
    ]
    first, second, _ = (e2ap.decode_control_request(pdu).call_process_id for pdu in pdus)
    cause = ("ricRequest", "control-message-invalid")
    for outcome in (second, cause), (first, None), (first, None):
        pdu = e2ap.encode_control_outcome(e2ap.ControlOutcome(REQUEST, *outcome))
        controller.on_outcome("a", pdu, 0.1)
    controller.on_outcome("a", b"junk", 0.1)
    controller.expire_state(3)
    results = ["acknowledged", "failed", "unmatched", "malformed", "unanswered"]
    assert controller.stats.outcomes == dict.fromkeys(results, 1)
    assert controller.stats.failures == {"control-message-invalid": 1}


@given(
    mutate_bytes(
        encode_beam_indication(create_soundings(0.01, {1: 10, 2: 20}), applied=1, age_s=0.001)
    )
)
def test_damaged_indication_is_accounted_for_and_never_gives_a_bad_control(pdu):
    controller = create_controller()
    send_report(controller, create_soundings(0, {1: 10, 2: 20}))
    decode_beams(controller.on_indication("a", pdu, 0))  # raises if the node would refuse it
    stats = controller.stats
    assert stats.reports == 2 == stats.controls + stats.dropped.total()
    json.dumps(controller.get_view(), allow_nan=False)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
@pytest.mark.parametrize("offsets_s", [[9, 0, 0, 0, 0], [-9] * 4], ids=["outlier", "step_back"])
def test_track_recovers_from_a_time_step_within_three_reports(method, offsets_s):
    controller = create_controller(method=method, max_ues=1)
    for step, offset_s in enumerate([0] * 10 + offsets_s):
        beams = send_report(controller, create_soundings(100 + step / 100 + offset_s, {1: 5}))
    assert beams["aoa_deg"] == approx([5], abs=0.01)
    assert (controller.stats.soundings["late"], controller.ue_count) == (2, 1)


def test_one_delayed_report_with_many_soundings_does_not_restart_the_track():
    controller = create_controller()
    for first in 0, 20, 10, 10, 10, 30:
        rounds = [create_soundings((first + step) / 100, {1: 5}) for step in range(10)]
        send_report(controller, np.concatenate(rounds))
    assert get_tracks(controller)[0]["soundings"] == 30


def test_error_against_the_strongest_path_shows_a_beam_on_the_wrong_path():
    controller = create_controller(method="hold")
    for step, angles in enumerate([(10, 40), (40, 10)]):
        records = create_soundings(step / 100, {1: 0})
        records["paths"], records["aoa_deg"][0, :2] = 2, angles
        send_report(controller, records)
    assert controller.stats.forecast_error_deg.total == approx(0)
    assert controller.stats.strongest_path_error_deg.total == approx(30)


def test_memory_follows_the_remaining_ues_whatever_their_index():
    controller, reference = create_controller(), create_controller()
    reference.warm_up(["adaptive"])
    tracemalloc.start()
    for first in range(0, 4060, 140):
        send_report(controller, create_soundings(0, dict.fromkeys(range(first, first + 140), 0)))
    peak_bytes = tracemalloc.get_traced_memory()[0]
    send_report(reference, create_soundings(0, {4059: 0}))
    for step in range(1, 20):
        records = create_soundings(step / 100, {4059: step / 10})
        beams, expected = (send_report(c, records, now_s=20) for c in (controller, reference))
        if step == 10:
            controller.expire_state(20)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < peak_bytes / 20
    assert beams.tobytes() == expected.tobytes()


class FailsOnNegativeAngles:
    def update(self, time_s, aoa_deg, snr_db):
        self.aoa_deg = aoa_deg[0]

    def predict(self, time_s):
        return (self.aoa_deg + 1 if self.aoa_deg >= 0 else np.nan), 0.5


def test_user_forecaster_steers_and_its_faults_are_counted_without_a_control():
    controller = create_controller(method=f"{__name__}:FailsOnNegativeAngles")
    beams = send_report(controller, create_soundings(0, {1: 10, 2: -10}))
    assert beams[["ue", "aoa_deg"]].tolist() == [(1, 11)]
    assert controller.stats.forecaster_faults == 1
    json.dumps(controller.get_view(), allow_nan=False)


def test_full_scan_is_commanded_for_the_ue_that_left_its_forecast():
    controller = create_controller(method="hold", full_scan_deg=5)
    commanded = []
    for step, angle in enumerate([0, 0, 8]):
        pdu = controller.on_indication(
            "a", encode_beam_indication(create_soundings(step, {1: 0, 2: angle})), 0
        )
        commanded.append(
            codec.decode_control(e2ap.decode_control_request(pdu).message).full_scan_ues
        )
    assert commanded == [[], [], [2]]


def test_control_outlasts_two_lost_reports_at_the_longest_period():
    controller = create_controller(method="lr")
    for step in range(5):
        records = create_soundings(2.56 * step, {1: 2.56 * step})
        (beam,) = send_report(controller, records, applied=step, age_s=2, period_s=2.56)
    assert beam["life_s"] > 2 + 3 * 2.56
    assert beam["aoa_deg"] == approx(4 * 2.56 + 2 + 1.28)
