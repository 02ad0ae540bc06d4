"""One O-RU: direction finding, tracking, steering and weights."""

import math
from collections.abc import Sequence

import numpy as np

from e2sim.ru.batches import BeamControls, Soundings
from e2sim.ru.finder import DirectionFinder
from e2sim.ru.link import LinkBatch, compute_links
from e2sim.ru.monitor import LinkMonitor
from e2sim.ru.music import ESTIMATE
from e2sim.ru.precoding import Precoder
from e2sim.ru.schedule import SoundingSchedule
from e2sim.ru.steering import Steering
from e2sim.ru.stopwatch import Stopwatch
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import Scene, SlotBatch
from e2sim.scene.settings import SLOT_S
from xapp.arrays import BoolArray, ComplexArray, IntArray, Records

_MAX_BATCH_SAMPLES = 1 << 16  # of snapshots generated at once, so that they fit the CPU's cache


class RadioUnit:
    """An O-RU that steers by valid controls, and otherwise by its own tracks.

    Units that would compute identical estimates share them: a unit with a `leader` uses that
    unit's schedule and direction finder, and runs no scan of its own.
    """

    steers_by_soundings = True

    def __init__(
        self,
        scenario: Scenario,
        ue_count: int,
        leader: RadioUnit | None = None,
        *,
        schedule: SoundingSchedule | None = None,
        use_tracker: bool = False,
    ) -> None:
        self.leader: RadioUnit = leader.leader if leader else self
        self.finder: DirectionFinder = leader.finder if leader else DirectionFinder(scenario)
        self.schedule: SoundingSchedule = (
            leader.schedule if leader else schedule or SoundingSchedule(scenario, ue_count)
        )
        self.steering = Steering(scenario, ue_count, use_tracker)
        self.monitor = LinkMonitor(scenario, ue_count)
        self.stopwatch = Stopwatch()
        self._precoder = Precoder(scenario.beams, scenario.array.geometry)
        self._fixed_elevation_deg = scenario.beams.elevation_deg if scenario.array.rows > 1 else 0.0

    def remove_ue(self, ue_index: int) -> None:
        for part in self.finder, self.steering, self.monitor:
            part.remove_ue(ue_index)

    def get_next_event_slot(self, slot: int) -> float:
        """The first slot from `slot` on that must end with `finish_slot`, or infinity."""
        return math.inf

    def finish_slot(self, scene: Scene, slot: int) -> None:
        """Process what happens at the end of `slot`, after any sounding."""

    def compute_aims(self, slots: SlotBatch) -> Records:
        """AIM records, of shape (slots, UEs)."""
        return self._fix_elevation(self.steering.compute_aims(slots.ue_indices, slots.time_s))

    def apply_controls(
        self, controls: BeamControls, attach: IntArray, now_s: float, next_slot: int
    ) -> int:
        """Apply `controls` from `next_slot` on, and return how many were not ignored."""
        ue_indices = self.steering.apply_controls(controls, attach, now_s)
        self.schedule.apply_requests(ue_indices, self.steering.tracks, next_slot)
        return len(ue_indices)

    def serve_ues(self, batch: LinkBatch, aims: Records, is_sounded: BoolArray | None) -> Records:
        """Form the weights for `aims`, and return LINK records of shape (groups, layers).

        The monitor takes the last slot's links of the UE indices at which `is_sounded` is true.
        """
        schedule = batch.schedule
        snr = 10 ** (self.steering.tracks["snr_db"][batch.ue_indices] / 10)
        weights = self._precoder.compute_weights(
            aims[schedule.row, schedule.column], schedule.served, snr, self.finder.interferers
        )
        links = compute_links(weights, batch.channel, batch.interference)
        if is_sounded is not None:
            probed = batch.probed & is_sounded[batch.ue_indices]
            self.monitor.update_links(batch.ue_indices[probed], links[probed])
        return links

    def estimate_paths(self, snapshots: ComplexArray, ue_indices: IntArray) -> Records:
        """One ESTIMATE for each UE. An unreliable windowed scan is repeated as a full scan."""
        windowed = self.finder.windowed
        centre_deg = self.steering.tracks["centre_deg"][ue_indices] if windowed else None
        estimates = self.finder.estimate_paths(snapshots, ue_indices, centre_deg)
        rescan = self.steering.check_windowed_scans(ue_indices, estimates) if windowed else None
        self.stopwatch.record_lap("music")
        if rescan is not None and rescan.any():
            estimates[rescan] = self.finder.rescan_paths(ue_indices[rescan])
            self.stopwatch.record_lap("fallback")
        return estimates

    def report_soundings(self, ue_indices: IntArray, attach: IntArray) -> Soundings:
        """The newest sounding of each of `ue_indices`."""
        monitor = self.monitor
        return self.steering.report_soundings(ue_indices, attach, monitor.snr_db, monitor.sinr_db)

    def _fix_elevation(self, aims: Records) -> Records:
        if self._fixed_elevation_deg is not None:
            aims["elevation_deg"] = self._fixed_elevation_deg
        return aims


def sound_ues(
    scene: Scene, units: Sequence[RadioUnit], ue_indices: IntArray, slot: int, stopwatch: Stopwatch
) -> None:
    """Run one sounding in `units`, which must include their leaders, on the same snapshots."""
    time_s, receiver = slot * SLOT_S, scene.receiver
    paths = scene.compute_slot_paths(ue_indices, slot)
    estimates = {unit: np.empty(len(ue_indices), ESTIMATE) for unit in units if unit.leader is unit}
    if receiver.has_interferers:
        unused_pilot = receiver.generate_unused_pilot(slot)
        for leader in estimates:
            leader.finder.estimate_interferers(unused_pilot)
    for unit in units:
        unit.steering.centre_scans(ue_indices, time_s)
    batch_size = max(_MAX_BATCH_SAMPLES // receiver.sounding_sample_count, 1)
    for start in range(0, len(ue_indices), batch_size):
        batch = slice(start, start + batch_size)
        snapshots = receiver.generate_snapshots(paths[batch], ue_indices[batch], slot)
        for leader, leader_estimates in estimates.items():
            stopwatch.record_lap("scene")
            leader_estimates[batch] = leader.estimate_paths(snapshots, ue_indices[batch])
    stopwatch.record_lap("scene")
    for unit in units:
        noise_rise_db = unit.finder.noise_rise_db
        unit.steering.update_tracks(ue_indices, estimates[unit.leader], time_s, noise_rise_db)
