"""Unit phasors in single precision, written so that the compiler can vectorise loops over them."""

import math

import numpy as np

from xapp.arrays import ComplexArray, FloatArray
from xapp.jit import jit_no_alloc
from xapp.radio.geometry import ArrayGeometry

# The Taylor series of sin(πx) / x and cos(πx), in powers of x².
# The error is below 1e-7 for |x| <= 1/2.
SINE_SERIES = tuple(
    np.float32((-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1)) for n in range(6)
)
_COSINE_SERIES = tuple(
    np.float32((-1) ** n * math.pi ** (2 * n) / math.factorial(2 * n)) for n in range(7)
)


@jit_no_alloc
def compute_phasor(turns: np.float32) -> tuple[np.float32, np.float32]:
    """cos(2π·turns) and sin(2π·turns), from those of half the angle."""
    x = turns - np.rint(turns)
    y, a, b = x * x, SINE_SERIES, _COSINE_SERIES
    s = x * (a[0] + y * (a[1] + y * (a[2] + y * (a[3] + y * (a[4] + y * a[5])))))
    c = b[0] + y * (b[1] + y * (b[2] + y * (b[3] + y * (b[4] + y * (b[5] + y * b[6])))))
    return c * c - s * s, (s + s) * c


@jit_no_alloc
def wrap_turns(turns: float) -> np.float32:
    """`turns` wrapped to ±1/2, before it is rounded to single precision."""
    return np.float32(turns - np.rint(turns))


@jit_no_alloc
def _fill_ramps(turns_per_step: FloatArray, origin: int, pairs: FloatArray) -> None:
    for row in range(len(turns_per_step)):
        slope = wrap_turns(-turns_per_step[row])
        for step in range(pairs.shape[1] // 2):
            cos, sin = compute_phasor(slope * np.float32(np.int32(step - origin)))
            pairs[row, 2 * step] = cos
            pairs[row, 2 * step + 1] = sin


def compute_phase_ramps(
    turns_per_step: FloatArray, step_count: int, origin: int = 0
) -> ComplexArray:
    """exp(-2j·π·turns_per_step·(m - origin)) for m from 0, of shape (..., step_count).

    This is the response of a line array to an angle, and of the subcarriers to a delay.
    """
    ramps = np.empty((*turns_per_step.shape, step_count), np.complex64)
    _fill_ramps(turns_per_step.ravel(), origin, ramps.reshape(-1, step_count).view(np.float32))
    return ramps


def compute_array_responses(
    geometry: ArrayGeometry, horizontal_sine: FloatArray, vertical_sine: FloatArray
) -> ComplexArray:
    """`ArrayGeometry.compute_response` from sines, in single precision: (..., element_count)."""
    horizontal = compute_phase_ramps(geometry.spacing * horizontal_sine, geometry.columns)
    if geometry.rows == 1:
        return horizontal
    vertical = compute_phase_ramps(geometry.spacing * vertical_sine, geometry.rows)
    responses: ComplexArray = vertical[..., :, None] * horizontal[..., None, :]
    return responses.reshape(*horizontal_sine.shape, geometry.element_count)
