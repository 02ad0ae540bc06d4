"""The correction of a control by the soundings that are newer than its basis.

On each axis a Kalman filter estimates the control's error, from the path nearest to its trajectory.
The prior and the process noise come from the control's own sigma, so the gain rises with it.
"""

import math

import numpy as np

from e2sim.ru.line_filter import (
    LINE_FILTER,
    initialise_filter,
    predict_angle,
    predict_variance,
    update_filter,
)
from e2sim.ru.resolution import (
    compute_beamwidth_deg,
    compute_distance_deg,
    compute_estimate_variance,
)
from xapp.arrays import Record
from xapp.jit import jit_no_alloc

CORRECTION = np.dtype(
    [
        ("horizontal", LINE_FILTER),
        ("vertical", LINE_FILTER),
        ("update_count", "i8"),
        ("suspended", "i8"),  # 1 while the newest sounding confirms a jump
    ]
)

_MIN_SIGMA_DEG = 0.01
_MIN_GATE_DEG = 2.0
_GATE_SIGMAS = 4.0
_SUSPENSION_DB = 10.0
_MODEL_ERROR_BEAMWIDTHS = 0.005


@jit_no_alloc
def evaluate_trajectory(control: Record, time_s: float) -> tuple[float, float]:
    """The horizontal and vertical angles of a BEAM_CONTROL at `time_s`."""
    tau = time_s - (control.basis_s + control.horizon_s)
    aoa_deg = control.aoa_deg + tau * (control.rate_dps + tau * control.accel_dps2 / 2)
    elevation_rate_dps = control.elevation_rate_dps + tau * control.elevation_accel_dps2 / 2
    return aoa_deg, control.elevation_deg + tau * elevation_rate_dps


@jit_no_alloc
def evaluate_corrected_trajectory(
    control: Record, correction: Record, time_s: float
) -> tuple[float, float]:
    aoa_deg, elevation_deg = evaluate_trajectory(control, time_s)
    return (
        aoa_deg + predict_angle(correction.horizontal, time_s),
        elevation_deg + predict_angle(correction.vertical, time_s),
    )


@jit_no_alloc
def _initialise_axis(error: Record, basis_s: float, sigma_deg: float, horizon_s: float) -> None:
    """Divide the variance at the horizon equally among offset, slope and acceleration."""
    third = max(sigma_deg, _MIN_SIGMA_DEG) ** 2 / 3
    initialise_filter(error, basis_s, 0.0, third, third / horizon_s**2, 3 * third / horizon_s**3)


@jit_no_alloc
def initialise_correction(correction: Record, control: Record, period_s: float) -> None:
    horizon_s = max(control.horizon_s, period_s)
    _initialise_axis(correction.horizontal, control.basis_s, control.sigma_deg, horizon_s)
    _initialise_axis(correction.vertical, control.basis_s, control.elevation_sigma_deg, horizon_s)
    correction.update_count = correction.suspended = 0


@jit_no_alloc
def find_nearest_path(
    sounding: Record, aoa_deg: float, elevation_deg: float, aperture: Record
) -> tuple[int, float]:
    """The index and distance of a STORED_SOUNDING's nearest path. NaN ignores the elevation."""
    nearest, nearest_deg = 0, math.inf
    for path in range(sounding.path_count):
        vertical_deg = sounding.elevation_deg[path] - elevation_deg
        distance_deg = compute_distance_deg(
            sounding.aoa_deg[path] - aoa_deg,
            0.0 if math.isnan(vertical_deg) else vertical_deg,
            aperture,
        )
        if distance_deg < nearest_deg:
            nearest, nearest_deg = path, distance_deg
    return nearest, nearest_deg


@jit_no_alloc
def find_controlled_path(
    correction: Record, control: Record, sounding: Record, parameters: Record
) -> int:
    """The index of a STORED_SOUNDING's nearest path within the control's gate, or -1."""
    aperture, time_s = parameters.aperture, sounding.time_s
    aoa_deg, elevation_deg = evaluate_corrected_trajectory(control, correction, time_s)
    path, distance_deg = find_nearest_path(sounding, aoa_deg, elevation_deg, aperture)
    gate_deg = parameters.jump_deg
    if control.correctable:
        sigma_deg = compute_distance_deg(
            math.sqrt(predict_variance(correction.horizontal, time_s)),
            math.sqrt(predict_variance(correction.vertical, time_s)),
            aperture,
        )
        width_deg = compute_beamwidth_deg(aoa_deg, aperture.columns)
        gate_deg = min(gate_deg, max(_GATE_SIGMAS * sigma_deg, _MIN_GATE_DEG, width_deg))
    return path if distance_deg <= gate_deg else -1


@jit_no_alloc
def update_correction(
    correction: Record, control: Record, sounding: Record, parameters: Record
) -> None:
    """Update the correction with a STORED_SOUNDING that is newer than the control's basis.

    Fading often makes another path the strongest, so that alone is no jump. A jump suspends the
    control when no path is within the gate, or that path is _SUSPENSION_DB below the strongest.
    """
    if sounding.path_count == 0:
        return
    path = find_controlled_path(correction, control, sounding, parameters)
    correction.suspended = path < 0 or sounding.snr_db[path] < sounding.snr_db[0] - _SUSPENSION_DB
    if path < 0 or not (control.correctable and parameters.correct):
        return
    aperture, time_s = parameters.aperture, sounding.time_s
    aoa_deg, elevation_deg = evaluate_corrected_trajectory(control, correction, time_s)
    variance = compute_estimate_variance(sounding.snr_db[path], _MODEL_ERROR_BEAMWIDTHS, aperture)
    noise_deg2 = variance * compute_beamwidth_deg(aoa_deg, aperture.columns) ** 2
    update_filter(correction.horizontal, time_s, sounding.aoa_deg[path] - aoa_deg, noise_deg2)
    if aperture.rows > 1:
        noise_deg2 = variance * compute_beamwidth_deg(elevation_deg, aperture.rows) ** 2
        innovation_deg = sounding.elevation_deg[path] - elevation_deg
        update_filter(correction.vertical, time_s, innovation_deg, noise_deg2)
    correction.update_count += 1
