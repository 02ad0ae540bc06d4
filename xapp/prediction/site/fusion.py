"""Fusion of the tracker, the neighbours and the SVR, by their out-of-sample errors.

Forecasts are scored against the UE's sounding at their horizon. Scores are kept for each context,
because the site model gains more for an uncertain track, and less in an unfamiliar state.
"""

import math

import numpy as np

from xapp.arrays import Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.paper.fusion import compute_line_weight

TRACKER, NEIGHBOURS, SVR, SITE, FUSED = range(5)
"""The experts. SITE blends NEIGHBOURS with SVR, and FUSED blends SITE with TRACKER."""

JUMP, FAMILIAR, DISPERSED, UNCERTAIN = 1, 2, 4, 8
"""The bits of a context."""
CONTEXT_COUNT = 16

SCORE = np.dtype(
    [
        ("loss", "<f8", (FUSED,)),  # exponentially weighted sums, for each expert but FUSED
        ("gain", "<f8"),  # likewise, of TRACKER's loss less FUSED's
        ("gain2", "<f8"),  # and of its square
    ]
)

EXPERTS = np.dtype(
    [
        ("due_s", np.float64),
        ("is_pending", np.bool_),  # whether it waits to be scored
        ("context", np.uint8),
        ("horizon_s", np.float32),
        ("width_deg", np.float32),
        ("parabolas", np.float32, (FUSED + 1, 3)),  # angle, rate and acceleration at `due_s`
    ],
    align=True,
)
"""The forecasts of all experts for one UE and time."""

LOSS_WIDTHS = 0.7
"""The pointing error, in beam widths, at which the loss is one half."""

_FULL_LOSS_DB = 12.0  # a path this far below the strongest counts as missed
_PRIOR_LOSS = 5.0
_FORGETTING = 0.995
_MIN_T_STATISTIC = 1.0
_FULL_T_STATISTIC = 1.75
_MAX_T_STATISTIC = 4.0  # bounds the evidence that a change of the site must cancel
_OVERRIDE_RATIO = 1.5  # of two losses, above which the better expert takes all the weight
_POOLING = 0.3  # the weight of the context that differs only in UNCERTAIN
_UNCERTAIN_WIDTHS = 0.3
_DISPERSED_LOSS = 0.4
_FAMILIAR_DISTANCE2 = 2.0


@jit_no_alloc
def select_context(
    disagreement_widths: float, distance2: float, dispersion: float, sigma_widths: float
) -> int:
    return (
        JUMP * (disagreement_widths > 1.0)
        + FAMILIAR * (distance2 < _FAMILIAR_DISTANCE2)
        + DISPERSED * (dispersion > _DISPERSED_LOSS)
        + UNCERTAIN * (sigma_widths > _UNCERTAIN_WIDTHS)
    )


@jit_no_alloc
def compute_trust(scores: Records, context: int) -> float:
    """Return 0 until FUSED has beaten TRACKER by more than chance, rising to 1 with the margin."""
    own, pooled = scores[context], scores[context ^ UNCERTAIN]
    gain: float = own.gain + _POOLING * pooled.gain
    if gain <= 0.0:
        return 0.0
    t_statistic = gain / math.sqrt(own.gain2 + _POOLING**2 * pooled.gain2 + 1e-20)
    trust = (t_statistic - _MIN_T_STATISTIC) / (_FULL_T_STATISTIC - _MIN_T_STATISTIC)
    if trust <= 0.0:
        return 0.0
    return 1.0 if context & JUMP else min(trust, 1.0)  # part of a jump points at neither path


@jit_no_alloc
def has_trust(scores: Records) -> bool:
    context = 0
    while context < CONTEXT_COUNT and compute_trust(scores, context) == 0.0:
        context += 1
    return context < CONTEXT_COUNT


@jit_no_alloc
def compute_skill(scores: Records) -> float:
    """Return the share of the tracker's recent loss that the trusted contexts have removed."""
    gain, loss = 0.0, _PRIOR_LOSS
    for context in range(CONTEXT_COUNT):
        gain += compute_trust(scores, context) * scores[context].gain
        loss += scores[context].loss[TRACKER]
    return gain / loss


@jit_no_alloc
def _compute_share(scores: Records, context: int, first: int, second: int) -> float:
    """Return the share of `first` in a blend with `second`: eq. 21 and 22, with the override."""
    own, pooled = scores[context].loss, scores[context ^ UNCERTAIN].loss
    first_loss = own[first] + _POOLING * pooled[first]
    second_loss = own[second] + _POOLING * pooled[second]
    if max(first_loss, second_loss) > _OVERRIDE_RATIO * min(first_loss, second_loss):
        return 1.0 if first_loss < second_loss else 0.0
    return compute_line_weight(first_loss, second_loss, math.nan, 0.0)


@jit_no_alloc
def has_svr_share(scores: Records, context: int) -> bool:
    return _compute_share(scores, context, NEIGHBOURS, SVR) < 1.0


@jit_no_alloc
def _blend_parabolas(
    experts: Record, target: int, first: int, second: int, first_share: float
) -> None:
    parabolas = experts.parabolas
    for order in range(3):
        difference = parabolas[first, order] - parabolas[second, order]
        parabolas[target, order] = parabolas[second, order] + first_share * difference


@jit_no_alloc
def fuse_experts(experts: Record, scores: Records) -> float:
    """Fill SITE and FUSED, and return SITE's share of FUSED.

    Outcomes that are more than a beam width apart are never averaged.
    """
    parabolas, context = experts.parabolas, experts.context
    is_apart = abs(parabolas[SVR, 0] - parabolas[NEIGHBOURS, 0]) > experts.width_deg
    share = 1.0 if is_apart else _compute_share(scores, context, NEIGHBOURS, SVR)
    _blend_parabolas(experts, SITE, NEIGHBOURS, SVR, share)
    share = 1.0 if context & JUMP else 1.0 - _compute_share(scores, context, TRACKER, SITE)
    _blend_parabolas(experts, FUSED, SITE, TRACKER, share)
    return share


@jit_no_alloc
def _compute_loss(experts: Record, expert: int, measurement: Record) -> float:
    """Return the loss of a beam at an expert's angle, from 0 on the strongest path to 1 on none.

    Near a path it is the squared error, as in eq. 21.
    """
    parabola, tau_s = experts.parabolas[expert], measurement.time_s - experts.due_s
    aoa_deg = parabola[0] + tau_s * (parabola[1] + 0.5 * tau_s * parabola[2])
    loss = 1.0
    for path in range(measurement.path_count):
        error2 = (aoa_deg - measurement.aoa_deg[path]) ** 2
        path_loss = error2 / (error2 + (LOSS_WIDTHS * experts.width_deg) ** 2)
        if path > 0:
            deficit = (measurement.snr_db[0] - measurement.snr_db[path]) / _FULL_LOSS_DB
            path_loss += 1.0 if math.isnan(deficit) else max(deficit, 0.0)
        loss = min(loss, path_loss)
    return loss


@jit_no_alloc
def score_experts(experts: Record, scores: Records, measurement: Record) -> float:
    """Add the losses of EXPERTS, against a later MEASUREMENT, to their context's SCORE.

    Returns the gain over the tracker, weighted by the trust that the context had.
    """
    score, trust = scores[experts.context], compute_trust(scores, experts.context)
    tracker_loss = _compute_loss(experts, TRACKER, measurement)
    gain = tracker_loss - _compute_loss(experts, FUSED, measurement)
    if gain > 0.0 and experts.context & JUMP:  # a late sounding may follow a jump that came late
        gain *= experts.horizon_s / (
            experts.horizon_s + max(measurement.time_s - experts.due_s, 1e-9)
        )
    # An outcome that every expert missed has no information on their ranking.
    relevance = 1.0 - min(tracker_loss, _compute_loss(experts, SITE, measurement))
    for expert in range(FUSED):
        loss = relevance * _compute_loss(experts, expert, measurement)
        score.loss[expert] = _FORGETTING * score.loss[expert] + loss
    score.gain2 = _FORGETTING * score.gain2 + gain * gain
    score.gain = _FORGETTING * score.gain + gain
    limit = _MAX_T_STATISTIC * math.sqrt(score.gain2)
    score.gain = min(max(score.gain, -limit), limit)
    return trust * gain
