"""An O-RU with a fixed grid of beams, whose UEs report the RSRP of the strongest ones."""

import math
from collections.abc import Iterator
from typing import Any, override

import numpy as np

from e2sim.ru.link import LINK_SUBCARRIER_COUNT
from e2sim.ru.radio_unit import RadioUnit
from e2sim.ru.track import AIM, SteeringSource
from e2sim.scene.scenario import Scenario
from e2sim.scene.scene import Scene, SlotBatch
from xapp.arrays import FloatArray, IntArray, Records

_NO_BEAM = -1
_SUBCARRIER_SPACING_HZ = 30e3
_NOISE_FLOOR = 0.1  # the power that noise adds to a measurement, relative to one subcarrier's noise


class GridRadioUnit(RadioUnit):
    """Uses the beam that a control has forced, and otherwise the last reported best beam.

    A UE reports at each sounding. Units of one scenario draw the same measurement noise.
    """

    def __init__(
        self, scenario: Scenario, ue_count: int, leader: RadioUnit | None = None, **options: Any
    ) -> None:
        super().__init__(scenario, ue_count, leader, **options)
        geometry, channel = scenario.array.geometry, scenario.channel
        aoa_deg, elevation_deg = scenario.beam_grid.compute_directions()
        self.beam_count = len(aoa_deg)
        self._aoa_deg = np.array(aoa_deg)
        self._elevation_deg = np.array(elevation_deg or np.zeros(self.beam_count))
        responses = geometry.compute_response(self._aoa_deg, self._elevation_deg)
        weights = responses / math.sqrt(geometry.element_count)
        self._weights_h = weights.T.conj().astype(np.complex64)
        self._settings = scenario.rc
        noise_w = channel.noise_w * _SUBCARRIER_SPACING_HZ / channel.bandwidth_hz
        self._noise_dbm = 10 * math.log10(noise_w) + 30
        self._rng = np.random.default_rng(scenario.seed)
        self._best_beams = np.full(ue_count, _NO_BEAM)
        self._forced_beams = np.full(ue_count, _NO_BEAM)
        self._reports: tuple[IntArray, ...] = ()

    def force_beam(self, ue_index: int, beam: int | None) -> bool:
        """Force a beam, or release it with None. Returns False if the UE has not reported."""
        if has_reported := bool(self._best_beams[ue_index] != _NO_BEAM):
            self._forced_beams[ue_index] = _NO_BEAM if beam is None else beam
        return has_reported

    def take_reports(self) -> Iterator[tuple[int, list[int], list[int]]]:
        """Yield the latest round once: each UE index, its strongest beams and their RSRP in dBm."""
        columns, self._reports = self._reports, ()
        return zip(*(column.tolist() for column in columns), strict=True)

    @override
    def remove_ue(self, ue_index: int) -> None:
        super().remove_ue(ue_index)
        self._best_beams[ue_index] = self._forced_beams[ue_index] = _NO_BEAM

    @override
    def finish_slot(self, scene: Scene, slot: int) -> None:
        ue_indices = self.schedule.find_sounded_ues(slot)
        if not len(ue_indices):
            return
        rsrp_dbm = self._measure_rsrp_dbm(scene, ue_indices, slot)
        beams = np.argsort(-rsrp_dbm, axis=1, kind="stable")[:, : self._settings.reported_beams]
        reported_dbm = np.floor(np.take_along_axis(rsrp_dbm, beams, axis=1)).astype(np.int64)
        self._reports = ue_indices, beams, reported_dbm
        self._best_beams[ue_indices] = beams[:, 0]
        # A beam that is not in the report is no stronger than the weakest one that is.
        is_forced = beams == self._forced_beams[ue_indices, None]
        forced_dbm = np.where(is_forced, reported_dbm, reported_dbm[:, -1:]).max(axis=1)
        is_dropped = reported_dbm[:, 0] - forced_dbm >= self._settings.drop_db
        self._forced_beams[ue_indices[is_dropped]] = _NO_BEAM

    @override
    def compute_aims(self, slots: SlotBatch) -> Records:
        forced = self._forced_beams[slots.ue_indices]
        beams = np.where(forced == _NO_BEAM, self._best_beams[slots.ue_indices], forced)
        aims = np.zeros((len(slots.time_s), len(beams)), AIM)
        aims["aoa_deg"], aims["elevation_deg"] = self._aoa_deg[beams], self._elevation_deg[beams]
        aims["source"] = np.where(forced == _NO_BEAM, SteeringSource.WLR, SteeringSource.CONTROL)
        return aims

    def _measure_rsrp_dbm(self, scene: Scene, ue_indices: IntArray, slot: int) -> FloatArray:
        """Return the mean power over subcarriers and polarisations, of shape (UEs, beams)."""
        paths = scene.compute_slot_paths(ue_indices, slot)
        channel = scene.receiver.compute_channel(paths, LINK_SUBCARRIER_COUNT)
        channel = channel.reshape(len(ue_indices), -1, len(self._weights_h))
        snr = (np.abs(channel @ self._weights_h) ** 2).mean(axis=1)
        error_db = self._rng.normal(0.0, self._settings.noise_db, snr.shape)
        rsrp_dbm: FloatArray = 10 * np.log10(snr + _NOISE_FLOOR) + self._noise_dbm + error_db
        return rsrp_dbm
