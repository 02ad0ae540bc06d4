"""The synthetic datasets, and their split: fitting and testing use different seeds."""

import functools
import zlib
from collections.abc import Iterable

import numpy as np

from tools.forecasting.datasets import Dataset, SinglePathScene
from tools.forecasting.multipath import MultipathScene
from tools.forecasting.routes import ROUTE_GENERATORS, Sampling

TEST_SEED = 0
FIRST_FITTING_SEED = 1
"""The fitter uses this seed and higher ones."""

SHORT_INTERVAL_SCENES = {
    "10ms": SinglePathScene(Sampling(0.01, 0.06), 0.1, has_snr=True),
    "40ms": SinglePathScene(Sampling(0.04, 0.08), 0.05),
    "50ms": SinglePathScene(Sampling(0.05, 0.15, is_irregular=True), 0.5),
    "100ms": SinglePathScene(Sampling(0.1, 0.2), 0.2),
    "160ms": SinglePathScene(Sampling(0.16, 0.21, is_irregular=True), 0.03, has_snr=True),
    "200ms": SinglePathScene(Sampling(0.2, 0.2), 0.2),
}
_LONG_HORIZON_SCENES = {
    "40ms_far": SinglePathScene(Sampling(0.04, 1.5), 0.05),
    "640ms": SinglePathScene(Sampling(0.64, 0.64, is_irregular=True), 0.02, has_snr=True),
    "2560ms": SinglePathScene(Sampling(2.56, 1.5), 0.05),
}
_MILD_OR_RICH = (0.2, 0.8)
_create_wall_scene = functools.partial(
    MultipathScene, antenna_count=32, scatter=(0.1, 0.3, 0.8), is_specular=True, has_blockage=True
)

_ROUTE_SCENES = {
    f"{route}/{name}": scene
    for route in ROUTE_GENERATORS
    for name, scene in (SHORT_INTERVAL_SCENES | _LONG_HORIZON_SCENES).items()
}

SCENES: dict[str, SinglePathScene | MultipathScene] = {
    **_ROUTE_SCENES,
    "car/wrong_snr": SinglePathScene(Sampling(0.1, 0.3), 0.3, has_snr=True, snr_error_db=25),
    "highway/wrong_snr": SinglePathScene(Sampling(0.04, 0.1), 0.1, has_snr=True, snr_error_db=25),
    "car/whole_degrees": SinglePathScene(Sampling(0.04, 0.1), 0.03, step_deg=1.0),
    "highway/beam_steps": SinglePathScene(Sampling(0.1, 0.3), 0.05, has_snr=True, step_deg=3.0),
    "pedestrian/beam_steps": SinglePathScene(Sampling(0.04, 0.1), 0.01, has_snr=True, step_deg=1.9),
    "highway/fading_10ms": MultipathScene(Sampling(0.01, 0.06), 16, _MILD_OR_RICH),
    "highway/fading_40ms": MultipathScene(Sampling(0.04, 0.09), 16, _MILD_OR_RICH),
    "car/fading_40ms": MultipathScene(Sampling(0.04, 0.07), 64, _MILD_OR_RICH),
    "car/fading_160ms": MultipathScene(Sampling(0.16, 0.21), 16, _MILD_OR_RICH),
    "car/fading_640ms": MultipathScene(Sampling(0.64, 0.37), 32, _MILD_OR_RICH),
    "car/blockage_10ms": MultipathScene(Sampling(0.01, 0.06), 32, _MILD_OR_RICH, has_blockage=True),
    "car/blockage_40ms": MultipathScene(Sampling(0.04, 0.09), 16, _MILD_OR_RICH, has_blockage=True),
    "car/blockage_160ms": MultipathScene(
        Sampling(0.16, 0.21), 16, _MILD_OR_RICH, has_blockage=True
    ),
    "car/walls_80ms": _create_wall_scene(Sampling(0.08, 0.32)),
    "car/walls_320ms": _create_wall_scene(Sampling(0.32, 0.21)),
    "car/walls_640ms": _create_wall_scene(Sampling(0.64, 0.5, is_irregular=True)),
    "car/walls_1280ms": _create_wall_scene(Sampling(1.28, 0.69)),
    "car/scatter_40ms": MultipathScene(Sampling(0.04, 0.07), 32, (2, 8), 6),
    "pedestrian/scatter_5ms": MultipathScene(Sampling(0.005, 0.005), 32, (0.8, 8), 6),
    "pedestrian/scatter_2ms": MultipathScene(Sampling(0.002, 0.007), 16, (0.8, 2, 8), 4),
    "pedestrian/scatter_10ms": MultipathScene(Sampling(0.01, 0.055), 64, (0.8, 8), 6),
    "pedestrian/scatter_40ms": MultipathScene(Sampling(0.04, 0.025), 16, (0.8, 2), 3),
}
"""Each name begins with a key of ROUTE_GENERATORS."""


def create_datasets(names: Iterable[str], seed: int, size: int) -> dict[str, Dataset]:
    """Create these scenes' datasets, with about `size` soundings each."""
    datasets = {}
    for name in names:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        route = ROUTE_GENERATORS[name.partition("/")[0]](rng)
        datasets[name] = SCENES[name].create_dataset(rng, [route], size)
    return datasets
