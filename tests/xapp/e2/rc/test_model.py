import heapq
import json
import math

import numpy as np
import pytest
from hypothesis import given
from pytest import approx

from e2sim.node import rc_encoder
from tests.mutations import mutate_bytes
from tests.rc_reports import (
    BEAM_GRIDS,
    create_rc_function,
    decode_beam_control,
    encode_beam_report,
    encode_outcome,
    encode_rc_indication,
    encode_state_change,
)
from tests.reports import create_soundings, decode_beams, encode_beam_indication
from xapp.control.controller import Controller
from xapp.control.policy import Policy
from xapp.control.settings import ControlSettings
from xapp.errors import InputError, MalformedError

PERIOD_S = 0.24


class ScriptedNode:
    """Node `a` of a controller. It acknowledges each control after `delay_s`."""

    def __init__(self, has_beam_control=True, delay_s=0.0, unix_offset_s=0.0, **settings):
        settings = ControlSettings(**{"beam_grids": BEAM_GRIDS, **settings})
        self.controller = Controller(settings, unix_offset_s=unix_offset_s)
        self.controller.set_node_function("a", create_rc_function(has_beam_control))
        self.stats = self.controller.stats
        self.controls = []
        """The time at which each control was sent, its UE and its beam."""
        self.time_s, self.delay_s, self.cause = 0.0, delay_s, None
        self._outcomes = []

    def send(self, pdu):
        if control := self.controller.on_indication("a", pdu, self.time_s):
            self._receive_control(control)

    def run_for(self, duration_s):
        end_s = self.time_s + duration_s
        while True:
            outcome_s = self._outcomes[0][0] if self._outcomes else math.inf
            self.time_s = max(self.time_s, min(outcome_s, self.controller.next_control_s, end_s))
            if outcome_s <= self.time_s:
                self.controller.on_outcome("a", heapq.heappop(self._outcomes)[1], self.time_s)
            for control in self.controller.poll_controls(self.time_s):
                self._receive_control(control.pdu)
            if self.time_s >= end_s:
                return

    def report_positions(self, positions, ue=1):
        for position in positions:
            self.send(encode_beam_report(ue, position))
            self.run_for(PERIOD_S)

    def list_beams(self):
        return [beam for *_, beam in self.controls]

    def get_view(self):
        return self.controller.get_view()["a"]

    def _receive_control(self, pdu):
        self.controls.append((self.time_s, *decode_beam_control(pdu)))
        outcome = encode_outcome(pdu, self.cause)
        heapq.heappush(self._outcomes, (self.time_s + self.delay_s, outcome))


@pytest.mark.parametrize("unix_offset_s", [0.0, 1.8e9])
def test_each_change_is_sent_once_and_one_loop_delay_before_it_is_due(unix_offset_s):
    node = ScriptedNode(delay_s=0.1, unix_offset_s=unix_offset_s)
    beams_per_s = 3.0
    node.report_positions(6 + beams_per_s * PERIOD_S * np.arange(25))
    sent_s, _, beams = np.array([control for control in node.controls if control[0] > 2]).T
    assert set(np.diff(beams)) == {1}
    crossing_s = (beams - 0.5 - 6) / beams_per_s
    assert np.abs(sent_s + 0.1 - crossing_s).mean() < 0.035  # a third of the delay
    assert (node.get_view()["loop_delay_ms"], node.get_view()["period_ms"]) == approx((100, 240))


def test_ue_between_two_beams_keeps_its_beam(rng):
    node = ScriptedNode(method="hold")
    node.report_positions([10.3, *10.5 + rng.uniform(-0.01, 0.01, 30)])
    assert node.list_beams() == [10]
    assert node.stats.dropped == {"unchanged": 30}


def test_silent_ue_is_released_once_after_three_lost_reports():
    node = ScriptedNode()
    node.report_positions([10] * 3)
    node.run_for(5)
    assert node.controls == [(0, 1, 10), (approx(5 * PERIOD_S + 0.03), 1, None)]


def test_observe_only_policy_and_stop_release_at_once():
    node = ScriptedNode()
    for ue in 1, 2:
        node.send(encode_beam_report(ue, 10))
    node.controller.set_policies({"p": Policy(scope={"ues": [2]}, observe_only=True)})
    node.run_for(0)
    node.send(encode_beam_report(2, 20))
    assert node.controls[2:] == [(0, 2, None)]
    (control,) = node.controller.release_node("a", 0)
    assert (decode_beam_control(control.pdu), control.instance_id) == ((1, None), 7)


def test_node_that_lists_no_beam_control_gets_none_and_is_scored():
    node = ScriptedNode(has_beam_control=False)
    node.report_positions(6 + 0.7 * np.arange(20))
    node.run_for(5)
    assert node.controls == node.controller.release_node("a", node.time_s) == []
    assert node.stats.dropped == {"observe_only": 20}
    top_1, _, top_3 = node.get_view()["top_k_accuracy"]
    assert (top_1 > 0.7, top_3) == (True, 1)


def test_failed_and_lost_controls_are_repeated():
    node = ScriptedNode()
    node.cause = "ricRequest", "control-failed-to-execute"
    node.report_positions([10])
    node.cause, node.delay_s = None, math.inf
    node.report_positions([10] * 10)
    node.controller.expire_state(node.time_s)
    node.run_for(0)
    assert node.list_beams() == [10, 10, 10]
    assert node.stats.outcomes == {"failed": 1, "unanswered": 1}


@pytest.mark.parametrize(
    ("beam_grids", "reason", "detail"),
    [
        ([{"nodes": ["b"], "columns": 32}], "no_grid", "beam_grids has no grid"),
        ([{"columns": 8}], "no_grid", "has 8 beams"),
        ([{"columns": 32, "signal": "CSI-RS"}], "no_beams", "no RSRP per CSI-RS"),
    ],
)
def test_missing_or_wrong_grid_is_named_and_nothing_is_sent(beam_grids, reason, detail):
    node = ScriptedNode(beam_grids=beam_grids)
    node.report_positions([10] * 2)
    assert (node.controls, node.stats.dropped) == ([], {reason: 2})
    assert detail in node.controller.faults[reason]


@pytest.mark.parametrize(
    "grid",
    [{}, {"columns": 65}, {"aoa_deg": [5, 5]}, {"aoa_deg": [0, 5], "elevation_deg": [0] * 3}],
)
def test_impossible_grid_is_refused(grid):
    with pytest.raises(InputError, match="beam_grids"):
        ControlSettings.validate_input({"beam_grids": [grid]}, "settings")


def test_report_without_a_ue_id_is_used_only_while_one_ue_is_connected():
    node = ScriptedNode(method="hold")
    node.report_positions([9], ue=None)
    node.send(encode_rc_indication(rc_encoder.encode_ue_list([rc_encoder.create_ue_id(4)])))
    node.controller.expire_state(100)
    node.report_positions([10], ue=None)
    node.send(encode_state_change(5, is_connected=True))
    node.report_positions([11], ue=None)
    node.send(encode_state_change(4, is_connected=False))
    node.report_positions([12], ue=None)
    assert [control[1:] for control in node.controls] == [(4, 10), (5, 12)]
    assert node.stats.dropped["no_ue_id"] == 2


def test_departed_ue_is_removed_and_its_id_starts_a_new_track():
    node = ScriptedNode()
    node.report_positions([10] * 5)
    node.send(encode_state_change(1, is_connected=False))
    assert node.controller.ue_count == 0
    node.report_positions([20])
    assert (node.list_beams(), node.get_view()["tracks"][0]["soundings"]) == ([10, 20], 1)


def test_checkpoint_resumes_under_another_monotonic_clock_and_only_for_its_model():
    first = ScriptedNode(unix_offset_s=1000)
    first.report_positions(6 + 0.7 * np.arange(10))
    second = ScriptedNode(unix_offset_s=1000 + first.time_s)
    second.controller.restore_checkpoint("a", data := first.controller.save_checkpoint("a"), 0)
    for node in first, second:
        node.report_positions([13])
    (expected,), (restored,) = (node.get_view()["tracks"] for node in (first, second))
    assert (restored["soundings"], restored["rate_dps"]) == (11, approx(expected["rate_dps"], 0.1))
    with pytest.raises(MalformedError, match="service model beam"):
        second.controller.restore_checkpoint("b", data, 0)


def test_one_controller_serves_both_service_models():
    node = ScriptedNode()
    node.report_positions([10])
    beams = decode_beams(
        node.controller.on_indication("b", encode_beam_indication(create_soundings(0, {1: 5})), 0)
    )
    assert (node.list_beams(), beams["aoa_deg"].tolist()) == ([10], [approx(5)])
    assert [view["service_model"] for view in node.controller.get_view().values()] == ["rc", "beam"]


@given(mutate_bytes(encode_beam_report(1, 10.3)))
def test_damaged_indication_is_accounted_for_and_never_gives_a_bad_control(pdu):
    node = ScriptedNode()
    node.report_positions([10])
    node.send(pdu)
    node.run_for(2)
    assert all(beam is None or 0 <= beam < 32 for beam in node.list_beams())
    assert node.stats.reports == 2 == node.stats.controls + node.stats.dropped.total()
    json.dumps(node.get_view(), allow_nan=False)
