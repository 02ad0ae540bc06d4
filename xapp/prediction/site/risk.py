"""The loss that a forecast can expect, from how much the outcomes of similar states differ."""

import math

from xapp.arrays import FloatArray, IntArray, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.site.change import is_ue_suspended
from xapp.prediction.site.correction import is_ready
from xapp.prediction.site.features import ANGLE, FEATURE_UNITS, MAX_LAG_S, compute_beam_width_deg
from xapp.prediction.site.fusion import LOSS_WIDTHS, compute_skill
from xapp.prediction.site.memory import Memory, compute_dispersion, find_mode, find_neighbours

_MIN_SKILL, _FULL_SKILL = 0.12, 0.25  # chance gains must not move the schedule
_HALF_SHARE_DISTANCE2 = 6.0  # at this distance the tracker's estimate counts as much
_DISPERSION_SCALE = 0.6  # neighbours also differ in speed, which the tracker's state accounts for


@jit_no_alloc
def refine_losses(
    cells: Records,
    ues: Records,
    memory: Memory,
    ue_indices: IntArray,
    lags_s: FloatArray,
    losses: FloatArray,
) -> None:
    """Move each UE's `losses` at `lags_s` towards its neighbours' dispersion, if they are near."""
    cell = cells[0]
    trust = min((compute_skill(cell.scores) - _MIN_SKILL) / (_FULL_SKILL - _MIN_SKILL), 1.0)
    if not (trust > 0.0 and cell.is_trusted and is_ready(cell, memory)):
        return
    for row in range(len(ue_indices)):
        ue, neighbours = ues[ue_indices[row]], cell.neighbours
        if ue.smoothed.sounding_count == 0 or is_ue_suspended(cell.detector, ue):
            continue
        find_neighbours(neighbours, memory, ue.features)
        share = trust / (1.0 + neighbours.distance2 / _HALF_SHARE_DISTANCE2)
        width_deg = compute_beam_width_deg(ue.features[ANGLE] * FEATURE_UNITS[ANGLE])
        for lag in range(len(lags_s)):
            mode_deg = find_mode(neighbours, memory, lags_s[lag], width_deg)
            if lags_s[lag] <= MAX_LAG_S and not math.isnan(mode_deg):
                dispersion = compute_dispersion(neighbours, mode_deg, LOSS_WIDTHS * width_deg)
                losses[row, lag] += share * (_DISPERSION_SCALE * dispersion - losses[row, lag])
