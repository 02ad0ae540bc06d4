import numpy as np
import pytest
from pytest import approx

from tests.e2sim.cells import create_angle_route, create_cell, create_control

SCHEDULED = {"sounding__schedule": "xapp", "sounding__period_ms": 320}


def list_sounding_times_ms(cell, until_s, ue=1):
    records = cell.advance(until_s).records
    return np.rint(1000 * records["time_s"][records["ue"] == ue]).tolist()


def test_long_period_counts_from_each_ues_first_sounding():
    cell = create_cell(create_angle_route(0, arrive_s=0.2), sounding__period_ms=2560)
    assert list_sounding_times_ms(cell, 5.5) == [320, 2880, 5440]
    assert cell.summary().sounding_period_ms == 2560


@pytest.mark.parametrize("schedule", ["fixed", "xapp"])
def test_no_sounding_precedes_next_sounding_s(schedule):
    users = {"count": 5, "arrive_s": [0, 1]}
    cell = create_cell(users, sounding={"period_ms": 250, "schedule": schedule})
    while cell.time_s < 1.5:
        time_s = cell.next_sounding_s
        assert (cell.advance(time_s).records["time_s"] == time_s).all()
    assert cell.summary().soundings > 10


@pytest.mark.parametrize(
    ("next_sounding_s", "expected_ms"),
    [
        (0.1, [100, 420, 740, 1060]),
        (0.905, [900, 1220]),
        (0.01, [60, 380, 700, 1020]),  # the requested time precedes the control's arrival
        (0, [320, 640, 960, 1280]),
        (np.nan, [320, 640, 960, 1280]),
    ],
)
def test_control_sets_one_sounding_and_the_period_resumes(next_sounding_s, expected_ms):
    cell = create_cell(create_angle_route(0), create_angle_route(30), **SCHEDULED)
    cell.advance(0.05)
    cell.apply(create_control(0, 0, next_sounding_s=next_sounding_s))
    assert list_sounding_times_ms(cell, 1.3) == expected_ms
    summary, ue_scores = cell.summary(), list(cell.ue_scores().values())
    assert summary.soundings == 1 + len(expected_ms) + 5
    assert [s.sounding_period_ms for s in ue_scores] == [expected_ms[-1] / len(expected_ms), 320]
    assert summary.scores["ru_tracker"].sounding_period_ms == 320


def test_fixed_schedule_ignores_requests():
    cell = create_cell(create_angle_route(0), sounding__period_ms=320)
    cell.advance(0.05)
    cell.apply(create_control(0, 0, next_sounding_s=0.1))
    assert (list_sounding_times_ms(cell, 0.7), cell.sounding_budget_s) == ([320, 640], 0)


def test_late_request_applies_as_an_interval_to_the_newest_sounding():
    cell = create_cell(create_angle_route(0), **SCHEDULED)
    cell.advance(0.35)
    cell.apply(create_control(0, 0, next_sounding_s=0.5))
    assert list_sounding_times_ms(cell, 0.9) == [820]


@pytest.mark.parametrize(("life_s", "expected_ms"), [(2, [220]), (0.1, [])])
def test_blockage_triggers_an_early_sounding_under_a_valid_control(life_s, expected_ms):
    cell = create_cell(create_angle_route(0, blocked_s=[[0.205, 2]]), **SCHEDULED)
    cell.advance(0)
    cell.apply(create_control(0, 0, life_s=life_s, next_sounding_s=1))
    assert list_sounding_times_ms(cell, 0.23) == expected_ms
    assert cell.summary().soundings == 1 + len(expected_ms)


def test_pointing_error_triggers_an_early_sounding():
    cell = create_cell(create_angle_route((0, 0), (2, 20)), sounding__collapse_db=3, **SCHEDULED)
    cell.advance(0)
    cell.apply(create_control(0, 0, next_sounding_s=1))
    assert list_sounding_times_ms(cell, 0.45) == [approx(360, abs=20)]  # 3 dB down is 3.2° off


def test_fast_fading_rarely_triggers_an_early_sounding():
    users = {"count": 8, "distance_m": 5000, "speed_kmh": 50}
    cell = create_cell(users, channel__reflections=1, channel__scatter=100, **SCHEDULED)
    cell.advance(0)
    views = cell.get_ue_views()
    ues, aoa_deg = [view.ue for view in views], [view.true_deg for view in views]
    cell.apply(create_control(aoa_deg, 0, ue=ues, life_s=10))
    cell.advance(4)
    assert cell.summary().sounding_period_ms > 0.75 * 320


@pytest.mark.slow
def test_tracker_schedule_keeps_the_budget_and_favours_the_manoeuvring_ue():
    zigzag = {"route": "zigzag", "speed_kmh": 40, "distance_m": 15, "size_m": 10}
    sounding = {"period_ms": 160, "tracker_schedule": "adaptive"}
    cell = create_cell(zigzag, create_angle_route(0), sounding=sounding, array__antennas=32)
    cell.advance(20)
    assert cell.summary().scores["ru_tracker"].sounding_period_ms == approx(160, rel=0.1)
    moving, stationary = cell.ue_scores("ru_tracker").values()
    assert stationary.sounding_period_ms > 2 * moving.sounding_period_ms
    assert cell.summary().sounding_period_ms == 160
