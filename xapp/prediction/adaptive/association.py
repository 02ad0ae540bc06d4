"""Association of a sounding's peaks with the tracked paths, and the creation and deletion of paths.

`paths` is an array of TRACKED_PATHS records PATH, and `sounding` is a SOUNDING_PEAKS record.
"""

import math

from xapp.arrays import FloatArray, Record
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.adaptive.paths import (
    append_sample_time,
    get_last_detection_s,
    initialise_axis,
    predict_axis,
    update_axis,
)
from xapp.prediction.adaptive.peaks import NO_INDEX, compute_separation2
from xapp.prediction.adaptive.power import (
    compute_power_densities,
    initialise_power,
    matches_steady_power,
    record_detection,
    record_miss,
    transfer_statistics,
)
from xapp.prediction.trajectory import HORIZONTAL

TRACKED_PATHS = 6

_STUDENT_T3_PEAK = 0.37  # the density at 0 of Student's t with three degrees of freedom


@jit_inline
def _compute_pair_density(
    path: Record, peak: Record, sounding: Record, parameters: Record
) -> float:
    """Return the density of the peak's angles and power, given that it belongs to the path."""
    density, floor_deg = 1.0, parameters.paths.association_floor_deg
    for axis in range(sounding.axis_count):
        precision = 1.0 / (path.angle_variance[axis] + peak.variance[axis] + floor_deg**2)
        nis = (peak.angle_deg[axis] - path.angle_deg[axis]) ** 2 * precision
        density *= _STUDENT_T3_PEAK * math.sqrt(precision) / (1.0 + nis * (1.0 / 3.0)) ** 2
        if axis != HORIZONTAL:
            density *= parameters.paths.birth_elevation_range_deg
    if density < parameters.paths.birth_density:
        return 0.0
    unblocked, blocked = compute_power_densities(
        path.power, parameters.power, peak.snr, peak.log_snr, sounding.interval_s
    )
    density *= unblocked + blocked + parameters.paths.power_density_floor
    return float(density)


@jit_no_alloc
def _assign_peaks(
    paths: Record, sounding: Record, densities: FloatArray, birth_density: float
) -> None:
    """Assign greedily, the likeliest pair first, while a pair is likelier than a new path."""
    for _ in range(sounding.peak_count):
        highest, path_index, peak_index = birth_density, NO_INDEX, NO_INDEX
        for k in range(sounding.peak_count):
            if sounding.peaks[k].path_index == NO_INDEX:
                for i in range(TRACKED_PATHS):
                    if densities[i, k] > highest and paths[i].peak_index == NO_INDEX:
                        highest, path_index, peak_index = densities[i, k], i, k
        if path_index == NO_INDEX:
            return
        paths[path_index].peak_index, sounding.peaks[peak_index].path_index = peak_index, path_index


@jit_inline
def _correct_merged_peak(
    paths: Record, path: Record, sounding: Record, axis: int, parameters: Record
) -> tuple[float, float]:
    """Return the path's sample and its variance, corrected for undetected paths inside its peak.

    Two unresolved paths give one peak at their power centroid. The peak's excess over the path's
    mean power indicates the bias. While fading is slow, that centroid is the better beam direction.
    """
    peak = sounding.peaks[path.peak_index]
    angle_deg, variance = peak.angle_deg[axis], peak.variance[axis]
    excess = max(1.0 - path.power.mean_snr / peak.snr, 0.0)
    for i in range(TRACKED_PATHS):
        other = paths[i]
        if other.peak_index == NO_INDEX and other.sample_count > 1:
            d2 = compute_separation2(peak, other.angle_deg, sounding.axis_count)
            offset_deg = other.angle_deg[axis] - peak.angle_deg[axis]
            offset_deg *= 1.0 - sounding.present_weight
            offset_deg /= 1.0 + (d2 / parameters.merge_separation**2) ** 2
            power_fraction = other.power.mean_snr / (other.power.mean_snr + path.power.mean_snr)
            bias = min(excess, parameters.merge_max_excess * power_fraction)
            angle_deg -= parameters.merge_bias_gain * bias * offset_deg
            variance += (offset_deg * parameters.merge_excess_sigma * excess) ** 2
            variance += (offset_deg * parameters.merge_mean_sigma * power_fraction) ** 2
    return angle_deg, variance


@jit_no_alloc
def _is_masked(path: Record, sounding: Record, parameters: Record) -> bool:
    """Return whether an undetected path may lie inside another path's peak."""
    for k in range(sounding.peak_count):
        peak = sounding.peaks[k]
        d2 = compute_separation2(peak, path.angle_deg, sounding.axis_count)
        if d2 < parameters.masking_separation**2 and peak.snr > 0.5 * path.power.mean_snr:
            return True
    return False


@jit_no_alloc
def _find_slot(paths: Record, selected_index: int, time_s: float, parameters: Record) -> int:
    """Return a free slot or else the least useful undetected path. One of the two always exists."""
    slot, lowest = 0, math.inf
    for i in range(TRACKED_PATHS):
        path = paths[i]
        if path.sample_count == 0:
            return i
        priority = path.power.log_mean_snr - 3.0 / path.sample_count
        priority -= parameters.eviction_log_snr_per_s * (time_s - get_last_detection_s(path))
        if path.peak_index == NO_INDEX and i != selected_index and priority < lowest:
            slot, lowest = i, priority
    return slot


@jit_no_alloc
def _create_path(
    path: Record, sounding: Record, peak_index: int, ue_rate_dps: float, parameters: Record
) -> None:
    peak, rate_sigma_dps = sounding.peaks[peak_index], parameters.paths.initial_rate_dps
    if peak_index == 0:
        rate_sigma_dps = parameters.paths.strongest_initial_rate_dps
    # A reflection from a wall can move as fast as the selected path.
    rate_sigma_dps += parameters.paths.initial_rate_per_dps * abs(ue_rate_dps)
    path.sample_count, path.peak_index, path.strongest_fraction = 0, peak_index, 0.0
    initialise_power(path.power, parameters.power, peak.log_snr)
    append_sample_time(path, sounding.time_s)
    for axis in range(sounding.axis_count):
        initialise_axis(path, axis, peak.angle_deg[axis], peak.variance[axis], rate_sigma_dps)


@jit_no_alloc
def _has_jumped(path: Record, sounding: Record, parameters: Record) -> bool:
    """Return whether the path is undetected, and a new strongest peak has its power."""
    strongest = sounding.peaks[0]
    return (
        path.sample_count > 0
        and path.peak_index == NO_INDEX
        and strongest.path_index == NO_INDEX
        and sounding.has_snr
        and matches_steady_power(path.power, parameters, strongest.snr, strongest.log_snr)
    )


@jit_no_alloc
def predict_paths(paths: Record, selected_index: int, sounding: Record, parameters: Record) -> None:
    """Advance all paths to the time of the sounding. `parameters` is the section `paths`."""
    for i in range(TRACKED_PATHS):
        path, is_selected = paths[i], i == selected_index
        noise_dps = parameters.selected_rate_noise_dps if is_selected else parameters.rate_noise_dps
        for axis in range(sounding.axis_count if path.sample_count else 0):
            density = noise_dps**2 + (parameters.rate_noise_per_dps * path.rate_dps[axis]) ** 2
            predict_axis(path, axis, sounding.interval_s, density)


@jit_no_alloc
def _update_path(paths: Record, path: Record, sounding: Record, parameters: Record) -> None:
    t, fraction_error = sounding.interval_s, (path.peak_index == 0) - path.strongest_fraction
    path.strongest_fraction += parameters.paths.strongest_step_fraction * fraction_error
    if path.peak_index != NO_INDEX:
        append_sample_time(path, sounding.time_s)
        for axis in range(sounding.axis_count):
            sample = _correct_merged_peak(paths, path, sounding, axis, parameters.peaks)
            update_axis(path, axis, sample[0], sample[1])
        peak = sounding.peaks[path.peak_index]
        record_detection(path.power, parameters.power, peak.snr, peak.log_snr, t)
    elif sounding.time_s - get_last_detection_s(path) > parameters.paths.timeout_s:
        path.sample_count = 0
    elif path.sample_count > 0 and not _is_masked(path, sounding, parameters.peaks):
        weakest = sounding.peaks[sounding.weakest_index]
        record_miss(path.power, parameters.power, weakest.snr, weakest.log_snr, t)


@jit_no_alloc
def update_paths(
    paths: Record, selected_index: int, sounding: Record, densities: FloatArray, parameters: Record
) -> None:
    """Update the predicted paths with the sounding. `densities` is scratch, paths × peaks."""
    for i in range(TRACKED_PATHS):
        path = paths[i]
        path.peak_index = NO_INDEX
        for k in range(sounding.peak_count):
            densities[i, k] = 0.0
            if path.sample_count > 0:
                densities[i, k] = _compute_pair_density(
                    path, sounding.peaks[k], sounding, parameters
                )
    _assign_peaks(paths, sounding, densities, parameters.paths.birth_density)
    selected = paths[selected_index]
    ue_rate_dps = selected.rate_dps[HORIZONTAL] if selected.sample_count else 0.0
    has_jumped = _has_jumped(selected, sounding, parameters.power)
    for i in range(TRACKED_PATHS):
        _update_path(paths, paths[i], sounding, parameters)
    for k in range(sounding.peak_count):
        if sounding.peaks[k].path_index == NO_INDEX:
            path = paths[_find_slot(paths, selected_index, sounding.time_s, parameters.paths)]
            _create_path(path, sounding, k, ue_rate_dps, parameters)
            if has_jumped and k == 0:
                transfer_statistics(selected.power, path.power)
                path.strongest_fraction = selected.strongest_fraction
                selected.strongest_fraction = 0.0
