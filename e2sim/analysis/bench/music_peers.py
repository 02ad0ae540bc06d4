"""The MUSIC implementations that the benchmarks compare with. Both are given the path count."""

from collections.abc import Callable

import numpy as np
lazy from doa_py.algorithm import music
lazy from doa_py.arrays import C, UniformLinearArray
lazy from scipy.signal import find_peaks

from xapp.arrays import ComplexArray, FloatArray
from xapp.radio.geometry import ArrayGeometry

type PeerEstimator = Callable[[ComplexArray], FloatArray]
"""Snapshots of shape (snapshots, channels) in, angles in degrees out."""


def create_doa_py_estimator(antennas: int, path_count: int) -> PeerEstimator:
    """doa_py's MUSIC on a 0.1° grid. The result has shape (paths,)."""
    array, grid_deg = UniformLinearArray(antennas, 0.5), np.linspace(-90, 90, 1801)

    def estimate_angles(snapshots: ComplexArray) -> FloatArray:
        spectrum = music(snapshots.T, path_count, array, C, grid_deg)  # at C Hz, λ = 1 m
        peaks = find_peaks(spectrum)[0]
        angles_deg: FloatArray = grid_deg[peaks[np.argsort(-spectrum[peaks])[:path_count]]]
        return angles_deg

    return estimate_angles


def create_numpy_panel_estimator(geometry: ArrayGeometry, path_count: int) -> PeerEstimator:
    """Vectorised 2-D MUSIC on a 0.5° grid. The result has shape (2, paths).

    The steering vectors are precomputed, for the visible directions only. The spectrum
    1 / ‖Eₙᴴa‖² is ranked by ‖Eₛᴴa‖², which has the same peaks and costs less.
    """
    axis_deg = np.linspace(-90, 90, 361)
    grid_deg = np.array(np.meshgrid(axis_deg, axis_deg, indexing="ij"))
    is_visible = np.abs(grid_deg).sum(axis=0) <= 90
    steering = geometry.compute_response(*grid_deg[:, is_visible])

    def estimate_directions(snapshots: ComplexArray) -> FloatArray:
        x = snapshots.reshape(-1, geometry.element_count)
        signal_subspace = np.linalg.eigh(x.T @ x.conj()).eigenvectors[:, -path_count:]
        response = steering @ signal_subspace.conj()
        spectrum = np.zeros(is_visible.shape)
        spectrum[is_visible] = np.vecdot(response, response).real
        padded = np.pad(spectrum, 1)
        maxima = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
        maxima = np.maximum(np.maximum(maxima[:, :-2], maxima[:, 1:-1]), maxima[:, 2:])
        peaks = np.flatnonzero((spectrum == maxima) & is_visible)
        highest = peaks[np.argsort(-spectrum.flat[peaks])[:path_count]]
        directions_deg: FloatArray = grid_deg.reshape(2, -1)[:, highest]
        return directions_deg

    return estimate_directions
