"""Print the ablation table of docs/forecasting.md: `python -m tools.forecasting.ablation`.

Each component is removed by a change of the parameters or of the input, so the product needs no
switch for it. A figure is the RSRP loss without the component over the loss with it.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import gmean

from tools.forecasting.comparison import print_row
from tools.forecasting.datasets import Dataset
from tools.forecasting.suite import SCENES, TEST_SEED, create_datasets
from xapp.prediction.adaptive.forecaster import PARAMETER_FILE, AdaptiveForecaster
from xapp.prediction.imm import IMM_PARAMETER_FILE
from xapp.prediction.parameter_file import ParameterTables, pack_parameters, read_parameter_tables

PARAMETERS = read_parameter_tables(PARAMETER_FILE)


@dataclass(frozen=True, slots=True)
class Ablation:
    """The removal of one component."""

    scene: str
    """A scene in which the component is needed."""
    modify_parameters: Callable[[ParameterTables], object] = lambda tables: None
    input_field: tuple[str, float] | None = None
    """A field of the measurements, and the value that replaces it."""

    def compute_loss_ratio(self, dataset: Dataset) -> float:
        tables, records = copy.deepcopy(PARAMETERS), dataset.measurements.records.copy()
        self.modify_parameters(tables)
        if self.input_field:
            records[self.input_field[0]] = self.input_field[1]
        ablated = replace(dataset, measurements=replace(dataset.measurements, records=records))
        return _compute_loss_db(ablated, tables) / _compute_loss_db(dataset, PARAMETERS)


def _compute_loss_db(dataset: Dataset, tables: ParameterTables) -> float:
    forecasts = dataset.run_forecaster(AdaptiveForecaster(pack_parameters(tables)))
    return dataset.compute_loss_db(forecasts.aoa_deg)


def _override_values(scene: str, table_name: str, **values: float) -> Ablation:
    if unknown := values.keys() - PARAMETERS[table_name].keys():
        raise KeyError(f"[{table_name}] has no parameter {unknown.pop()}")
    return Ablation(scene, lambda tables: tables[table_name].update(values))


def _remove_road_geometry(tables: ParameterTables) -> None:
    for row in tables["motion_models"].values():
        row[0] = False


def _use_imm_models(tables: ParameterTables) -> None:
    tables["motion_models"] = read_parameter_tables(IMM_PARAMETER_FILE)["motion_models"]


ABLATIONS = {
    "The weaker paths": Ablation("car/blockage_40ms", input_field=("path_count", 1)),
    "The SNR": Ablation("car/blockage_40ms", input_field=("snr_db", np.nan)),
    "The road geometry": Ablation("highway/200ms", _remove_road_geometry),
    "All motion models but `imm`'s": Ablation("car/200ms", _use_imm_models),
    "Blockage detection": _override_values("car/blockage_40ms", "power", blockage_rate_hz=1e-30),
    "Noise estimation": _override_values(
        "pedestrian/50ms", "noise", gain=0, alternation_threshold=1e30
    ),
    "The present power": _override_values(
        "pedestrian/scatter_5ms", "selection", correlation_gain=0
    ),
    "Quantisation noise": _override_values(
        "pedestrian/beam_steps", "quantisation", variance_gain=0, repeat_gain=0
    ),
    "The per-UE model prior": _override_values("highway/200ms", "bank", model_prior_floor=1e9),
}


def _format_ratios(ratios: dict[str, float], keywords: Iterable[str]) -> str:
    return f"{gmean([r for name, r in ratios.items() if any(k in name for k in keywords)]):.2f}"


def main() -> None:
    datasets = create_datasets(SCENES, TEST_SEED, 6000)
    groups = {
        "One path": [name for name, dataset in datasets.items() if dataset.channel is None],
        "Fading": ["fading"],
        "Blockage": ["blockage"],
        "Walls": ["walls"],
        "Rich scatter": ["scatter"],
    }
    print_row("Without", groups)
    for label, ablation in ABLATIONS.items():
        ratios = {name: ablation.compute_loss_ratio(dataset) for name, dataset in datasets.items()}
        print_row(label, (_format_ratios(ratios, keywords) for keywords in groups.values()))


if __name__ == "__main__":
    main()
