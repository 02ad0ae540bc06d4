"""Range checks of E2SM-BEAM's records. NaN fails every check."""

from xapp.arrays import Record, Records
from xapp.e2.beam.records import MAX_LIFE_S
from xapp.jit import jit_no_alloc
from xapp.radio.measurements import MAX_PATHS
from xapp.radio.scan import Scan

MAX_TIME_S = 1e11
MAX_SIGMA_DEG = 180.0
MAX_RATE_DPS = 1e7
MAX_ACCEL_DPS2 = 1e10
_MAX_WLR_DEG = 360.0  # a fitted line may overshoot ±90°
_SCAN_COUNT = len(Scan)


@jit_no_alloc
def is_sounding_in_range(sounding: Record) -> bool:
    if not (abs(sounding.time_s) <= MAX_TIME_S and sounding.paths <= MAX_PATHS):
        return False
    if sounding.scan >= _SCAN_COUNT or sounding.confidence > 100:
        return False
    for path in range(sounding.paths):
        if not abs(sounding.aoa_deg[path]) <= 90:
            return False
    return bool(
        sounding.paths == 0
        or (
            abs(sounding.wlr_deg) <= _MAX_WLR_DEG
            and abs(sounding.wlr_rate_dps) <= MAX_RATE_DPS
            and 0 <= sounding.wlr_mse_deg2 <= _MAX_WLR_DEG**2
        )
    )


@jit_no_alloc
def is_trajectory_in_range(
    angle_deg: float, rate_dps: float, accel_dps2: float, sigma_deg: float
) -> bool:
    return (
        abs(angle_deg) <= 90
        and abs(rate_dps) <= MAX_RATE_DPS
        and abs(accel_dps2) <= MAX_ACCEL_DPS2
        and 0 <= sigma_deg <= MAX_SIGMA_DEG
    )


@jit_no_alloc
def is_beam_in_range(beam: Record) -> bool:
    return bool(
        abs(beam.basis_s) <= MAX_TIME_S
        and 0 <= beam.horizon_s <= MAX_LIFE_S
        and 0 < beam.life_s <= MAX_LIFE_S
        and is_trajectory_in_range(beam.aoa_deg, beam.rate_dps, beam.accel_dps2, beam.sigma_deg)
        and beam.correctable <= 1
    )


@jit_no_alloc
def are_beams_in_range(beams: Records) -> bool:
    is_valid = True
    for beam in beams:
        is_valid &= is_beam_in_range(beam)
    return is_valid


@jit_no_alloc
def is_elevation_in_range(elevation: Record) -> bool:
    return is_trajectory_in_range(
        elevation.elevation_deg, elevation.rate_dps, elevation.accel_dps2, elevation.sigma_deg
    )


@jit_no_alloc
def are_elevations_in_range(elevations: Records) -> bool:
    is_valid = True
    for elevation in elevations:
        is_valid &= is_elevation_in_range(elevation)
    return is_valid
