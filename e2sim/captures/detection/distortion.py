"""Spurious paths from a receiver's nonlinearity.

Clipping or compressing the I and Q parts separately adds conj(x)³ and x⁵, which arrive at -3 and 5
times the spatial frequency of x. I/Q imbalance adds conj(x), at -1 times.
"""

import numpy as np

from xapp.arrays import BoolArray, FloatArray, IntArray, Records

_MAX_PRODUCT_POWER = {-1: 10**-2.5, -3: 10**-1.5, 5: 10**-1.5}
"""By order, relative to the strongest path."""
_PRODUCT_TOLERANCE_BEAMWIDTHS = 0.04
_SAME_PATH_BEAMWIDTHS = 0.5


def _is_near(
    tracks: Records, frequency: FloatArray, size: IntArray, beamwidths: float
) -> BoolArray:
    """Frames × paths: those within `beamwidths` of each frame's `frequency` (frames, 2)."""
    difference = tracks["frequency"] - frequency[..., None]
    is_near: BoolArray = (
        np.abs(difference - np.rint(difference)) * size[:, None] < beamwidths
    ).all(axis=1)
    is_used: BoolArray = np.arange(is_near.shape[1]) < tracks["path_count"][:, None]
    return is_used & is_near


def select_unclipped_paths(tracks: Records, unclipped: Records, size: IntArray) -> Records:
    """The TRACKs of the unclipped snapshots, or else only the strongest path of all snapshots.

    The second applies if the strongest path is not among the first, as with a clipped burst.
    """
    is_confirmed = _is_near(
        unclipped, tracks["frequency"][..., 0], size, _SAME_PATH_BEAMWIDTHS
    ).any(axis=1)
    tracks["path_count"] = 1
    tracks[is_confirmed] = unclipped[is_confirmed]
    return tracks


def remove_distortion_products(tracks: Records, size: IntArray) -> None:
    """Remove weak paths at the multiples of the strongest path's frequency, in place."""
    is_product = np.zeros(tracks["snr"].shape, bool)
    for order, max_power in _MAX_PRODUCT_POWER.items():
        is_near = _is_near(
            tracks, order * tracks["frequency"][..., 0], size, _PRODUCT_TOLERANCE_BEAMWIDTHS
        )
        is_product |= is_near & (tracks["snr"] < max_power * tracks["snr"][:, :1])
    if is_product.any():
        indices = np.argsort(is_product, axis=1, kind="stable")
        tracks["snr"] = np.take_along_axis(tracks["snr"], indices, axis=1)
        tracks["frequency"] = np.take_along_axis(tracks["frequency"], indices[:, None], axis=2)
        tracks["path_count"] -= is_product.sum(axis=1)
