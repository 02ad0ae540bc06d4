"""The identity of an experiment: digests of everything that its results depend on."""

import hashlib
import json
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from e2sim.analysis.evaluate.plan import EvaluationPlan
from e2sim.scene.scenario import FILE_KEYS
from xapp.prediction.loading import load_forecaster_class
from xapp.prediction.names import ImportSpec

type ExperimentDigests = dict[str, str]
"""A SHA-256 digest for each component. An error message names the components that differ."""


def compute_experiment_digests(plan: EvaluationPlan) -> ExperimentDigests:
    """Input files count by their content, so that a path may be spelled in any way."""
    cases = plan.cases
    scenarios = [case.setup.scenario for case in cases]
    input_paths = [getattr(scenario, key) for scenario in scenarios for key in FILE_KEYS]
    methods = sorted({method for case in cases for method in case.methods})
    source_paths = [
        _find_source_file(method) for method in methods if isinstance(method, ImportSpec)
    ]
    excluded_keys = {"seed", "description", *FILE_KEYS}
    components = {
        "beam-xapp version": version("beam-xapp"),
        "scenarios": _list_distinct(
            each.model_dump_json(exclude=excluded_keys) for each in scenarios
        ),
        "sweeps": _list_distinct(f"{case.parameter}={case.value}" for case in cases),
        "settings": _list_distinct(
            case.setup.settings.model_dump_json(exclude={"method"}) for case in cases
        ),
        "methods": _list_distinct(str(sorted(case.methods)) for case in cases),
        "seeds": [plan.seed_count, *sorted({scenario.seed for scenario in scenarios})],
        "input files": _hash_files(input_paths),
        "forecaster source": _hash_files(source_paths),
    }
    return {
        name: hashlib.sha256(json.dumps(value).encode()).hexdigest()
        for name, value in components.items()
    }


def _find_source_file(method: ImportSpec) -> str | None:
    return getattr(sys.modules.get(load_forecaster_class(method).__module__), "__file__", None)


def _list_distinct(texts: Iterable[str]) -> list[str]:
    return sorted(set(texts))


def _hash_files(paths: Iterable[Path | str | None]) -> list[str]:
    return [hash_file(Path(path)) for path in dict.fromkeys(paths) if path]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
