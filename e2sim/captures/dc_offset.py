"""Distinguishing a receiver's DC offset from a source that is constant within a frame.

A carrier at the centre frequency, or a path with no delay across subcarriers, also has a nonzero
mean. Unlike an offset, that mean changes phase between frames or is a plane wave.
"""

import math

import numpy as np

from e2sim.captures.detection.beamformer import compute_covariance, get_beamformer
from xapp.arrays import BoolArray, ComplexArray
from xapp.radio.geometry import ArrayGeometry

_COVARIANCE_SNAPSHOTS = 1024
_MIN_STATIC_FRACTION = 0.7
_MIN_COMMON_FRACTION = 0.9
"""A mean with this much of its power equal on all channels is an offset, not a source."""
_PLANE_WAVE_PROBABILITY = 0.01
"""The probability that random offsets are accepted as a plane wave."""
_ALWAYS_PLANE_WAVE_MISFIT = 0.002
_MAX_SUBCARRIERS = 256


def is_common_mode(vector: ComplexArray, fraction: float = _MIN_COMMON_FRACTION) -> bool:
    """Whether more than `fraction` of the power of `vector` is equal on all channels."""
    return bool(abs(vector.sum()) ** 2 > fraction * len(vector) * np.vdot(vector, vector).real)


def _has_static_component(vectors: ComplexArray) -> bool:
    """Whether one repeated vector is most of what the rows hold beyond noise of unit variance."""
    frame_count, channel_count = vectors.shape
    norms = np.linalg.norm(vectors, axis=1)
    energy = np.median(norms**2)
    if energy < 1.2 * channel_count + 4 * math.sqrt(channel_count / frame_count):
        return False
    resultant = np.linalg.norm((vectors / norms[:, None]).sum(axis=0)) ** 2
    coherence = (resultant / frame_count - 1) / (frame_count - 1) if frame_count > 1 else 1.0
    return bool(coherence * energy > _MIN_STATIC_FRACTION * (energy - channel_count))


def _is_static(snapshots: ComplexArray, is_valid: BoolArray, means: ComplexArray) -> bool:
    """Whether the means are significant and repeat between frames.

    They are also tested after whitening by the covariance of the rest of the signal, so that a
    strong source does not mask a weak offset.
    """
    _, sample_count, channel_count = snapshots.shape
    frames = slice(None, None, max(1, len(snapshots) // 16))
    samples = slice(None, None, max(1, sample_count * len(means[frames]) // _COVARIANCE_SNAPSHOTS))
    rest = (snapshots[frames, samples] - means[frames, None])[is_valid[frames, samples]]
    has_data = means.any(axis=1)
    if not len(rest) or not has_data.any():
        return False
    covariance = compute_covariance(rest.astype(np.complex128)) / len(rest)
    variance, identity = covariance.trace().real / channel_count + 1e-12, np.eye(channel_count)
    weights = np.sqrt(is_valid[has_data].sum(axis=1, keepdims=True))
    candidates = [means[has_data] / math.sqrt(variance)]
    if len(rest) >= 2 * channel_count:
        factor = np.linalg.cholesky(covariance + 1e-5 * variance * identity)
        candidates.append(np.linalg.solve(factor, means[has_data].T).T)
    return any(_has_static_component(weights * vectors) for vectors in candidates)


def is_dc_offset(
    snapshots: ComplexArray,
    is_valid: BoolArray,
    means: ComplexArray,
    calibrated_means: ComplexArray,
    geometry: ArrayGeometry | None,
) -> bool:
    """Whether the frames' `means` are an offset. `geometry` is None for an uncalibrated array."""
    if not _is_static(snapshots, is_valid, means):
        return False
    if is_common_mode(means.sum(axis=0)):
        return True
    if len(snapshots) == 1 and snapshots.shape[1] <= _MAX_SUBCARRIERS:
        return False  # one channel estimate, for which repetition cannot be tested
    if geometry is None:
        return True
    beamformer = get_beamformer(geometry.rows, geometry.columns)
    misfit = beamformer.compute_misfit(
        calibrated_means.sum(axis=0).reshape(1, -1, geometry.element_count)
    )
    threshold = np.quantile(beamformer.noise_misfits, _PLANE_WAVE_PROBABILITY)
    is_plane_wave = misfit[0] < max(threshold, _ALWAYS_PLANE_WAVE_MISFIT)
    # The remainder of a strong source's mean can hide that the offset is common.
    return not is_plane_wave or is_common_mode(
        means.sum(axis=0), _MIN_COMMON_FRACTION * (1 - misfit[0])
    )
