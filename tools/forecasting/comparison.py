"""Print the comparison tables of docs/forecasting.md, from data that the fitter does not use.

    python -m tools.forecasting.comparison [DIRECTORY ...]

With no argument it compares the methods on the synthetic test data. Each DIRECTORY holds recorded
routes, as text files whose lines begin `time_s x y z`, and gives a row against the fitted IMM.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from tools.forecasting.datasets import Dataset
from tools.forecasting.reference_imm import forecast_with_fitted_imm
from tools.forecasting.routes import read_routes
from tools.forecasting.suite import SHORT_INTERVAL_SCENES, TEST_SEED, create_datasets
from xapp.arrays import FloatArray
from xapp.prediction.names import METHODS
from xapp.prediction.registry import create_forecaster

_METHOD_SCENES = (
    "car/40ms",
    "pedestrian/100ms",
    "highway/fading_40ms",
    "car/blockage_40ms",
    "car/walls_640ms",
    "pedestrian/scatter_10ms",
)


def print_row(label: str, cells: Iterable[str]) -> None:
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def print_method_table() -> None:
    datasets = create_datasets(_METHOD_SCENES, TEST_SEED, 20_000).values()
    print_row("RSRP loss in dB", _METHOD_SCENES)
    for method in METHODS:
        forecasts = [dataset.run_forecaster(create_forecaster(method)) for dataset in datasets]
        pairs = list(zip(datasets, forecasts, strict=True))
        print_row(f"`{method}`", (f"{d.compute_loss_db(f.aoa_deg):.3g}" for d, f in pairs))
        if method == "adaptive":
            print_row("Its coverage", (f"{d.compute_coverage(f):.0%}" for d, f in pairs))


def compare_with_references(dataset: Dataset) -> tuple[float, float, float, float]:
    """Return `adaptive`'s p95 over hold's and the fitted IMM's, its loss ratio and its coverage."""
    forecasts = dataset.run_forecaster(create_forecaster("adaptive"))
    hold_deg = dataset.run_forecaster(create_forecaster("hold")).aoa_deg
    imm_deg, p95_deg = forecast_with_fitted_imm(dataset), dataset.compute_p95_deg(forecasts.aoa_deg)
    return (
        p95_deg / dataset.compute_p95_deg(hold_deg),
        p95_deg / dataset.compute_p95_deg(imm_deg),
        dataset.compute_loss_db(forecasts.aoa_deg) / dataset.compute_loss_db(imm_deg),
        dataset.compute_coverage(forecasts),
    )


def print_route_row(label: str, routes: Sequence[FloatArray]) -> None:
    rng = np.random.default_rng(TEST_SEED)
    datasets = (scene.create_dataset(rng, routes, 5000) for scene in SHORT_INTERVAL_SCENES.values())
    *ratios, coverage = np.transpose([compare_with_references(dataset) for dataset in datasets])
    cells = [f"{gmean(ratio):.2f} ({ratio.max():.2f})" for ratio in ratios]
    print_row(label, [*cells, f"{coverage.min():.0%} to {coverage.max():.0%}"])


def main(directories: Sequence[Path]) -> None:
    if not directories:
        print_method_table()
        return
    print_row("Routes", ["p95 / hold's", "p95 / fitted IMM's", "Loss / fitted IMM's", "Coverage"])
    for directory in directories:
        print_route_row(directory.name, read_routes(directory))


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
