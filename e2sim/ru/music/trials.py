"""The signal model under which the Cramér-Rao bound holds, for Monte Carlo trials of MUSIC."""

import math

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import ComplexArray, FloatArray
from xapp.radio.geometry import ArrayGeometry

_MAX_ERROR_DEG = 90.0


def generate_unit_noise(rng: np.random.Generator, *shape: int) -> ComplexArray:
    parts = rng.standard_normal((*shape, 2), np.float32) / np.float32(math.sqrt(2))
    return parts.view(np.complex64)[..., 0]


def generate_snapshots(
    rng: np.random.Generator,
    geometry: ArrayGeometry,
    aoa_deg: FloatArray,
    elevation_deg: ArrayLike,
    snr_db: ArrayLike,
    snapshot_count: int = 100,
    coherent: bool = False,
) -> ComplexArray:
    """X = S·Aᵀ + N, for Gaussian S and white noise N of unit power.

    Shape (frames, paths) in, (frames, snapshots, channels) out. Coherent paths carry one waveform,
    each with a random phase. On a dual-polarised array each path has a random polarisation.
    """
    frame_count, path_count = aoa_deg.shape
    waveforms = generate_unit_noise(rng, frame_count, snapshot_count, 1 if coherent else path_count)
    gains = 10 ** (np.asarray(snr_db) / 20) * np.exp(2j * np.pi * rng.random(aoa_deg.shape))
    channel = gains[..., None] * geometry.compute_response(aoa_deg, elevation_deg)
    if geometry.polarisations == 2:
        jones = generate_unit_noise(rng, frame_count, path_count, 2, 1)
        jones *= math.sqrt(2) / np.linalg.norm(jones, axis=2, keepdims=True)
        channel = (jones * channel[:, :, None]).reshape(frame_count, path_count, -1)
    if coherent:
        channel = channel.sum(axis=1, keepdims=True)
    signal: ComplexArray = waveforms @ channel.astype(np.complex64)
    return signal + generate_unit_noise(rng, *signal.shape)


def plane_waves(
    rng: np.random.Generator,
    aoa_deg: FloatArray,
    snr_db: ArrayLike,
    antennas: int,
    snapshots: int = 100,
    spacing: float = 0.5,
    coherent: bool = False,
) -> ComplexArray:
    """`generate_snapshots` for a line array."""
    geometry = ArrayGeometry(antennas, spacing=spacing)
    return generate_snapshots(rng, geometry, aoa_deg, 0.0, snr_db, snapshots, coherent)


def compute_direction_errors_deg(estimated_deg: ArrayLike, truth_deg: ArrayLike) -> FloatArray:
    """The absolute error of each angle, from each true path to the nearest estimated one.

    Shapes are (axes, frames, paths). A frame with no estimate has errors of 90°.
    """
    difference = np.asarray(estimated_deg)[..., None, :] - np.asarray(truth_deg)[..., None]
    errors = np.minimum(np.nan_to_num(np.abs(difference), nan=_MAX_ERROR_DEG), _MAX_ERROR_DEG)
    nearest = (errors**2).sum(axis=0, keepdims=True).argmin(axis=-1, keepdims=True)
    return np.take_along_axis(errors, nearest, axis=-1)[..., 0]


def compute_errors_deg(estimated_deg: FloatArray, truth_deg: FloatArray) -> FloatArray:
    """`compute_direction_errors_deg` for one angle, with shapes (frames, paths)."""
    errors_deg: FloatArray = compute_direction_errors_deg([estimated_deg], [truth_deg])[0]
    return errors_deg
