"""Fit the O-RU tracker's parameters to simulated scenes, by coordinate search on RSRP loss.

    python -m tools.tune_ru_tracker [ROUND_COUNT]

It prints values for TRACKER_DEFAULTS. No reported result uses the scenes' seeds, from 1000.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from e2sim.cell import Cell
from e2sim.ru.beam_power import MAX_RSRP_LOSS_DB, BeamPowerMeter
from e2sim.ru.music import ESTIMATE
from e2sim.ru.path_tracker import TRACKER_DEFAULTS
from e2sim.ru.steering import Steering
from e2sim.ru.track import AIM
from e2sim.scene.channel_model import Paths
from e2sim.scene.scenario import Scenario, load_scenario
from xapp.arrays import FloatArray, IntArray, Records

_FIRST_SEED = 1000
_SOUNDING_COUNT = 200
_SAMPLES_PER_PERIOD = 3
_LOSS_OFFSET_DB = 0.05  # keeps scenes with almost no loss from dominating the geometric mean
_HOLD_PENALTY_PER_DB = 0.2
_MAX_GAINS = {"min_weight": 0.9, "correlation_gain": 0.9}
_RICH: dict[str, object] = {"channel.scatter": 8, "channel.reflections": 6, "channel.decay_db": 0}
_SCENES: list[tuple[str, int, Mapping[str, object]]] = [
    *((name, period_ms, {}) for name in ("demo", "blockage") for period_ms in (40, 160, 320)),
    *(("site", period_ms, {"seconds": 130}) for period_ms in (80, 160, 320, 640)),
    ("city", 160, {"interferers": []}),
    ("highway", 80, {"channel.snr_db": -5}),
    ("street", 320, {}),
    ("smooth", 10, {"users.speed_kmh": 1, "channel.scatter": 2}),
    *(("smooth", ms, _RICH | {"users.speed_kmh": 4}) for ms in (10, 20)),
    ("smooth", 10, _RICH | {"users.speed_kmh": 1}),
    *(("smooth", period_ms, _RICH) for period_ms in (40, 160)),
    *(("smooth", ms, _RICH | {"channel.scatter": 2, "array.antennas": 16}) for ms in (20, 160)),
    ("smooth", 320, {"users.speed_kmh": 15, "array.antennas": 16}),
]


class _Sounding(NamedTuple):
    time_s: float
    ue_indices: IntArray
    new_indices: list[int]
    estimates: Records


class _Sample(NamedTuple):
    """The soundings since the previous sample, and then an instant at which beams are scored."""

    soundings: list[_Sounding]
    time_s: FloatArray
    ue_indices: IntArray


@dataclass(frozen=True, slots=True)
class _Run:
    scenario: Scenario
    ue_count: int
    samples: list[_Sample]
    paths: Paths
    best_power: FloatArray
    hold_loss_db: float


def _split_soundings(records: Records, attach: IntArray) -> Iterator[_Sounding]:
    """Convert SOUNDING_RESULT records, and store their `attach` by UE index."""
    for time_s in np.unique(records["time_s"]).tolist():
        rows = records[records["time_s"] == time_s]
        ue_indices, estimates = rows["ue"] - 1, np.zeros(len(rows), ESTIMATE)
        estimates["paths"] = rows["path_count"]
        for name in "aoa_deg", "elevation_deg", "snr_db":
            estimates[name] = rows[name]
        new_indices = ue_indices[attach[ue_indices] != rows["attach"]].tolist()
        attach[ue_indices] = rows["attach"]
        yield _Sounding(time_s, ue_indices, new_indices, estimates)


def _concatenate_paths(batches: list[Paths]) -> Paths:
    path_count = max(batch.gain.shape[1] for batch in batches)

    def concatenate_field(name: str) -> Records:
        arrays = [getattr(batch, name) for batch in batches]
        if arrays[0].ndim == 2:
            arrays = [np.pad(a, ((0, 0), (0, path_count - a.shape[1]))) for a in arrays]
        return np.concatenate(arrays)

    names = [name for name in Paths.__dataclass_fields__ if getattr(batches[0], name) is not None]
    return Paths(*map(concatenate_field, names))


def _compute_mean_loss_db(best_power: FloatArray, power: FloatArray) -> float:
    loss_db = 10 * np.log10((best_power + 1e-30) / (power + 1e-30))
    return float(loss_db.clip(0, MAX_RSRP_LOSS_DB).mean())


def record_run(scenario: Scenario) -> _Run:
    """Run a cell with no xApp, and keep what a tracker's score depends on."""
    cell, rng = Cell(scenario, links=False), np.random.default_rng(scenario.seed)
    channel, period_ms = cell.scene.channel, scenario.sounding.period_ms
    attach, samples, paths, held = np.full(len(channel.labels), -1), [], [], []
    slots = np.arange(_SOUNDING_COUNT * period_ms)
    slots = slots[slots % 10 > 0]  # soundings are at multiples of 10
    for slot in np.unique(rng.choice(slots, _SAMPLES_PER_PERIOD * _SOUNDING_COUNT)).tolist():
        soundings = list(_split_soundings(cell.advance(slot / 1000).records, attach))
        ue_indices = np.flatnonzero(channel.present & (attach == channel.attach))
        batch = cell.scene.compute_slots(ue_indices, slot, 1)
        samples.append(_Sample(soundings, batch.time_s, ue_indices))
        paths.append(batch.paths[0])
        held.append(cell.radio_units["hold"].compute_aims(batch)[0])
    all_paths = _concatenate_paths(paths)
    meter = BeamPowerMeter(scenario.array.geometry, scenario.channel.bandwidth_hz)
    best = np.zeros(len(all_paths.gain), AIM)
    best["aoa_deg"], best["elevation_deg"] = meter.find_best_beams(all_paths)
    best_power = meter.compute_power(all_paths, best)
    hold_power = meter.compute_power(all_paths, np.concatenate(held))
    hold_loss_db = _compute_mean_loss_db(best_power, hold_power)
    return _Run(scenario, len(attach), samples, all_paths, best_power, hold_loss_db)


def compute_tracker_loss_db(run: _Run, parameters: Mapping[str, float]) -> float:
    steering = Steering(run.scenario, run.ue_count, use_tracker=True)
    steering.parameters["tracker"] = tuple(parameters.values())
    aims, start = np.zeros(len(run.best_power), AIM), 0
    for sample in run.samples:
        for time_s, ue_indices, new_indices, estimates in sample.soundings:
            for ue_index in new_indices:
                steering.remove_ue(ue_index)
            steering.update_tracks(ue_indices, estimates, time_s, 0.0)
        end = start + len(sample.ue_indices)
        aims[start:end], start = steering.compute_aims(sample.ue_indices, sample.time_s)[0], end
    meter = BeamPowerMeter(run.scenario.array.geometry, run.scenario.channel.bandwidth_hz)
    return _compute_mean_loss_db(run.best_power, meter.compute_power(run.paths, aims))


def compute_cost(runs: list[_Run], parameters: Mapping[str, float]) -> float:
    """The mean log loss, plus a penalty for each scene in which hold-last loses less."""
    loss_db = np.array([compute_tracker_loss_db(run, parameters) for run in runs])
    excess_db = np.maximum(loss_db - [run.hold_loss_db for run in runs], 0)
    return float(np.log(loss_db + _LOSS_OFFSET_DB).mean() + _HOLD_PENALTY_PER_DB * excess_db.sum())


def fit_parameters(runs: list[_Run], round_count: int) -> dict[str, float]:
    """Scale each parameter up or down while the cost falls, with a smaller step each round."""
    parameters = dict(TRACKER_DEFAULTS)
    cost = compute_cost(runs, parameters)
    for round_index in range(round_count):
        step = 2 ** (1 / (1 + round_index))
        for name in TRACKER_DEFAULTS:
            for factor in step, 1 / step:
                initial_cost = cost
                while (value := float(f"{parameters[name] * factor:.2g}")) < _MAX_GAINS.get(
                    name, 1e4
                ):
                    trial_cost = compute_cost(runs, parameters | {name: value})
                    if trial_cost > cost - 5e-4:
                        break
                    parameters[name], cost = value, trial_cost
                if cost < initial_cost:
                    break
        print(f"round {round_index + 1}: cost {cost:.4f}, {parameters}", flush=True)
    return parameters


def create_runs() -> list[_Run]:
    return [
        record_run(load_scenario(name, {**changes, "seed": seed, "sounding.period_ms": period_ms}))
        for seed, (name, period_ms, changes) in enumerate(_SCENES, _FIRST_SEED)
    ]


def main() -> None:
    runs = create_runs()
    parameters = fit_parameters(runs, int(sys.argv[1]) if len(sys.argv) > 1 else 3)
    for (name, period_ms, changes), run in zip(_SCENES, runs, strict=True):
        loss_db = compute_tracker_loss_db(run, parameters)
        print(f"{name} {period_ms} ms {changes}: {loss_db:.3f} dB, hold {run.hold_loss_db:.3f} dB")


if __name__ == "__main__":
    main()
