"""Conversion of spatial frequencies to the angles within a search sector."""

import math

import numpy as np

from e2sim.ru.music.workspace import HORIZONTAL, VERTICAL
from xapp.arrays import Record, Records
from xapp.errors import InputError
from xapp.jit import jit_no_alloc
from xapp.radio.geometry import compute_alias_free_deg
from xapp.radio.measurements import MAX_PATHS

ESTIMATE = np.dtype(
    [
        ("paths", np.int64),  # 0 to MAX_PATHS, strongest first
        ("aoa_deg", np.float64, (MAX_PATHS,)),  # NaN from index `paths`
        ("elevation_deg", np.float64, (MAX_PATHS,)),  # 0 for a line array; NaN from index `paths`
        ("snr_db", np.float64, (MAX_PATHS,)),  # per element, averaged over the polarisations
        ("confidence", np.float64),  # 0 to 1
    ]
)

_MAX_SINE = 1.05
"""Noise can move a path in the plane of the array this far outside the visible region."""


@jit_no_alloc
def _convert_to_degrees(sine: float) -> float:
    return math.degrees(math.asin(min(max(sine, -1.0), 1.0)))


@jit_no_alloc
def write_estimate(
    out: Record, track: Record, spacing: float, min_deg: float, max_deg: float
) -> None:
    """Fill an ESTIMATE with the paths of a TRACK whose `aoa_deg` lies between two angles."""
    centre = spacing * (math.sin(math.radians(min_deg)) + math.sin(math.radians(max_deg))) / 2
    out.paths, out.confidence = 0, 0.0
    for path in range(MAX_PATHS):
        out.aoa_deg[path] = out.elevation_deg[path] = out.snr_db[path] = math.nan
    for path in range(track.path_count):
        frequency = track.frequency[HORIZONTAL, path]
        sine = (frequency - math.floor(frequency - centre + 0.5)) / spacing
        vertical_sine = track.frequency[VERTICAL, path] / spacing
        aoa_deg = _convert_to_degrees(sine)
        is_visible = sine**2 + vertical_sine**2 < _MAX_SINE**2
        if out.paths < MAX_PATHS and is_visible and min_deg <= aoa_deg <= max_deg:
            if out.paths == 0:
                out.confidence = track.confidence * track.snr[path] / track.snr[0]
            out.aoa_deg[out.paths] = aoa_deg
            out.elevation_deg[out.paths] = _convert_to_degrees(vertical_sine)
            out.snr_db[out.paths] = 10 * math.log10(track.snr[path])
            out.paths += 1


@jit_no_alloc
def _write_estimates(
    out: Records, tracks: Records, spacing: float, sector_deg: tuple[float, float]
) -> None:
    for index in range(len(out)):
        write_estimate(out[index], tracks[index], spacing, sector_deg[0], sector_deg[1])


def convert_to_estimates(
    tracks: Records, spacing: float, sector_deg: tuple[float, float]
) -> Records:
    """One ESTIMATE for each TRACK."""
    estimates = np.empty(len(tracks), ESTIMATE)
    _write_estimates(estimates, tracks, spacing, sector_deg)
    return estimates


def resolve_sector(spacing: float, sector_deg: tuple[float, float] | None) -> tuple[float, float]:
    """Validate `sector_deg`. The default is the widest alias-free sector about broadside."""
    if not 0 < spacing < math.inf:
        raise InputError(f"the spacing must be above 0 wavelengths, got {spacing:g}")
    if sector_deg is None:
        return -compute_alias_free_deg(spacing), compute_alias_free_deg(spacing)
    min_deg, max_deg = map(float, sector_deg)
    if not -90 <= min_deg < max_deg <= 90:
        raise InputError(
            f"the sector must increase within -90° to 90°, got {min_deg:g}° to {max_deg:g}°"
        )
    alias_sine = math.sin(math.radians(min_deg)) + 1 / spacing
    if math.sin(math.radians(max_deg)) > alias_sine + 1e-9:
        raise InputError(
            f"the sector is too wide for a spacing of {spacing:g} wavelengths, at which "
            f"{min_deg:g}° and {math.degrees(math.asin(alias_sine)):.2f}° are aliases"
        )
    return min_deg, max_deg
