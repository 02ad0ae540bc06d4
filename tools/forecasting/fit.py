"""Refit the parameters of `adaptive`, starting from its parameter file, and rewrite that file.

    python -m tools.forecasting.fit [--steps 400] [--seed 1] [--out FILE]

The optimiser is an evolution strategy with antithetic sampling, on the logarithms of the
parameters. Zeros, flags and orders stay fixed. It uses only synthetic data, from seeds other than
TEST_SEED; the cost on TEST_SEED is printed but never optimised.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np
from numpy.random import Generator
from rich.progress import track

from tools.forecasting.datasets import Dataset
from tools.forecasting.suite import FIRST_FITTING_SEED, SCENES, TEST_SEED, create_datasets
from xapp.arrays import FloatArray, Records
from xapp.prediction.adaptive.forecaster import PARAMETER_FILE, AdaptiveForecaster
from xapp.prediction.kalman.motion_models import MotionModel
from xapp.prediction.parameter_file import ParameterTables, pack_parameters, read_parameter_tables

_MULTIPATH_TABLES = ("peaks", "paths", "selection", "power")
_FIRST_FITTED_COLUMN = MotionModel._fields.index("noise")
_MAX_FRACTION = 0.95
_SEED_COUNT, _DATASET_SIZE = 6, 2500
_PAIRS_PER_STEP = 64
_STEPS_PER_RESULT = 25
_PERTURBATION = 0.15
_LEARNING_RATE = 0.03
_WEIGHT_DECAY = 0.003  # towards the start, so that parameters with no effect do not drift
_MAX_COST_DIFFERENCE = 0.15


class ParameterSpace:
    """Maps vectors of log ratios to parameter tables."""

    def __init__(self, tables: ParameterTables) -> None:
        self._tables = tables
        self._keys: list[tuple[str, str, int | None]] = []
        for name, table in tables.items():
            for key, value in table.items():
                if isinstance(value, list):
                    columns = range(_FIRST_FITTED_COLUMN, len(value))
                    self._keys += [(name, key, column) for column in columns if value[column]]
                elif value:
                    self._keys.append((name, key, None))
        self.is_multipath = np.array([name in _MULTIPATH_TABLES for name, _, _ in self._keys])

    def __len__(self) -> int:
        return len(self._keys)

    def create_tables(self, log_ratios: FloatArray) -> ParameterTables:
        tables = {name: table.copy() for name, table in self._tables.items()}
        tables["motion_models"] = {key: list(row) for key, row in tables["motion_models"].items()}
        for (name, key, column), ratio in zip(self._keys, np.exp(log_ratios).tolist(), strict=True):
            if column is not None:
                tables[name][key][column] *= ratio
            else:
                limit = _MAX_FRACTION if key.endswith("_fraction") else np.inf
                tables[name][key] = min(tables[name][key] * ratio, limit)
        return tables


def compute_cost(dataset: Dataset, parameters: Records) -> float:
    """Return a sum of the logs of RSRP loss and pointing error, and a score of the 95% interval."""
    forecasts = dataset.run_forecaster(AdaptiveForecaster(parameters))
    error_deg, sigma_deg = dataset.compute_pointing_errors(forecasts)
    loss_db = dataset.compute_loss_db(forecasts.aoa_deg)
    excess = np.log(error_deg / (1.96 * sigma_deg) + 1e-2)
    pinball_loss = np.mean(np.maximum(0.95 * excess, -0.05 * excess))
    if dataset.channel is None:
        tail_deg = np.sort(error_deg)[int(0.88 * len(error_deg)) : int(0.99 * len(error_deg))]
        accuracy = 0.6 * np.log(tail_deg.mean()) + 0.2 * np.log(loss_db + 1e-3)
    else:
        accuracy = 0.8 * np.log(loss_db + 0.1) + 0.4 * np.log(error_deg + 0.02).mean()
    return float(accuracy + 2 * pinball_loss)


def _estimate_gradient(
    rng: Generator, space: ParameterSpace, log_ratios: FloatArray, datasets: Sequence[Dataset]
) -> FloatArray:
    gradient = np.zeros(len(space))
    for index in rng.integers(len(datasets), size=_PAIRS_PER_STEP):
        dataset, direction = datasets[index], rng.choice([-1.0, 1.0], len(space))
        # Perturbing one group at a time keeps the other's effect out of the estimate.
        is_multipath_step = dataset.channel is not None and rng.random() < 0.7
        direction[space.is_multipath != is_multipath_step] = 0
        above, below = (
            compute_cost(dataset, pack_parameters(space.create_tables(log_ratios + offset)))
            for offset in (_PERTURBATION * direction, -_PERTURBATION * direction)
        )
        gradient += direction * np.clip(above - below, -_MAX_COST_DIFFERENCE, _MAX_COST_DIFFERENCE)
    return gradient


def fit_parameters(
    rng: Generator, tables: ParameterTables, datasets: Sequence[Dataset], step_count: int
) -> Iterator[ParameterTables]:
    """Yield the mean of the last quarter of the iterates so far, at intervals and at the end."""
    space = ParameterSpace(tables)
    log_ratios, mean_square, iterates = np.zeros(len(space)), np.zeros(len(space)), []
    for step in track(range(step_count), "Fitting"):
        gradient = _estimate_gradient(rng, space, log_ratios, datasets)
        mean_square += (gradient**2 - mean_square) * max(1 / (step + 1), 0.02)
        learning_rate = _LEARNING_RATE * (1 - 0.8 * step / step_count)
        log_ratios = (1 - _WEIGHT_DECAY) * log_ratios
        log_ratios -= learning_rate * gradient / np.sqrt(mean_square + 1e-12)
        iterates.append(log_ratios)
        if (step_count - 1 - step) % _STEPS_PER_RESULT == 0:
            yield space.create_tables(np.mean(iterates[3 * step // 4 :], axis=0))


def replace_values(text: str, tables: ParameterTables) -> str:
    """Return the text of a parameter file with new values, to three digits, and its comments."""

    def format_value(value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(format_value, value))}]"
        return str(value).lower() if isinstance(value, bool) else f"{float(f'{value:.3g}'):g}"

    values = (value for table in tables.values() for value in table.values())
    assignment = re.compile(r"^(\w+ = )(\[.*\]|\S+)", re.MULTILINE)
    return assignment.sub(lambda match: match[1] + format_value(next(values)), text)


def _create_fitting_datasets(first_seed: int) -> list[Dataset]:
    """Repetition doubles the weight of the usual horizons, and again for pedestrians."""
    datasets = []
    for seed in range(first_seed, first_seed + _SEED_COUNT):
        for name, dataset in create_datasets(SCENES, seed, _DATASET_SIZE).items():
            is_usual = dataset.horizon_s < 0.3 or dataset.channel is not None
            datasets += [dataset] * (1 + is_usual) * (1 + ("pedestrian" in name and is_usual))
    return datasets


@click.command(help=__doc__)
@click.option("--steps", "step_count", type=click.IntRange(1), default=400)
@click.option("--seed", type=click.IntRange(FIRST_FITTING_SEED), default=FIRST_FITTING_SEED)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=PARAMETER_FILE)
def main(step_count: int, seed: int, out: Path) -> None:
    text, start = PARAMETER_FILE.read_text("utf-8"), read_parameter_tables(PARAMETER_FILE)
    datasets = _create_fitting_datasets(seed)
    for fitted in fit_parameters(np.random.default_rng(seed), start, datasets, step_count):
        out.write_text(replace_values(text, fitted), "utf-8")
    test_datasets = create_datasets(SCENES, TEST_SEED, _DATASET_SIZE).values()
    for label, tables in ("Before", start), ("After", fitted):
        costs = [compute_cost(dataset, pack_parameters(tables)) for dataset in test_datasets]
        click.echo(f"{label}: mean cost {np.mean(costs):.4f} on the test data")


if __name__ == "__main__":
    main()
