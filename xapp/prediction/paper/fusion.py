"""Dominance-enforced fusion of the line and the SVR (eq. 21 to 23), and the outlier rule."""

import math

from xapp.jit import jit_no_alloc

DOMINANT_WEIGHT = 0.65
MSE_FLOOR_DEG2 = 1e-6
"""The ε of eq. 21."""
OUTLIER_DEG = 10.0
FULL_CONFIDENCE_SNR_DB = 30.0


@jit_no_alloc
def compute_line_weight(line_mse: float, svr_mse: float, snr_db: float, snr_weight: float) -> float:
    """Return the line's weight in the fused forecast, w·c / Σ w·c, where c = 1 / (MSE + ε).

    Eq. 23 mixes `snr_weight` of the SNR into each c, with both terms scaled to at most 1.
    """
    lowest_mse = min(line_mse, svr_mse) + MSE_FLOOR_DEG2
    line_c = lowest_mse / (line_mse + MSE_FLOOR_DEG2)
    svr_c = lowest_mse / (svr_mse + MSE_FLOOR_DEG2)
    if snr_weight > 0.0 and not math.isnan(snr_db):
        snr_c = min(max(snr_db / FULL_CONFIDENCE_SNR_DB, 0.0), 1.0)
        line_c += snr_weight * (snr_c - line_c)
        svr_c += snr_weight * (snr_c - svr_c)
    w = DOMINANT_WEIGHT if line_mse <= svr_mse else 1.0 - DOMINANT_WEIGHT
    return w * line_c / (w * line_c + (1.0 - w) * svr_c)


@jit_no_alloc
def fuse_forecasts(line_deg: float, svr_deg: float, line_weight: float, last_deg: float) -> float:
    """Return the weighted mean or, if they differ by OUTLIER_DEG, the one nearer `last_deg`."""
    if abs(line_deg - svr_deg) > OUTLIER_DEG:
        return line_deg if abs(line_deg - last_deg) <= abs(svr_deg - last_deg) else svr_deg
    return svr_deg + line_weight * (line_deg - svr_deg)
