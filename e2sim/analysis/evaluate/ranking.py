"""Paired comparisons of RSRP loss: each method against its strongest rival."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from e2sim.analysis.evaluate.estimates import MeanEstimate, estimate_mean, estimate_weighted_mean
from e2sim.analysis.evaluate.runs import MethodResult

BOUNDS = ("oracle", "best_beam")
"""The arms that use the true channel. They are not ranked."""

type PairingUnit = Literal["seeds", "UEs"]
type _ResultsBySeed = Mapping[int, MethodResult]


class PairedDifference(NamedTuple):
    rival: str
    """The other ranked method with the lowest mean RSRP loss."""
    difference_db: MeanEstimate
    """The method's RSRP loss minus the rival's. A negative value is an advantage."""

    @property
    def is_significant(self) -> bool:
        """Whether the confidence interval excludes zero."""
        return abs(self.difference_db.mean) > self.difference_db.ci95


def rank_methods(
    results: Mapping[str, _ResultsBySeed], unit: PairingUnit
) -> dict[str, PairedDifference]:
    """The ranked methods in order of increasing RSRP loss. Empty if no slot was scored."""
    loss_db = {
        method: estimate_mean(result.score.rsrp_loss_db for result in by_seed.values()).mean
        for method, by_seed in results.items()
        if method not in BOUNDS
    }
    order = sorted(
        (name for name in loss_db if not math.isnan(loss_db[name])), key=loss_db.__getitem__
    )
    estimate_difference = _pair_seeds if unit == "seeds" else _pair_ues
    rivals = {method: order[1] if method == order[0] else order[0] for method in order}
    return {
        method: PairedDifference(rival, estimate_difference(results[method], results[rival]))
        for method, rival in rivals.items()
    }


def _pair_seeds(results: _ResultsBySeed, rival_results: _ResultsBySeed) -> MeanEstimate:
    pairs = (
        (results[seed].score.rsrp_loss_db, rival_results[seed].score.rsrp_loss_db)
        for seed in results
    )
    return estimate_mean(own - rival for own, rival in pairs if not (own is None or rival is None))


def _pair_ues(results: _ResultsBySeed, rival_results: _ResultsBySeed) -> MeanEstimate:
    """One sample for each UE: its mean difference over the seeds, weighted by its slot count."""
    slot_counts: defaultdict[str, int] = defaultdict(int)
    sums_db: defaultdict[str, float] = defaultdict(float)
    for seed, result in results.items():
        for label, score in result.ue_scores.items():
            rival_db = rival_results[seed].ue_scores[label].rsrp_loss_db
            if score.rsrp_loss_db is not None and rival_db is not None:
                slot_counts[label] += score.slots
                sums_db[label] += score.slots * (score.rsrp_loss_db - rival_db)
    differences_db = [sums_db[label] / count for label, count in slot_counts.items()]
    return estimate_weighted_mean(differences_db, list(slot_counts.values()))
