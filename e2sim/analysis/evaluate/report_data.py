"""The input of the figures and of the report page."""

import math
from collections import Counter
from dataclasses import dataclass

from e2sim.analysis.evaluate.example_run import ExampleRun
from e2sim.analysis.evaluate.jump import JumpExperiment
from e2sim.analysis.evaluate.methods import MethodStyles, assign_styles
from e2sim.analysis.evaluate.plan import EvaluationPlan
from e2sim.analysis.evaluate.results import PlanResults, ScoreTable


@dataclass(frozen=True, slots=True)
class ReportData:
    plan: EvaluationPlan
    results: PlanResults
    example: ExampleRun | None
    """`None` for an empty cell."""
    jump: JumpExperiment | None
    """`None` unless the plan reproduces the paper."""

    @property
    def has_scores(self) -> bool:
        """Whether any UE was in the main scene."""
        return not math.isnan(self.results[self.plan.main_case].scores["oracle"]["rmse_deg"].mean)

    @property
    def styles(self) -> MethodStyles:
        """The style of every method in the results."""
        return assign_styles(method for case in self.results.values() for method in case.scores)

    @property
    def fault_counts(self) -> Counter[str]:
        """The fault count of each imported method, summed over the cases."""
        return sum((case.fault_counts for case in self.results.values()), Counter())

    def get_scores(self, scene: str) -> ScoreTable:
        return self.results[self.plan.scenes[scene]].scores

    def describe_conclusion(self, scene: str) -> str:
        """The best method of `scene`, and its paired difference from the second best."""
        case_results = self.results[self.plan.scenes[scene]]
        if not case_results.ranking:
            return "No UE was in the cell, so there is nothing to score."
        best, comparison = next(iter(case_results.ranking.items()))
        mean_db, ci95_db = comparison.difference_db
        if math.isnan(ci95_db):
            uncertainty = "; one sample gives no interval"
        else:
            uncertainty = f" (±{ci95_db:.3f}, paired over {self.plan.pairing_unit})"
            uncertainty += "" if comparison.is_significant else ", which is not significant"
        return (
            f"{self.styles[best].label} has the lowest RSRP loss, "
            f"{case_results.scores[best]['rsrp_loss_db'].mean:.3f} dB. That is {-mean_db:z.3f} dB "
            f"less than {self.styles[comparison.rival].label}{uncertainty}."
        )
