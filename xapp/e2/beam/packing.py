"""Kernels that convert soundings to measurements, and trajectories to beams.

Each writes its results to the first rows of its output arrays, and returns their number.
"""

import math

import numpy as np

from xapp.arrays import IntArray, Record, Records
from xapp.e2.beam.ranges import (
    MAX_SIGMA_DEG,
    is_beam_in_range,
    is_elevation_in_range,
    is_sounding_in_range,
)
from xapp.e2.beam.records import MAX_LIFE_S, UNKNOWN_CDB
from xapp.e2.service_model import ATTACH_BITS
from xapp.jit import jit_no_alloc
from xapp.radio.measurements import MAX_PATHS

_MIN_NEXT_SOUNDING_S = 1e-3


@jit_no_alloc
def unpack_soundings(
    soundings: Records, ue_keys: IntArray, measurements: Records, counts: Records
) -> int:
    """Convert the usable SOUNDING records, and count the others."""
    count = 0
    for sounding in soundings:
        if _count_sounding(sounding, is_sounding_in_range(sounding), counts[0]):
            ue_keys[count] = _fill_measurement(sounding, measurements[count])
            count += 1
    return count


@jit_no_alloc
def unpack_panel_soundings(
    soundings: Records, ue_keys: IntArray, measurements: Records, counts: Records
) -> int:
    """`unpack_soundings` for PANEL_SOUNDING records."""
    count = 0
    for sounding in soundings:
        is_valid = is_sounding_in_range(sounding)
        for path in range(sounding.paths if is_valid else 0):
            is_valid &= abs(sounding.elevation_deg[path]) <= 90
        if _count_sounding(sounding, is_valid, counts[0]):
            ue_keys[count] = _fill_measurement(sounding, measurements[count])
            for path in range(sounding.paths):
                measurements[count].elevation_deg[path] = sounding.elevation_deg[path]
            count += 1
    return count


@jit_no_alloc
def _count_sounding(sounding: Record, is_valid: bool, counts: Record) -> bool:
    """Return whether the sounding is usable."""
    if not is_valid:
        counts.invalid += 1
    elif sounding.paths == 0:
        counts.noise += 1
    else:
        counts.scans[sounding.scan] += 1
    return bool(is_valid and sounding.paths > 0)


@jit_no_alloc
def _fill_measurement(sounding: Record, measurement: Record) -> int:
    """Return the sounding's UE key."""
    measurement.path_count = sounding.paths
    measurement.time_s = sounding.time_s
    for path in range(MAX_PATHS):
        is_present, snr_cdb = path < sounding.paths, sounding.snr_cdb[path]
        has_snr = is_present and snr_cdb != UNKNOWN_CDB
        measurement.aoa_deg[path] = sounding.aoa_deg[path] if is_present else math.nan
        measurement.elevation_deg[path] = math.nan
        measurement.snr_db[path] = snr_cdb / 100 if has_snr else math.nan
    measurement.wlr_deg = sounding.wlr_deg
    measurement.wlr_rate_dps = sounding.wlr_rate_dps
    measurement.wlr_mse_deg2 = sounding.wlr_mse_deg2
    return int(np.int64(sounding.ue) << ATTACH_BITS | np.int64(sounding.attach))


@jit_no_alloc
def pack_beams(trajectories: Records, beams: Records, options: Records) -> tuple[int, bool, bool]:
    """Convert TRAJECTORY records to BEAM and BEAM_OPTIONS records.

    Also returns whether any beam has a next sounding, and whether any needs a full scan.
    """
    count, has_next_sounding, has_full_scan = 0, False, False
    for trajectory in trajectories:
        beam, option = beams[count], options[count]
        _fill_beam(trajectory, beam)
        _fill_options(trajectory, option)
        # The node would refuse the whole control for one value out of range.
        is_valid = is_beam_in_range(beam) and is_elevation_in_range(option.elevation)
        if is_valid and not trajectory.is_observe_only:
            has_next_sounding |= not math.isnan(option.next_sounding_s)
            has_full_scan |= option.needs_full_scan
            count += 1
    return count, has_next_sounding, has_full_scan


@jit_no_alloc
def _fill_beam(trajectory: Record, beam: Record) -> None:
    forecast = trajectory.forecast
    beam.basis_s = trajectory.basis_s
    beam.ue = trajectory.ue_key >> ATTACH_BITS
    beam.attach = trajectory.ue_key & ((1 << ATTACH_BITS) - 1)
    beam.horizon_s = trajectory.horizon_s
    beam.life_s = min(trajectory.life_s, MAX_LIFE_S)
    beam.correctable = trajectory.is_correctable
    beam.aoa_deg = forecast.aoa_deg
    beam.rate_dps = forecast.rate_dps
    beam.accel_dps2 = forecast.accel_dps2
    beam.sigma_deg = min(forecast.sigma_deg, MAX_SIGMA_DEG)


@jit_no_alloc
def _fill_options(trajectory: Record, option: Record) -> None:
    forecast, elevation = trajectory.forecast, option.elevation
    elevation.elevation_deg = forecast.elevation_deg
    elevation.rate_dps = forecast.elevation_rate_dps
    elevation.accel_dps2 = forecast.elevation_accel_dps2
    elevation.sigma_deg = min(forecast.elevation_sigma_deg, MAX_SIGMA_DEG)
    next_s = trajectory.next_sounding_s
    if not math.isnan(next_s):
        next_s = min(max(next_s, _MIN_NEXT_SOUNDING_S), MAX_LIFE_S)
    option.next_sounding_s = next_s
    option.needs_full_scan = trajectory.needs_full_scan
