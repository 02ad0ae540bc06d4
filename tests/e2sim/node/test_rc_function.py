import pytest

from e2sim.cell import Cell
from e2sim.node import rc_encoder
from e2sim.scene.scenario import load_scenario
from e2sim.virtual import VirtualLoop
from xapp.control.settings import ControlSettings
from xapp.e2 import e2ap
from xapp.e2.rc import codec
from xapp.errors import InputError

STILL_UE = {"ues": 1, "users.route": "angles", "users.points": [[0, 20]], "channel.reflections": 0}


def create_loop(overrides, name=None, **settings):
    scenario = load_scenario(name, {"e2sm": "rc", "array.antennas": 32, **overrides})
    return VirtualLoop(
        Cell(scenario, links=False), ControlSettings(**settings), scenario.loop_delay_s
    )


def send_control(loop, beam_index, ue=1):
    """The cause of the failure, or None for an acknowledgement."""
    header = codec.encode_control_header(rc_encoder.create_ue_id(ue))
    request = e2ap.Request(1, 1, loop.agent.function.ran_function.id)
    control = e2ap.ControlRequest(request, header, codec.encode_control_message(beam_index))
    (outcome,) = loop.agent.receive(e2ap.encode_control_request(control))
    cause = e2ap.decode_control_outcome(outcome).cause
    return cause and cause[1]


def get_beam(loop):
    aoa_deg, _ = loop.cell.scenario.beam_grid.compute_directions()
    return aoa_deg.index(loop.cell.get_ue_views()[0].steered_deg)


@pytest.fixture
def still_loop():
    """One UE at 20°, the middle of beam 21, and an xApp that sends nothing."""
    loop = create_loop(STILL_UE, observe_only=True)
    loop.run(0.01)
    return loop


def test_forced_beam_holds_until_it_is_released_or_a_report_shows_it_far_worse(still_loop):
    assert get_beam(still_loop) == 21
    for beam_index, expected in (6, 5), (0, 21), (9, 8):
        assert send_control(still_loop, beam_index) is None
        assert get_beam(still_loop) == expected
    still_loop.run(0.119)
    assert get_beam(still_loop) == 8
    still_loop.run(0.12)
    assert get_beam(still_loop) == 21


@pytest.mark.parametrize(
    ("beam_index", "ue", "cause"),
    [(33, 1, "message-invalid"), (-1, 1, "message-invalid"), (5, 2, "failed-to-execute")],
)
def test_bad_control_fails_and_keeps_the_beam(still_loop, beam_index, ue, cause):
    assert send_control(still_loop, beam_index, ue) == f"control-{cause}"
    assert get_beam(still_loop) == 21


@pytest.mark.parametrize(("period_ms", "interval_ms"), [(10, 120), (120, 120), (160, 240)])
def test_period_is_rounded_up_to_a_report_interval(period_ms, interval_ms):
    scenario = load_scenario(None, {"e2sm": "rc", "sounding.period_ms": period_ms})
    assert scenario.sounding.period_ms == interval_ms


def test_grid_that_reports_cannot_name_is_refused():
    with pytest.raises(InputError, match="2 to 96 beams"):
        load_scenario(None, {"e2sm": "rc", "rc.rows": 4, "rc.columns": 32})


@pytest.mark.slow
def test_node_without_the_control_style_receives_no_control_and_equals_hold():
    loop = create_loop({"rc.control": False, "ues": 2}, "smooth")
    loop.run(3)
    assert (loop.agent.stats.controls_applied, loop.agent.stats.controls_refused) == (0, {})
    assert loop.controller.stats.beam_accuracy.compute_top_k()[2] > 0.5
    loss_db = loop.cell.summary().rsrp_loss_db
    assert loss_db["xapp"] == loss_db["hold"]


@pytest.mark.slow
@pytest.mark.parametrize("beam_count", [64, 96], ids=["ssb", "csi-rs"])
def test_forecast_beams_lose_less_than_the_last_reported_ones(beam_count):
    loop = create_loop({"array.antennas": 64, "rc.columns": beam_count, "ues": 4})
    loop.run(6)
    loss_db = loop.cell.summary().rsrp_loss_db
    assert loss_db["xapp"] < 0.7 * loss_db["hold"]
    assert loop.controller.ue_count == len(loop.cell.scene.present_indices)


@pytest.mark.slow
def test_on_a_ray_traced_site_32_overlapping_beams_lose_at_most_half_of_hold(shared):
    scene = {"paths": shared / "sites/square.npz", "seconds": 40, "sounding.period_ms": 240}
    loop = create_loop({**scene, "array.antennas": 16, "rc.columns": 32})
    loop.run(40)
    loss_db = loop.cell.summary().rsrp_loss_db
    assert loss_db["xapp"] <= loss_db["hold"] / 2
