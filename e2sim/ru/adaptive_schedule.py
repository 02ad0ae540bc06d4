"""Schedules that vary each UE's sounding interval, and sound early when a beam's power drops."""

import math
from typing import override

import numpy as np

from e2sim.ru.beam_power import BeamPowerMeter
from e2sim.ru.path_tracker import compute_sigma_deg
from e2sim.ru.resolution import compute_beamwidth_deg, create_aperture
from e2sim.ru.schedule import SoundingSchedule
from e2sim.ru.track import is_control_valid
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import SlotBatch
from e2sim.scene.settings import SLOT_S
from xapp.arrays import FloatArray, IntArray, Records
from xapp.jit import jit_no_alloc

_POWER_MONITOR = np.dtype(
    [
        ("power_db", "f8"),  # signal plus noise over noise; 0 before the first measurement
        ("peak_db", "f8"),  # since the last sounding
        ("fading_db2", "f8"),  # the variance of fast fading, from successive differences
    ]
)

_MIN_STEP_SLOTS, _MAX_STEP_SLOTS, _STEPS_PER_PERIOD = 5, 20, 16
_HOLDOFF_PERIODS = 1 / 8
_FADING_SIGMAS = 5.0
_FADING_GAIN = 0.1
_MAX_FADING_STEP_DB = 8.0

_MIN_PERIODS, _MAX_PERIODS = 0.25, 3.0
_INITIAL_SIGMA_BEAMWIDTHS = 0.3
_MIN_SIGMA_BEAMWIDTHS, _MAX_SIGMA_BEAMWIDTHS = 1e-3, 100.0
_BUDGET_GAIN = 0.1


class _MonitoredSchedule(SoundingSchedule):
    """Measures each beam's power at regular opportunities, and sounds at once after a collapse."""

    _requires_control: bool

    def __init__(self, scenario: Scenario, ue_count: int) -> None:
        super().__init__(scenario, ue_count)
        step_slots = max(self.period_slots // _STEPS_PER_PERIOD, _MIN_STEP_SLOTS)
        self._step_slots = min(step_slots, _MAX_STEP_SLOTS, self.period_slots)
        self._collapse_db = scenario.sounding.collapse_db
        self._meter = BeamPowerMeter(scenario.array.geometry, scenario.channel.bandwidth_hz)
        self._monitors = np.zeros(ue_count, _POWER_MONITOR)

    @override
    def reset_ue(self, ue_index: int, is_present: bool, slot: int) -> None:
        super().reset_ue(ue_index, is_present, slot)
        self._monitors[ue_index] = 0

    @override
    def get_next_opportunity(self, slot: int) -> int:
        return min(super().get_next_opportunity(slot), slot + -slot % self._step_slots)

    @override
    def monitor_beams(self, slots: SlotBatch, aims: Records, tracks: Records) -> None:
        slot = slots.first_slot + len(slots.time_s) - 1
        if slot % self._step_slots == 0:
            _detect_collapses(
                self._monitors, tracks, slots.ue_indices,
                self._meter.compute_power(slots.paths[-1], aims[-1]),
                self._collapse_db, self._requires_control,
                slot, _HOLDOFF_PERIODS * self.period_slots, self._last_slots, self._next_slots,
            )  # fmt: skip

    @override
    def _schedule_ues(self, ue_indices: IntArray, tracks: Records, slot: int) -> None:
        super()._schedule_ues(ue_indices, tracks, slot)
        self._monitors["peak_db"][ue_indices] = 0

    def _set_intervals(self, ue_indices: IntArray, interval_s: FloatArray, from_slot: int) -> None:
        """Sound at the opportunity nearest `interval_s` after the last sounding, or the first."""
        step = self._step_slots
        steps = np.rint((self._last_slots[ue_indices] + interval_s / SLOT_S) / step)
        self._next_slots[ue_indices] = step * np.maximum(steps, math.ceil(from_slot / step))


class ControlledSchedule(_MonitoredSchedule):
    """Obeys each control's next-sounding time. A sounding with no such control sets the period."""

    _requires_control = True

    @override
    def apply_requests(self, ue_indices: IntArray, tracks: Records, slot: int) -> None:
        # As an interval, a request also applies to a sounding that is newer than its basis.
        controls = tracks["control"]
        interval_s = controls["next_sounding_s"][ue_indices] - controls["basis_s"][ue_indices]
        is_requested = interval_s > 0
        self._set_intervals(ue_indices[is_requested], interval_s[is_requested], slot)


class TrackerSchedule(_MonitoredSchedule):
    """Sounds a UE when the local tracker's standard deviation will reach a threshold.

    An integral controller adjusts that threshold, so that the mean interval equals the period.
    """

    _requires_control = False

    def __init__(self, scenario: Scenario, ue_count: int) -> None:
        super().__init__(scenario, ue_count)
        self._aperture = create_aperture(scenario)
        self._sigma_beamwidths = _INITIAL_SIGMA_BEAMWIDTHS

    @override
    def finish_opportunity(self, ue_indices: IntArray, tracks: Records, slot: int) -> IntArray:
        interval_slots = super().finish_opportunity(ue_indices, tracks, slot)
        overspent = float((1 - interval_slots[interval_slots > 0] / self.period_slots).sum())
        # The loop has a delay of one sounding of every UE, so its gain falls with their number.
        gain = min(_BUDGET_GAIN, 0.5 / max(int(np.count_nonzero(self._last_slots >= 0)), 1))
        threshold = self._sigma_beamwidths * math.exp(gain * overspent)
        self._sigma_beamwidths = min(max(threshold, _MIN_SIGMA_BEAMWIDTHS), _MAX_SIGMA_BEAMWIDTHS)
        return interval_slots

    @override
    def _schedule_ues(self, ue_indices: IntArray, tracks: Records, slot: int) -> None:
        super()._schedule_ues(ue_indices, tracks, slot)
        interval_s = np.empty(len(ue_indices))
        _fill_intervals(
            tracks, self._aperture, ue_indices, slot * SLOT_S, self.period_slots * SLOT_S,
            self._sigma_beamwidths, interval_s,
        )  # fmt: skip
        self._set_intervals(ue_indices, interval_s, slot + 1)


@jit_no_alloc
def _detect_collapses(
    monitors: Records,
    tracks: Records,
    ue_indices: IntArray,
    snr: FloatArray,
    collapse_db: float,
    requires_control: bool,
    slot: int,
    holdoff_slots: float,
    last_slots: IntArray,
    next_slots: IntArray,
) -> None:
    """Make a UE due in `slot` if its power is below its peak by more than fading explains."""
    for row in range(len(ue_indices)):
        ue_index = ue_indices[row]
        monitor, power_db = monitors[ue_index], 10 * math.log10(1 + snr[row])
        threshold_db = collapse_db + _FADING_SIGMAS * math.sqrt(monitor.fading_db2)
        if (
            power_db < monitor.peak_db - threshold_db
            and slot - last_slots[ue_index] >= holdoff_slots
            and (not requires_control or is_control_valid(tracks[ue_index].control, slot * SLOT_S))
        ):
            next_slots[ue_index] = slot
        if monitor.peak_db:  # the first step after a sounding includes the change of beam
            step_db = min(abs(power_db - monitor.power_db), _MAX_FADING_STEP_DB)
            monitor.fading_db2 += _FADING_GAIN * (step_db**2 / 2 - monitor.fading_db2)
        monitor.power_db, monitor.peak_db = power_db, max(monitor.peak_db, power_db)


@jit_no_alloc
def _fill_intervals(
    tracks: Records,
    aperture: Records,
    ue_indices: IntArray,
    now_s: float,
    period_s: float,
    sigma_beamwidths: float,
    interval_s: FloatArray,
) -> None:
    """Bisect for the time at which each serving track's deviation reaches `sigma_beamwidths`."""
    for row in range(len(ue_indices)):
        serving = tracks[ue_indices[row]].selection.serving
        width_deg = compute_beamwidth_deg(serving.horizontal.angle_deg, aperture[0].columns)
        low_s, high_s = _MIN_PERIODS * period_s, _MAX_PERIODS * period_s
        for _ in range(10):
            middle_s = (low_s + high_s) / 2
            sigma_deg = compute_sigma_deg(serving, now_s + middle_s, aperture[0])
            if sigma_deg < sigma_beamwidths * width_deg:
                low_s = middle_s
            else:
                high_s = middle_s
        interval_s[row] = low_s if serving.update_count else period_s
