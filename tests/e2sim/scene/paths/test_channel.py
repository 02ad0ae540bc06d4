import numpy as np
import pytest

from e2sim.cell import Cell
from e2sim.scene.paths.channel import PathsChannel
from e2sim.scene.paths.snapshots import group_snapshots
from e2sim.scene.paths.table import PathTable
from e2sim.scene.scenario import Scenario, load_scenario
from tests.e2sim.scene.paths.tables import make_passing_table

SNAPSHOT_S = np.arange(26) * 0.08
SLOT_S = np.arange(2001) * 0.001
UE = np.array([0])


def create_channel(*tables, snr_db=0):
    snapshots = group_snapshots(PathTable.concatenate(tables), "test")
    channel = PathsChannel(snapshots, Scenario(channel={"snr_db": snr_db}))
    channel.update_ues(0.0)
    return channel


@pytest.mark.parametrize("with_doppler", [False, True])
def test_interpolated_angle_and_doppler_follow_the_true_motion(with_doppler):
    channel = create_channel(make_passing_table(SNAPSHOT_S, with_doppler=with_doppler))
    paths = channel.compute_paths(UE, SLOT_S)
    truth = make_passing_table(SLOT_S, with_doppler=True)
    gain = paths.gain[:, 0, 0]
    # Linear interpolation errs by up to h²·|u″|/8 in the sine u, which is 0.011° here.
    assert paths.true_deg[:, 0] == pytest.approx(truth.azimuth_deg, abs=0.012)
    assert gain[::80] == pytest.approx(truth.gain[::80], abs=1e-3)
    # The phase makes up to 66 turns between snapshots. The true Doppler changes by 75 Hz there.
    phase_error = np.angle(gain[1:] / gain[:-1] * truth.gain[:-1] / truth.gain[1:])
    assert abs(phase_error / (2 * np.pi * 0.001)).max() < 40


def test_paths_keep_their_identity_when_their_ranks_swap():
    fading = np.linspace(1, 0.1, len(SNAPSHOT_S))
    near = make_passing_table(SNAPSHOT_S, amplitude=fading)
    far = make_passing_table(SNAPSHOT_S, range_m=90, amplitude=fading[::-1])
    paths = create_channel(near, far).compute_paths(UE, SLOT_S)
    expected_s = [make_passing_table(SLOT_S, range_m).delay_s for range_m in (40, 90)]
    assert np.sort(paths.delay_s[:, 0]) == pytest.approx(np.transpose(expected_s), abs=1e-10)


def test_a_path_that_replaces_another_fades_in_at_its_own_angle():
    direct, reflected = make_passing_table(SNAPSHOT_S[:5]), make_passing_table(SNAPSHOT_S[5:], 200)
    paths = create_channel(direct, reflected).compute_paths(UE, np.array([0.32, 0.34, 0.39, 0.4]))
    power = abs(paths.gain[:, 0]) ** 2
    assert power[:3] == pytest.approx(np.array([[1, 0], [0.75, 0.25], [0.125, 0.875]]), abs=1e-5)
    expected_deg = 2 * [direct.azimuth_deg[-1]] + 2 * [reflected.azimuth_deg[0]]
    assert paths.true_deg[:, 0] == pytest.approx(expected_deg, abs=1e-4)


def test_a_ue_is_present_from_first_to_last_snapshot_except_in_long_gaps():
    first = make_passing_table([*SNAPSHOT_S[:6], *(5 + SNAPSHOT_S[:6])], ue=9)
    channel = create_channel(first, make_passing_table(1 + SNAPSHOT_S[:6], ue=3))
    events = []
    while (time_s := channel.next_change_s) < np.inf:
        (ue_index,) = channel.update_ues(time_s)
        events.append((round(time_s, 4), channel.labels[ue_index], channel.present[ue_index]))
    assert events == [
        (0.4005, "9", False),
        (1.0, "3", True),
        (1.4005, "3", False),
        (5.0, "9", True),
        (5.4005, "9", False),
    ]
    assert channel.attach.tolist() == [1, 0]


def test_blockage_attenuates_only_the_earliest_path_for_its_duration():
    far = make_passing_table(SNAPSHOT_S, range_m=200, amplitude=0.5)
    channel = create_channel(make_passing_table(SNAPSHOT_S), far, snr_db=20)
    channel.block_direct_path(0, 0.0, 0.1)
    power = abs(channel.compute_paths(UE, np.array([0.05, 0.15])).gain[:, 0]) ** 2
    assert power == pytest.approx(np.array([[1, 25], [100, 25]]), rel=1e-4)


@pytest.mark.slow
def test_site_has_blockage_and_a_longer_run_only_adds_vehicles():
    cells = [Cell(load_scenario("site", {"seconds": s}), history=True) for s in (8, 30)]
    for cell in cells:
        cell.advance(6)
    short, long = (cell.history.slots("hold") for cell in cells)
    assert np.array_equal(short["true_deg"], long["true_deg"])
    steps_deg = [
        abs(np.diff(short["true_deg"][short["ue"] == ue])) for ue in np.unique(short["ue"])
    ]
    assert 0 < np.mean(np.concatenate(steps_deg) > 1) < 0.005
