"""The table that assigns a track index to each UE of a node, and its kernels.

`ues` has one row per track. `slots` is an open-addressed hash table from a UE key to its row.
"""

import math

import numpy as np

from xapp.arrays import IntArray, Record, Records
from xapp.e2.stats import ERROR_BOUNDS_DEG
from xapp.jit import jit, jit_no_alloc
from xapp.radio.forecasts import FORECAST

UE = np.dtype(
    [
        ("key", np.int64),
        ("is_active", np.bool_),
        ("has_forecast", np.bool_),
        ("seen_s", np.float64),  # on the xApp's clock; all other times are the node's
        ("sounding_count", np.int64),
        ("time_s", np.float64),  # of the newest accepted sounding
        ("measured_deg", np.float64),
        ("nearest_error_deg", np.float64),  # of the forecast before that sounding
        # The current run of consecutive reports whose soundings precede `time_s`:
        ("late_report_count", np.int64),
        ("late_report_number", np.int64),
        ("late_time_s", np.float64),
        ("charged_s", np.float64),  # of the newest sounding that the scheduler has counted
        ("interval_s", np.float64),  # the requested time to the next sounding, or 0
        ("forecast_s", np.float64),
        ("forecast", FORECAST),
    ],
    align=True,
)

NO_TRACK = -1
REPLAYED = -1
"""The report number of stored soundings, which the table may already have accepted."""

_MIN_STEP_S = 1e-4  # a sounding closer than this to the previous one is a duplicate
_LATE_REPORTS_TO_RESTART = 3


@jit_no_alloc
def find_slot(slots: IntArray, ues: Records, key: int) -> int:
    """Return the slot of `key`, or its empty slot. `slots` has 2ⁿ entries and is never full."""
    mask = len(slots) - 1
    slot = (key * 0x5851F42D4C957F2D >> 40) & mask
    while slots[slot] != NO_TRACK and ues[slots[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@jit
def find_ue_indices(slots: IntArray, ues: Records, trajectories: Records) -> IntArray:
    """Return the track index of each TRAJECTORY."""
    indices = np.empty(len(trajectories), np.int64)
    for row in range(len(trajectories)):
        indices[row] = slots[find_slot(slots, ues, trajectories[row].ue_key)]
    return indices


@jit_no_alloc
def fill_slots(slots: IntArray, ues: Records) -> None:
    for index in range(len(ues)):
        if ues[index].is_active:
            slots[find_slot(slots, ues, ues[index].key)] = index


@jit_no_alloc
def admit_measurements(
    ue_keys: IntArray,
    measurements: Records,
    has_elevation: bool,
    slots: IntArray,
    ues: Records,
    free_indices: IntArray,
    free_count: int,
    quota: int,
    counts: Records,
    timeout_s: float,
    report_number: int,
    now_s: float,
) -> tuple[int, int, int]:
    """Move the acceptable measurements to the first rows, and set their `ue_index`.

    New tracks take their indices from the top of the stack `free_indices[:free_count]`, which must
    have one for each row. At most `quota` UEs are added. A restarted track gets a new index too,
    because earlier rows may refer to the old one. Returns the numbers of accepted rows, added UEs
    and restarted tracks.
    """
    accepted_count = added_count = restarted_count = 0
    for row in range(len(measurements)):
        measurement, slot = measurements[row], find_slot(slots, ues, ue_keys[row])
        index = slots[slot]
        if index == NO_TRACK and added_count == quota:
            counts[0].ue_limit += 1
            continue
        if index == NO_TRACK or _is_clock_step(ues[index], measurement, timeout_s, report_number):
            if index == NO_TRACK:
                added_count += 1
            else:
                ues[index].is_active = False
                restarted_count += 1
            index = slots[slot] = free_indices[free_count - added_count - restarted_count]
            ues[index].key, ues[index].is_active = ue_keys[row], True
        elif measurement.time_s - ues[index].time_s < _MIN_STEP_S:
            counts[0].late += 1
            continue
        measurement.ue_index = index
        _accept_measurement(measurement, has_elevation, ues[index], counts[0], now_s)
        if accepted_count < row:
            measurements[accepted_count] = measurement
        accepted_count += 1
    return accepted_count, added_count, restarted_count


@jit_no_alloc
def _is_clock_step(ue: Record, measurement: Record, timeout_s: float, report_number: int) -> bool:
    """Return whether the track must restart, and update its run of late reports.

    Reordering delays a report or two. Several in sequence that advance, yet precede the track's
    time, mean that the clock stepped back or that the track accepted a wrong time stamp.
    """
    step_s: float = measurement.time_s - ue.time_s
    if step_s > -_MIN_STEP_S or report_number == REPLAYED:
        return step_s > timeout_s
    if step_s < -timeout_s:
        return True
    if ue.late_report_count == 0 or measurement.time_s <= ue.late_time_s:
        ue.late_report_count = 1
    elif report_number != ue.late_report_number:
        ue.late_report_count += 1
    ue.late_report_number, ue.late_time_s = report_number, measurement.time_s
    return bool(ue.late_report_count >= _LATE_REPORTS_TO_RESTART)


@jit_no_alloc
def _accept_measurement(
    measurement: Record, has_elevation: bool, ue: Record, counts: Record, now_s: float
) -> None:
    counts.accepted += 1
    ue.nearest_error_deg = 0.0
    if ue.has_forecast:
        _score_forecast(measurement, has_elevation, ue, counts)
    ue.sounding_count += 1
    ue.late_report_count = 0
    ue.seen_s = now_s
    ue.time_s = measurement.time_s
    ue.measured_deg = measurement.aoa_deg[0]


@jit_no_alloc
def _score_forecast(measurement: Record, has_elevation: bool, ue: Record, counts: Record) -> None:
    forecast, tau_s = ue.forecast, measurement.time_s - ue.forecast_s
    aoa_deg = forecast.aoa_deg + (forecast.rate_dps + forecast.accel_dps2 * tau_s / 2) * tau_s
    mean_rate_dps = forecast.elevation_rate_dps + forecast.elevation_accel_dps2 * tau_s / 2
    elevation_deg = forecast.elevation_deg + mean_rate_dps * tau_s
    nearest_deg = 180.0
    for path in range(measurement.path_count):
        error_deg = abs(measurement.aoa_deg[path] - aoa_deg)
        if has_elevation:
            error_deg = math.hypot(error_deg, measurement.elevation_deg[path] - elevation_deg)
        nearest_deg = min(nearest_deg, error_deg)
        if path == 0:
            _observe_error(counts.strongest_error, nearest_deg)
    _observe_error(counts.nearest_error, nearest_deg)
    ue.nearest_error_deg = nearest_deg


@jit_no_alloc
def _observe_error(histogram: Record, error_deg: float) -> None:
    bucket = 0
    for bound_deg in ERROR_BOUNDS_DEG:
        bucket += error_deg > bound_deg
    histogram.counts[bucket] += 1
    histogram.total_deg += error_deg


@jit_no_alloc
def fill_trajectories(
    measurements: Records,
    forecasts: Records,
    has_elevation: bool,
    ues: Records,
    trajectories: Records,
    horizon_s: float,
    life_s: float,
    is_correctable: bool,
    is_observe_only: bool,
    full_scan_deg: float,
) -> int:
    """Store the newest valid forecast of each UE and write its TRAJECTORY. Returns their number."""
    count = 0
    for row in range(len(measurements)):
        ue, forecast = ues[measurements[row].ue_index], forecasts[row]
        if not ue.is_active or measurements[row].time_s != ue.time_s:
            continue
        if not has_elevation:
            forecast.elevation_deg = forecast.elevation_sigma_deg = 0.0
            forecast.elevation_rate_dps = forecast.elevation_accel_dps2 = 0.0
        ue.has_forecast = is_finite(forecast)
        if not ue.has_forecast:
            continue
        ue.forecast_s = ue.time_s + horizon_s
        ue.forecast = forecast
        trajectory = trajectories[count]
        trajectory.ue_key, trajectory.basis_s = ue.key, ue.time_s
        trajectory.horizon_s, trajectory.life_s = horizon_s, life_s
        trajectory.next_sounding_s = math.nan
        trajectory.forecast = forecast
        trajectory.is_correctable, trajectory.is_observe_only = is_correctable, is_observe_only
        trajectory.needs_full_scan = max(ue.nearest_error_deg, forecast.sigma_deg) > full_scan_deg
        count += 1
    return count


@jit_no_alloc
def is_finite(forecast: Record) -> bool:
    total = forecast.aoa_deg + forecast.rate_dps + forecast.accel_dps2 + forecast.sigma_deg
    total += forecast.elevation_deg + forecast.elevation_rate_dps
    total += forecast.elevation_accel_dps2 + forecast.elevation_sigma_deg
    return bool(abs(total) < math.inf)  # reassociation can fold `math.isfinite` of a sum to true
