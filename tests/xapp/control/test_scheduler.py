"""The sounding schedule, against a node that obeys it and in the simulator's closed loop."""

import heapq

import numpy as np
import pytest
from pydantic import ValidationError
from pytest import approx

from e2sim.cell import Cell
from e2sim.scene.scenario import load_scenario
from e2sim.virtual import VirtualLoop
from tests.reports import REQUEST, create_soundings
from xapp.control.controller import Controller
from xapp.control.policy import Policy
from xapp.control.settings import ControlSettings
from xapp.e2 import e2ap
from xapp.e2.beam import codec

pytestmark = pytest.mark.slow

BUDGET_S = 0.32
STILL_UES, SWERVING_UES = [1, 2, 3], [4, 5, 6]


def send_sounding(controller, ue, time_s, budget_s=BUDGET_S):
    aoa_deg = 20 * np.sin(2 * time_s + ue) if ue in SWERVING_UES else 10.0
    header = codec.encode_report_header(codec.ReportHeader(1, 1, BUDGET_S, budget_s))
    message = codec.encode_report(codec.Report(create_soundings(time_s, {ue: aoa_deg})))
    pdu = e2ap.encode_indication(e2ap.Indication(REQUEST, 1, header, message))
    return codec.decode_control(
        e2ap.decode_control_request(controller.on_indication("a", pdu, time_s)).message
    )


def simulate_schedule(controller, seconds=60, early_share=0.0):
    """Return each UE's intervals. A share of the soundings comes after half the requested time."""
    rng, queue = np.random.default_rng(0), [(0.0, ue) for ue in STILL_UES + SWERVING_UES]
    intervals_s = {ue: [] for _, ue in queue}
    while queue[0][0] < seconds:
        time_s, ue = queue[0]
        interval_s = float(send_sounding(controller, ue, time_s).next_soundings_s[0])
        intervals_s[ue].append(interval_s / (2 if rng.random() < early_share else 1))
        heapq.heapreplace(queue, (time_s + intervals_s[ue][-1], ue))
    return intervals_s


def compute_mean_s(intervals_s, ues=STILL_UES + SWERVING_UES):
    return np.concatenate([intervals_s[ue] for ue in ues]).mean()


@pytest.mark.parametrize("method", ["adaptive", "imm", "paper", "hold"])
@pytest.mark.parametrize("early_share", [0, 0.3])
def test_the_mean_period_meets_the_budget(method, early_share):
    controller = Controller(ControlSettings(method=method, site_svr=False))
    mean_s = compute_mean_s(simulate_schedule(controller, early_share=early_share))
    assert 0.995 * BUDGET_S < mean_s < 1.03 * BUDGET_S


def test_uncertain_ues_get_more_soundings():
    intervals_s = simulate_schedule(Controller(ControlSettings(site_model=False)))
    assert compute_mean_s(intervals_s, STILL_UES) > 1.5 * compute_mean_s(intervals_s, SWERVING_UES)


def test_a_setting_and_then_a_policy_override_the_nodes_budget():
    settings = ControlSettings(sounding_budget_ms=200, site_model=False)
    assert compute_mean_s(simulate_schedule(Controller(settings), 30)) == approx(0.2, rel=0.02)
    (controller := Controller(settings)).set_policies({"p": Policy(sounding_budget_ms=500)})
    assert compute_mean_s(simulate_schedule(controller)) == approx(0.5, rel=0.02)


def test_a_budget_cannot_apply_to_single_ues():
    with pytest.raises(ValidationError, match="sounding_budget_ms applies to whole nodes"):
        Policy(scope={"ues": [1]}, sounding_budget_ms=500)


def test_a_node_with_a_fixed_period_gets_no_request():
    controller = Controller(ControlSettings(sounding_budget_ms=200))
    assert send_sounding(controller, 1, 0.0, budget_s=0.0).next_soundings_s is None


def test_a_control_serves_its_whole_interval():
    controller = Controller(ControlSettings())
    simulate_schedule(controller, 5)
    control = send_sounding(controller, 1, 6.0)
    (beam,), (interval_s,) = control.beams, control.next_soundings_s
    assert interval_s > BUDGET_S
    assert beam["horizon_s"] == approx(interval_s / 2)
    assert beam["life_s"] > interval_s


def test_the_schedule_reduces_the_loss_at_the_same_budget():
    summaries = []
    for schedule in "xapp", "fixed":
        overrides = {"sounding.period_ms": 640, "sounding.schedule": schedule, "seconds": 30}
        cell = Cell(load_scenario("site", overrides), links=False)
        VirtualLoop(cell, ControlSettings(), delay_s=0.05).run(30)
        summaries.append(cell.summary())
    scheduled, fixed = summaries
    assert 640 <= scheduled.sounding_period_ms < 680
    assert scheduled.rsrp_loss_db["xapp"] < 0.85 * fixed.rsrp_loss_db["xapp"]


def test_a_site_model_with_nothing_to_learn_does_not_disturb_the_schedule():
    overrides = {"sounding.period_ms": 640, "sounding.schedule": "xapp", "seconds": 40}
    losses_db = []
    for site_model in True, False:
        cell = Cell(load_scenario("city", overrides), links=False)
        VirtualLoop(cell, ControlSettings(site_model=site_model), delay_s=0.05).run(40)
        losses_db.append(cell.summary().rsrp_loss_db["xapp"])
    assert losses_db[0] < 1.02 * losses_db[1]
