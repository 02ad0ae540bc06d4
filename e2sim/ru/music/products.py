"""Linear algebra on small float32 matrices whose rows are padded to a multiple of `LANES`.

At these sizes a call to BLAS or LAPACK costs more than the arithmetic.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_features

from xapp.arrays import FloatArray
from xapp.jit import jit_no_alloc
from xapp.radio.simd import LANES, Lanes, load, load_splat, splat, store

TILE_ROWS = 8
"""The rows that one call of `multiply_tile` computes."""

_ROWS_PER_PASS = TILE_ROWS if get_host_cpu_features().get("avx512f") else TILE_ROWS // 2
"""Eight vector accumulators fit in the registers only with AVX-512."""

_IDENTITY = np.eye(LANES, dtype=np.float32)


@jit_no_alloc
def multiply_tile(
    out: FloatArray,
    out_row: int,
    left: FloatArray,
    left_column: int,
    right: FloatArray,
    column: int,
    start: int,
    stop: int,
    accumulate: bool,
) -> None:
    """out[out_row + i, j] = Σₖ left[k, left_column + i] · right[k, j], or += if `accumulate`.

    i runs over `TILE_ROWS`, j over `LANES` from `column`, and k from `start` to `stop`.
    """
    for first in range(0, TILE_ROWS, _ROWS_PER_PASS):
        i, row = left_column + first, out_row + first
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
        for k in range(start, stop):
            lanes = load(right, k, column)
            s0 = s0 + load_splat(left, k, i) * lanes
            s1 = s1 + load_splat(left, k, i + 1) * lanes
            s2 = s2 + load_splat(left, k, i + 2) * lanes
            s3 = s3 + load_splat(left, k, i + 3) * lanes
            if _ROWS_PER_PASS == TILE_ROWS:
                s4 = s4 + load_splat(left, k, i + 4) * lanes
                s5 = s5 + load_splat(left, k, i + 5) * lanes
                s6 = s6 + load_splat(left, k, i + 6) * lanes
                s7 = s7 + load_splat(left, k, i + 7) * lanes
        for lanes in (s0, s1, s2, s3, s4, s5, s6, s7)[:_ROWS_PER_PASS]:
            store(out, row, column, lanes + load(out, row, column) if accumulate else lanes)
            row += 1


@jit_no_alloc
def multiply_row(left: FloatArray, row: int, right: FloatArray, column: int, depth: int) -> Lanes:
    """`LANES` values of left[row] @ right. Both must be zero from `depth` to a multiple of 4."""
    s0 = s1 = s2 = s3 = splat(0)
    for k in range(0, depth, 4):
        s0 = s0 + load_splat(left, row, k) * load(right, k, column)
        s1 = s1 + load_splat(left, row, k + 1) * load(right, k + 1, column)
        s2 = s2 + load_splat(left, row, k + 2) * load(right, k + 2, column)
        s3 = s3 + load_splat(left, row, k + 3) * load(right, k + 3, column)
    return (s0 + s1) + (s2 + s3)


@jit_no_alloc
def sweep_pivot(matrix: FloatArray, pivot: int, start: int, stop: int) -> None:
    """Apply the least-squares sweep operator to rows `start` to `stop`, each `LANES` wide.

    Sweeping the pivots of G turns [[G, B], [C, D]] into [[-G⁻¹, G⁻¹B], [CG⁻¹, D - CG⁻¹B]].
    """
    unit = load(_IDENTITY, pivot, 0)
    mask = splat(1) - unit
    scaled = (load(matrix, pivot, 0) * mask - unit) / load_splat(matrix, pivot, pivot)
    for row in range(start, stop):
        store(matrix, row, 0, load(matrix, row, 0) * mask - load_splat(matrix, row, pivot) * scaled)
    store(matrix, pivot, 0, scaled)
