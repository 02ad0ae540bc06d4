import importlib.util

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from e2sim.cell import Cell
from e2sim.ru.arms import ARMS
from e2sim.ru.beam_power import BeamPowerMeter
from e2sim.ru.track import AIM
from e2sim.scene.channel_model import Paths
from e2sim.scene.scenario import load_scenario
from e2sim.scene.scene import Scene
from tests.e2sim.cells import create_angle_route, create_cell, create_control
from xapp.radio.geometry import ArrayGeometry, compute_steering_vectors

GEOMETRIES = [
    ArrayGeometry(8),
    ArrayGeometry(33),
    ArrayGeometry(256),
    ArrayGeometry(8, 8, 2),
    ArrayGeometry(32, 8),
    ArrayGeometry(2, 5, 2),
]


def draw_paths(rng, row_count, path_count, spread, delay_s):
    """Paths of similar power within `spread` in sine of a centre, with one of zero gain."""
    shape = row_count, path_count
    sines = rng.uniform(-1, 1, (2, row_count, 1)) + rng.uniform(-spread, spread, (2, *shape))
    gain, cross_polar = (rng.standard_normal((2, *shape, 2)) @ [1, 1j]).astype(np.complex64)
    gain[:, 1] = 0
    angles_deg = np.zeros((2, row_count))
    return Paths(*angles_deg, *sines.clip(-1, 1), gain, rng.uniform(0, delay_s, shape), cross_polar)


def compute_channels(geometry, paths):
    """(rows, subcarriers·polarisations, array rows, columns), from the definition."""
    tones = np.exp(-2j * np.pi * np.linspace(-50e6, 50e6, 64)[:, None] * paths.delay_s[:, None])
    taps = tones * paths.gain[:, None]
    if geometry.polarisations == 2:
        ratio = paths.cross_polar[:, None]
        slants = [(1 + sign * ratio) / np.sqrt(1 + np.abs(ratio) ** 2) for sign in (1, -1)]
        taps = np.concatenate([taps * slant for slant in slants], axis=1)
    angles_deg = np.degrees(np.arcsin([paths.horizontal_sine, paths.vertical_sine]))
    channels = taps @ geometry.compute_response(*angles_deg)
    return channels.reshape(*taps.shape[:2], geometry.rows, geometry.columns)


def create_aims(aoa_deg, elevation_deg=0.0):
    aims = np.zeros(np.shape(aoa_deg), AIM)
    aims["aoa_deg"], aims["elevation_deg"] = aoa_deg, elevation_deg
    return aims


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("path_count", [3, 19])
def test_power_equals_its_definition(rng, geometry, path_count):
    paths = draw_paths(rng, 20, path_count, spread=0.3, delay_s=2e-6)
    direction_deg = rng.uniform(-90, 90, (2, 20))
    direction_deg[0, :10] = np.degrees(np.arcsin(paths.horizontal_sine[:10, 0]))
    channels = compute_channels(geometry, paths).reshape(20, -1, geometry.element_count)
    outputs = np.vecdot(geometry.compute_response(*direction_deg)[:, None], channels)
    expected = np.mean(np.abs(outputs) ** 2, axis=1) / geometry.element_count
    power = BeamPowerMeter(geometry, 100e6).compute_power(paths, create_aims(*direction_deg))
    assert power == approx(expected, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize(("spread_nulls", "delay_s"), [(0.5, 0), (2, 0), (3, 1e-8), (30, 1e-7)])
def test_best_beam_is_no_weaker_than_a_dense_grid(rng, geometry, spread_nulls, delay_s):
    """Coherent paths within a beamwidth move the best beam away from all of them."""
    paths = draw_paths(rng, 25, 7, 2 * spread_nulls / geometry.columns, delay_s)
    meter = BeamPowerMeter(geometry, 100e6)
    best = meter.compute_power(paths, create_aims(*meter.find_best_beams(paths)))
    grid_shape = 8 * geometry.rows if geometry.rows > 1 else 1, 8 * geometry.columns
    for channel, power in zip(compute_channels(geometry, paths), best, strict=True):
        # The subcarriers span at most 2 × 7 dimensions, which keeps the transform small.
        _, values, basis = np.linalg.svd(channel.reshape(len(channel), -1), full_matrices=False)
        modes = (values[:14, None] * basis[:14]).reshape(-1, *channel.shape[1:])
        grid = (np.abs(np.fft.fft2(modes, grid_shape)) ** 2).sum(axis=0) / channel.size
        assert power > 0.999 * grid.max()


def test_loss_is_capped_and_zero_without_any_path(rng):
    paths = draw_paths(rng, 2, 2, 0, 0)
    paths.gain[1] = 0
    null_deg = np.degrees(np.arcsin((paths.horizontal_sine[:, 0] + 1.25) % 2 - 1))
    meter = BeamPowerMeter(ArrayGeometry(8), 20e6)
    assert meter.compute_rsrp_loss_db(paths, [create_aims(null_deg)]).tolist() == [[30, 0]]


def test_loss_of_one_path_is_the_pointing_loss():
    cell = create_cell(create_angle_route(0))
    cell.advance(0)
    cell.apply(create_control(3, 0))
    cell.advance(0.1)
    expected_db = -20 * np.log10(np.abs(compute_steering_vectors(3, 16).mean()))
    score = cell.summary().scores["xapp"]
    assert (score.rsrp_loss_db, score.gain_loss_db) == approx([expected_db] * 2, abs=1e-4)
    assert cell.get_ue_views()[0].rsrp_loss_db["xapp"] == approx(expected_db, abs=1e-4)


def test_mean_quantile_and_cdf_agree_with_the_slots():
    cell = create_cell({"count": 4}, channel__reflections=3, channel__scatter=2)
    cell.advance(0.5)
    loss_db, score = cell.history.slots("hold")["rsrp_loss_db"], cell.summary().scores["hold"]
    assert score.rsrp_loss_db == approx(loss_db.mean(), rel=1e-5)
    assert score.rsrp_loss_p95_db == approx(np.quantile(loss_db, 0.95), rel=0.02)
    edges_db, share = cell.compute_rsrp_loss_cdf("hold")
    assert share == approx(np.mean(loss_db[:, None] <= edges_db, axis=0), abs=2 / len(loss_db))
    assert (edges_db[-1], share[-1]) == (30, 1)


def test_large_cell_samples_the_loss_without_bias(monkeypatch):
    def compute_loss_db():
        cell = create_cell({"count": 100}, channel__reflections=3, channel__scatter=0.8)
        cell.advance(0.2)
        return cell.summary().rsrp_loss_db["hold"], cell.history.slots()["rsrp_loss_db"]

    sampled_db, slots_db = compute_loss_db()
    assert np.isnan(slots_db).mean() == approx(0.75)
    monkeypatch.setattr("e2sim.scoring.scoreboard.MAX_RSRP_UES_PER_SLOT", 100)
    assert sampled_db == approx(compute_loss_db()[0], rel=0.03)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.sampled_from(["demo", "city", "paper", "street", "blockage"]),
    st.fixed_dictionaries(
        {
            "seed": st.integers(0, 1000),
            "channel.scatter": st.sampled_from([0.2, 1, 8]),
            "channel.reflections": st.integers(1, 7),
            "channel.spread_deg": st.sampled_from([2, 60]),
            "channel.delay_spread_ns": st.sampled_from([0, 10, 300]),
            "sounding.period_ms": st.sampled_from([5, 40]),
        }
    ),
)
def test_no_arm_beats_the_best_beam(name, overrides):
    scenario = load_scenario(name, overrides | {"ues": 3})
    cell, scene = Cell(scenario, compare=ARMS, history=True, links=False), Scene(scenario, 0)
    scene.update_ues(0)
    slot_count = int(min(scene.next_change_slot - 1, 80))
    cell.advance(slot_count / 1000)
    paths = scene.compute_slots(scene.present_indices, 1, slot_count).paths
    meter = BeamPowerMeter(scenario.array.geometry, scenario.channel.bandwidth_hz)
    power = {}
    for arm in ARMS:
        slots = cell.history.slots(arm).reshape(slot_count, -1)
        aims = create_aims(slots["steered_deg"], slots["steered_elevation_deg"])
        power[arm] = meter.compute_power(paths, aims)
    assert all((power[arm] < 1.001 * power["best_beam"]).all() for arm in ARMS)
    assert cell.summary().rsrp_loss_db["best_beam"] == 0


@pytest.mark.slow
def test_loss_equals_the_site_scorers(shared, rng):
    specification = importlib.util.spec_from_file_location("score", shared / "sites" / "score.py")
    score = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(score)
    file = shared / "sites" / "square.npz"
    index, channels = score.load_channels(file)
    scenario = load_scenario(None, {"paths": file, "array.antennas": 32})
    scene, meter = Scene(scenario, 0), BeamPowerMeter(scenario.array.geometry, 100e6)
    ue_indices = pd.Series(range(len(scene.channel.labels)), map(int, scene.channel.labels))
    rows, aoa_deg, loss_db = [], [], []
    for time_s, group in list(index.groupby("time_s"))[::10]:
        slot = round(1000 * (time_s - index.time_s.min()))
        scene.update_ues(slot)
        group = group[scene.channel.present[ue_indices[group.ue]]]
        paths = scene.compute_slot_paths(ue_indices[group.ue].to_numpy(copy=True), slot)
        aims = create_aims(paths.true_deg + rng.normal(0, 2, len(group)))
        rows += list(group.index)
        aoa_deg += list(aims["aoa_deg"])
        loss_db += list(meter.compute_rsrp_loss_db(paths, [aims])[0])
    best_db = score.compute_beam_powers_db(channels[rows], np.linspace(-1, 1, 512)).max(axis=1)
    outputs = np.vecdot(compute_steering_vectors(aoa_deg, 32)[:, None], channels[rows])
    expected_db = (best_db - 10 * np.log10(np.mean(np.abs(outputs) ** 2, axis=1))).clip(0, 30)
    assert len(rows) > 500
    # The scorer's grid of 512 beams misses the peak of one path by up to 0.014 dB.
    assert loss_db == approx(expected_db, abs=0.02)
