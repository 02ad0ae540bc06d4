"""The Cramér-Rao bound on the angles of arrival."""

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import FloatArray
from xapp.radio.geometry import ArrayGeometry


def compute_cramer_rao_deg(
    geometry: ArrayGeometry,
    aoa_deg: ArrayLike,
    elevation_deg: ArrayLike,
    snr_db: ArrayLike,
    snapshot_count: int,
    correlation: ArrayLike | None = None,
) -> FloatArray:
    """The minimum standard deviations of unbiased estimates of K paths' angles.

    The shape is (2, K), for `aoa_deg` and `elevation_deg`, or (1, K) for a line array. This is the
    stochastic bound for T snapshots of Gaussian signals in white noise of unit power:

        CRB = Re[(Dᴴ·Π·D) ∘ (1 ⊗ P·Aᴴ·R⁻¹·A·P)ᵀ]⁻¹ / (2·T),    R = A·P·Aᴴ + I

    A holds the steering vectors, D their derivatives by each angle, and Π projects onto the
    complement of A. P has the per-element `snr_db` on its diagonal and the K × K `correlation`
    between the paths. All paths have the same polarisation, so a second polarisation doubles P.
    """
    angles_deg = np.array(np.broadcast_arrays(np.atleast_1d(aoa_deg), elevation_deg), np.float64)
    axis_count, path_count = 1 + (geometry.rows > 1), angles_deg.shape[1]
    amplitude = np.broadcast_to(10 ** (np.asarray(snr_db) / 20), path_count)
    correlation = np.eye(path_count) if correlation is None else np.asarray(correlation)
    p = geometry.polarisations * np.outer(amplitude, amplitude) * correlation
    a = geometry.compute_response(*angles_deg).T
    row, column = np.divmod(np.arange(geometry.element_count), geometry.columns)
    slopes = -2j * np.pi * geometry.spacing * np.cos(np.radians(angles_deg))
    d = np.hstack([np.outer(column, slopes[0]) * a, np.outer(row, slopes[1]) * a][:axis_count])
    r = a @ p @ a.conj().T + np.eye(geometry.element_count)
    projected = d.conj().T @ (d - a @ np.linalg.pinv(a) @ d)
    weights = np.tile(p @ a.conj().T @ np.linalg.solve(r, a @ p), (axis_count, axis_count))
    information = 2 * snapshot_count * (projected * weights.T).real
    deviation_deg: FloatArray = np.degrees(np.sqrt(np.diag(np.linalg.inv(information))))
    return deviation_deg.reshape(axis_count, path_count)


def cramer_rao_deg(
    aoa_deg: ArrayLike,
    snr_db: ArrayLike,
    antennas: int,
    snapshots: int,
    spacing: float = 0.5,
    correlation: ArrayLike | None = None,
) -> FloatArray:
    """`compute_cramer_rao_deg` for a line array, with shape (K,)."""
    geometry = ArrayGeometry(antennas, spacing=spacing)
    return compute_cramer_rao_deg(geometry, aoa_deg, 0.0, snr_db, snapshots, correlation).ravel()
