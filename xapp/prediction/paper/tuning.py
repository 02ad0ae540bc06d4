"""Cross-validation of the paper's open parameters, and of the default method, on a user's reports.

Reports hold no ground truth, so a forecast is scored against the later report nearest its time.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import loguniform, uniform
from sklearn.model_selection import GroupKFold, ParameterSampler

from xapp.arrays import FloatArray, IntArray
from xapp.errors import InputError
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.names import DEFAULT_METHOD
from xapp.prediction.registry import create_forecaster
from xapp.prediction.settings import PaperSettings
from xapp.radio.measurements import Measurements

FOLD_COUNT = 5
MIN_SCORED_COUNT = 50
MAX_SOUNDINGS = 50_000
"""A larger file is subsampled, in segments spread evenly over it."""
MAX_ERROR_DEG = 5.0
"""A larger error loses the beam all the same, and is often an outlier in the report."""

_SEGMENT_LENGTH = 500
_MIN_IMPROVEMENT_DEG = 1e-9
_SEARCH_SPACE = {
    "window": [2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32],
    "gamma": uniform(0, 1),
    "jump_deg": loguniform(1, 45),
    "alpha": loguniform(2, 100),
    "beta": loguniform(0.01, 10),
    "c": loguniform(1, 1e4),
    "epsilon_deg": loguniform(1e-3, 0.5),
}


@dataclass(frozen=True, slots=True)
class TuningResult:
    """The selected settings, and mean errors on data that were held out of the selection."""

    settings: PaperSettings
    """The first candidate, unless tuning beats it on the held-out folds."""
    tuned_error_deg: float
    untuned_error_deg: float
    default_method_error_deg: float
    beats_default_method: bool
    """Whether `paper` has the lower error overall, and in all folds but at most one."""


def generate_candidates(count: int) -> list[PaperSettings]:
    """Return the defaults, then `count` seeded draws from the search space, to three digits."""
    draws = ParameterSampler(_SEARCH_SPACE, count, random_state=0)
    rounded = ({name: float(f"{value:.3g}") for name, value in draw.items()} for draw in draws)
    return [PaperSettings(), *map(PaperSettings.model_validate, rounded)]


class CrossValidation:
    """Scores forecasters on folds of `measurements`, which are sorted by UE and then by time."""

    def __init__(self, measurements: Measurements, horizon_s: float, source: str) -> None:
        self._horizon_s = horizon_s
        self._measurements, ue_index = _subsample_segments(measurements)
        track_index, time_s = self._measurements.ue_index, self._measurements.time_s
        intervals_s = np.diff(time_s)[np.diff(track_index) == 0]
        self._interval_s = float(np.median(intervals_s)) if len(intervals_s) else 0.0
        target_rows = _find_target_rows(track_index, time_s, horizon_s)
        offset_s = time_s[target_rows] - time_s - horizon_s
        is_scored = target_rows > np.arange(len(target_rows))
        is_scored &= np.abs(offset_s) <= 1.5 * self._interval_s
        self._rows = np.flatnonzero(is_scored)
        if len(self._rows) < MIN_SCORED_COUNT:
            raise InputError(
                f"{source}: tuning needs {MIN_SCORED_COUNT} reports that have another of the same "
                f"UE about {horizon_s * 1000:g} ms later, and found {len(self._rows)}"
            )
        self._offset_s = offset_s[is_scored]
        self._targets = self._measurements.records[target_rows[is_scored]]
        groups = np.unique(ue_index[is_scored], return_inverse=True)[1]
        self.holds_out_ues = bool(groups.max() + 1 >= FOLD_COUNT)
        """False if there are too few UEs, so that the folds are segments of time."""
        if not self.holds_out_ues:
            groups = np.arange(len(self._rows)) * FOLD_COUNT // len(self._rows)
        self._folds = [test for _, test in GroupKFold(FOLD_COUNT).split(self._rows, groups=groups)]

    def select_settings(self, candidates: Iterable[PaperSettings]) -> TuningResult:
        """Select on all folds but one, and score on that one, for each fold in turn."""
        scores = {each: self._score_folds(create_forecaster("paper", each)) for each in candidates}
        errors_deg = np.array(list(scores.values()))  # (candidates, folds)
        totals_deg = errors_deg.sum(axis=1)
        best_by_fold = np.argmin(totals_deg[:, None] - errors_deg, axis=0)
        tuned_deg = errors_deg[best_by_fold, range(FOLD_COUNT)]
        is_improved = tuned_deg.sum() < totals_deg[0] - _MIN_IMPROVEMENT_DEG
        default_deg = self._score_folds(create_forecaster(DEFAULT_METHOD))
        gains_deg = default_deg - (tuned_deg if is_improved else errors_deg[0])
        win_count = np.sum(gains_deg > _MIN_IMPROVEMENT_DEG)
        return TuningResult(
            settings=list(scores)[np.argmin(totals_deg) if is_improved else 0],
            tuned_error_deg=float(tuned_deg.sum()),
            untuned_error_deg=float(totals_deg[0]),
            default_method_error_deg=float(default_deg.sum()),
            beats_default_method=bool(gains_deg.sum() > 0 and win_count >= FOLD_COUNT - 1),
        )

    def _score_folds(self, forecaster: Forecaster) -> FloatArray:
        """Return each fold's contribution to the mean error."""
        batch = forecaster.update_and_forecast(
            self._measurements, self._horizon_s, self._interval_s
        )
        forecasts, tau = batch.records[self._rows], self._offset_s
        squared_deg2 = np.zeros(len(tau))
        for angle, prefix in [("aoa_deg", ""), ("elevation_deg", "elevation_")][
            : 1 + batch.has_elevation
        ]:
            rate_dps = forecasts[f"{prefix}rate_dps"] + tau * forecasts[f"{prefix}accel_dps2"] / 2
            squared_deg2 += (forecasts[angle] + tau * rate_dps - self._targets[angle][:, 0]) ** 2
        errors_deg = np.minimum(np.sqrt(squared_deg2), MAX_ERROR_DEG)
        return np.array([errors_deg[fold].sum() / len(self._rows) for fold in self._folds])


def _subsample_segments(measurements: Measurements) -> tuple[Measurements, IntArray]:
    """Return about MAX_SOUNDINGS rows at most, with one track per segment, and their UE indices."""
    rows = np.arange(len(measurements))
    segment_count = -(-len(rows) // _SEGMENT_LENGTH)
    kept_count = min(segment_count, MAX_SOUNDINGS // _SEGMENT_LENGTH)
    kept_segments = np.linspace(0, segment_count - 1, kept_count).round()
    rows = rows[np.isin(rows // _SEGMENT_LENGTH, kept_segments)]
    records = measurements.records[rows]
    ue_index = records["ue_index"].copy()
    records["ue_index"][0] = 0
    records["ue_index"][1:] = np.cumsum((np.diff(ue_index) != 0) | (np.diff(rows) != 1))
    return replace(measurements, records=records, has_wlr=False), ue_index


def _find_target_rows(track_index: IntArray, time_s: FloatArray, horizon_s: float) -> IntArray:
    """Return each row's later row nearest `horizon_s` ahead. A track's last row maps to itself."""
    target_rows = np.empty(len(track_index), np.int64)
    for rows in np.split(np.arange(len(track_index)), np.flatnonzero(np.diff(track_index)) + 1):
        nearest = np.interp(time_s[rows] + horizon_s, time_s[rows], rows).round()
        target_rows[rows] = np.minimum(np.maximum(nearest, rows + 1), rows[-1])
    return target_rows
