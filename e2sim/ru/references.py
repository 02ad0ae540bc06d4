"""The radio units of the reference arms, which replace the O-RU's steering rule."""

from collections import deque
from typing import NamedTuple, override

import numpy as np

from e2sim.ru.beam_power import BeamPowerMeter
from e2sim.ru.link import LINK_SUBCARRIER_COUNT
from e2sim.ru.radio_unit import RadioUnit
from e2sim.ru.track import AIM
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import Scene, SlotBatch
from xapp.arrays import FloatArray, IntArray, Records
from xapp.radio.geometry import compute_steering_vectors


def _create_aims(slots: SlotBatch, aoa_deg: FloatArray, elevation_deg: FloatArray) -> Records:
    aims = np.zeros(slots.paths.true_deg.shape, AIM)
    aims["aoa_deg"], aims["elevation_deg"] = aoa_deg, elevation_deg
    return aims


class HoldRadioUnit(RadioUnit):
    """Steers at the latest estimate of the strongest path."""

    @override
    def compute_aims(self, slots: SlotBatch) -> Records:
        tracks = self.steering.tracks
        aoa_deg = tracks["measured_deg"][slots.ue_indices]
        elevation_deg = tracks["measured_elevation_deg"][slots.ue_indices]
        return self._fix_elevation(_create_aims(slots, aoa_deg, elevation_deg))


class OracleRadioUnit(RadioUnit):
    """Steers at the path of highest mean power."""

    steers_by_soundings = False

    @override
    def compute_aims(self, slots: SlotBatch) -> Records:
        return _create_aims(slots, slots.paths.true_deg, slots.paths.true_elevation_deg)


class BestBeamRadioUnit(RadioUnit):
    """Steers the matched beam that receives the most power in each slot: the bound on RSRP."""

    steers_by_soundings = False

    def __init__(self, scenario: Scenario, ue_count: int, leader: RadioUnit | None = None) -> None:
        super().__init__(scenario, ue_count, leader)
        self._meter = BeamPowerMeter(scenario.array.geometry, scenario.channel.bandwidth_hz)

    @override
    def compute_aims(self, slots: SlotBatch) -> Records:
        return _create_aims(slots, *self._meter.find_best_beams(slots.paths))


def _list_dft_angles(beam_count: int) -> FloatArray:
    angles_deg: FloatArray = np.degrees(np.arcsin(np.linspace(-1, 1, beam_count, endpoint=False)))
    return angles_deg


class _BeamReport(NamedTuple):
    arrival_slot: int
    ue_indices: IntArray
    attach: IntArray
    beam_indices: IntArray


class CodebookRadioUnit(RadioUnit):
    """A 3GPP-style DFT codebook: each UE reports its best beam periodically, with a delay.

    A UE measures the band without noise, which favours the codebook. Its first beam applies from
    its first sounding, with no delay.
    """

    steers_by_soundings = False

    def __init__(self, scenario: Scenario, ue_count: int, leader: RadioUnit | None = None) -> None:
        super().__init__(scenario, ue_count, leader)
        settings, geometry = scenario.codebook, scenario.array.geometry
        aoa_deg = _list_dft_angles(geometry.columns * settings.oversampling)
        elevation_deg = _list_dft_angles(geometry.rows * settings.oversampling)
        if self._fixed_elevation_deg is not None:
            elevation_deg = np.array([self._fixed_elevation_deg])
        self._beams_deg = np.reshape(np.meshgrid(aoa_deg, elevation_deg), (2, -1))
        column_beams = compute_steering_vectors(aoa_deg, geometry.columns, geometry.spacing)
        row_beams = compute_steering_vectors(elevation_deg, geometry.rows, geometry.spacing)
        self._column_beams_h = column_beams.T.conj().astype(np.complex64)
        self._row_beams_h = row_beams.conj().astype(np.complex64)
        self._period_slots = settings.period_ms or scenario.sounding.period_ms
        self._delay_slots = settings.delay_ms
        self._pending: deque[_BeamReport] = deque()
        self._beam_indices = np.full(ue_count, -1)

    @override
    def remove_ue(self, ue_index: int) -> None:
        super().remove_ue(ue_index)
        self._beam_indices[ue_index] = -1

    @override
    def get_next_event_slot(self, slot: int) -> float:
        measurement_slot = slot + -slot % self._period_slots
        arrival_slot = self._pending[0].arrival_slot if self._pending else measurement_slot
        return min(measurement_slot, arrival_slot)

    @override
    def finish_slot(self, scene: Scene, slot: int) -> None:
        present, attach = scene.present_indices, scene.channel.attach
        sounded = self.steering.tracks["sounding_count"] > 0
        new = present[sounded[present] & (self._beam_indices[present] < 0)]
        if len(new):
            self._beam_indices[new] = self._find_best_beams(scene, new, slot)
        if len(present) and slot % self._period_slots == 0:
            best = self._find_best_beams(scene, present, slot)
            arrival_slot = slot + self._delay_slots
            self._pending.append(_BeamReport(arrival_slot, present, attach[present], best))
        while self._pending and self._pending[0].arrival_slot <= slot:
            report = self._pending.popleft()
            valid = (report.attach == attach[report.ue_indices]) & sounded[report.ue_indices]
            self._beam_indices[report.ue_indices[valid]] = report.beam_indices[valid]

    @override
    def compute_aims(self, slots: SlotBatch) -> Records:
        return _create_aims(slots, *self._beams_deg[:, self._beam_indices[slots.ue_indices]])

    def _find_best_beams(self, scene: Scene, ue_indices: IntArray, slot: int) -> IntArray:
        paths = scene.compute_slot_paths(ue_indices, slot)
        channel = scene.receiver.compute_channel(paths, LINK_SUBCARRIER_COUNT)
        by_row = channel.reshape(
            len(channel), -1, self._row_beams_h.shape[1], len(self._column_beams_h)
        )
        power = np.abs(self._row_beams_h @ (by_row @ self._column_beams_h)) ** 2
        best: IntArray = power.sum(axis=1).reshape(len(channel), -1).argmax(axis=1)
        return best
