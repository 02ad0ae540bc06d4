import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from e2sim.ru.precoding import Precoder
from e2sim.ru.track import AIM
from e2sim.scene.ru_settings import BeamSettings
from tests.e2sim.cells import create_angle_route, create_cell
from xapp.radio.geometry import ArrayGeometry, compute_array_gain, compute_steering_vectors


def compute_weights(
    aoa_deg, antennas=32, tapered=False, snr=100.0, interferers=([], []), **settings
):
    served, aims = ~np.isnan([aoa_deg]), np.zeros((1, len(aoa_deg)), AIM)
    aims["aoa_deg"], aims["tapered"] = np.nan_to_num(aoa_deg), tapered
    interferer_deg, inr = np.array(interferers, float)
    return Precoder(BeamSettings(**settings), ArrayGeometry(antennas)).compute_weights(
        aims, served, np.full(aims.shape, snr), (interferer_deg, np.zeros_like(inr), inr)
    )[0]


def compute_gain_db(w, aoa_deg):
    return 10 * np.log10(compute_array_gain(w, aoa_deg))


@pytest.mark.parametrize("antennas", [8, 16, 32, 64])
def test_array_gain_is_ten_log_n(antennas):
    assert compute_gain_db(compute_weights([37], antennas)[0], 37) == approx(
        10 * np.log10(antennas), abs=1e-4
    )
    cell = create_cell(create_angle_route(37), array__antennas=antennas)
    cell.advance(0.1)
    assert cell.summary().scores["xapp"].snr_db == approx(20 + 10 * np.log10(antennas), abs=0.01)


@pytest.mark.parametrize("tapered", [False, True])
@pytest.mark.parametrize(("regularisation", "depth_db"), [(1e-3, 55), (1e-5, 90)])
def test_zero_forcing_puts_nulls_on_the_other_users(regularisation, depth_db, tapered):
    aoa_deg = [-50, -10, 20, 22.5, 60]
    w = compute_weights(aoa_deg, tapered=tapered, precoder="zf", regularisation=regularisation)
    gains_db = compute_gain_db(w[:, None], aoa_deg)
    below_db = gains_db.diagonal()[:, None] - gains_db
    # A null's residual power depends on the loading: 40 dB for a factor of 100.
    assert below_db[~np.eye(5, dtype=bool)].min() > depth_db


@given(st.lists(st.integers(-70, 70), min_size=1, max_size=8, unique=True), st.floats(0.1, 100))
def test_mmse_is_the_textbook_combiner(aoa_deg, snr):
    w = compute_weights(aoa_deg, snr=snr, precoder="mmse", interferers=([75], [30]))
    a = compute_steering_vectors([*aoa_deg, 75], 32).T
    covariance = (a * [*[snr] * len(aoa_deg), 30]) @ a.conj().T + np.eye(32)
    expected = np.linalg.solve(covariance, a[:, :-1]).T
    assert np.abs(np.vecdot(expected, w)) == approx(np.linalg.norm(expected, axis=1), rel=1e-3)


def test_auto_precoder_uses_zero_forcing_only_for_close_users():
    aoa_deg = [-40, 10, 13]
    auto = compute_weights(aoa_deg)
    assert auto[0] == approx(compute_weights(aoa_deg, precoder="matched")[0])
    assert auto[1:] == approx(compute_weights(aoa_deg, precoder="zf")[1:])


@pytest.mark.parametrize("precoder", ["auto", "zf", "mmse"])
def test_coincident_users_and_unused_layers_keep_the_array_gain(precoder):
    w = compute_weights([5, 5, np.nan], snr=1e6, precoder=precoder)
    assert compute_gain_db(w[:2], 5) == approx(10 * np.log10(32), abs=0.01)
    assert not w[2].any()


@pytest.mark.parametrize("side_lobe_db", [20, 30, 40])
@pytest.mark.parametrize("antennas", [32, 64])
def test_taylor_side_lobes_are_at_their_level(antennas, side_lobe_db):
    (w,) = compute_weights([0], antennas, tapered=True, side_lobe_db=side_lobe_db)
    pattern_db = compute_gain_db(w, np.linspace(0, 90, 9001))
    first_null = np.argmax(np.diff(pattern_db) > 0)
    # Taylor's design is for a continuous aperture, and is met to a fraction of a decibel.
    assert pattern_db[0] - pattern_db[first_null:].max() == approx(side_lobe_db, abs=0.6)
    assert np.sin(np.radians(first_null / 100)) > 2 / antennas  # wider than an untapered beam
