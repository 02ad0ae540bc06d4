"""The triggers of the fallback to a full scan (section 3.3.6), and the removal of interferers."""

import math

from e2sim.ru.resolution import compute_beamwidth_deg, compute_distance_deg
from e2sim.ru.track import SteeringSource, compute_confidence, compute_direction, select_source
from xapp.arrays import IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.radio.scan import Scan

_ABOVE_INTERFERER_DB = 3.0


@jit_no_alloc
def fill_scan_centres(
    tracks: Records, parameters: Records, ue_indices: IntArray, time_s: float
) -> None:
    """Centre each scan on the beam (eq. 24). It is full before a UE's first path, or on request."""
    for row in range(len(ue_indices)):
        track = tracks[ue_indices[row]]
        source = select_source(track, time_s, parameters[0])
        if source == SteeringSource.NONE.value or track.full_scan_requested:
            track.centre_deg, track.full_scan_requested = math.nan, False
        else:
            track.centre_deg = compute_direction(track, source, time_s, parameters[0])[0]


@jit_no_alloc
def _classify_scan(track: Record, estimate: Record, parameters: Record) -> int:
    if estimate.paths == 0:
        return Scan.LOW_CONFIDENCE.value
    if abs(estimate.aoa_deg[0] - track.measured_deg) > parameters.jump_deg:
        return Scan.JUMP.value
    if abs(estimate.aoa_deg[0] - track.centre_deg) > parameters.residual_deg:
        return Scan.RESIDUAL.value
    if compute_confidence(track, estimate, parameters) < parameters.min_confidence:
        return Scan.LOW_CONFIDENCE.value
    return Scan.WINDOWED.value


@jit_no_alloc
def classify_scans(
    tracks: Records, parameters: Records, ue_indices: IntArray, estimates: Records, fallback: bool
) -> None:
    """Set each track's `scan`. A value above `Scan.WINDOWED` requires a full scan."""
    for row in range(len(ue_indices)):
        track = tracks[ue_indices[row]]
        if math.isnan(track.centre_deg):
            track.scan = Scan.FULL.value
        elif fallback:
            track.scan = _classify_scan(track, estimates[row], parameters[0])
        else:
            track.scan = Scan.WINDOWED.value


@jit_no_alloc
def _is_interferer(estimate: Record, path: int, interferers: Record, aperture: Record) -> bool:
    width_deg = compute_beamwidth_deg(estimate.aoa_deg[path], aperture.columns)
    for source in range(interferers.paths):
        distance_deg = compute_distance_deg(
            estimate.aoa_deg[path] - interferers.aoa_deg[source],
            estimate.elevation_deg[path] - interferers.elevation_deg[source],
            aperture,
        )
        excess_db = estimate.snr_db[path] - interferers.snr_db[source]
        if distance_deg < width_deg / 2 and excess_db < _ABOVE_INTERFERER_DB:
            return True
    return False


@jit_no_alloc
def remove_interferers(estimates: Records, interferers: Records, aperture: Records) -> None:
    """Remove from each ESTIMATE the paths that match the one ESTIMATE in `interferers`."""
    for row in range(len(estimates)):
        estimate, count = estimates[row], 0
        for path in range(estimate.paths):
            if not _is_interferer(estimate, path, interferers[0], aperture[0]):
                estimate.aoa_deg[count] = estimate.aoa_deg[path]
                estimate.elevation_deg[count] = estimate.elevation_deg[path]
                estimate.snr_db[count] = estimate.snr_db[path]
                count += 1
        for path in range(count, estimate.paths):
            estimate.aoa_deg[path] = estimate.elevation_deg[path] = estimate.snr_db[path] = math.nan
        estimate.paths = count
        if count == 0:
            estimate.confidence = 0.0
