"""Training: from a batch of logged soundings to a new memory and regression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xapp.arrays import Records
from xapp.prediction.site.memory import EXAMPLE, MAX_EXAMPLES, Memory, build_memory
from xapp.prediction.site.outcomes import fill_examples
from xapp.prediction.site.regression import Regression, fit_regression


class Predictors(NamedTuple):
    """The result of training. It is never modified, so threads can share it."""

    memory: Memory
    regression: Regression


@dataclass(frozen=True, slots=True)
class TrainingJob:
    """It shares no mutable state with its model, so any thread may run it."""

    previous: Predictors
    log: Records
    """LOG_ENTRY records in order of arrival. Those with `is_example` set become examples."""
    svr_horizon_s: float | None
    """The horizon at which to refit the SVR, or None to keep it."""

    def run(self) -> Predictors:
        if self.svr_horizon_s is None and not self.log["is_example"].any():
            return self.previous
        order = np.argsort(self.log["track_number"], kind="stable")
        positions = np.empty_like(order)
        positions[order] = np.arange(len(order))
        rows = positions[self.log["is_example"]][-MAX_EXAMPLES:]
        old = self.previous.memory.examples
        old = old[max(len(old) + len(rows) - MAX_EXAMPLES, 0) :]
        examples = np.empty(len(old) + len(rows), EXAMPLE)
        examples[: len(old)].view(np.uint8)[:] = old.view(np.uint8)  # faster than field by field
        fill_examples(examples[len(old) :], self.log.take(order), rows)
        if self.svr_horizon_s is None:
            return Predictors(build_memory(examples), self.previous.regression)
        return Predictors(build_memory(examples), fit_regression(examples, self.svr_horizon_s))
