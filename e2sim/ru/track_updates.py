"""The kernels that update UE_TRACK records with soundings and controls."""

import math

from e2sim.ru.correction import (
    evaluate_trajectory,
    find_nearest_path,
    initialise_correction,
    update_correction,
)
from e2sim.ru.path_choice import select_override, update_hold_advantage
from e2sim.ru.path_tracker import update_path_tracks
from e2sim.ru.resolution import compute_beamwidth_deg
from e2sim.ru.track import (
    CLOCK_TOLERANCE_S,
    STORED_SOUNDING_COUNT,
    compute_confidence,
    is_control_valid,
)
from xapp.arrays import IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.settings import MAX_WINDOW
from xapp.prediction.wlr import fit_line, push_sample

_WEAK_SINR_DB = 0.0
_SMOOTHING = 0.25


@jit_no_alloc
def _update_wlr(track: Record, sounding: Record, noise_rise_db: float, parameters: Record) -> None:
    """Refit the WLR, over twice the window while the SINR is low."""
    time_s, aoa_deg, elevation_deg = sounding.time_s, sounding.aoa_deg[0], sounding.elevation_deg[0]
    smoothing = _SMOOTHING if track.window_length else 1.0
    track.snr_db += smoothing * (sounding.snr_db[0] - track.snr_db)
    is_weak = parameters.adapt and track.snr_db - noise_rise_db < _WEAK_SINR_DB
    length = min(2 * parameters.window, MAX_WINDOW) if is_weak else parameters.window
    # A jump on either axis starts a new cluster on both: every step exceeds a negative limit.
    is_jump = abs(elevation_deg - track.measured_elevation_deg) > parameters.cluster_deg
    is_jump = push_sample(
        track.window, time_s, aoa_deg, -1.0 if is_jump else parameters.cluster_deg
    )
    line = fit_line(track.window, length, parameters.gamma)
    track.wlr_deg, track.wlr_rate_dps, track.wlr_mse_deg2 = line
    if parameters.aperture.rows > 1:
        push_sample(track.elevation_window, time_s, elevation_deg, -1.0 if is_jump else math.inf)
        line = fit_line(track.elevation_window, length, parameters.gamma)
        track.wlr_elevation_deg, track.wlr_elevation_rate_dps, _ = line
    track.window_length, track.measured_s = length, time_s
    track.measured_deg, track.measured_elevation_deg = aoa_deg, elevation_deg


@jit_no_alloc
def _update_residual(track: Record, sounding: Record, parameters: Record) -> None:
    """Smooth the distance from the forecast to the nearest path. The cap limits a jump's effect."""
    if not math.isnan(track.centre_deg):
        _, distance_deg = find_nearest_path(
            sounding, track.centre_deg, math.nan, parameters.aperture
        )
        residual_deg = min(distance_deg, 2 * parameters.residual_deg)
        track.residual_deg2 += _SMOOTHING * (residual_deg**2 - track.residual_deg2)


@jit_no_alloc
def store_soundings(
    tracks: Records,
    stored: Records,
    path_tracks: Records,
    parameters: Records,
    ue_indices: IntArray,
    estimates: Records,
    time_s: float,
    noise_rise_db: float,
) -> None:
    """Store one ESTIMATE for each UE. Interferers add `noise_rise_db` to the noise."""
    for row in range(len(ue_indices)):
        ue_index, estimate = ue_indices[row], estimates[row]
        track = tracks[ue_index]
        sounding = stored[ue_index, track.sounding_count % STORED_SOUNDING_COUNT]
        sounding.time_s, sounding.path_count = time_s, estimate.paths
        for path in range(estimate.paths):
            sounding.aoa_deg[path] = estimate.aoa_deg[path]
            sounding.elevation_deg[path] = estimate.elevation_deg[path]
            sounding.snr_db[path] = estimate.snr_db[path]
        track.sounding_count += 1
        track.confidence = compute_confidence(track, estimate, parameters[0])
        if sounding.path_count:
            track.extrapolation_end_s = math.inf
            _update_residual(track, sounding, parameters[0])
            _update_wlr(track, sounding, noise_rise_db, parameters[0])
            if parameters[0].use_tracker:
                update_path_tracks(path_tracks[ue_index], track.selection, sounding, parameters[0])
        else:
            track.extrapolation_end_s = min(track.extrapolation_end_s, time_s)
        if is_control_valid(track.control, time_s):
            previous = stored[ue_index, (track.sounding_count - 2) % STORED_SOUNDING_COUNT]
            update_hold_advantage(track, previous, sounding, parameters[0].aperture)
            update_correction(track.correction, track.control, sounding, parameters[0])
            track.override = select_override(track, sounding, parameters[0])


@jit_no_alloc
def _replace_elevation(track: Record, newest: Record, parameters: Record) -> None:
    """Give a control with no elevation that of the newest sounding's path nearest in aoa."""
    control, aperture = track.control, parameters.aperture
    control.elevation_rate_dps = control.elevation_accel_dps2 = 0.0
    control.elevation_deg = track.measured_elevation_deg
    if newest.path_count:
        aoa_deg, _ = evaluate_trajectory(control, newest.time_s)
        path, _ = find_nearest_path(newest, aoa_deg, math.nan, aperture)
        control.elevation_deg = newest.elevation_deg[path]
    control.elevation_sigma_deg = compute_beamwidth_deg(control.elevation_deg, aperture.rows) / 10


@jit_no_alloc
def _start_control(track: Record, stored: Records, has_elevation: bool, parameters: Record) -> None:
    """Correct a new control with the soundings after its basis."""
    control = track.control
    newest = stored[(track.sounding_count - 1) % STORED_SOUNDING_COUNT]
    if not has_elevation or math.isnan(control.elevation_deg) or parameters.aperture.rows == 1:
        _replace_elevation(track, newest, parameters)
    initialise_correction(track.correction, control, parameters.period_s)
    first_number = max(track.sounding_count - STORED_SOUNDING_COUNT, 0)
    for number in range(first_number, track.sounding_count):
        sounding = stored[number % STORED_SOUNDING_COUNT]
        if sounding.time_s > control.basis_s + CLOCK_TOLERANCE_S:
            update_correction(track.correction, control, sounding, parameters)
    track.override = select_override(track, newest, parameters)
    track.full_scan_requested |= control.full_scan


@jit_no_alloc
def store_controls(
    tracks: Records,
    stored: Records,
    parameters: Records,
    attach: IntArray,
    controls: Records,
    has_elevation: bool,
    now_s: float,
    applied_indices: IntArray,
) -> int:
    """Store BEAM_CONTROL records. Return how many were applied, and fill in their UE indices."""
    applied_count = 0
    for row in range(len(controls)):
        control = controls[row]
        ue_index = control.ue - 1
        if not 0 <= ue_index < len(tracks) or control.attach != attach[ue_index]:
            continue
        track = tracks[ue_index]
        is_stale = track.control.life_s and control.basis_s < track.control.basis_s
        if not track.sounding_count or is_stale or control.basis_s > now_s + CLOCK_TOLERANCE_S:
            continue
        track.control = control
        _start_control(track, stored[ue_index], has_elevation, parameters[0])
        applied_indices[applied_count] = ue_index
        applied_count += 1
    return applied_count
