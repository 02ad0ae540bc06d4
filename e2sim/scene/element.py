"""The radiation pattern of an array element: 3GPP TR 38.901, Table 7.3-1."""

from dataclasses import replace

import numpy as np

from e2sim.scene.channel_model import Paths
from xapp.arrays import FloatArray

_PEAK_GAIN_DBI = 8.0
_HALF_POWER_WIDTH_DEG = 65.0
_MAX_ATTENUATION_DB = 30.0


def compute_element_gain_dbi(horizontal_sine: FloatArray, vertical_sine: FloatArray) -> FloatArray:
    """8 - min(12·(azimuth / 65°)² + 12·(elevation / 65°)², 30), in front of the array."""
    forward = np.sqrt(np.maximum(1 - horizontal_sine**2 - vertical_sine**2, 0.0))
    azimuth_deg = np.degrees(np.arctan2(horizontal_sine, forward))
    elevation_deg = np.degrees(np.arcsin(np.clip(vertical_sine, -1.0, 1.0)))
    attenuation_db = 12 * (azimuth_deg**2 + elevation_deg**2) / _HALF_POWER_WIDTH_DEG**2
    gain_dbi: FloatArray = _PEAK_GAIN_DBI - np.minimum(attenuation_db, _MAX_ATTENUATION_DB)
    return gain_dbi


def apply_element_pattern(paths: Paths) -> Paths:
    gain_dbi = compute_element_gain_dbi(paths.horizontal_sine, paths.vertical_sine)
    return replace(paths, gain=paths.gain * (10 ** (gain_dbi / 20)).astype(np.float32))
