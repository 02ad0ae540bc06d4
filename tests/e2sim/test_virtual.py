"""What the radio achieves under the real controller, in virtual time."""

import numpy as np
import pytest

from e2sim.cell import Cell
from e2sim.scene.scenario import load_scenario
from e2sim.virtual import VirtualLoop
from tests.e2sim.cells import run_virtual
from xapp.control.settings import ControlSettings
from xapp.radio.geometry import compute_array_gain, compute_steering_vectors

SEEDS = [1, 2, 3]

pytestmark = pytest.mark.slow


def measure_gain_loss_db(name, overrides):
    return run_cell(name, overrides, "adaptive", links=False).summary().gain_loss_db


def run_cell(name, overrides, method, **options):
    scenario = load_scenario(name, overrides)
    cell = Cell(scenario, **options)
    VirtualLoop(cell, ControlSettings(method=method), scenario.loop_delay_s).run(scenario.seconds)
    return cell


def test_the_xapp_has_the_lowest_loss_in_the_demo():
    loss = measure_gain_loss_db(None, {})
    assert loss["xapp"] < loss["ru_only"] / 4
    assert loss["ru_only"] < loss["hold"]


@pytest.mark.parametrize("seconds", [20, 60])
def test_on_a_real_highway_the_loss_is_at_most_half_of_holds(shared, seconds):
    loss = measure_gain_loss_db(
        None, {"trace": shared / "traces" / "highway_car.csv", "seconds": seconds}
    )
    assert loss["xapp"] <= loss["hold"] / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_with_loop_delay_on_a_rich_channel_the_default_loses_a_tenth_of_a_decibel(seed):
    loss = measure_gain_loss_db("smooth", {"seed": seed})
    paper = (
        run_cell("smooth", {"seed": seed}, "paper", compare=["codebook"], links=False)
        .summary()
        .gain_loss_db
    )
    assert loss["xapp"] <= 0.1
    assert loss["xapp"] <= min(loss["ru_only"], paper["xapp"], paper["codebook"]) / 4


@pytest.mark.parametrize("seed", SEEDS)
def test_with_loop_delay_on_a_mild_channel_the_default_is_no_worse_than_the_ru_alone(seed):
    loss = measure_gain_loss_db("smooth", {"seed": seed, "channel.scatter": 0.2})
    assert loss["xapp"] <= min(0.1, loss["ru_only"])


@pytest.mark.parametrize("seed", SEEDS)
def test_with_loop_delay_under_blockage_the_default_is_no_worse_than_the_ru_alone(seed):
    loss = measure_gain_loss_db("blockage", {"seed": seed})
    assert loss["xapp"] <= loss["ru_only"]


def test_loop_delay_requires_the_correction():
    turning = {"channel.reflections": 0, "users.route": "zigzag", "seconds": 5}
    corrected, plain = (
        measure_gain_loss_db("smooth", turning | {"ru.correct": on}) for on in (True, False)
    )
    assert corrected["xapp"] < corrected["ru_only"] < plain["xapp"]


def measure_jump_loss_db(method, overrides):
    """The SNR below an ideal beam's, in the slots after the sounding that first shows the jump."""
    cell = run_cell("jump", overrides, method, compare=["oracle"], history=True)
    slots, ideal = cell.history.slots(), cell.history.slots("oracle")
    assert slots["true_deg"][278:280] == pytest.approx([79.5, 46.9], abs=0.01)
    assert ideal["snr_db"] == pytest.approx(24.04, abs=0.01)
    pointing = (
        compute_array_gain(compute_steering_vectors(slots["steered_deg"], 16), slots["true_deg"])
        / 16
    )
    return np.maximum(ideal["snr_db"] - slots["snr_db"], -10 * np.log10(pointing))[280:]


def test_after_the_jump_the_baseline_without_fallback_loses_twenty_decibels():
    assert measure_jump_loss_db("baseline", {"ru.fallback": False}).min() >= 20


@pytest.mark.parametrize("delay_ms", [0, 50])
@pytest.mark.parametrize("method", ["paper", "adaptive"])
def test_after_the_jump_the_beam_recovers_within_two_soundings(method, delay_ms):
    assert measure_jump_loss_db(method, {"delays.ric_ms": delay_ms})[10:].max() <= 1


def test_with_two_close_users_nulling_beats_the_matched_filter():
    total_mbps = {}
    for precoder in "matched", "auto", "zf", "mmse":
        scenario = load_scenario("crowded", {"beams.precoder": precoder, "seconds": 3})
        cell = run_virtual(scenario, ControlSettings()).cell
        assert cell.summary().sources["control"] + cell.summary().sources["corrected"] > 23_000
        total_mbps[precoder] = sum(score.throughput_mbps for score in cell.ue_scores().values())
    assert (
        min(total_mbps["auto"], total_mbps["zf"], total_mbps["mmse"]) > 1.1 * total_mbps["matched"]
    )
