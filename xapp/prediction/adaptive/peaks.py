"""The peaks of one sounding, with the measurement variance of each.

`parameters` is the `peaks` section of the parameter file.
"""

import math

import numpy as np

from xapp.arrays import Record, Records
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.compiled import get_angle_deg
from xapp.prediction.trajectory import MAX_AXES, MIN_SIGMA_DEG, clip
from xapp.radio.measurements import MAX_PATHS

NO_INDEX = -1

PEAK = np.dtype(
    [
        ("snr", np.float64),
        ("log_snr", np.float64),
        ("path_index", np.int64),  # of the associated path, or NO_INDEX
        ("angle_deg", np.float64, (MAX_AXES,)),
        ("variance", np.float64, (MAX_AXES,)),
        ("inverse_resolution", np.float64, (MAX_AXES,)),  # per degree, at this angle
    ],
    align=True,
)

SOUNDING_PEAKS = np.dtype(
    [
        ("time_s", np.float64),
        ("interval_s", np.float64),  # since the previous sounding
        ("present_weight", np.float64),  # see `compute_present_weight`
        ("axis_count", np.int64),
        ("peak_count", np.int64),
        ("weakest_index", np.int64),
        ("has_snr", np.bool_),  # whether the strongest peak has a measured SNR
        ("peaks", PEAK, (MAX_PATHS,)),
    ],
    align=True,
)

_LOG_PER_DB = math.log(10.0) / 10.0
_MAX_SNR_DB = 200.0
_MAX_VARIANCE = 1e3
_MAX_INITIAL_SIGMA_DEG = 0.3
_MIN_INITIAL_SIGMA_DEG = 0.002
_MIN_COSINE = 0.1
_MIN_SEPARATION2 = 0.01  # keeps the interference finite at a separation of 0


@jit_inline
def compute_separation2(peak: Record, angles_deg: Record, axis_count: int) -> float:
    """Return the squared distance from a PEAK to a direction, in units of the resolution."""
    separation2 = 0.0
    for axis in range(axis_count):
        offset_deg = angles_deg[axis] - peak.angle_deg[axis]
        separation2 += (offset_deg * peak.inverse_resolution[axis]) ** 2
    return separation2


@jit_no_alloc
def load_peaks(sounding: Record, parameters: Record, measurement: Record, axes: Records) -> None:
    """Fill SOUNDING_PEAKS from a MEASUREMENT. Without an SNR, a peak's rank sets its power."""
    sounding.peak_count, sounding.axis_count = measurement.path_count, len(axes)
    sounding.weakest_index, sounding.has_snr = 0, not math.isnan(measurement.snr_db[0])
    strongest_db = measurement.snr_db[0] if sounding.has_snr else 0.0
    for k in range(sounding.peak_count):
        peak, snr_db = sounding.peaks[k], measurement.snr_db[k]
        snr_db = strongest_db - parameters.rank_step_db * k if math.isnan(snr_db) else snr_db
        snr_db = clip(snr_db, -_MAX_SNR_DB, _MAX_SNR_DB)
        peak.log_snr, peak.path_index = _LOG_PER_DB * snr_db, NO_INDEX
        peak.snr = math.exp(peak.log_snr)
        if peak.log_snr < sounding.peaks[sounding.weakest_index].log_snr:
            sounding.weakest_index = k
    for axis in range(len(axes)):
        _load_axis(sounding, parameters, measurement, axis, axes[axis])
    _add_interference(sounding, parameters, axes)


@jit_inline
def _compute_unit_snr_variance(
    sounding: Record, parameters: Record, measurement: Record, axis: int
) -> float:
    """Return the nominal variance at broadside and 0 dB."""
    variance: float = parameters.no_snr_sigma_deg**2
    if measurement.sigma_deg[axis] > 0.0:
        variance = measurement.sigma_deg[axis] ** 2 * sounding.peaks[0].snr
    elif sounding.has_snr:
        variance = parameters.unit_snr_sigma_deg**2
    return variance


@jit_inline
def _load_axis(
    sounding: Record, parameters: Record, measurement: Record, axis: int, state: Record
) -> None:
    unit_variance = _compute_unit_snr_variance(sounding, parameters, measurement, axis)
    has_sigma = measurement.sigma_deg[axis] > 0.0
    if not state.nominal_scale:  # the first sounding, whose SNR may really be a power in dBm
        nominal = unit_variance / sounding.peaks[0].snr
        plausible = clip(nominal, _MIN_INITIAL_SIGMA_DEG**2, _MAX_INITIAL_SIGMA_DEG**2)
        state.nominal_scale = 1.0 if has_sigma else plausible / nominal
        state.reference_log_snr = sounding.peaks[0].log_snr
    # The Cramér-Rao bound falls as the cube of the aperture, and the beamwidth as the aperture.
    aperture_ratio = math.exp(state.noise.log_scale / 3.0)
    inverse_resolution = 1.0 / (parameters.resolution_deg * clip(aperture_ratio, 0.25, 1.25))
    unit_variance *= aperture_ratio**3 * (state.nominal_scale if sounding.has_snr else 1.0)
    insensitivity = 0.0 if has_sigma else state.snr_insensitivity
    for k in range(sounding.peak_count):
        peak, angle_deg = sounding.peaks[k], get_angle_deg(measurement, axis, k)
        cosine = max(math.cos(math.radians(angle_deg)), _MIN_COSINE)
        variance = unit_variance / (peak.snr * (cosine**2 if sounding.has_snr else 1.0))
        if insensitivity:
            variance *= math.exp(insensitivity * (peak.log_snr - state.reference_log_snr))
        peak.angle_deg[axis], peak.inverse_resolution[axis] = angle_deg, cosine * inverse_resolution
        peak.variance[axis] = clip(variance, MIN_SIGMA_DEG**2, _MAX_VARIANCE)


@jit_inline
def _add_interference(sounding: Record, parameters: Record, axes: Records) -> None:
    """Inflate the variance of each peak for its neighbours, and for quantisation."""
    for k in range(sounding.peak_count):
        peak, factor = sounding.peaks[k], 1.0
        for other in range(sounding.peak_count):
            if other != k:
                d2 = compute_separation2(peak, sounding.peaks[other].angle_deg, sounding.axis_count)
                factor += parameters.interference_gain / (d2 * (1.0 + d2) + _MIN_SEPARATION2)
        for axis in range(sounding.axis_count):
            peak.variance[axis] = factor * peak.variance[axis] + axes[axis].quantisation_variance
