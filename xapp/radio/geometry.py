"""Uniform line and planar arrays. Angles are cone angles, zero at broadside.

Element (r, c) has the response exp(-2j·π·spacing·(c·sin(aoa) + r·sin(elevation))), and channel
k = polarisation·rows·columns + row·columns + column. A line array is one row.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import ComplexArray, FloatArray
from xapp.jit import jit_no_alloc

MAX_CHANNELS = 256


@dataclass(frozen=True, slots=True)
class ArrayGeometry:
    """Rows × columns × polarisations, with `spacing` in wavelengths along both axes."""

    columns: int
    rows: int = 1
    polarisations: int = 1
    spacing: float = 0.5

    @property
    def element_count(self) -> int:
        """The elements of one polarisation."""
        return self.rows * self.columns

    @property
    def channel_count(self) -> int:
        return self.polarisations * self.element_count

    def compute_response(self, aoa_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> ComplexArray:
        """The response of one polarisation. Shape (...) in, (..., element_count) out."""
        horizontal = compute_steering_vectors(aoa_deg, self.columns, self.spacing)
        vertical = compute_steering_vectors(elevation_deg, self.rows, self.spacing)
        response: ComplexArray = vertical[..., :, None] * horizontal[..., None, :]
        return response.reshape(*response.shape[:-2], self.element_count)


def compute_steering_vectors(
    aoa_deg: ArrayLike, antennas: int, spacing: float = 0.5
) -> ComplexArray:
    """The array's response, with `spacing` in wavelengths. Shape (...) in, (..., antennas) out."""
    sine = np.sin(np.radians(np.asarray(aoa_deg, np.float64)))
    vectors: ComplexArray = np.exp(-2j * np.pi * spacing * sine[..., None] * np.arange(antennas))
    return vectors


def compute_array_gain(
    weights: ComplexArray, aoa_deg: ArrayLike, spacing: float = 0.5
) -> FloatArray:
    """The power gain |wᴴa|² / wᴴw of `weights` (..., antennas) towards `aoa_deg` (...)."""
    response = np.vecdot(weights, compute_steering_vectors(aoa_deg, weights.shape[-1], spacing))
    gain: FloatArray = np.abs(response) ** 2 / np.vecdot(weights, weights).real
    return gain


@jit_no_alloc
def compute_matched_gain(
    steered_deg: float, aoa_deg: float, antennas: int, spacing: float
) -> float:
    """`compute_array_gain` of an untapered matched beam: sin²(Nx) / (N·sin²x), at most N."""
    x = math.pi * spacing * (math.sin(math.radians(aoa_deg)) - math.sin(math.radians(steered_deg)))
    if abs(math.sin(x)) < 1e-9:
        return float(antennas)
    return (math.sin(antennas * x) / math.sin(x)) ** 2 / antennas


def compute_alias_free_deg(spacing: float) -> float:
    """Half the width of the sector about broadside in which no two angles are aliases."""
    return math.degrees(math.asin(min(1.0, 0.5 / spacing)))
