"""Parameter files: TOML tables of numbers, which kernels read as the fields of one record.

Each table becomes a nested record. `[motion_models]` has one `MotionModel` per key, and becomes the
field `models` of the record `bank`.
"""

import functools
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from xapp.arrays import Records
from xapp.prediction.kalman.motion_models import MOTION_LANES, MotionModel, pack_motion_models

type ParameterTables = dict[str, dict[str, Any]]


def read_parameter_tables(path: Path) -> ParameterTables:
    return tomllib.loads(path.read_text(encoding="utf-8"))


@functools.cache
def load_parameters(path: Path) -> Records:
    """Return the packed parameters of a file. Callers share the result and must not modify it."""
    return pack_parameters(read_parameter_tables(path))


def pack_parameters(tables: ParameterTables) -> Records:
    """Return an array of one record."""
    scalars = {name: table for name, table in tables.items() if name != "motion_models"}
    parameters = np.zeros(1, _create_dtype(tuple((n, tuple(t)) for n, t in scalars.items())))
    for name, table in scalars.items():
        for key, value in table.items():
            parameters[name][key] = value
    models = [MotionModel(*row) for row in tables["motion_models"].values()]
    parameters["bank"]["models"] = pack_motion_models(models)
    return parameters


@functools.cache  # numba dispatches quickly only on a dtype object that it has seen
def _create_dtype(layout: tuple[tuple[str, tuple[str, ...]], ...]) -> np.dtype[np.void]:
    fields: dict[str, list[Any]] = {
        name: [(key, np.float64) for key in sorted(keys)] for name, keys in layout
    }
    fields["bank"].insert(0, ("models", MOTION_LANES))
    return np.dtype(list(fields.items()))
