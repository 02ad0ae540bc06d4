import numpy as np
import pytest
from pytest import approx

from e2sim.ru.arms import ARMS
from e2sim.ru.link import compute_links
from tests.e2sim.cells import create_angle_route, create_cell, create_control
from xapp.radio.geometry import compute_array_gain, compute_steering_vectors


def test_links_follow_their_equations(rng):
    w, h, g = (
        (rng.standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)
        for shape in [(3, 8), (3, 5, 8), (2, 8)]
    )
    links = compute_links(w[None], h[None], g[None])[0]
    for k in range(3):
        power = np.abs(h @ w[k].conj()) ** 2
        sinr = power[k] / (power.sum(0) - power[k] + np.sum(np.abs(g @ w[k].conj()) ** 2) + 1)
        expected = power[k].mean(), sinr.mean(), np.log2(1 + sinr).mean()
        assert links[k].tolist() == approx(expected, rel=1e-4)


def test_throughput_is_shannon_capacity_shared_in_round_robin():
    cell = create_cell(
        create_angle_route(-30), create_angle_route(0), create_angle_route(30), beams__layers=1
    )
    soundings = cell.advance(0.3).records
    for score in cell.ue_scores().values():
        assert score.throughput_mbps == approx(20 * np.log2(1 + 1600) / 3, rel=1e-3)
    assert soundings["beam_snr_db"][3:] == approx(10 * np.log10(1600), abs=0.01)


@pytest.mark.slow
def test_metrics_agree_with_the_slots():
    cell = create_cell({"count": 5}, compare=ARMS, channel__reflections=3, channel__scatter=0.8)
    cell.advance(1)
    for arm, score in cell.summary().scores.items():
        slots = cell.history.slots(arm)
        error_deg = np.abs(slots["steered_deg"] - slots["true_deg"])
        gain = (
            compute_array_gain(
                compute_steering_vectors(slots["steered_deg"], 16), slots["true_deg"]
            )
            / 16
        )
        assert score.slots == len(slots) == 5000
        assert score.gain_loss_db == approx(-10 * np.log10(gain.mean()), abs=1e-9)
        assert score.rmse_deg == approx(np.sqrt(np.mean(error_deg**2)))
        assert score.p95_deg == approx(
            np.quantile(error_deg, 0.95, method="inverted_cdf"), rel=0.01
        )
        assert score.alignment_rate == approx(np.mean(gain >= 0.5))
        assert score.outage_rate == approx(np.mean(slots["sinr_db"] < 0))
        for name in "snr_db", "sinr_db", "throughput_mbps":
            assert getattr(score, name) == approx(slots[name].mean(), rel=1e-4)
    assert cell.summary().gain_loss_db["oracle"] == 0


def test_codebook_selects_the_nearest_beam_periodically_with_a_delay():
    cell = create_cell(
        create_angle_route((0, 10), (0.03, 10), (0.03, -31), (1, -31)),
        compare=["codebook"],
        codebook={"oversampling": 2, "period_ms": 25, "delay_ms": 7},
    )
    cell.advance(0.1)
    sine = np.sin(np.radians(cell.history.slots("codebook")["steered_deg"]))
    assert sine[:57] == approx(3 / 16)  # measured in slot 50, and in force after slot 57
    assert sine[57:] == approx(-8 / 16)


def test_an_interferer_is_not_reported_and_mmse_nulls_it():
    sinr_db = {}
    for precoder in "matched", "mmse":
        interferer = {"aoa_deg": 10, "inr_db": 30}
        cell = create_cell(
            create_angle_route(0),
            interferers=[interferer],
            beams__precoder=precoder,
            ru__adapt=False,
        )
        soundings = cell.advance(0.2).records
        assert (soundings["path_count"] == 1).all()
        assert soundings["aoa_deg"][:, 0] == approx(0, abs=0.05)
        sinr_db[precoder] = cell.summary().scores["xapp"].sinr_db
    leak = 1000 * compute_array_gain(compute_steering_vectors(0, 16), 10)
    assert sinr_db["matched"] == approx(10 * np.log10(1600 / (1 + leak)), abs=0.1)
    assert sinr_db["mmse"] > 10 * np.log10(1600) - 1


@pytest.mark.parametrize(
    ("snr_db", "sigma_deg", "tapered"),
    [(20, 1, False), (20, 4, True), (-13, 4, False), (-13, 8, True)],
)
def test_taper_threshold_on_sigma_doubles_at_low_snr(snr_db, sigma_deg, tapered):
    cell = create_cell(
        create_angle_route(0),
        channel__snr_db=snr_db,
        sounding__snapshots=1000,
        ru__min_confidence=0,
    )
    cell.advance(0.05)
    cell.apply(create_control(0, 0.05, sigma_deg=sigma_deg))  # the beam is 6.3° wide
    cell.advance(0.051)
    slot = cell.history.slots()[-1]
    assert slot["tapered"] == tapered
    assert snr_db + 10 * np.log10(16) - slot["snr_db"] == approx(0.69 * tapered, abs=0.02)


def test_side_lobe_interference_enables_the_taper_and_raises_the_sinr():
    sinr_db = {}
    for adapt in False, True:
        cell = create_cell(
            create_angle_route(0),
            create_angle_route(18),
            beams__precoder="matched",
            ru__adapt=adapt,
        )
        cell.advance(0.1)
        assert [ue.tapered for ue in cell.get_ue_views()] == [adapt, adapt]
        sinr_db[adapt] = cell.get_ue_views()[0].sinr_db
    assert sinr_db[True] > sinr_db[False] + 8


@pytest.mark.parametrize(
    ("overrides", "window"),
    [
        ({}, 5),
        ({"channel__snr_db": -5}, 10),
        ({"interferers": [{"aoa_deg": 50, "inr_db": 25}]}, 10),
        ({"channel__snr_db": -5, "ru__adapt": False}, 5),
    ],
)
def test_a_low_snr_or_sinr_lengthens_the_window(overrides, window):
    cell = create_cell(create_angle_route(0), **overrides)
    cell.advance(0.1)
    assert cell.get_ue_views()[0].window == window
