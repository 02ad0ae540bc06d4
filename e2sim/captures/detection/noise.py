"""The number of independent snapshots in noise that is filtered, oversampled or impulsive."""

import numpy as np

from e2sim.captures.detection.beamformer import compute_covariance, compute_power
from xapp.arrays import ComplexArray, FloatArray, IntArray
from xapp.radio.measurements import MAX_PATHS

MIN_SAMPLES = 16
"""Shorter frames are too short for statistics along the samples."""

MIN_RELIABLE_COUNT = 8
"""With fewer independent snapshots, the eigenvalues of noise spread too much for detection."""

_MAX_SAMPLES, _MIN_FRAMES = 2048, 4
_MIN_SAMPLES_FOR_SPECTRUM = 4
_SAMPLES_PER_EIGENVECTOR = 128
_BIAS_EXPONENT = 1.15
"""The spectrum outside the strongest eigenvectors is flatter than that of the noise."""


def estimate_independent_fraction(snapshots: ComplexArray) -> float:
    """The independent snapshots per snapshot, for frames × samples × channels.

    Coloured noise spreads the eigenvalues as T / Σ|ρ(τ)|² white samples would. That sum is
    mean(S²) / mean(S)² for a spectrum S, taken here outside the strongest eigenvectors. Products
    of different eigenvectors' periodograms estimate S² without bias.
    """
    frame_count, sample_count, channel_count = snapshots.shape
    used_frame_count = max(_MIN_FRAMES, _MAX_SAMPLES // (sample_count * channel_count))
    x = snapshots[:: -(-frame_count // used_frame_count), :_MAX_SAMPLES]
    x = x[..., x.any(axis=(0, 1))].astype(np.complex128)
    channel_count = x.shape[2]
    if sample_count < _MIN_SAMPLES_FOR_SPECTRUM or channel_count < 2:
        return 1.0
    # In a short frame, a few eigenvectors would absorb the passband of the noise.
    signal_rank = min(channel_count // 2, MAX_PATHS, 1 + sample_count // _SAMPLES_PER_EIGENVECTOR)
    if sample_count < channel_count:
        noise = np.linalg.svd(x, full_matrices=False)
        components = (noise.U * noise.S[:, None])[..., signal_rank:]
    else:
        components = (
            x @ np.linalg.eigh(compute_covariance(x)).eigenvectors[..., :-signal_rank].conj()
        )
    if sample_count < 4 * channel_count:  # orthogonality separates their spectra, so mix them
        components = np.fft.fft(components, axis=2)
    periodograms = compute_power(np.fft.fft(components, axis=1))
    power = periodograms.mean(axis=1)
    actual: np.floating = (
        (periodograms.sum(axis=2) ** 2 - (periodograms**2).sum(axis=2)).mean(axis=1).sum()
    )
    if_white: np.floating = (power.sum(axis=1) ** 2 - (power**2).sum(axis=1)).sum()
    if channel_count == 2:  # one component, whose periodogram has E[I²] = 2·S² if it is Gaussian
        actual, if_white = (periodograms**2).mean(axis=1).sum() / 2, (power**2).sum()
    return float(if_white / actual) ** _BIAS_EXPONENT if actual > if_white > 0 else 1.0


def compute_fitting_count(count: IntArray | FloatArray, independent_fraction: float) -> FloatArray:
    """The independent count for MUSIC. It has a floor, as narrowband sources lower the estimate."""
    floor = np.clip(count, 1, MIN_RELIABLE_COUNT)
    fitting_count: FloatArray = np.maximum(count * independent_fraction, floor)
    return fitting_count


def count_effective_snapshots(power: FloatArray) -> FloatArray:
    """The snapshots of constant power that give the same variance of a cross-correlation.

    `power` is |x|², frames × samples × channels. The count is below the number of samples if the
    channels share an envelope, as with impulsive noise.
    """
    total = power.sum(axis=1, dtype=np.float64)
    envelope = (power @ np.ones(power.shape[2], power.dtype)).astype(np.float64)
    squares = np.einsum("fsc,fsc->f", power, power, dtype=np.float64)
    simultaneous = (envelope**2).sum(axis=1) - squares
    products = total.sum(axis=1) ** 2 - (total**2).sum(axis=1)
    count: FloatArray = np.minimum(products / np.maximum(simultaneous, 1e-30), power.shape[1])
    return count
