import numpy as np
import pytest
from pytest import approx

from e2sim.scene.stochastic import StochasticChannel
from tests.e2sim.cells import create_angle_route, create_cell, create_scenario

STEP_S = 0.02


def sample_positions(users, seconds, **overrides):
    """x + jy of the first UE's first visit, every 20 ms."""
    channel, found = StochasticChannel(create_scenario(users | {"visits": 1}, **overrides), 0), []
    for time_s in np.arange(0, int(1000 * seconds), 20) / 1000:
        channel.update_ues(time_s)
        if not channel.present[0]:
            break
        channel.compute_paths(np.array([0]), np.array([time_s]))
        position = channel.get_positions(np.array([0]))
        found.append(complex(position.x_m[0], position.y_m[0]))
    return np.array(found)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("route", ["straight", "curved", "zigzag", "blocks"])
def test_routes_are_smooth_and_keep_their_speed_and_distance(route, seed):
    users = {"route": route, "speed_kmh": 72, "distance_m": 40, "size_m": 25}
    positions = sample_positions(users, 60, seed=seed)  # longer than one load of knots
    velocity = np.diff(positions) / STEP_S
    assert len(positions) > 50
    assert np.abs(velocity).max() == approx(20, rel=1e-3)
    assert np.abs(velocity).min() > 0.999 * 20 / 2**0.5  # in the middle of a right-angled turn
    assert np.abs(np.diff(velocity)).max() / STEP_S < 1.001 * 20**2 * 2**0.5 / 16
    assert np.abs(positions).min() > 39.99
    assert positions.imag.min() > 0


def test_a_curve_is_a_circle():
    positions = sample_positions({"route": "curved", "speed_kmh": 36, "size_m": 20}, 4 * np.pi)
    assert np.abs(positions - positions.mean()) == approx(20, abs=0.03)


def test_blocks_route_follows_the_street_grid():
    positions = sample_positions(
        {"route": "blocks", "corner_m": 0, "size_m": 30, "distance_m": 10}, 60
    )
    off_grid = [
        np.abs((along + 15) % 30 - 15) for along in (positions.real + 45, positions.imag - 10)
    ]
    assert np.minimum(*off_grid).max() < 1e-6
    assert min(np.ptp(positions.real), np.ptp(positions.imag)) > 29


def test_waypoints_are_followed_to_the_last():
    points = [[0, 10], [10, 10], [10, 30]]
    positions = sample_positions(
        {"route": "waypoints", "points": points, "speed_kmh": 36, "corner_m": 0}, 9
    )
    assert len(positions) == 150
    assert positions[[0, 50, 149]] == approx([10j, 10 + 10j, 10 + 29.8j])


def test_two_angles_at_one_time_make_a_jump():
    cell = create_cell(create_angle_route((0, 0), (0.1, 10), (0.1, -50), (0.2, -50)))
    cell.advance(0.15)
    assert cell.history.slots()["true_deg"][[49, 98, 99]] == approx([5, 9.9, -50])


def test_ues_arrive_and_leave():
    cell = create_cell({"count": 50, "arrive_s": [0.1, 0.2], "stay_s": 0.3, "visits": 1})
    counts = []
    for time_s in 0.09, 0.3, 0.6:
        counts.append(
            (len(np.unique(cell.advance(time_s).records["ue"])), len(cell.get_ue_views()))
        )
    assert counts == [(0, 0), (50, 50), (50, 0)]
    assert len(cell.advance(1.0)) == 0


def test_reused_id_has_a_new_attach_and_no_state():
    cell = create_cell({"stay_s": 0.1, "away_s": 0.05})
    soundings = cell.advance(0.39).records
    _, firsts, counts = np.unique(soundings["attach"], return_index=True, return_counts=True)
    assert soundings["time_s"][firsts] == approx([0, 0.15, 0.3])
    assert counts.tolist() == [10, 10, 10]
    assert not soundings["wlr_rate_dps"][firsts].any()


def test_the_attach_counter_wraps():
    cell = create_cell(create_angle_route(5, stay_s=0.01))
    assert cell.advance(2.6).records["attach"][254:258].tolist() == [254, 255, 0, 1]
