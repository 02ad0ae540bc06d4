"""The CSV files of an evaluation, and the record of its setups."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.metadata import version

import polars as pl

from e2sim.analysis.evaluate.estimates import METRICS, MeanEstimate
from e2sim.analysis.evaluate.plan import Case, EvaluationPlan
from e2sim.analysis.evaluate.results import LAYER_TITLES, PlanResults
from e2sim.analysis.evaluate.runs import CDF_LOSSES_DB
from xapp.tables.write import encode_csv

_SIGNIFICANT_DIGITS = 6
_KEY_COLUMNS = ("scene", "parameter", "value", "method")
_CELL_ONLY_METRICS = ("p95_deg", "fallback_rate", "rsrp_loss_p95_db")
_PERIOD_METRICS = ("rsrp_loss_db", "rsrp_loss_p95_db", "sounding_period_ms", "gain_loss_db")
_UE_METRICS = [metric for metric in METRICS if metric not in _CELL_ONLY_METRICS]

type _CsvRow = tuple[object, ...]


def _get_row_key(case: Case, method: str) -> _CsvRow:
    return case.scene, case.parameter or None, case.value or None, method


def _round_value(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _list_interval_columns(metrics: Iterable[str]) -> list[str]:
    return [name for metric in metrics for name in (metric, f"{metric}_ci95")]


def _flatten_estimates(
    scores: Mapping[str, MeanEstimate], metrics: Iterable[str]
) -> Iterator[float | None]:
    return (_round_value(value) for metric in metrics for value in scores[metric])


def _encode_rows(columns: Iterable[str], rows: Iterable[_CsvRow]) -> bytes:
    table = pl.DataFrame(list(rows), list(columns), orient="row", infer_schema_length=None)
    return encode_csv(table, header=True)


def _encode_case_scores(
    cases: Iterable[Case], results: PlanResults, metrics: Collection[str], omitted_method: str = ""
) -> bytes:
    rows = []
    for case in cases:
        case_results = results[case]
        for method, scores in case_results.scores.items():
            if method == omitted_method:
                continue
            rival, difference_db = case_results.ranking.get(method, (None, (None, None)))
            key = *_get_row_key(case, method), len(case_results.samples[method])
            comparison = rival, *map(_round_value, difference_db)
            rows.append((*key, *_flatten_estimates(scores, metrics), *comparison))
    comparison_columns = "rival", *_list_interval_columns(["rsrp_loss_difference_db"])
    columns = *_KEY_COLUMNS, "seeds", *_list_interval_columns(metrics), *comparison_columns
    return _encode_rows(columns, rows)


def _encode_results(plan: EvaluationPlan, results: PlanResults) -> bytes:
    return _encode_case_scores(plan.cases, results, METRICS)


def _encode_periods(plan: EvaluationPlan, results: PlanResults) -> bytes:
    return _encode_case_scores(plan.period_cases, results, _PERIOD_METRICS, "best_beam")


def _encode_cdfs(plan: EvaluationPlan, results: PlanResults) -> bytes:
    rows = (
        (scene, method, _round_value(loss_db), _round_value(share))
        for scene, case in plan.scenes.items()
        for method, shares in results[case].loss_cdfs.items()
        for loss_db, share in zip(CDF_LOSSES_DB.tolist(), shares.tolist(), strict=False)
    )
    return _encode_rows(["scene", "method", "rsrp_loss_db", "share"], rows)


def _encode_runs(plan: EvaluationPlan, results: PlanResults) -> bytes:
    rows = (
        (*_get_row_key(case, method), seed, *map(_round_value, sample.values()))
        for case in plan.cases
        for method, seeds in results[case].samples.items()
        for seed, sample in seeds.items()
    )
    return _encode_rows([*_KEY_COLUMNS, "seed", *METRICS], rows)


def _encode_ues(plan: EvaluationPlan, results: PlanResults) -> bytes:
    rows = (
        (scene, label, method, *_flatten_estimates(scores, _UE_METRICS))
        for scene, case in plan.scenes.items()
        for label, methods in results[case].ue_scores.items()
        for method, scores in methods.items()
    )
    return _encode_rows(["scene", "ue", "method", *_list_interval_columns(_UE_METRICS)], rows)


def _encode_timings(plan: EvaluationPlan, results: PlanResults) -> bytes:
    rows = (
        (*_get_row_key(case, method), *(round(time_us, 3) for time_us in layers.values()))
        for case in plan.cases
        for method, layers in results[case].layer_us.items()
        if layers
    )
    return _encode_rows([*_KEY_COLUMNS, *(f"{layer}_us" for layer in LAYER_TITLES)], rows)


def _encode_setups(plan: EvaluationPlan, results: PlanResults) -> bytes:
    cases = [
        {
            "scene": case.scene,
            "parameter": case.parameter or None,
            "value": case.value or None,
            "scenario": case.setup.scenario.model_dump(mode="json"),
            "settings": case.setup.settings.model_dump(mode="json", exclude={"method"}),
        }
        for case in plan.cases
    ]
    record = {"version": 1, "beam_xapp": version("beam-xapp"), "cases": cases}
    return json.dumps(record, indent=1).encode() + b"\n"


TABLE_ENCODERS = {
    "results.csv": _encode_results,
    "periods.csv": _encode_periods,
    "cdf.csv": _encode_cdfs,
    "runs.csv": _encode_runs,
    "ues.csv": _encode_ues,
    "timings.csv": _encode_timings,
    "setups.json": _encode_setups,
}
"""The encoder of each file, by name."""
