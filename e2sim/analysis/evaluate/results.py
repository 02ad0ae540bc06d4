"""The run results of a plan, aggregated by case and method."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from e2sim.analysis.evaluate.estimates import METRICS, MeanEstimate, estimate_mean
from e2sim.analysis.evaluate.methods import NON_PREDICTIVE, assign_styles
from e2sim.analysis.evaluate.plan import Case, EvaluationPlan
from e2sim.analysis.evaluate.ranking import PairedDifference, PairingUnit, rank_methods
from e2sim.analysis.evaluate.runs import MethodResult, RunResult, RunSpec
from e2sim.scoring.metrics import Score
from xapp.arrays import FloatArray

type MetricSample = dict[str, float | None]
"""Each metric of one method in one run."""

type ScoreTable = dict[str, dict[str, MeanEstimate]]
"""By method, and then by metric."""

LAYER_TITLES = {
    "music": "O-RU MUSIC",
    "fallback": "Fallback MUSIC",
    "steering": "O-RU tracking",
    "e2": "E2 agent",
    "xapp": "xApp",
    "scene": "Scene",
    "link": "Link scoring",
}


@dataclass(frozen=True, slots=True)
class CaseResults:
    samples: dict[str, dict[int, MetricSample]]
    """By method and seed."""
    scores: ScoreTable
    ue_scores: dict[str, ScoreTable]
    """By UE label. Empty in a sweep."""
    layer_us: dict[str, dict[str, float]]
    """By xApp method and layer, the wall time for one sounding of one UE."""
    fault_counts: Counter[str]
    """By imported method, summed over the seeds."""
    ranking: dict[str, PairedDifference]
    """The best method first."""
    loss_cdfs: dict[str, FloatArray]
    """By method, the mean of the seeds' `MethodResult.loss_cdf`."""


type PlanResults = dict[Case, CaseResults]


def aggregate_results(
    plan: EvaluationPlan, run_results: Mapping[RunSpec, RunResult]
) -> PlanResults:
    return {
        case: _aggregate_case(
            case,
            {run: run_results[run] for run in case.list_runs(plan.seed_count)},
            plan.pairing_unit,
        )
        for case in plan.all_cases
    }


def _aggregate_case(
    case: Case, run_results: Mapping[RunSpec, RunResult], pairing_unit: PairingUnit
) -> CaseResults:
    by_method: dict[str, dict[int, MethodResult]] = defaultdict(dict)
    fault_counts = Counter[str]()
    for run, run_result in run_results.items():
        if run.method and run_result.fault_count:
            fault_counts[run.method] += run_result.fault_count
        for method, result in run_result.methods.items():
            by_method[method][run.seed] = result
    samples: dict[str, dict[int, MetricSample]] = {name: {} for name in assign_styles(by_method)}
    ue_samples: dict[str, dict[str, list[MetricSample]]] = defaultdict(lambda: defaultdict(list))
    for method in samples:
        for seed, result in by_method[method].items():
            reference = by_method[NON_PREDICTIVE][seed]
            samples[method][seed] = _build_sample(result.score, reference.score)
            for label, score in () if case.parameter else result.ue_scores.items():
                ue_sample = _build_sample(score, reference.ue_scores[label])
                ue_samples[label][method].append(ue_sample)
    layer_us = {
        method: _average_layer_times(
            [result for run, result in run_results.items() if run.method == method]
        )
        for method in samples
        if method in case.methods
    }
    return CaseResults(
        samples,
        _estimate_scores({method: list(seeds.values()) for method, seeds in samples.items()}),
        {label: _estimate_scores(methods) for label, methods in ue_samples.items()},
        layer_us,
        fault_counts,
        rank_methods({method: by_method[method] for method in samples}, pairing_unit),
        {method: _average_cdfs(by_method[method].values()) for method in samples},
    )


def _build_sample(score: Score, reference: Score) -> MetricSample:
    """The SNR gain is a difference within one seed, so the variance between channels cancels."""
    snr_db, reference_db = score.snr_db, reference.snr_db
    snr_gain_db = None if snr_db is None or reference_db is None else snr_db - reference_db
    return {
        name: snr_gain_db if name == "snr_gain_db" else getattr(score, name) for name in METRICS
    }


def _estimate_scores(samples: Mapping[str, list[MetricSample]]) -> ScoreTable:
    return {
        method: {metric: estimate_mean(sample[metric] for sample in runs) for metric in METRICS}
        for method, runs in samples.items()
    }


def _average_cdfs(results: Iterable[MethodResult]) -> FloatArray:
    cdfs = [result.loss_cdf for result in results if result.score.slots]
    return np.mean(cdfs, axis=0) if cdfs else np.empty(0)


def _average_layer_times(results: list[RunResult]) -> dict[str, float]:
    sounding_count = sum(result.sounding_count for result in results)
    return {
        layer: 1e6 * sum(result.layer_s[layer] for result in results) / sounding_count
        for layer in (LAYER_TITLES if sounding_count else ())
    }
