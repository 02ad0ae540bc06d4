import numpy as np
import pytest
from pytest import approx

from e2sim.cell import Cell
from e2sim.ru.arms import ARMS
from e2sim.ru.link import compute_links
from e2sim.scene.element import compute_element_gain_dbi
from e2sim.scene.receiver import ArrayReceiver
from e2sim.scene.scenario import load_scenario
from e2sim.virtual import VirtualLoop
from tests.e2sim.cells import compute_paths, create_cell, create_control, create_scenario
from xapp.control.settings import ControlSettings

PANEL = {"array__antennas": 8, "array__rows": 8, "array__polarisations": 2}


def create_stationary_ue(aoa_deg, elevation_deg):
    """A `[[users]]` table at these cone angles from an array that is 18.5 m above it."""
    u, v = np.sin(np.radians([aoa_deg, elevation_deg]))
    range_m = -18.5 / v
    return {"route": "waypoints", "points": [[u * range_m, np.sqrt(1 - u * u - v * v) * range_m]]}


@pytest.mark.parametrize(("rows", "columns", "polarisations"), [(4, 8, 2), (8, 8, 2), (8, 32, 1)])
def test_array_gain_is_the_channel_count(rows, columns, polarisations):
    array = {"rows": rows, "antennas": columns, "polarisations": polarisations}
    cell = create_cell(create_stationary_ue(25, -30), compare=ARMS, array=array)
    soundings = cell.advance(0.1)
    assert soundings.has_elevation
    assert soundings.records["elevation_deg"][:, 0] == approx(-30, abs=0.1)
    assert soundings.records["snr_db"][:, 0] == approx(20, abs=0.2)
    expected_db = 20 + 10 * np.log10(rows * columns * polarisations)
    for arm, score in cell.summary().scores.items():
        # The codebook's beams are a quarter of a null apart on each axis.
        assert score.snr_db == approx(expected_db, abs=0.45 if arm == "codebook" else 0.01)
        assert score.rsrp_loss_db == approx(expected_db - score.snr_db, abs=0.01)
        assert score.gain_loss_db == approx(score.rsrp_loss_db, abs=0.01)


def test_channel_has_the_documented_order_and_polarisations():
    scenario = create_scenario({"count": 2}, channel__reflections=2, **PANEL | {"array__rows": 3})
    paths = compute_paths(scenario, 1)[0]
    row, column = np.divmod(np.arange(24), 8)
    u, v = paths.horizontal_sine[..., None], paths.vertical_sine[..., None]
    response = paths.gain[..., None] * np.exp(-1j * np.pi * (column * u + row * v))
    ratio = paths.cross_polar[..., None]
    slants = [response * (1 + sign * ratio) / np.hypot(1, np.abs(ratio)) for sign in (1, -1)]
    channel = ArrayReceiver(scenario, 0).compute_channel(paths, 1)[:, 0]
    assert channel == approx(np.concatenate(slants, axis=2).sum(axis=1), abs=1e-3)
    assert (u**2 + v**2 <= 1).all()


def test_polarisations_are_combined_by_maximum_ratio(rng):
    w, h, g = (
        (rng.standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)
        for shape in [(2, 4), (2, 1, 2, 4), (1, 2, 4)]
    )
    link = compute_links(w[None], h.reshape(1, 2, 1, 8), g.reshape(1, 1, 8))[0, 0]
    own, other = h[:, 0] @ w[0].conj()
    signal, leaked = np.sum(np.abs(own) ** 2), np.mean(np.abs(g @ w[0].conj()) ** 2)
    sinr = signal / (np.abs(np.vdot(own, other)) ** 2 / signal + leaked + 1)
    assert (link["snr"], link["sinr"]) == approx((signal, sinr), rel=1e-4)


def test_element_pattern_has_its_peak_widths_and_floor():
    azimuth, elevation = np.radians([[0, 32.5, 0, -65, 89], [0, 0, -32.5, 32.5, 80]])
    gain_dbi = compute_element_gain_dbi(np.sin(azimuth) * np.cos(elevation), np.sin(elevation))
    assert gain_dbi == approx([8, 5, 5, -7, -22])
    scenario = create_scenario(create_stationary_ue(0, -32.5), array__element="TR38901")
    assert 20 * np.log10(np.abs(compute_paths(scenario, 1).gain)) == approx(25, abs=1e-4)


@pytest.mark.parametrize("precoder", ["zf", "mmse"])
def test_users_at_one_aoa_are_separated_by_elevation(precoder):
    users = create_stationary_ue(10, -20), create_stationary_ue(10, -32)
    sinr_db = []
    for name in "matched", precoder:
        cell = create_cell(*users, beams={"precoder": name, "taper": "never"}, **PANEL)
        cell.advance(0.05)
        sinr_db.append(cell.summary().scores["xapp"].sinr_db)
    assert sinr_db[0] < 15 < 39 < sinr_db[1]


def test_interferer_at_the_same_aoa_is_removed_and_nulled():
    interferer = {"aoa_deg": 10, "elevation_deg": 0, "inr_db": 25}
    user = create_stationary_ue(10, -22)
    cell = create_cell(user, interferers=[interferer], beams__precoder="mmse", **PANEL)
    soundings = cell.advance(0.05).records
    assert (soundings["path_count"] == 1).all()
    assert soundings["elevation_deg"][:, 0] == approx(-22, abs=0.1)
    assert cell.summary().scores["xapp"].sinr_db > 40


def test_control_sets_the_elevation_and_soundings_correct_it():
    cell = create_cell(create_stationary_ue(10, -30), **PANEL)
    cell.advance(0.1)
    vertical = {"elevation_deg": -28, "elevation_rate_dps": 100, "elevation_sigma_deg": 3}
    cell.apply(create_control(10, 0.1, correctable=1, **vertical))
    cell.advance(0.105)
    (view,) = cell.get_ue_views()
    assert (view.steered_elevation_deg, view.forecast_elevation_deg) == approx([-27.5] * 2)
    cell.advance(0.135)
    assert cell.get_ue_views()[0].steered_elevation_deg == approx(-30, abs=0.2)


def test_control_without_elevation_keeps_the_measured_one():
    cell = create_cell(create_stationary_ue(10, -30), **PANEL)
    cell.advance(0.1)
    cell.apply(create_control(11, 0.1))
    (view,) = cell.get_ue_views()
    assert (view.steered_deg, view.steered_elevation_deg) == approx((11, -30), abs=0.05)


def test_fixed_elevation_replaces_the_tracked_one():
    cell = create_cell(create_stationary_ue(10, -30), beams__elevation_deg=-25, **PANEL)
    cell.advance(0.1)
    assert cell.summary().scores["xapp"].rmse_deg == approx(5, abs=0.01)


def test_line_array_shows_no_elevation():
    cell = create_cell(create_stationary_ue(10, -30))
    assert not cell.advance(0.1).has_elevation
    assert cell.get_ue_views()[0].true_elevation_deg is None


@pytest.mark.slow
def test_xapp_steers_the_street_in_both_angles():
    scenario = load_scenario("street", {"blockage.per_minute": 0, "channel.reflections": 0})
    cell = Cell(scenario, links=False)
    VirtualLoop(cell, ControlSettings(), scenario.loop_delay_s).run(4)
    summary = cell.summary()
    assert summary.sources["control"] > 0.8 * summary.scores["xapp"].slots
    assert summary.rsrp_loss_db["xapp"] < summary.rsrp_loss_db["hold"] / 4
