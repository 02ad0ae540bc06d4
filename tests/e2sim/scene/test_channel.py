import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from e2sim.scene.receiver import ArrayReceiver
from tests.e2sim.cells import compute_paths, create_angle_route, create_cell, create_scenario
from xapp.radio.geometry import compute_steering_vectors

WAVELENGTH_M = 299_792_458 / 5.9e9


def create_road_users(speed_kmh, count=1):
    return {"count": count, "speed_kmh": speed_kmh, "distance_m": 500, "sector_deg": 80}


def compute_reflection_gains(speed_kmh, count, slots):
    """The gains of reflections of unit mean power: (slots, count)."""
    scenario = create_scenario(
        create_road_users(speed_kmh, count),
        channel__snr_db=0,
        channel__reflections=1,
        channel__scatter=1,
    )
    return compute_paths(scenario, slots).gain[..., 1]


def test_fading_is_rayleigh_with_uniform_phase():
    gain = compute_reflection_gains(speed_kmh=120, count=100, slots=2000)[::10].ravel()
    # For 20,000 independent samples the 1% point of the statistic is 0.0115. A sum of 32 waves
    # adds at most 0.004.
    assert stats.kstest(np.abs(gain), stats.rayleigh(scale=0.5**0.5).cdf).statistic < 0.015
    assert stats.kstest(np.angle(gain), stats.uniform(-np.pi, 2 * np.pi).cdf).statistic < 0.0115
    assert np.mean(np.abs(gain) ** 2 < 0.01) == approx(0.01, abs=0.0025)  # 20 dB fades, 3.5 sigma


@pytest.mark.parametrize("speed_kmh", [5, 30])
def test_fading_has_the_doppler_autocorrelation(speed_kmh):
    gain = compute_reflection_gains(speed_kmh, count=100, slots=2000)
    lags = np.arange(1, 40)
    measured = [np.mean(gain[lag:] * gain[:-lag].conj()) for lag in lags]
    doppler_hz = speed_kmh / 3.6 / WAVELENGTH_M
    # At 5 km/h the runs hold about 10,000 independent samples: a standard error of 0.01.
    assert np.array(measured) == approx(special.j0(2 * np.pi * doppler_hz * lags / 1000), abs=0.04)


def test_direct_path_has_the_doppler_shift_of_its_radial_speed():
    towards = {"route": "waypoints", "points": [[0, 100], [0, 50]], "speed_kmh": 36}
    gain = compute_paths(create_scenario(towards, array__height_m=1.5), 100).gain[:, 0, 0]
    shift_hz = np.angle(gain[1:] * gain[:-1].conj()) / (2 * np.pi) * 1000
    assert shift_hz == approx(10 / WAVELENGTH_M, rel=1e-4)


def test_reflections_share_the_scattered_power():
    scenario = create_scenario(
        create_road_users(120, 50), channel__reflections=3, channel__scatter=0.8
    )
    power = np.mean(np.abs(compute_paths(scenario, 1000).gain) ** 2, axis=(0, 1)) / 100
    assert power == approx([1, 0.8 * 4 / 7, 0.8 * 2 / 7, 0.8 / 7], rel=0.03)


def test_angle_is_the_cone_angle_in_three_dimensions():
    paths = compute_paths(create_scenario({"route": "waypoints", "points": [[30, 40]]}), 1)
    assert paths.true_deg[0, 0] == approx(
        np.degrees(np.arcsin(30 / np.linalg.norm([30, 40, 18.5])))
    )


def test_view_has_the_position_in_three_dimensions():
    cell = create_cell({"route": "waypoints", "points": [[30, 40]]})
    cell.advance(0)
    assert [(ue.x_m, ue.y_m, ue.drop_m) for ue in cell.get_ue_views()] == [(30, 40, 18.5)]


def test_link_budget_is_friis_over_ktb():
    scenario = create_scenario(
        create_angle_route(0, distance_m=200), channel={"budget": {"exponent": 2}}
    )
    assert scenario.channel.noise_w == approx(8.004e-13, rel=1e-3)  # the paper's Table 2
    loss_db = 20 * np.log10(0.2) + 20 * np.log10(5900) + 32.45
    snr_db = 20 * np.log10(np.abs(compute_paths(scenario, 1).gain[0, 0, 0]))
    assert snr_db == approx(23 - loss_db - 10 * np.log10(8.004e-10), abs=0.01)


def test_channel_follows_its_equation():
    scenario = create_scenario(create_road_users(50, 3), channel__reflections=3, array__antennas=33)
    paths = compute_paths(scenario, 1)[0]
    tones = np.exp(-2j * np.pi * paths.delay_s[..., None] * np.arange(-500, 500) * 20e6 / 1000)
    vectors = compute_steering_vectors(np.degrees(np.arcsin(paths.horizontal_sine)), 33)
    expected = np.einsum("up,upf,upm->ufm", paths.gain, tones, vectors)
    assert (
        np.abs(ArrayReceiver(scenario, 0).compute_channel(paths, 1000) - expected).max() < 2e-3
    )  # of 10


def test_snapshots_have_the_stated_snr_and_interference():
    cell = create_cell(
        create_angle_route(10),
        channel__snr_db=5,
        sounding__snapshots=1000,
        interferers=[{"aoa_deg": -40, "swing_deg": 10, "period_s": 0.4, "inr_db": 8}],
    )
    cell.advance(0.1)
    x = cell.generate_snapshots(1)
    a, b = compute_steering_vectors([10, -30], 16)
    expected = 10**0.5 * np.outer(a, a.conj()) + 10**0.8 * np.outer(b, b.conj()) + np.eye(16)
    # Each entry has a standard error of 10.5 / √1000.
    assert np.abs(x.T @ x.conj() / 1000 - expected).max() < 1.0


def test_antenna_errors_have_the_stated_spread():
    scenario = create_scenario(
        create_angle_route(0), array__antennas=64, array__gain_error_db=1, array__phase_error_deg=5
    )
    paths = compute_paths(scenario, 1)[0]
    errors = np.array(
        [ArrayReceiver(scenario, index).compute_channel(paths, 1)[0, 0] for index in range(20)]
    )
    errors /= paths.gain[0, 0]
    assert np.std(20 * np.log10(np.abs(errors))) == approx(1, rel=0.08)  # 4 standard errors
    assert np.std(np.angle(errors, deg=True)) == approx(5, rel=0.08)


def test_blockage_ramps_down_and_moves_the_truth_to_a_reflection():
    scenario = create_scenario(
        create_angle_route(70, blocked_s=[[0.1, 0.3]]), channel__reflections=2
    )
    paths = compute_paths(scenario, 300)[:, 0]
    level_db = 20 * np.log10(np.abs(paths.gain[:, 0]))
    assert level_db[[99, 115, 130, 270, 285]] == approx([20, 10, 0, 0, 10], abs=0.01)
    assert paths.true_deg[99] == approx(70)
    assert paths.true_deg[200] == approx(np.degrees(np.arcsin(paths.horizontal_sine[200, 1])))


def test_random_blockage_has_the_expected_duty_cycle():
    cell = create_cell(
        create_angle_route(0, count=40),
        blockage={"per_minute": 120, "duration_s": 0.25},
        sounding__period_ms=160,
    )
    blocked = []
    for time_s in np.arange(1, 6, 0.25):
        cell.advance(time_s)
        blocked += [ue.blocked for ue in cell.get_ue_views()]
    assert np.mean(blocked) == approx(0.25 / (0.25 + 0.5), abs=0.06)
