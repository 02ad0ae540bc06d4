"""The maximum-likelihood direction of a single source, which needs no model order.

The covariance is summed over element pairs with equal lag k into r(k). The beam power at the
spatial frequency f is then Σ r(k)·exp(2jπ·f·k) / N.
"""

import functools

import numpy as np

from e2sim.ru.music.trials import generate_unit_noise
from xapp.arrays import ComplexArray, FloatArray

_GRID_POINTS_PER_BEAMWIDTH = 8
_NEWTON_ITERATIONS = 2
_MAX_TRIALS, _MAX_TRIAL_VALUES = 4096, 1 << 21


def compute_power(values: ComplexArray) -> FloatArray:
    power: FloatArray = values.real**2 + values.imag**2
    return power


def compute_covariance(snapshots: ComplexArray) -> ComplexArray:
    """Σ x·xᴴ. Shape (..., snapshots, elements) in, (..., elements, elements) out."""
    covariance: ComplexArray = snapshots.mT @ snapshots.conj()
    return covariance


def normalise_amplitudes(values: ComplexArray) -> ComplexArray:
    """Keep only the phases. Zeros stay zero."""
    phasors: ComplexArray = np.sign(values)
    return phasors


class Beamformer:
    """For the elements of one polarisation. Frequencies have the axes (horizontal, vertical)."""

    def __init__(self, rows: int, columns: int) -> None:
        self.size = np.array([columns, rows])
        self.element_count = rows * columns
        self.axis_count = 1 + (rows > 1)
        self.positions = np.array(np.divmod(np.arange(rows * columns), columns))[::-1]
        """Axis × element."""
        pair_lags = (self.positions[:, :, None] - self.positions[:, None]).reshape(2, -1)
        self._pair_order = np.lexsort(pair_lags)
        is_first = np.diff(pair_lags[:, self._pair_order], prepend=-rows * columns).any(axis=0)
        self._lag_starts = np.flatnonzero(is_first)
        self.lags = pair_lags[:, self._pair_order[self._lag_starts]]
        """Axis × lag, in row-major order."""
        self._grid_size = np.where(self.size > 1, _GRID_POINTS_PER_BEAMWIDTH * self.size, 1)
        self._grid_phasors = [
            np.exp(2j * np.pi * np.outer(range(1 - size, size), np.arange(count) / count)).astype(
                np.complex64
            )
            for size, count in zip(self.size, self._grid_size, strict=True)
        ]

    def stack_polarisations(self, x: ComplexArray) -> ComplexArray:
        """Frames × samples × channels in, frames × (samples·polarisations) × elements out."""
        snapshot_count = x.shape[1] * x.shape[2] // self.element_count
        return x.reshape(len(x), snapshot_count, self.element_count)

    def sum_lags[Values: (ComplexArray, FloatArray)](self, covariance: Values) -> Values:
        """r(k). Shape (frames, elements, elements) in, (frames, lags) out."""
        pairs = covariance.reshape(len(covariance), self.element_count**2)
        lag_sums: Values = np.add.reduceat(
            pairs.take(self._pair_order, axis=1), self._lag_starts, axis=1
        )
        return lag_sums

    def compute_steering(self, frequency: FloatArray) -> ComplexArray:
        """Shape (frames, 2, paths) in, (frames, paths, elements) out."""
        steering: ComplexArray = np.exp(-2j * np.pi * (frequency.mT @ self.positions))
        return steering

    def find_peak(self, lag_sums: ComplexArray) -> tuple[FloatArray, FloatArray]:
        """The frequency (frames, 2) and the power (frames,) of the strongest beam."""
        horizontal, vertical = self._grid_phasors
        spectrum = (
            lag_sums.astype(np.complex64, copy=False).reshape(-1, len(horizontal)) @ horizontal
        )
        if self.axis_count == 2:
            spectrum = vertical.T @ spectrum.reshape(-1, len(vertical), horizontal.shape[1])
        peak = spectrum.real.reshape(len(lag_sums), self._grid_size.prod()).argmax(axis=1)
        frequency = np.stack(np.divmod(peak, self._grid_size[0])[::-1], axis=1) / self._grid_size
        slopes = 2 * np.pi * self.lags
        for _ in range(_NEWTON_ITERATIONS):
            terms = lag_sums * np.exp(1j * (frequency @ slopes))
            gradient, curvature = (
                -terms.imag @ slopes.T,
                np.maximum(terms.real @ slopes.T**2, 1e-30),
            )
            step = np.clip(gradient / curvature, -1 / self._grid_size, 1 / self._grid_size)
            frequency += step
        power = terms.real.sum(axis=1) + 0.5 * (gradient * step).sum(axis=1)
        return frequency - np.rint(frequency), power / self.element_count

    def compute_misfit(self, snapshots: ComplexArray) -> FloatArray:
        """The fraction of each frame's power that the strongest beam does not collect."""
        _, power = self.find_peak(self.sum_lags(compute_covariance(snapshots)))
        misfit: FloatArray = 1 - power / np.maximum(
            compute_power(snapshots).sum(axis=(1, 2)), 1e-30
        )
        return misfit.clip(0, 1)

    @functools.cached_property
    def noise_snapshots(self) -> ComplexArray:
        """Fixed single snapshots of white noise, for Monte Carlo null distributions."""
        trial_count = min(_MAX_TRIALS, _MAX_TRIAL_VALUES // self.element_count**2)
        return generate_unit_noise(np.random.default_rng(0), trial_count, 1, self.element_count)

    @functools.cached_property
    def noise_misfits(self) -> FloatArray:
        return self.compute_misfit(self.noise_snapshots)

    @functools.cached_property
    def random_phase_misfits(self) -> FloatArray:
        """The misfits of `noise_snapshots` at unit amplitude, in ascending order."""
        return np.sort(self.compute_misfit(normalise_amplitudes(self.noise_snapshots)))


get_beamformer = functools.cache(Beamformer)
"""`get_beamformer(rows, columns)`: a shared instance, which keeps its null distributions."""
