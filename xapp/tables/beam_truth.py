"""The figures of 3GPP's temporal beam prediction, against true beam powers."""

import numpy as np

from xapp.arrays import BoolArray, FloatArray, IntArray
from xapp.errors import InputError
from xapp.radio.beam_grid import MAX_BEAMS, NO_BEAM, BeamGrid, BeamPowers
from xapp.radio.forecasts import Forecasts
from xapp.tables.forecasts import RANK_COUNT, rank_forecast_beams
from xapp.tables.reports import Reports
from xapp.tables.truth import Figures, compute_period_s, find_truth_neighbours

_MARGIN_DB = 1.0
_MAX_JITTER_STEPS = 0.1
_PERCENTILES = 50, 80, 90, 95, 99


class BeamScorer:
    """Scores the ranked beams by the RSRP that each has in the truth.

    A beam that the truth does not list is a miss, with the power of the weakest listed beam.
    """

    def __init__(self, reports: Reports, truth: Reports, horizon_ms: float, grid: BeamGrid) -> None:
        if (powers := truth.beam_powers) is None:
            raise ValueError("truth.beam_powers is None")
        neighbours = find_truth_neighbours(reports, truth, horizon_ms)
        is_near = np.minimum(neighbours.fraction, 1 - neighbours.fraction) <= _MAX_JITTER_STEPS
        true_period_s = compute_period_s(truth)
        if not is_near.any():
            raise InputError(
                f"the truth has beam powers every {1000 * true_period_s:.4g} ms, but none "
                f"{horizon_ms:g} ms after a report; choose a horizon that matches"
            )
        self._reports, self._grid, self._powers = reports, grid, powers
        self._rows, self._true_rows = neighbours.forecast[is_near], neighbours.nearest[is_near]
        self._keys = _list_soundings(powers) * MAX_BEAMS + powers.beam_index
        self._best_dbm, self._weakest_dbm = (
            extreme.reduceat(powers.rsrp_dbm, powers.offsets[:-1])[self._true_rows, None]
            for extreme in (np.maximum, np.minimum)
        )
        self._overhead: Figures = {}
        if reports.beam_powers is not None:
            time_share = float(np.fmin(true_period_s / compute_period_s(reports), 1))
            beam_share = _estimate_measured_share(grid, reports.beam_powers)
            self._overhead = {"overhead_saved": 1 - time_share * beam_share}
        self.summary = (
            f"Scored {len(self._rows):,} of {len(reports.time_s):,} forecasts, "
            f"{horizon_ms:g} ms ahead."
        )

    def compute_figures(self, forecasts: Forecasts) -> Figures:
        ranking = rank_forecast_beams(self._grid, self._reports, forecasts)
        return self._score_ranking(ranking[self._rows]) | self._overhead

    def compute_baselines(self) -> dict[str, Figures]:
        """Score holding the last reported beams, and sweeping the grid at every true instant."""
        baselines = {}
        if (powers := self._reports.beam_powers) is not None:
            ranking = _rank_by_power(powers)[self._rows]
            baselines["sample_and_hold"] = self._score_ranking(ranking) | self._overhead
        figures = self._score_ranking(_rank_by_power(self._powers)[self._true_rows])
        return baselines | {"exhaustive_sweep": figures | dict.fromkeys(self._overhead, 0.0)}

    def _score_ranking(self, ranking: IntArray) -> Figures:
        is_valid = ranking[:, 0] != NO_BEAM
        figures: Figures = {"count": int(is_valid.sum())}
        if not is_valid.any():
            return figures
        loss_db, is_listed = (values[is_valid] for values in self._look_up_losses(ranking))
        for suffix, margin_db in ("", 0.0), ("_1db", _MARGIN_DB):
            is_hit = is_listed & (loss_db <= margin_db + 1e-9)
            figures[f"top1{suffix}"] = is_hit[:, 0].mean()
            figures[f"top{RANK_COUNT}{suffix}"] = is_hit.any(axis=1).mean()
        if np.diff(self._powers.offsets).max() > 1:  # the best beam alone bounds no loss
            figures["loss_db"] = loss_db[:, 0].mean()
            for percentile in _PERCENTILES:
                figures[f"p{percentile}_db"] = np.percentile(loss_db[:, 0], percentile)
        if np.diff(self._powers.offsets).min() < len(self._grid):
            figures["unlisted"] = 1 - is_listed[:, 0].mean()
        return figures

    def _look_up_losses(self, ranking: IntArray) -> tuple[FloatArray, BoolArray]:
        keys = self._true_rows[:, None] * MAX_BEAMS + ranking
        index = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        is_listed = (self._keys[index] == keys) & (ranking != NO_BEAM)
        rsrp_dbm = np.where(is_listed, self._powers.rsrp_dbm[index], self._weakest_dbm)
        return self._best_dbm - rsrp_dbm, is_listed


def _list_soundings(powers: BeamPowers) -> IntArray:
    """Return the sounding of each beam."""
    return np.repeat(np.arange(len(powers.offsets) - 1), np.diff(powers.offsets))


def _rank_by_power(powers: BeamPowers) -> IntArray:
    """Return the strongest beams of each sounding, padded with NO_BEAM."""
    beam_index = powers.beam_index[np.lexsort((-powers.rsrp_dbm, _list_soundings(powers)))]
    index = powers.offsets[:-1, None] + np.arange(RANK_COUNT)
    return np.where(index < powers.offsets[1:, None], beam_index.take(index, mode="clip"), NO_BEAM)


def _estimate_measured_share(grid: BeamGrid, powers: BeamPowers) -> float:
    """Return the share of the grid that a sounding measures, of which a report may list fewer."""
    reported = np.unique(powers.beam_index)
    if np.median(np.diff(powers.offsets)) == len(reported):  # the reports list a fixed subset
        return len(reported) / len(grid)
    positions = grid.records["position"]
    strides = np.maximum(np.gcd.reduce(positions[reported] - positions[reported[0]]), 1)
    return float(((positions - positions[reported[0]]) % strides == 0).all(axis=1).mean())
