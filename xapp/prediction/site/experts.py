"""The forecasts of the neighbours and the SVR for one UE, and their effect on the tracker's."""

import math

from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.prediction.site import fusion
from xapp.prediction.site.features import compute_beam_width_deg
from xapp.prediction.site.memory import (
    Memory,
    compute_dispersion,
    compute_mode_elevation_deg,
    compute_mode_shape,
    find_mode,
    find_neighbours,
    find_uneventful_lag_s,
)
from xapp.prediction.site.regression import Regression, evaluate_regression
from xapp.prediction.trajectory import MAX_SIGMA_DEG, MIN_SIGMA_DEG, clip, clip_angle

_GAUSS_NODE = 0.39  # of the span: a parabola through these points has nearly the least error
_MIN_HALF_SPAN_S = 0.02
_PRECISE_WIDTHS = 0.05  # a pointing error below this costs under 0.03 dB
_MAX_SKIP_S = 0.287


@jit_no_alloc
def is_precise(forecast: Record) -> bool:
    """Return whether only a jump or a turn could make the tracker's FORECAST lose power."""
    return bool(forecast.sigma_deg < _PRECISE_WIDTHS * compute_beam_width_deg(forecast.aoa_deg))


@jit_no_alloc
def _set_expert(
    experts: Record,
    expert: int,
    forecast: Record,
    lag_s: float,
    residual: tuple[float, float, float],
) -> None:
    """Add a residual's parabola to the constant-rate extrapolation of the tracker's state."""
    parabola = experts.parabolas[expert]
    parabola[0] = forecast.filtered_deg + lag_s * forecast.filtered_rate_dps + residual[0]
    parabola[1], parabola[2] = forecast.filtered_rate_dps + residual[1], residual[2]


@jit_no_alloc
def evaluate_experts(
    cell: Record,
    memory: Memory,
    regression: Regression,
    ue: Record,
    forecast: Record,
    horizon_s: float,
    span_s: float,
    is_learning: bool,
    is_scored: bool,
) -> tuple[bool, float]:
    """Fill `cell.experts`. Return whether it is complete, and the site model's share of FUSED."""
    neighbours, experts = cell.neighbours, cell.experts
    find_neighbours(neighbours, memory, ue.features)
    width_deg = experts.width_deg = compute_beam_width_deg(forecast.filtered_deg)
    mode_deg = find_mode(neighbours, memory, horizon_s, width_deg)
    if math.isnan(mode_deg):
        return False, 0.0
    base_deg = forecast.filtered_deg + horizon_s * forecast.filtered_rate_dps
    experts.context = fusion.select_context(
        abs(base_deg + mode_deg - forecast.aoa_deg) / width_deg,
        neighbours.distance2,
        compute_dispersion(neighbours, mode_deg, fusion.LOSS_WIDTHS * width_deg),
        forecast.sigma_deg / width_deg,
    )
    if is_learning and is_precise(forecast):
        uneventful_s = find_uneventful_lag_s(neighbours, memory, width_deg)
        ue.uneventful_s = ue.smoothed.time_s + min(uneventful_s, horizon_s + _MAX_SKIP_S)
    if not is_scored and fusion.compute_trust(cell.scores, experts.context) == 0.0:
        return False, 0.0
    half_span_s = max(min(max(_GAUSS_NODE * span_s, 0.5 * horizon_s), horizon_s), _MIN_HALF_SPAN_S)
    rate_dps, accel_dps2 = compute_mode_shape(neighbours, memory, horizon_s, half_span_s, width_deg)
    residual = mode_deg, rate_dps, accel_dps2
    _set_expert(experts, fusion.NEIGHBOURS, forecast, horizon_s, residual)
    if is_scored or fusion.has_svr_share(cell.scores, experts.context):
        fitted = evaluate_regression(regression, ue.features, neighbours.scratch[0], horizon_s)
        residual = residual if math.isnan(fitted[0]) else fitted
    _set_expert(experts, fusion.SVR, forecast, horizon_s, residual)
    tracker = experts.parabolas[fusion.TRACKER]
    tracker[0], tracker[1], tracker[2] = forecast.aoa_deg, forecast.rate_dps, forecast.accel_dps2
    return True, fusion.fuse_experts(experts, cell.scores)


@jit_no_alloc
def apply_experts(
    cell: Record,
    memory: Memory,
    forecast: Record,
    horizon_s: float,
    share: float,
    has_elevation: bool,
) -> float:
    """Move a FORECAST towards FUSED as far as that is trusted. Return the site model's weight."""
    experts, trust = cell.experts, fusion.compute_trust(cell.scores, cell.experts.context)
    if trust * share == 0.0:
        return 0.0
    fused = experts.parabolas[fusion.FUSED]
    forecast.aoa_deg = clip_angle(forecast.aoa_deg + trust * (fused[0] - forecast.aoa_deg))
    forecast.rate_dps += trust * (fused[1] - forecast.rate_dps)
    forecast.accel_dps2 += trust * (fused[2] - forecast.accel_dps2)
    residual_deg = forecast.aoa_deg - forecast.filtered_deg - horizon_s * forecast.filtered_rate_dps
    dispersion = min(compute_dispersion(cell.neighbours, residual_deg, experts.width_deg), 0.99)
    variance = experts.width_deg**2 * dispersion / (1.0 - dispersion)
    weight = trust * share
    variance = weight * variance + (1.0 - weight) * forecast.sigma_deg**2
    forecast.sigma_deg = clip(math.sqrt(variance), MIN_SIGMA_DEG, MAX_SIGMA_DEG)
    if has_elevation and experts.context & fusion.JUMP:
        elevation_deg = compute_mode_elevation_deg(cell.neighbours, memory, horizon_s)
        if abs(elevation_deg - forecast.elevation_deg) > compute_beam_width_deg(elevation_deg):
            forecast.elevation_deg = clip_angle(elevation_deg)
            forecast.elevation_rate_dps = forecast.elevation_accel_dps2 = 0.0
            forecast.elevation_sigma_deg = max(forecast.elevation_sigma_deg, forecast.sigma_deg)
    return weight
