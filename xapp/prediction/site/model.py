"""One cell's site model: its state, and the schedule of its training."""

import logging
import math
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from xapp.arrays import Record, Records
from xapp.prediction.site.correction import update_rows
from xapp.prediction.site.features import MAX_LAG_S
from xapp.prediction.site.memory import EXAMPLE, build_memory
from xapp.prediction.site.outcomes import LOG_ENTRY
from xapp.prediction.site.regression import create_empty_regression
from xapp.prediction.site.state import CELL_STATE, LEARNED_FIELDS
from xapp.prediction.site.training import Predictors, TrainingJob
from xapp.radio.forecasts import Forecasts
from xapp.radio.measurements import Measurements

_BATCH_GROWTH = 1 / 16  # a batch has this many log entries for each earlier example
_BATCH_SIZES = 64, 2048
_REFIT_GROWTH = 1 / 4  # likewise for the examples between two fits of the SVR
_REFIT_COUNTS = 256, 32768
_MIN_SVR_TRACK_COUNT = 10
_MAX_LOG_LENGTH = 16384
_MAX_IMMATURE_COUNT = 4096  # above this, fewer tracks are logged
_MATURITY_S = MAX_LAG_S + 0.437  # the age at which an entry's outcomes are taken as complete
_ACTIVATION_DELAY_S = 0.487

_logger = logging.getLogger(__name__)


class SiteStatus(NamedTuple):
    """How far a site model has learned."""

    tracks: int
    """The passes of users that it has seen."""
    examples: int
    support_vectors: int
    weight: float
    """Its mean share of recent forecasts, from 0 to 1."""
    size_bytes: int


class SiteModel:
    """What followed for one cell's earlier users in each state. It holds no UE identifier.

    With an `executor`, training runs there. Its result takes effect a fixed time later on the
    soundings' clock, as it does without one, so the two agree unless the executor is late.
    """

    def __init__(self, *, use_svr: bool = True, executor: Executor | None = None) -> None:
        self.use_svr = use_svr
        self.executor = executor
        self.predictors = Predictors(build_memory(np.zeros(0, EXAMPLE)), create_empty_regression())
        self.state = np.zeros(1, CELL_STATE)
        self.state["track_stride"] = 1
        self.training_count = 0
        self._log_length = 0  # a copy of that field of `state`, which is slow to read
        self._log = np.zeros(0, LOG_ENTRY)
        self._due_log_length = _BATCH_SIZES[0]
        self._new_example_count = 0  # since the last fit of the SVR
        self._fitted_example_count = 0
        self._stride_changed_s = -math.inf
        self._training: Future[Predictors] | None = None
        self._training_started_s = 0.0

    def restore(self, predictors: Predictors, state: Record) -> None:
        """Continue from another model's predictors, and a record with its LEARNED_FIELDS."""
        self.predictors, self._training = predictors, None
        for name in LEARNED_FIELDS:
            self.state[name] = state[name]
        if predictors.regression.lag_s:
            self._fitted_example_count = len(predictors.memory.examples)

    def get_status(self) -> SiteStatus:
        memory, regression = self.predictors
        arrays = *memory, *regression[1:], self.state, self._log
        return SiteStatus(
            int(self.state["track_count"][0]),
            len(memory.examples),
            int(regression.coefficients_deg.any(axis=0).sum()),
            float(self.state["weight"][0]),
            sum(array.nbytes for array in arrays),
        )

    def update_batch(
        self,
        ues: Records,
        measurements: Measurements,
        forecasts: Forecasts,
        horizon_s: float,
        span_s: float,
    ) -> None:
        """Run `update_rows` on one report, and start or finish training when that is due."""
        if not (row_count := len(measurements.records)):
            return
        if self._log_length + row_count > len(self._log):
            self._reserve_log(self._log_length + row_count)
        memory, regression = self.predictors
        _, self._log_length = update_rows(
            self.state, ues, self._log, memory[:], regression[:],
            measurements.records, forecasts.records,
            float(horizon_s), float(span_s), forecasts.has_elevation, _MAX_LOG_LENGTH + 1,
        )  # fmt: skip
        if self._training is not None:
            elapsed_s = measurements.time_s[-1] - self._training_started_s
            if abs(elapsed_s) > _ACTIVATION_DELAY_S and self._training.done():
                self._activate_predictors(self._training)
        elif self._log_length >= self._due_log_length:
            self._training_started_s = measurements.time_s[-1]
            job = self._create_training_job(_MATURITY_S)
            if self.executor is None:
                self._training = Future()
                self._training.set_result(job.run())
            else:
                self._training = self.executor.submit(job.run)

    def update_table(
        self, ues: Records, measurements: Measurements, forecasts: Forecasts, horizon_s: float
    ) -> None:
        """Run `update_rows` on rows in order of time, and train between rows."""
        start = 0
        while start < len(measurements):
            self._reserve_log(self._due_log_length)
            memory, regression = self.predictors
            row_count, self._log_length = update_rows(
                self.state, ues, self._log, memory[:], regression[:],
                measurements.records[start:], forecasts.records[start:],
                float(horizon_s), 0.0, forecasts.has_elevation, self._due_log_length,
            )  # fmt: skip
            start += row_count
            if self._log_length >= self._due_log_length:
                self.predictors = self._create_training_job(_MATURITY_S).run()

    def finish_training(self) -> None:
        """Learn from all logged soundings now, as if every track had ended."""
        if self._training is not None:
            self._activate_predictors(self._training)
        if self._log_length:
            self.predictors = self._create_training_job(0.0).run()
            self.training_count += 1

    def _activate_predictors(self, training: Future[Predictors]) -> None:
        self._training = None
        try:
            self.predictors = training.result()
            self.training_count += 1
        except Exception:  # the previous predictors stay valid, and control must continue
            _logger.exception("training of the site model failed")

    def _reserve_log(self, length: int) -> None:
        if len(self._log) < min(length, _MAX_LOG_LENGTH):
            log = np.zeros(min(2 * length, _MAX_LOG_LENGTH), LOG_ENTRY)
            log[: len(self._log)].view(np.uint8)[:] = self._log.view(np.uint8)
            self._log = log

    def _create_training_job(self, maturity_s: float) -> TrainingJob:
        """Pass the log to a job, and keep only the entries that are younger than `maturity_s`."""
        log = self._log[: self._log_length]
        now_s = log["time_s"][-1]
        is_mature = np.abs(now_s - log["time_s"]) >= maturity_s
        self._adapt_track_stride(len(log) - int(is_mature.sum()), now_s)
        # The limit leaves room for a batch, however many entries share one time.
        self._log = log.take(np.flatnonzero(~is_mature)[-3 * _MAX_IMMATURE_COUNT :])
        self.state["log_length"] = self._log_length = len(self._log)
        log["is_example"] &= is_mature
        self._new_example_count += int(log["is_example"].sum())
        batch_size = _clip_count(_BATCH_GROWTH * len(self.predictors.memory.examples), _BATCH_SIZES)
        self._due_log_length = len(self._log) + batch_size
        return TrainingJob(self.predictors, log, self._schedule_refit())

    def _adapt_track_stride(self, immature_count: int, now_s: float) -> None:
        """Keep the log short in a busy cell. A change takes _MATURITY_S to show in the count."""
        if abs(now_s - self._stride_changed_s) > _MATURITY_S:
            stride = self.state["track_stride"]
            if immature_count > _MAX_IMMATURE_COUNT:
                stride[0], self._stride_changed_s = min(4 * stride[0], 1 << 16), now_s
            elif immature_count < _MAX_IMMATURE_COUNT / 4 and stride[0] > 1:
                stride[0], self._stride_changed_s = stride[0] // 2, now_s

    def _schedule_refit(self) -> float | None:
        """Return the horizon for a fit of the SVR, if one is due.

        The SVR waits for several users, and until the neighbours have a nonzero trust. A small
        table then never imports scikit-learn.
        """
        due_count = _clip_count(_REFIT_GROWTH * self._fitted_example_count, _REFIT_COUNTS)
        cell = self.state[0]
        is_useful = cell["is_trusted"] and cell["track_count"] >= _MIN_SVR_TRACK_COUNT
        if not (self.use_svr and is_useful and self._new_example_count >= due_count):
            return None
        self._fitted_example_count += self._new_example_count
        self._new_example_count = 0
        return float(cell["horizon_s"])


def _clip_count(count: float, limits: tuple[int, int]) -> int:
    return min(max(int(count), limits[0]), limits[1])
