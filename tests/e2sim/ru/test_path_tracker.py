import pytest
from pytest import approx

from e2sim.cell import Cell
from e2sim.ru.track import SteeringSource
from e2sim.scene.scenario import load_scenario
from e2sim.virtual import VirtualLoop
from tests.e2sim.cells import create_angle_route, create_cell, create_control
from xapp.control.settings import ControlSettings

RICH_SCATTER = {
    "ues": 4,
    "array.antennas": 32,
    "channel.scatter": 8,
    "channel.reflections": 6,
    "channel.decay_db": 0,
}


def test_tracker_extrapolates_between_soundings():
    cell = create_cell(create_angle_route((0, 0), (2, 60)), sounding__period_ms=80)
    cell.advance(1)
    slots = cell.history.slots("ru_tracker")[240:]
    assert (slots["source"] == SteeringSource.TRACKER).all()
    assert slots["steered_deg"] == approx(slots["true_deg"], abs=0.12)  # 2.4° of motion a period


def test_tracker_ignores_brief_peaks_of_reflections():
    users = {"count": 4, "speed_kmh": 90, "distance_m": 200}
    cell = create_cell(users, channel__reflections=3, channel__scatter=0.8, sounding__period_ms=40)
    cell.advance(3)
    loss_db = cell.summary().rsrp_loss_db
    assert loss_db["ru_tracker"] < loss_db["ru_only"] / 2


def test_tracker_leaves_a_blocked_path_and_returns_within_two_soundings():
    user = create_angle_route((0, 65), (2, 75), blocked_s=[[0.5, 1]])
    cell = create_cell(user, channel__reflections=2, channel__spread_deg=30, blockage__ramp_ms=0)
    cell.advance(1.2)
    is_direct = cell.history.slots("ru_tracker")["steered_deg"] > 60
    assert is_direct[100:500].all() and is_direct[1020:].all()
    assert not is_direct[520:999].any()


@pytest.mark.parametrize(
    ("local_steering", "correctable", "source"),
    [("tracker", 1, "tracker"), ("tracker", 0, "wlr"), ("wlr", 1, "wlr")],
)
def test_expired_control_falls_back_by_scenario_and_method(local_steering, correctable, source):
    cell = create_cell(create_angle_route(0), ru__local_steering=local_steering)
    cell.advance(0.1)
    cell.apply(create_control(1, 0.1, life_s=0.05, correctable=correctable))
    cell.advance(0.2)
    assert cell.get_ue_views()[0].source == source


@pytest.mark.parametrize(
    ("period_ms", "correctable", "source"),
    [(10, 1, "stronger_path"), (10, 0, "control"), (160, 1, "control")],
)
def test_control_on_a_weaker_path_is_overridden_at_short_periods(period_ms, correctable, source):
    channel = {
        "channel__reflections": 1,
        "channel__spread_deg": 20,
        "sounding__period_ms": period_ms,
    }
    cell = create_cell(create_angle_route(60), **channel)
    reflection_deg = cell.advance(0.16).records["aoa_deg"][-1, 1]
    cell.apply(create_control(reflection_deg, 0.16, correctable=correctable))
    (view,) = cell.get_ue_views()
    expected_deg = reflection_deg if source == "control" else 60
    assert (view.source, view.steered_deg) == (source, approx(expected_deg, abs=0.2))


@pytest.mark.slow
@pytest.mark.parametrize(("speed_kmh", "period_ms", "seconds"), [(4, 10, 3), (2, 80, 15)])
def test_default_receives_no_less_than_hold_in_slow_rich_scatter(speed_kmh, period_ms, seconds):
    overrides = {"users.speed_kmh": speed_kmh, "sounding.period_ms": period_ms}
    scenario = load_scenario("smooth", RICH_SCATTER | overrides)
    cell = Cell(scenario, links=False)
    VirtualLoop(cell, ControlSettings(), scenario.loop_delay_s).run(seconds)
    loss_db = cell.summary().rsrp_loss_db
    assert loss_db["xapp"] < min(loss_db["hold"], loss_db["ru_only"]) + 0.05
