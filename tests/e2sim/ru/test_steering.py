import numpy as np
import pytest
from pytest import approx

from e2sim.ru.track import SteeringSource
from tests.e2sim.cells import create_angle_route, create_cell, create_control
from xapp.prediction.settings import WlrSettings
from xapp.radio.scan import Scan

JUMP = create_angle_route((0, 40), (0.1, 40), (0.1, -20), (9, -20))


def run_cell(*users, until_s=0.1, **overrides):
    cell = create_cell(*users, ru__local_steering="wlr", **overrides)
    cell.advance(until_s)
    return cell


def test_ru_extrapolates_its_wlr_without_controls():
    cell = run_cell(create_angle_route((0, 0), (1, 50)), until_s=0.5, sounding__period_ms=40)
    slots = cell.history.slots()[80:]
    assert (slots["source"] == SteeringSource.WLR).all()
    assert slots["steered_deg"] == approx(slots["true_deg"], abs=0.03)  # 2° of motion a sounding


def test_a_trajectory_is_evaluated_at_each_slot_until_it_expires():
    cell = run_cell(create_angle_route(10))
    cell.apply(create_control(12, 0.1, horizon_s=0.02, rate_dps=30, accel_dps2=-400, life_s=0.0505))
    cell.advance(0.2)
    slots = cell.history.slots()[100:]
    tau = slots["time_s"][:50] - 0.12
    assert slots["steered_deg"][:50] == approx(12 + 30 * tau - 200 * tau**2, abs=1e-5)
    assert slots["source"].tolist() == [SteeringSource.CONTROL] * 50 + [SteeringSource.WLR] * 50
    assert slots["steered_deg"][50:] == approx(10, abs=0.03)


@pytest.mark.slow
def test_thousands_of_controls_each_move_the_beam_and_its_gain():
    cell = run_cell(create_angle_route(0))
    for step in range(2000):
        cell.apply(create_control(5.0 * (step % 2), cell.time_s))
        cell.advance(cell.time_s + 0.001)
    slots = cell.history.slots()[100:]
    assert slots["steered_deg"].tolist() == [0, 5] * 1000
    assert (slots["snr_db"][::2] - slots["snr_db"][1::2]).min() > 4


def test_extreme_trajectory_is_clamped_to_90_degrees():
    cell = run_cell(create_angle_route(0))
    cell.apply(create_control(80, 0.1, rate_dps=1e7, accel_dps2=1e10, sigma_deg=180, correctable=1))
    cell.advance(0.2)
    assert cell.history.slots()["steered_deg"].max() == 90
    assert cell.get_ue_views()[0].steered_deg == approx(0, abs=0.05)


@pytest.mark.parametrize(
    "fields",
    [{"ue": 0}, {"ue": 2}, {"ue": 2**32 - 1}, {"attach": 1}, {"basis_s": 0.07}, {"basis_s": 5}],
)
def test_control_for_another_user_or_time_is_ignored(fields):
    cell = run_cell(create_angle_route(0), create_angle_route(30, arrive_s=1))
    cell.apply(create_control(1, 0.08))
    cell.apply(create_control(**{"aoa_deg": 2, "basis_s": 0.1} | fields))
    assert (cell.get_ue_views()[0].steered_deg, cell.summary().beams_applied) == (1, 1)


def test_a_control_ends_with_its_user():
    cell = run_cell(create_angle_route(0, stay_s=0.15))
    cell.apply(create_control(3, 0.1))
    cell.advance(0.16)
    assert (cell.get_ue_views()[0].attach, cell.get_ue_views()[0].source) == (1, "wlr")


@pytest.mark.parametrize(
    ("correctable", "correct", "source", "error_deg"),
    [(1, True, "corrected", 0), (0, True, "control", 1.1), (1, False, "control", 1.1)],
)
def test_late_control_is_corrected_only_if_correctable(correctable, correct, source, error_deg):
    cell = run_cell(create_angle_route((0, 0), (1, 20)), ru__correct=correct)
    cell.apply(create_control(1.5, 0.05, rate_dps=30, sigma_deg=0.5, correctable=correctable))
    cell.advance(0.109)
    (ue,) = cell.get_ue_views()
    assert (ue.source, ue.forecast_deg - ue.true_deg) == (source, approx(1.09))
    assert ue.steered_deg - ue.true_deg == approx(error_deg, abs=0.04)


def test_a_correction_is_weighted_by_the_controls_uncertainty():
    shares = []
    for sigma_deg in 0.02, 2.0:
        cell = run_cell(create_angle_route(0), channel__snr_db=-5)  # an estimate's σ is 0.14°
        cell.apply(create_control(0.1, 0.09, horizon_s=0.01, sigma_deg=sigma_deg, correctable=1))
        (ue,) = cell.get_ue_views()
        shares.append((ue.steered_deg - 0.1) / (ue.measured_deg - 0.1))
    assert 0 < shares[0] < 0.1
    assert 0.9 < shares[1] <= 1


def test_correction_uses_the_nearest_path_when_a_reflection_is_stronger():
    rich = {"channel__reflections": 3, "channel__scatter": 0.8, "channel__moving_share": 0}
    cell = run_cell(
        create_angle_route((0, 65), (2, 75)), array__antennas=64, channel__spread_deg=40, **rich
    )
    cell.apply(create_control(65.5, 0.1, rate_dps=-10, life_s=2, sigma_deg=0.5, correctable=1))
    assert (cell.advance(1.9).records["aoa_deg"][:, 0] < 50).sum() > 5
    slots = cell.history.slots()[110:]
    assert slots["steered_deg"] == approx(slots["true_deg"], abs=0.1)


@pytest.mark.parametrize("correctable", [0, 1])
@pytest.mark.parametrize("arrives_s", [0.09, 0.12])
def test_control_older_than_a_jump_is_suspended(correctable, arrives_s):
    cell = run_cell(JUMP, until_s=arrives_s)
    cell.apply(create_control(40, 0.09, correctable=correctable))
    cell.advance(0.121)
    assert (cell.get_ue_views()[0].source, cell.get_ue_views()[0].steered_deg) == (
        "jump",
        approx(-20, abs=0.05),
    )
    cell.apply(create_control(-21, 0.12))
    assert (cell.get_ue_views()[0].source, cell.get_ue_views()[0].steered_deg) == ("control", -21)


def test_noise_only_sounding_has_no_paths_and_holds_the_beam():
    cell = run_cell(create_angle_route((0, 0), (1, 30)), blockage={"depth_db": 100, "ramp_ms": 0})
    cell.block_direct_path(1, 0.5)
    assert not cell.advance(0.5).records["path_count"].any()
    assert cell.history.slots()["steered_deg"][110:] == approx(3.3, abs=0.03)
    assert cell.advance(0.7).records["path_count"][-1] == 1


def test_the_subscription_sets_the_wlr():
    cell = create_cell(create_angle_route(0))
    cell.set_wlr(WlrSettings(window=2))
    assert cell.advance(0.1).records["wlr_mse_deg2"].max() < 1e-12
    cell.set_wlr(None)
    assert cell.advance(0.2).records["wlr_mse_deg2"].min() > 1e-9


def test_the_scan_is_centred_on_the_control():
    cell = run_cell(create_angle_route(0), ru__scan="windowed", ru__fallback=False)
    assert cell.get_ue_views()[0].scan_centre_deg == approx(0, abs=0.05)
    cell.apply(create_control(30, 0.1, rate_dps=100))
    assert cell.advance(0.11).records["path_count"].tolist() == [0]
    assert cell.get_ue_views()[0].scan_centre_deg == approx(31)


@pytest.mark.parametrize(
    ("to_deg", "overrides", "scan"),
    [
        (2, {}, Scan.WINDOWED),
        (7, {}, Scan.RESIDUAL),
        (15, {"ru__half_width_deg": 20}, Scan.JUMP),
        (50, {}, Scan.LOW_CONFIDENCE),
    ],
)
def test_each_trigger_causes_a_full_scan_in_the_same_sounding(to_deg, overrides, scan):
    user = create_angle_route((0, 0), (0.1, 0), (0.1, to_deg), (1, to_deg))
    cell = create_cell(user, ru__scan="windowed", **overrides)
    soundings = cell.advance(0.1).records
    assert soundings["scan"].tolist() == [Scan.FULL, *[Scan.WINDOWED] * 9, scan]
    assert soundings["aoa_deg"][-1, 0] == approx(to_deg, abs=0.05)
    assert cell.summary().fallbacks == (scan != Scan.WINDOWED)
    assert cell.advance(0.3).records["scan"][-1] == Scan.WINDOWED


@pytest.mark.parametrize(
    ("overrides", "locked"),
    [
        ({}, False),
        ({"ru__scan": "windowed"}, False),
        ({"ru__scan": "windowed", "ru__fallback": False}, True),
    ],
)
def test_only_a_window_without_fallback_stays_on_a_blocked_path(overrides, locked):
    user = create_angle_route((0, 65), (2, 75), blocked_s=[[0.2, 2]])
    cell = run_cell(user, until_s=0.3, channel__reflections=3, channel__spread_deg=30, **overrides)
    on_direct = np.mean(cell.advance(1.5).records["aoa_deg"][:, 0] > 60)
    assert on_direct > 0.95 if locked else on_direct < 0.05


def test_control_can_command_one_full_scan():
    cell = run_cell(create_angle_route(0), ru__scan="windowed")
    cell.apply(create_control(0, 0.1, full_scan=1))
    cell.apply(create_control(0, 0.1))
    assert cell.advance(0.12).records["scan"].tolist() == [Scan.FULL, Scan.WINDOWED]
