"""The state of one cone angle: its measurement noise, and the Kalman bank on the selected path.

`parameters` is the whole parameter record.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.prediction.adaptive.paths import get_history_index
from xapp.prediction.adaptive.quantisation import QUANTISATION
from xapp.prediction.kalman.bank import (
    BANK,
    compute_mean_state,
    forecast_moments,
    initialise_bank,
    update_bank,
)
from xapp.prediction.kalman.motion_models import ACCEL, ANGLE, RATE
from xapp.prediction.kalman.noise import NOISE, update_noise
from xapp.prediction.trajectory import clip

AXIS = np.dtype(
    [
        ("noise", NOISE),
        ("quantisation", QUANTISATION),
        ("quantisation_variance", np.float64),  # that the newest sounding's peaks include
        ("quantisation_bias", np.float64),  # the variance that averaging does not remove
        ("nominal_scale", np.float64),  # brings an implausible nominal variance into range
        ("reference_log_snr", np.float64),  # the recent mean on the selected path
        ("snr_insensitivity", np.float64),  # 0 if the variance is ∝ 1 / SNR, and 1 if constant
        ("snr_information", np.float64),  # accumulated for `snr_insensitivity`
        ("bank", BANK),
    ],
    align=True,
)

_RESTART_OUTLIER_COUNT = 2
_MAX_SNR_INFORMATION = 1000.0


@jit_no_alloc
def restart_bank(bank: Record, parameters: Record, path: Record, axis: int, length: int) -> None:
    """Initialise the bank on a PATH, and replay up to `length` of that path's newest samples."""
    time_s, angle_deg = path.history_s, path.history_deg[axis]
    variance, oldest_age = path.history_variance[axis], min(path.sample_count, length) - 1
    i, j = get_history_index(path, oldest_age), get_history_index(path, max(oldest_age - 1, 0))
    # Widen the rate prior by the first step, less noise, so that a fast UE is not an outlier.
    step_deg = abs(angle_deg[j] - angle_deg[i]) - 4.0 * math.sqrt(variance[i] + variance[j])
    min_rate_dps = 0.5 * step_deg / max(time_s[j] - time_s[i], 1e-3)
    initialise_bank(bank, parameters.bank, time_s[i], angle_deg[i], variance[i], min_rate_dps)
    for age in range(oldest_age - 1, -1, -1):
        i = get_history_index(path, age)
        update_bank(bank, parameters.bank, time_s[i], angle_deg[i], variance[i])


@jit_no_alloc
def refine_path_prediction(
    bank: Record, parameters: Record, path: Record, axis: int, time_s: float
) -> None:
    """Replace the constant-velocity prediction of the selected PATH with the bank's."""
    path.angle_deg[axis], variance = forecast_moments(bank, parameters.bank, time_s)[:2]
    variance *= parameters.paths.bank_variance_gain
    path.angle_variance[axis] = max(path.angle_variance[axis], variance)


@jit_no_alloc
def _update_snr_dependence(
    state: Record, parameters: Record, log_snr: float, score: float, information: float
) -> None:
    """Take one step of recursive maximum likelihood for `snr_insensitivity`."""
    x = log_snr - state.reference_log_snr
    state.reference_log_snr += parameters.reference_step_fraction * x
    state.snr_information = min(state.snr_information + information * x * x, _MAX_SNR_INFORMATION)
    step = parameters.gain * score * x / (parameters.prior_information + state.snr_information)
    state.snr_insensitivity = clip(state.snr_insensitivity + step, 0.0, 1.0)


@jit_no_alloc
def update_selected_axis(
    state: Record, parameters: Record, path: Record, axis: int, interval_s: float
) -> None:
    """Update an AXIS with the selected PATH's new sample, and copy the estimate to its filter."""
    bank, i = state.bank, path.newest_index
    angle_deg, variance = path.history_deg[axis, i], path.history_variance[axis, i]
    score, information = update_bank(bank, parameters.bank, path.history_s[i], angle_deg, variance)
    noise_fraction = max(1.0 - state.quantisation_variance / variance, 0.0)
    score, information = score * noise_fraction, information * noise_fraction**2
    update_noise(state.noise, parameters.noise, score, information)
    log_snr = path.power.last_log_snr
    _update_snr_dependence(state, parameters.snr_dependence, log_snr, score, information)
    if bank.outlier_count >= _RESTART_OUTLIER_COUNT:
        restart_bank(bank, parameters, path, axis, bank.outlier_count)
    path.angle_deg[axis] = compute_mean_state(bank, ANGLE)
    path.rate_dps[axis] = compute_mean_state(bank, RATE)
    path.rate_dps[axis] += 0.5 * interval_s * compute_mean_state(bank, ACCEL)
