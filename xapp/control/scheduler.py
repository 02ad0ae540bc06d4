"""The sounding schedule: a cell's budget, spent where the expected loss is highest.

A UE is next sounded at the first lag τ at which τ · loss(τ) reaches a price. For losses that grow
as a power of τ, one price for all UEs gives the least total loss for the number of soundings.
"""

import math

import numpy as np

from xapp.arrays import FloatArray, IntArray, Records
from xapp.control.budget import LEDGER, charge_soundings, get_jump_rate_hz, select_intervals
from xapp.control.ue_table import is_finite
from xapp.e2.service_model import ControlTiming
from xapp.jit import jit_no_alloc
from xapp.prediction.forecaster import Forecaster
from xapp.prediction.site.features import compute_beam_width_deg
from xapp.prediction.site.fusion import LOSS_WIDTHS
from xapp.prediction.site.tracks import SiteTracks

_INTERVAL_RATIOS = np.geomspace(0.25, 2.5, 10)  # the candidate intervals, in units of the budget
_MAX_INTERVAL_S = 4.0
_MAX_TIMEOUT_SHARE = 0.8  # of `ue_timeout_s`, so that no requested interval ends a track


class SoundingScheduler:
    """Schedules the UEs of one tracker. `ues` is its table of UE records."""

    def __init__(self, forecaster: Forecaster, site: SiteTracks | None, timeout_s: float) -> None:
        self._forecaster = forecaster
        self._site = site
        self._max_interval_s = min(_MAX_INTERVAL_S, _MAX_TIMEOUT_SHARE * timeout_s)
        self._ledger = np.zeros(1, LEDGER)

    def count_soundings(
        self,
        ues: Records,
        measurements: Records,
        forecasts: Records,
        budget_s: float,
        ue_count: int,
    ) -> None:
        """Account for a report, while `ues` still holds the forecasts from before it."""
        charge_soundings(self._ledger, ues, measurements, forecasts, budget_s, ue_count)

    def schedule_soundings(
        self,
        ues: Records,
        ue_indices: IntArray,
        trajectories: Records,
        timing: ControlTiming,
        budget_s: float,
        ue_count: int,
    ) -> None:
        """Set `next_sounding_s` in each UE's TRAJECTORY, and refit it to the time until then.

        `timing` is that of a fixed period. Each UE's horizon and life move with its interval.
        """
        delay_s = timing.horizon_s - timing.span_s / 2
        candidates_s = np.minimum(budget_s * _INTERVAL_RATIOS, self._max_interval_s)
        basis_s, intervals_s = trajectories["basis_s"], np.empty(len(ue_indices))
        losses = self._estimate_losses(ue_indices, basis_s, candidates_s + max(delay_s, 0.0))
        select_intervals(
            self._ledger, ues, ue_indices, losses, candidates_s, budget_s, ue_count, intervals_s
        )
        horizons_s = np.maximum(delay_s + intervals_s / 2, 0.0)
        forecasts = self._forecaster.forecast_angles(ue_indices, basis_s + horizons_s, intervals_s)
        if self._site:
            self._site.correct_forecasts(
                ue_indices, forecasts, horizons_s, intervals_s, is_learning=True
            )
        grace_s = timing.life_s - timing.span_s
        _set_trajectories(ues, ue_indices, trajectories, forecasts.records, horizons_s, grace_s)

    def _estimate_losses(
        self, ue_indices: IntArray, basis_s: FloatArray, lags_s: FloatArray
    ) -> FloatArray:
        """Return the expected loss, of shape (UEs, lags). A beam that misses every path has 1."""
        times_s = (basis_s[:, None] + lags_s).ravel()
        forecasts = self._forecaster.forecast_angles(ue_indices.repeat(len(lags_s)), times_s)
        losses = np.empty((len(ue_indices), len(lags_s)))
        jump_rate_hz = get_jump_rate_hz(self._ledger)
        _fill_losses(losses, forecasts.records, forecasts.has_elevation, lags_s, jump_rate_hz)
        if self._site:
            self._site.refine_losses(ue_indices, lags_s, losses)
        return losses


@jit_no_alloc
def _fill_losses(
    losses: FloatArray,
    forecasts: Records,
    has_elevation: bool,
    lags_s: FloatArray,
    jump_rate_hz: float,
) -> None:
    """Add the loss of each FORECAST's standard deviation to the risk of an unforeseen jump."""
    for row in range(len(losses)):
        for lag in range(len(lags_s)):
            forecast = forecasts[row * len(lags_s) + lag]
            error2 = (forecast.sigma_deg / compute_beam_width_deg(forecast.aoa_deg)) ** 2
            if has_elevation:
                width_deg = compute_beam_width_deg(forecast.elevation_deg)
                error2 += (forecast.elevation_sigma_deg / width_deg) ** 2
            loss = error2 / (error2 + LOSS_WIDTHS**2) if error2 < math.inf else 1.0
            losses[row, lag] = loss + jump_rate_hz * lags_s[lag]


@jit_no_alloc
def _set_trajectories(
    ues: Records,
    ue_indices: IntArray,
    trajectories: Records,
    forecasts: Records,
    horizons_s: FloatArray,
    grace_s: float,
) -> None:
    for row in range(len(ue_indices)):
        ue, trajectory = ues[ue_indices[row]], trajectories[row]
        trajectory.next_sounding_s, trajectory.life_s = ue.interval_s, ue.interval_s + grace_s
        if is_finite(forecasts[row]):  # a user's class may fail at this horizon alone
            trajectory.horizon_s, ue.forecast_s = horizons_s[row], ue.time_s + horizons_s[row]
            trajectory.forecast = forecasts[row]
            ue.forecast = forecasts[row]
