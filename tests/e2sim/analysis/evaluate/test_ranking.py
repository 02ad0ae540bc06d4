import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from e2sim.analysis.evaluate.estimates import estimate_weighted_mean
from e2sim.analysis.evaluate.ranking import rank_methods


def create_results(losses_db, slot_counts):
    """Results by seed, from losses of shape (seeds, UEs)."""
    return {
        seed: SimpleNamespace(
            score=SimpleNamespace(rsrp_loss_db=np.average(row, weights=slot_counts)),
            ue_scores={
                str(ue): SimpleNamespace(rsrp_loss_db=loss_db, slots=slot_counts[ue])
                for ue, loss_db in enumerate(row)
            },
        )
        for seed, row in enumerate(losses_db)
    }


@pytest.mark.parametrize(("unit", "averaged_axis"), [("seeds", 1), ("UEs", 0)])
def test_differences_equal_a_paired_t_test(rng, unit, averaged_axis):
    channel_db = rng.uniform(0, 10, (6, 9))  # unpaired intervals would overlap
    offsets_db = {"worst": 2, "second": 0.3, "best": 0.1, "oracle": 0, "best_beam": -1}
    losses_db = {
        method: channel_db + offset_db + rng.normal(0, 0.05, channel_db.shape)
        for method, offset_db in offsets_db.items()
    }
    results = {method: create_results(values, [5] * 9) for method, values in losses_db.items()}
    ranking = rank_methods(results, unit)
    rivals = [(method, comparison.rival) for method, comparison in ranking.items()]
    assert rivals == [("best", "second"), ("second", "best"), ("worst", "best")]
    samples = (losses_db[method].mean(averaged_axis) for method in ("best", "second"))
    mean, ci95 = ranking["best"].difference_db
    expected = stats.ttest_rel(*samples).confidence_interval(0.95)
    assert (mean - ci95, mean + ci95) == pytest.approx(tuple(expected))
    assert ranking["best"].is_significant


def test_the_difference_over_ues_is_the_difference_of_the_cell_means():
    results = {"a": create_results([[1, 4]], [300, 100]), "b": create_results([[2, 2]], [300, 100])}
    comparison = rank_methods(results, "UEs")["a"]
    assert comparison.difference_db.mean == pytest.approx(1.75 - 2)
    assert not comparison.is_significant
    assert math.isnan(rank_methods(results, "seeds")["a"].difference_db.ci95)


def test_the_weighted_interval_covers_the_mean_95_times_in_100(rng):
    estimates = [
        estimate_weighted_mean(rng.normal(size=60).tolist(), rng.integers(1, 100, 60).tolist())
        for _ in range(1000)
    ]
    # 1000 trials give a standard error of 0.007.
    assert np.mean([abs(mean) < ci95 for mean, ci95 in estimates]) == pytest.approx(0.95, abs=0.025)
