"""The price (Lagrange multiplier) of a sounding that keeps a cell within its budget.

The ledger holds, for each of a range of prices, the mean interval that recent decisions would have
had. The price is the one whose mean meets the budget, after the soundings that the O-RU made early
and the repayment of any debt. Intervals and credit are in units of the budget.
"""

import numpy as np

from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.site.features import compute_beam_width_deg

_PRICES = np.geomspace(1e-7, 10.0, 41)

LEDGER = np.dtype(
    [
        ("credit", np.float64),  # soundings that the budget allowed, less those that were made
        ("sounding_count", np.int64),
        ("shortfall", np.float64),  # a running mean, of the requested less the actual interval
        ("jumps", np.float64),  # decaying sums: of changes of path that were not forecast,
        ("tracked_s", np.float64),  # and of the intervals in which they were counted
        ("decision_count", np.int64),
        ("mean_intervals", np.float64, (len(_PRICES),)),
        ("intervals", np.float64, (len(_PRICES),)),  # scratch space: one UE's at each price
    ],
    align=True,
)

_MIN_UE_COUNT = 4
_MEMORY_ROUNDS = 20.0  # a round is one sounding of each UE
_REPAYMENT_ROUNDS = 6.0
_RESERVE_ROUNDS = 0.15  # the credit to aim at, so that a burst of early soundings causes no debt
_MAX_CREDIT_ROUNDS = 2.0
_MAX_LATENESS = 0.125  # a longer interval holds soundings that found no path, so adds no credit
_JUMP_WIDTHS = 3.0
_PRIOR_JUMPS, _PRIOR_TRACKED_S = 0.2, 10.0
_MIN_LOSS_RATE_HZ = 0.005  # makes every cost rise with the interval


def get_jump_rate_hz(ledgers: Records) -> float:
    ledger = ledgers[0]
    return float((ledger["jumps"] + _PRIOR_JUMPS) / (ledger["tracked_s"] + _PRIOR_TRACKED_S))


@jit_no_alloc
def _compute_gain(count: int, ue_count: int) -> float:
    return 1.0 / min(count, _MEMORY_ROUNDS * max(ue_count, _MIN_UE_COUNT))


@jit_no_alloc
def _is_jump(ue: Record, time_s: float, aoa_deg: float) -> bool:
    previous, tau_s = ue.forecast, time_s - ue.forecast_s
    expected_deg = previous.aoa_deg + tau_s * (previous.rate_dps + tau_s * previous.accel_dps2 / 2)
    limit_deg = _JUMP_WIDTHS * (compute_beam_width_deg(aoa_deg) + previous.sigma_deg)
    return bool(abs(aoa_deg - expected_deg) > limit_deg)


@jit_no_alloc
def charge_soundings(
    ledgers: Records,
    ues: Records,
    measurements: Records,
    forecasts: Records,
    budget_s: float,
    ue_count: int,
) -> None:
    """Charge each MEASUREMENT of a scheduled UE, and credit the interval that it ends."""
    ledger = ledgers[0]
    for row in range(len(measurements)):
        time_s, ue = measurements[row].time_s, ues[measurements[row].ue_index]
        if ue.interval_s > 0.0:
            elapsed_s = min(time_s - ue.charged_s, ue.interval_s + _MAX_LATENESS * budget_s)
            max_credit = _MAX_CREDIT_ROUNDS * max(ue_count, _MIN_UE_COUNT)
            ledger.credit = min(ledger.credit + elapsed_s / budget_s - 1.0, max_credit)
            ledger.sounding_count += 1
            gain = _compute_gain(ledger.sounding_count, ue_count)
            ledger.shortfall += gain * ((ue.interval_s - elapsed_s) / budget_s - ledger.shortfall)
            is_jump = _is_jump(ue, time_s, forecasts[row].filtered_deg)
            ledger.jumps = (1.0 - gain) * ledger.jumps + is_jump + 1e-12
            ledger.tracked_s = (1.0 - gain) * ledger.tracked_s + elapsed_s
        ue.charged_s = time_s


@jit_no_alloc
def _find_crossings(intervals: FloatArray, costs: FloatArray, candidates_s: FloatArray) -> None:
    """Fill `intervals` with the first interval at which `costs` reaches each of _PRICES."""
    lag = 0
    for index in range(len(_PRICES)):
        while lag < len(costs) and costs[lag] < _PRICES[index]:
            lag += 1
        if lag == 0 or lag == len(costs):
            intervals[index] = candidates_s[min(lag, len(costs) - 1)]
        else:
            fraction = (_PRICES[index] - costs[lag - 1]) / (costs[lag] - costs[lag - 1])
            step_s = candidates_s[lag] - candidates_s[lag - 1]
            intervals[index] = candidates_s[lag - 1] + fraction * step_s


@jit_no_alloc
def _apply_price(ledger: Record, ue_count: int) -> float:
    """Return `ledger.intervals` at the price that meets the budget."""
    debt_rounds = _RESERVE_ROUNDS - ledger.credit / max(ue_count, _MIN_UE_COUNT)
    target, means = 1.0 + ledger.shortfall + debt_rounds / _REPAYMENT_ROUNDS, ledger.mean_intervals
    index = 1
    while index < len(_PRICES) - 1 and means[index] < target:
        index += 1
    fraction = (target - means[index - 1]) / max(means[index] - means[index - 1], 1e-9)
    step = ledger.intervals[index] - ledger.intervals[index - 1]
    interval: float = ledger.intervals[index - 1] + min(max(fraction, 0.0), 1.0) * step
    return interval


@jit_no_alloc
def select_intervals(
    ledgers: Records,
    ues: Records,
    ue_indices: IntArray,
    losses: FloatArray,
    candidates_s: FloatArray,
    budget_s: float,
    ue_count: int,
    intervals_s: FloatArray,
) -> None:
    """Set each UE's `interval_s` from its `losses` at the candidates, which it overwrites."""
    ledger = ledgers[0]
    for row in range(len(ue_indices)):
        for lag in range(len(candidates_s)):
            losses[row, lag] += _MIN_LOSS_RATE_HZ * candidates_s[lag]
            losses[row, lag] *= candidates_s[lag]
        _find_crossings(ledger.intervals, losses[row], candidates_s)
        ledger.decision_count += 1
        gain = _compute_gain(ledger.decision_count, ue_count)
        for index in range(len(_PRICES)):
            ledger.intervals[index] /= budget_s
            ledger.mean_intervals[index] += gain * (
                ledger.intervals[index] - ledger.mean_intervals[index]
            )
        intervals_s[row] = budget_s * _apply_price(ledger, ue_count)
        ues[ue_indices[row]].interval_s = intervals_s[row]
