import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

from e2sim.cell import Cell
from e2sim.node.beam_encoder import pack_soundings
from e2sim.ru.arms import ARMS
from e2sim.scene.scenario import load_scenario
from tests.e2sim.cells import create_angle_route, create_cell, create_control
from xapp.e2.beam.ranges import is_sounding_in_range
from xapp.errors import InputError

BUSY = {"ues": 11, "users.stay_s": (0.1, 0.4), "blockage.per_minute": 200}
VARIANTS = [{}, {"ru.scan": "windowed"}, {"sounding.schedule": "xapp", "ues": 35}]


def create_busy_cell(index=0, **overrides):
    return Cell(load_scenario("city", BUSY | overrides), index, compare=ARMS, history=True)


@pytest.mark.slow
@pytest.mark.parametrize("overrides", VARIANTS, ids=str)
def test_results_are_independent_of_chunking_and_inspection(rng, overrides):
    whole, chunked = create_busy_cell(**overrides), create_busy_cell(**overrides)
    expected, soundings = whole.advance(0.6).records, []
    for time_s in [*np.sort(rng.uniform(0, 0.6, 150)), 0.6]:
        soundings.append(chunked.advance(time_s).records)
        chunked.generate_snapshots(chunked.get_ue_views()[0].ue)
    assert np.concatenate(soundings).tobytes() == expected.tobytes()
    assert chunked.summary().scores == whole.summary().scores


@pytest.mark.slow
@pytest.mark.parametrize("overrides", VARIANTS, ids=str)
def test_controls_change_neither_the_channel_nor_the_other_arms(rng, overrides):
    uncontrolled, controlled = (
        create_busy_cell(**overrides),
        create_busy_cell(**overrides),
    )
    uncontrolled.advance(0.6)
    for time_s in np.linspace(0, 0.6, 31):
        controlled.advance(time_s)
        for ue in controlled.get_ue_views():
            controlled.apply(
                create_control(rng.uniform(-60, 60), time_s, ue=ue.ue, attach=ue.attach)
            )
    before, after = uncontrolled.summary().scores, controlled.summary().scores
    assert before["xapp"] == before["ru_tracker"]
    assert after.pop("xapp").gain_loss_db > before.pop("xapp").gain_loss_db + 5
    assert after == before


def test_comparing_changes_nothing_that_is_reported():
    plain = Cell(load_scenario("city", BUSY))
    assert plain.advance(0.3).records.tobytes() == create_busy_cell().advance(0.3).records.tobytes()
    assert list(plain.summary().scores) == ["xapp", "ru_only", "ru_tracker", "hold"]


def test_seeds_and_cells_differ():
    runs = [
        cell.advance(0).records.tobytes()
        for cell in (create_busy_cell(), create_busy_cell(1), create_busy_cell(seed=2))
    ]
    assert len(set(runs)) == 3


@pytest.mark.parametrize("snr_db", [-30, 60])
@pytest.mark.parametrize(("antennas", "snapshots"), [(8, 1000), (64, 20)])
def test_the_extremes_give_valid_reports_and_json(antennas, snapshots, snr_db):
    sizes = {"array.antennas": antennas, "sounding.snapshots": snapshots, "sounding.period_ms": 1}
    channel = {"channel.snr_db": snr_db, "channel.reflections": 7}
    cell = create_busy_cell(**sizes, **channel)
    soundings = pack_soundings(cell.advance(0.011))
    assert len(soundings) == 12 * 11
    assert all(is_sounding_in_range(sounding) for sounding in soundings)
    shown = [dataclasses.asdict(part) for part in (cell.summary(), *cell.get_ue_views())]
    assert len(json.loads(json.dumps(shown, allow_nan=False))) == 12


def test_empty_cell_advances_time_and_has_no_scores():
    cell = Cell(load_scenario(None, {"ues": 0}), compare=ARMS)
    assert (len(cell.advance(1.01)), cell.get_ue_views(), cell.time_s) == (0, (), 1.01)
    assert cell.next_sounding_s == pytest.approx(1.04)
    assert set(cell.summary().gain_loss_db.values()) == {None}


def test_the_summary_counts_slots_soundings_and_time():
    cell = create_cell({"count": 3})
    cell.advance(0.3)
    summary = cell.summary()
    assert (summary.scores["hold"].slots, summary.soundings) == (900, 93)
    assert summary.seconds == pytest.approx(0.3)
    assert [layer for layer, elapsed_s in summary.layer_s.items() if not elapsed_s] == ["fallback"]
    assert len(cell.get_ue_views(limit=2)) == 2


def test_manual_blockage_lowers_the_snr_for_its_duration():
    cell = create_cell(create_angle_route(0))
    cell.advance(0.1)
    cell.block_direct_path(1, 0.2)
    cell.advance(0.2)
    assert (cell.get_ue_views()[0].blocked, round(cell.get_ue_views()[0].snr_db)) == (True, 12)
    cell.advance(0.31)
    assert (cell.get_ue_views()[0].blocked, round(cell.get_ue_views()[0].snr_db)) == (False, 32)
    with pytest.raises(InputError, match="no UE 2"):
        cell.block_direct_path(2, 1)


@pytest.mark.slow
def test_load_cell_kernels_leaves_nothing_to_compile():
    script = """
import sys
from numba.core.dispatcher import Dispatcher
from e2sim.cell import Cell, load_cell_kernels
from e2sim.scene.scenario import load_scenario
from tests.e2sim.cells import create_control

def count_signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith(("e2sim", "xapp"))]
    values = [value for module in modules for value in vars(module).values()]
    return sum(len(value.signatures) for value in values if isinstance(value, Dispatcher))

scenario = load_scenario(
    "city", {"ru.scan": "windowed", "users.arrive_s": 0.1, "ues": 20, "beams.precoder": "auto"}
)
load_cell_kernels(scenario)
before, cell = count_signatures(), Cell(scenario)
cell.advance(0.2)
cell.apply(create_control(80, 0.2))
cell.advance(0.5), cell.get_ue_views(), cell.summary()
print(count_signatures() - before, cell.summary().fallbacks > 0)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["0", "True"]
