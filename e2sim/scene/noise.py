"""Counter-based Gaussian noise, so that any sounding can be regenerated, in any order.

The bits are SplitMix64's (Steele, Lea and Flood, 2014), and the Box-Muller transform makes them
normal. Every sample is independent: no table of samples is reused.
"""

import math

import numpy as np

from e2sim.scene.phasors import compute_phasor
from xapp.arrays import ComplexArray, FloatArray, IntArray
from xapp.jit import jit_no_alloc

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ATANH = tuple(np.float32(2 / (2 * n + 1)) for n in range(4))
_SQRT_HALF_BITS = 0x3F3504F3


@jit_no_alloc
def _hash_counter(key: np.uint64, counter: int) -> np.uint64:
    z = key + np.uint64(counter + 1) * _GOLDEN_GAMMA
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@jit_no_alloc
def _compute_log(x: np.float32) -> np.float32:
    """ln x = e·ln 2 + 2·atanh((m - 1) / (m + 1)), where x = m·2^e and m is near 1."""
    bits = np.float32(x).view(np.int32)
    e = np.int32(bits - _SQRT_HALF_BITS) >> 23
    m = np.int32(bits - (e << 23)).view(np.float32)
    s = (m - np.float32(1)) / (m + np.float32(1))
    y = s * s
    series = _ATANH[0] + y * (_ATANH[1] + y * (_ATANH[2] + y * _ATANH[3]))
    logarithm: np.float32 = np.float32(np.int32(e)) * np.float32(math.log(2)) + s * series
    return logarithm


@jit_no_alloc
def _add_normals(key: np.uint64, values: FloatArray) -> None:
    """Add a normal of variance 1/2 to each of an even number of values."""
    for pair in range(len(values) // 2):
        bits = _hash_counter(key, pair)
        odd = np.int32((bits >> np.uint64(33)) | np.uint64(1))
        radius = np.sqrt(abs(_compute_log(np.float32(odd) * np.float32(2.0**-31))))
        cos, sin = compute_phasor(np.float32(np.int32(bits)) * np.float32(2.0**-32))
        values[2 * pair] += radius * cos
        values[2 * pair + 1] += radius * sin


@jit_no_alloc
def _add_row_noise(key: np.uint64, streams: IntArray, counter: int, rows: FloatArray) -> None:
    for row in range(len(rows)):
        _add_normals(_hash_counter(_hash_counter(key, streams[row]), counter), rows[row])


def add_noise(signals: ComplexArray, key: np.uint64, streams: IntArray, counter: int) -> None:
    """Add circular Gaussian noise of unit power to contiguous complex64 `signals`, in place.

    The noise of `signals[i]` depends on `key`, `streams[i]` and `counter` alone.
    """
    _add_row_noise(key, streams, counter, signals.reshape(len(streams), -1).view(np.float32))
