"""Multipath data: a fading channel on a route, observed through the simulator's MUSIC."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from e2sim.ru.music.estimator import Estimator
from tools.forecasting.datasets import UNSCORED_SOUNDINGS, Dataset, FutureChannel
from tools.forecasting.routes import Sampling, SectorPass, compute_sine, generate_passes
from xapp.arrays import BoolArray, ComplexArray, FloatArray, Records
from xapp.radio.measurements import Measurements

_WAVELENGTH_M = 0.05
_SNAPSHOT_COUNT = 64
_WAVE_COUNT = 16

type PathArrays = tuple[FloatArray, FloatArray, FloatArray]
"""A path's sine, mean power and instantaneous power, each of shape (2 times, soundings)."""


@dataclass(frozen=True, slots=True)
class MultipathScene:
    """A direct path with Rayleigh-fading scatterers, or with specular reflections from walls."""

    sampling: Sampling
    antenna_count: int
    scatter: tuple[float, ...]
    """Choices for each pass of the reflections' total mean power, relative to the direct path."""
    reflection_count: int = 3
    is_specular: bool = False
    has_blockage: bool = False

    def create_dataset(self, rng: Generator, routes: Sequence[FloatArray], size: int) -> Dataset:
        records: list[Records] = []
        truths, sines, powers = [], [], []
        for ue_index, sector_pass in enumerate(generate_passes(rng, routes, self.sampling, size)):
            sine, mean_power, power = self._generate_paths(rng, sector_pass)
            snr = 10 ** rng.uniform(0, 3) * power[0]
            estimates = _estimate_paths(rng, sine[0], snr, self.antenna_count)
            rows = np.flatnonzero(np.isfinite(estimates["aoa_deg"][:, 0]))
            aoa_deg, snr_db = estimates["aoa_deg"][rows], estimates["snr_db"][rows]
            time_s = sector_pass.time_s[rows]
            records.append(Measurements.from_arrays(ue_index, time_s, aoa_deg, snr_db).records)
            true_deg = np.degrees(np.arcsin(sine[1, rows, mean_power[1, rows].argmax(axis=1)]))
            true_deg[:UNSCORED_SOUNDINGS] = np.nan
            truths.append(true_deg)
            sines.append(sine[1, rows])
            powers.append(power[1, rows])
        channel = FutureChannel(np.concatenate(sines), np.concatenate(powers), self.antenna_count)
        best_power = np.max([channel.compute_received_power(s) for s in channel.sine.T], axis=0)
        channel.power[:] /= best_power[:, None]
        measurements, horizon_s = Measurements(np.concatenate(records)), self.sampling.horizon_s
        return Dataset(measurements, horizon_s, np.concatenate(truths), channel=channel)

    def _generate_paths(self, rng: Generator, sector_pass: SectorPass) -> PathArrays:
        """Return `PathArrays` with a last axis of paths, the direct path first."""
        position_m = sector_pass.position_m
        time_s = sector_pass.time_s + np.array([[0], [self.sampling.horizon_s]])
        direct = np.ones_like(time_s)
        if self.has_blockage:
            is_blocked = _generate_outages(rng, time_s, 4.0, 2.0 if self.is_specular else 0.7)
            # Diffraction around a corner gives a shallower shadow than a body does.
            direct[is_blocked] = 10 ** -rng.uniform(0.5 if self.is_specular else 1.5, 3)
        ground_fading = _generate_rician_fading(rng, position_m) if self.is_specular else 1.0
        paths = [(compute_sine(position_m), direct, direct * ground_fading)]
        scatter = rng.choice(self.scatter)
        profile = (0.5 if scatter < 2 else 1.0) ** np.arange(self.reflection_count)
        for mean_power in scatter * profile / profile.sum():
            if self.is_specular:
                paths.append(_generate_wall_reflection(rng, position_m, time_s, mean_power))
            else:
                paths.append(_generate_scatterer(rng, position_m, mean_power))
        sine, mean, power = (np.stack(arrays, axis=-1) for arrays in zip(*paths, strict=True))
        return sine, mean, power


def _generate_outages(rng: Generator, time_s: FloatArray, up_s: float, down_s: float) -> BoolArray:
    """Return a two-state Markov process with these mean durations. True is an outage."""
    edges_s = time_s.min() + np.cumsum(rng.exponential([up_s, down_s], (100, 2)))
    return np.asarray(np.searchsorted(edges_s, time_s) % 2 == 1)


def _generate_clarke_gain(rng: Generator, position_m: FloatArray, scale_m: float) -> ComplexArray:
    """Return a unit-power sum of plane waves of wavelength `scale_m` from all directions."""
    bearing_rad = 2 * np.pi * (np.arange(_WAVE_COUNT) + rng.random(_WAVE_COUNT)) / _WAVE_COUNT
    cycles = position_m[..., :2] @ [np.cos(bearing_rad), np.sin(bearing_rad)] / scale_m
    waves = np.exp(2j * np.pi * (cycles + rng.random(_WAVE_COUNT)))
    return np.asarray(waves.sum(axis=-1) / np.sqrt(_WAVE_COUNT))


def _generate_rician_fading(rng: Generator, position_m: FloatArray) -> FloatArray:
    gain = _generate_clarke_gain(rng, position_m, 10 ** rng.uniform(-0.5, 1.5))
    return np.abs(1 + rng.uniform(0.05, 0.4) * gain) ** 2


def _generate_scatterer(rng: Generator, position_m: FloatArray, mean_power: float) -> PathArrays:
    coupling = 0.5 * (rng.random() < 0.25)  # how far the angle follows the direct path's
    sine = (1 - coupling) * np.sin(rng.uniform(-1.05, 1.05)) + coupling * compute_sine(position_m)
    fading = np.abs(_generate_clarke_gain(rng, position_m, _WAVELENGTH_M)) ** 2
    return sine, np.full_like(sine, mean_power), mean_power * fading


def _generate_wall_reflection(
    rng: Generator, position_m: FloatArray, time_s: FloatArray, mean_power: float
) -> PathArrays:
    """Return the path from the UE's image in a wall behind it or beside it."""
    axis, image_m = rng.integers(2), position_m.copy()
    side = 1 if axis == 1 else rng.choice([-1, 1])
    wall_m = side * ((side * position_m[..., axis]).max() + rng.uniform(2, 25))
    image_m[..., axis] = 2 * wall_m - position_m[..., axis]
    mean = mean_power * np.where(
        _generate_outages(rng, time_s, 4.0, 2.0), 10 ** -rng.uniform(0.5, 3), 1
    )
    return compute_sine(image_m), mean, mean * _generate_rician_fading(rng, position_m)


def _estimate_paths(
    rng: Generator, sine: FloatArray, snr: FloatArray, antenna_count: int
) -> Records:
    """Return MUSIC's ESTIMATE of each sounding, from paths with independent symbols."""
    steering = np.exp(-1j * np.pi * sine[..., None] * np.arange(antenna_count))
    symbols = np.exp(2j * np.pi * rng.random((len(sine), _SNAPSHOT_COUNT, sine.shape[1])))
    noise = rng.standard_normal((len(sine), _SNAPSHOT_COUNT, 2 * antenna_count), np.float32)
    snapshots = (symbols * np.sqrt(snr)[:, None]) @ steering + np.sqrt(0.5) * noise.view(
        np.complex64
    )
    return Estimator(antenna_count).estimate(snapshots.astype(np.complex64))
