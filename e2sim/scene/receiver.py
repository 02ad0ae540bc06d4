"""The signal at the array. At subcarrier f and element m,

    x[f, m] = e[m]·(Σₚ gₚ·exp(-2j·π·f·τₚ)·aₚ[m] + Σᵢ √inrᵢ·sᵢ[f]·aᵢ[m]) + n[f, m]

for paths p and interferers i. The UE's pilot has been divided out, e holds the elements' errors,
and the interferers' symbols s and the noise n are Gaussian with unit power.

The two polarisations are slanted by ±45°. They receive a path with the cross-polar ratio χ scaled
by (1 ± χ) / √(1 + |χ|²), and independent symbols from each interferer.
"""

import math

import numpy as np

from e2sim.scene.channel_model import Paths
from e2sim.scene.noise import add_noise
from e2sim.scene.phasors import compute_array_responses, compute_phase_ramps
from e2sim.scene.scenario import Scenario
from e2sim.scene.settings import SLOT_S
from xapp.arrays import ComplexArray, FloatArray, IntArray

_UNUSED_PILOT_STREAM = -1


class ArrayReceiver:
    """Converts paths to frequency responses and snapshots. It has no mutable state."""

    def __init__(self, scenario: Scenario, cell_index: int) -> None:
        array = scenario.array
        self._geometry = array.geometry
        rng = np.random.default_rng(np.random.SeedSequence(scenario.seed, spawn_key=(cell_index,)))
        self._noise_key, self._symbol_key = rng.integers(2**64, size=2, dtype=np.uint64)
        gain_db, phase_deg = rng.standard_normal((2, self._geometry.channel_count))
        errors = 10 ** (array.gain_error_db * gain_db / 20) * np.exp(
            1j * np.radians(array.phase_error_deg * phase_deg)
        )
        self._errors = errors.astype(np.complex64) if (errors != 1).any() else None
        self._snapshot_count = scenario.sounding.snapshots
        self._bandwidth_hz = scenario.channel.bandwidth_hz
        self._interferers = scenario.interferers
        self._amplitudes = np.array([10 ** (i.inr_db / 20) for i in self._interferers], np.float32)
        self.has_interferers = bool(self._interferers)
        self.sounding_sample_count = self._snapshot_count * self._geometry.channel_count

    def compute_channel(self, paths: Paths, subcarrier_count: int) -> ComplexArray:
        """The frequency response across the band, of shape (..., subcarriers, channels)."""
        turns_per_subcarrier = paths.delay_s * (self._bandwidth_hz / subcarrier_count)
        tones = compute_phase_ramps(turns_per_subcarrier, subcarrier_count, subcarrier_count // 2)
        sines = paths.horizontal_sine, paths.vertical_sine
        return tones.mT @ self._compute_responses(*sines, paths.gain, paths.cross_polar)

    def compute_interference(self, slots: IntArray) -> ComplexArray:
        """The response to each interferer's unit symbol: (slots, interferers, channels)."""
        if not self._interferers:
            return np.empty((len(slots), 0, self._geometry.channel_count), np.complex64)
        aoa_deg = np.empty((len(slots), len(self._interferers)))
        for column, source in enumerate(self._interferers):
            swing = np.sin(math.tau * slots * SLOT_S / source.period_s)
            aoa_deg[:, column] = source.aoa_deg + source.swing_deg * swing
        elevation_deg = np.tile([each.elevation_deg for each in self._interferers], (len(slots), 1))
        sines = np.sin(np.radians(aoa_deg)), np.sin(np.radians(elevation_deg))
        return self._compute_responses(*sines, self._amplitudes, None)

    def generate_snapshots(self, paths: Paths, ue_indices: IntArray, slot: int) -> ComplexArray:
        """The soundings of `ue_indices` in one slot: (UEs, snapshots, channels)."""
        signals = self.compute_channel(paths, self._snapshot_count)
        return self._add_interference_and_noise(signals, ue_indices, slot)

    def generate_unused_pilot(self, slot: int) -> ComplexArray:
        """The snapshots of a pilot that no UE uses: (1, snapshots, channels)."""
        signals = np.zeros((1, self._snapshot_count, self._geometry.channel_count), np.complex64)
        return self._add_interference_and_noise(signals, np.array([_UNUSED_PILOT_STREAM]), slot)

    def _compute_responses(
        self,
        horizontal_sine: FloatArray,
        vertical_sine: FloatArray,
        gain: ComplexArray | FloatArray,
        cross_polar: ComplexArray | None,
    ) -> ComplexArray:
        responses = compute_array_responses(self._geometry, horizontal_sine, vertical_sine)
        responses *= gain[..., None]
        if self._geometry.polarisations > 1:
            slants = [responses, responses]
            if cross_polar is not None:
                ratio = cross_polar[..., None]
                norm = np.sqrt(1 + np.abs(ratio) ** 2)
                slants = [responses * ((1 + ratio) / norm), responses * ((1 - ratio) / norm)]
            responses = np.concatenate(slants, axis=-1)
        if self._errors is not None:
            responses *= self._errors
        return responses

    def _add_interference_and_noise(
        self, signals: ComplexArray, streams: IntArray, slot: int
    ) -> ComplexArray:
        if self._interferers:
            shape = *signals.shape[:2], self._geometry.polarisations, len(self._interferers)
            symbols = np.zeros(shape, np.complex64)
            add_noise(symbols, self._symbol_key, streams, slot)
            responses = self.compute_interference(np.array([slot]))
            size = self._geometry.element_count
            for polarisation in range(self._geometry.polarisations):
                channels = slice(polarisation * size, (polarisation + 1) * size)
                signals[..., channels] += symbols[:, :, polarisation] @ responses[..., channels]
        add_noise(signals, self._noise_key, streams, slot)
        return signals
