"""The real, forward-backward averaged covariance of a WORKSPACE, plain or spatially smoothed."""

import math

from e2sim.ru.music.products import TILE_ROWS, multiply_tile
from e2sim.ru.music.workspace import HORIZONTAL, PADDING, VERTICAL
from xapp.arrays import FloatArray, Record
from xapp.jit import jit_no_alloc
from xapp.radio.simd import LANES, load, reverse_complex, splat, store, swap_real_imag

_MAX_BATCH_SIZE = 128
"""The complex snapshots that fit in a WORKSPACE's `snapshots`."""


@jit_no_alloc
def _transform_to_real(
    workspace: Record, index: int, floats: FloatArray, row: int, start: int
) -> None:
    """Transform the snapshot x at floats[row, start:] into the pair `index` of `snapshots`.

    With x' the reversed x, the pair is the first halves of x + conj(x') and -j·(x - conj(x')).
    """
    last = start + 2 * workspace.element_count - LANES
    for column in range(0, workspace.element_count, LANES):
        weight = load(workspace.transform, 0, column)
        conjugate = load(workspace.transform, 1, column)
        forward = load(floats, row, start + column)
        backward = reverse_complex(load(floats, row, last - column))
        store(workspace.snapshots, 2 * index, column, forward * weight + backward * conjugate)
        quadrature = swap_real_imag(forward) * conjugate + swap_real_imag(backward) * weight
        store(workspace.snapshots, 2 * index + 1, column, quadrature)


@jit_no_alloc
def _sum_outer_products(workspace: Record, snapshot_count: int, accumulate: bool) -> None:
    """Sum the outer products of `snapshots`, in the tiles on and above the diagonal."""
    x, covariance = workspace.snapshots, workspace.covariance
    for row in range(0, workspace.element_count, TILE_ROWS):
        for column in range(row - row % LANES, workspace.element_count, LANES):
            multiply_tile(covariance, row, x, row, x, column, 0, 2 * snapshot_count, accumulate)


@jit_no_alloc
def _normalise_covariance(workspace: Record) -> bool:
    """Scale the trace to 1 and fill the lower tiles. False if the trace is zero or not finite."""
    element_count, covariance = workspace.element_count, workspace.covariance
    trace = 0.0
    for row in range(element_count):
        trace += covariance[row, row]
    if not 1e-36 < trace < 1e37:
        return False
    scale = splat(1 / trace)
    for row in range(element_count):
        diagonal = row - row % LANES
        for column in range(diagonal, element_count, LANES):
            store(covariance, row, column, load(covariance, row, column) * scale)
        for column in range(diagonal):
            covariance[row, column] = covariance[column, row]
    return True


@jit_no_alloc
def compute_sample_covariance(workspace: Record, floats: FloatArray) -> bool:
    """R ∝ Σ x·xᴴ over the rows of `floats`: complex64 snapshots, centred in any padding."""
    start = floats.shape[1] // 2 - workspace.element_count
    workspace.batch_size = min(_MAX_BATCH_SIZE, len(floats))
    for first in range(0, len(floats), _MAX_BATCH_SIZE):
        count = min(_MAX_BATCH_SIZE, len(floats) - first)
        for index in range(count):
            _transform_to_real(workspace, index, floats, first + index, start)
        _sum_outer_products(workspace, count, first > 0)
    return _normalise_covariance(workspace)


@jit_no_alloc
def _transform_to_complex(workspace: Record, vector: int) -> None:
    """Write column `vector` of `signal` to `complex_vector`, by the inverse transform."""
    element_count, floats = workspace.element_count, workspace.complex_vector
    for element in range(0, element_count, 2):
        index, mirror_index = PADDING + element, PADDING + 2 * element_count - 2 - element
        real = workspace.signal[element, vector] * (math.sqrt(2) if index == mirror_index else 1.0)
        floats[0, index] = floats[0, mirror_index] = real
        floats[0, index + 1] = workspace.signal[element + 1, vector]
        floats[0, mirror_index + 1] = -workspace.signal[element + 1, vector]


@jit_no_alloc
def _extract_subarray(subarray: Record, workspace: Record, first_element: int) -> None:
    """Copy the subarray at `first_element` from `complex_vector` to `subarray_vector`."""
    row_floats = 2 * subarray.axis_size[HORIZONTAL]
    for row in range(subarray.axis_size[VERTICAL]):
        source = PADDING + 2 * (first_element + row * workspace.axis_size[HORIZONTAL])
        for column in range(0, row_floats, LANES):  # the next row overwrites any excess
            lanes = load(workspace.complex_vector, 0, source + column)
            store(workspace.subarray_vector, 0, PADDING + row * row_floats + column, lanes)


@jit_no_alloc
def compute_smoothed_covariance(subarray: Record, workspace: Record) -> bool:
    """Average the signal covariance over subarrays, which restores the rank of coherent paths.

    The second half of the subarrays mirrors the first, so it is omitted.
    """
    columns = workspace.axis_size[HORIZONTAL]
    column_shifts = columns - subarray.axis_size[HORIZONTAL] + 1
    row_shifts = workspace.axis_size[VERTICAL] - subarray.axis_size[VERTICAL] + 1
    shift_count = (row_shifts * column_shifts + 1) // 2
    for vector in range(workspace.rank):
        _transform_to_complex(workspace, vector)
        for shift in range(shift_count):
            floats, start = workspace.complex_vector, PADDING + 2 * shift
            if workspace.axis_count == 2:  # the rows of a planar subarray are not contiguous
                first_element = shift // column_shifts * columns + shift % column_shifts
                _extract_subarray(subarray, workspace, first_element)
                floats, start = workspace.subarray_vector, PADDING
            _transform_to_real(subarray, shift, floats, 0, start)
        _sum_outer_products(subarray, shift_count, vector > 0)
    subarray.sample_count = 2 * shift_count * workspace.rank
    return _normalise_covariance(subarray)
