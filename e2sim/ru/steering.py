"""Each beam's direction: from a valid control, corrected, or else from local tracking."""

import math

import numpy as np

from e2sim.ru.batches import SOUNDING_RESULT, BeamControls, Soundings
from e2sim.ru.fallback import classify_scans, fill_scan_centres
from e2sim.ru.path_tracker import PATH_TRACK, PATH_TRACK_COUNT, TRACKER_DEFAULTS
from e2sim.ru.resolution import create_aperture
from e2sim.ru.track import (
    AIM,
    STEERING_PARAMETERS,
    STORED_SOUNDING,
    STORED_SOUNDING_COUNT,
    UE_TRACK,
    fill_aims,
)
from e2sim.ru.track_updates import store_controls, store_soundings
from e2sim.scene.scenario import Scenario
from xapp.arrays import BoolArray, FloatArray, IntArray, Records
from xapp.jit import jit_no_alloc
from xapp.prediction.settings import WlrSettings
from xapp.radio.measurements import MAX_PATHS
from xapp.radio.scan import Scan


class Steering:
    """The tracks of one O-RU, one for each UE index. Its inputs are estimates and controls."""

    def __init__(self, scenario: Scenario, ue_count: int, use_tracker: bool) -> None:
        self.tracks: Records = np.zeros(ue_count, UE_TRACK)
        self._stored = np.zeros((ue_count, STORED_SOUNDING_COUNT), STORED_SOUNDING)
        self._path_tracks = np.zeros((ue_count, PATH_TRACK_COUNT * use_tracker), PATH_TRACK)
        self._has_elevation = scenario.array.rows > 1
        self._fallback = scenario.ru.fallback
        self.parameters = parameters = np.zeros(1, STEERING_PARAMETERS)
        parameters["aperture"] = create_aperture(scenario)
        parameters["tracker"], parameters["use_tracker"] = (
            tuple(TRACKER_DEFAULTS.values()),
            use_tracker,
        )
        parameters["period_s"] = scenario.sounding.period_ms / 1000
        for name in "correct", "adapt", "jump_deg", "residual_deg", "min_confidence":
            parameters[name] = getattr(scenario.ru, name)
        self.set_wlr(scenario.ru.wlr)

    def set_wlr(self, wlr: WlrSettings) -> None:
        self.parameters[["window", "gamma", "cluster_deg"]] = wlr.window, wlr.gamma, wlr.jump_deg

    def remove_ue(self, ue_index: int) -> None:
        self.tracks[ue_index : ue_index + 1].view(np.uint8)[:] = 0
        self._path_tracks["update_count"][ue_index] = 0

    def compute_aims(self, ue_indices: IntArray, time_s: FloatArray) -> Records:
        """AIM records, of shape (times, UEs)."""
        aims = np.zeros((len(time_s), len(ue_indices)), AIM)
        fill_aims(self.tracks, self.parameters, ue_indices, time_s, aims)
        return aims

    def centre_scans(self, ue_indices: IntArray, time_s: float) -> None:
        """Begin a sounding: set each track's `centre_deg`, which is NaN before its first path."""
        fill_scan_centres(self.tracks, self.parameters, ue_indices, time_s)

    def check_windowed_scans(self, ue_indices: IntArray, estimates: Records) -> BoolArray:
        """Set each track's `scan`, and return which ESTIMATE records need a full scan."""
        classify_scans(self.tracks, self.parameters, ue_indices, estimates, self._fallback)
        needs_full_scan: BoolArray = self.tracks["scan"][ue_indices] > Scan.WINDOWED
        return needs_full_scan

    def update_tracks(
        self, ue_indices: IntArray, estimates: Records, time_s: float, noise_rise_db: float
    ) -> None:
        """End a sounding, with its ESTIMATE records."""
        state = self.tracks, self._stored, self._path_tracks, self.parameters
        store_soundings(*state, ue_indices, estimates, time_s, noise_rise_db)

    def apply_controls(self, controls: BeamControls, attach: IntArray, now_s: float) -> IntArray:
        """Return the UE index of each control that was applied and not ignored."""
        state, ue_indices = (
            (self.tracks, self._stored, self.parameters),
            np.empty(len(controls), np.int64),
        )
        count = store_controls(
            *state, attach, controls.records, controls.has_elevation, now_s, ue_indices
        )
        return ue_indices[:count]

    def report_soundings(
        self, ue_indices: IntArray, attach: IntArray, snr_db: FloatArray, sinr_db: FloatArray
    ) -> Soundings:
        """The newest sounding of each of `ue_indices`. The other arguments are by UE index."""
        results = np.zeros(len(ue_indices), SOUNDING_RESULT)
        _fill_results(self.tracks, self._stored, ue_indices, attach, snr_db, sinr_db, results)
        return Soundings(results, self._has_elevation)


@jit_no_alloc
def _fill_results(
    tracks: Records,
    stored: Records,
    ue_indices: IntArray,
    attach: IntArray,
    snr_db: FloatArray,
    sinr_db: FloatArray,
    results: Records,
) -> None:
    for row in range(len(ue_indices)):
        ue_index, result = ue_indices[row], results[row]
        track = tracks[ue_index]
        sounding = stored[ue_index, (track.sounding_count - 1) % STORED_SOUNDING_COUNT]
        result.ue, result.attach = ue_index + 1, attach[ue_index]
        result.beam_snr_db, result.beam_sinr_db = snr_db[ue_index], sinr_db[ue_index]
        result.time_s, result.path_count = sounding.time_s, sounding.path_count
        result.scan, result.confidence = track.scan, track.confidence
        for path in range(MAX_PATHS):
            is_present = path < sounding.path_count
            result.aoa_deg[path] = sounding.aoa_deg[path] if is_present else math.nan
            result.elevation_deg[path] = sounding.elevation_deg[path] if is_present else math.nan
            result.snr_db[path] = sounding.snr_db[path] if is_present else math.nan
        if sounding.path_count:
            result.wlr_deg, result.wlr_rate_dps = track.wlr_deg, track.wlr_rate_dps
            result.wlr_mse_deg2 = track.wlr_mse_deg2
