"""Scans of a coarse grid, which give the refinement its initial frequencies.

The grid covers one period of the spatial frequency along each axis, in row-major order.
"""

from e2sim.ru.music.fit import SIGNAL_ROW
from e2sim.ru.music.products import multiply_tile
from e2sim.ru.music.workspace import HORIZONTAL, MAX_SOURCES, VERTICAL
from xapp.arrays import FloatArray, Record
from xapp.jit import jit_no_alloc
from xapp.radio.simd import LANES, load, load_splat, splat, store

_MIN_PEAK_HEIGHT = 0.5
"""The fraction of a steering vector's energy that must lie in the signal subspace."""
_REGULARISATION = 0.1
"""Added to ‖P·a‖², so that a new path does not start at the frequency of an existing one."""


@jit_no_alloc
def _compute_response(workspace: Record, out_row: int, vectors: FloatArray, count: int) -> None:
    """Write vᵀ·a(f) over the grid to `response` from `out_row`, for `count` columns v of `vectors`.

    A planar response is separable: sin(α + β) = sin α·cos β + cos α·sin β, where α is an element's
    horizontal phase and β the vertical phase of its row.
    """
    response, partial, steering = workspace.response, workspace.row_response, workspace.steering
    size, width = workspace.element_count, workspace.grid_size[HORIZONTAL]
    if workspace.axis_count == 1:
        for column in range(0, width, LANES):
            multiply_tile(response, out_row, vectors, 0, steering, column, 0, size, False)
        return
    elements_per_row = 2 * workspace.axis_size[HORIZONTAL]  # a row and its mirror image
    for start in range(0, size, elements_per_row):
        stop, phasors = min(start + elements_per_row, size), start // elements_per_row
        for column in range(0, 2 * width, LANES):
            multiply_tile(partial, 0, vectors, 0, steering, column, start, stop, False)
        for vector in range(count):
            for grid_row in range(workspace.grid_size[VERTICAL]):
                cosine = load_splat(workspace.row_phasors, phasors, grid_row, 0)
                sine = load_splat(workspace.row_phasors, phasors, grid_row, 1)
                for column in range(0, width, LANES):
                    point = grid_row * width + column
                    lanes = load(partial, vector, column) * cosine
                    lanes += load(partial, vector, width + column) * sine
                    if start:
                        lanes += load(response, out_row + vector, point)
                    store(response, out_row + vector, point, lanes)


@jit_no_alloc
def _get_height(workspace: Record, row: int, column: int) -> float:
    """`spectrum` at indices that may lie one point outside the periodic grid."""
    width, row_count = workspace.grid_size[HORIZONTAL], workspace.grid_size[VERTICAL]
    row = row_count - 1 if row < 0 else 0 if row == row_count else row
    column = width - 1 if column < 0 else 0 if column == width else column
    height: float = workspace.spectrum[0, row * width + column]
    return height


@jit_no_alloc
def _is_local_maximum(workspace: Record, row: int, column: int, height: float) -> bool:
    if (
        not _get_height(workspace, row, column - 1)
        < height
        >= _get_height(workspace, row, column + 1)
    ):
        return False
    if workspace.axis_count == 2:
        for neighbour in range(column - 1, column + 2):
            previous = _get_height(workspace, row - 1, neighbour)
            if not previous < height >= _get_height(workspace, row + 1, neighbour):
                return False
    return True


@jit_no_alloc
def _interpolate_peak(previous: float, height: float, following: float) -> float:
    """The offset of a parabola's vertex from the middle of three grid points."""
    return 0.5 * (previous - following) / (previous + following - 2.0 * height)


@jit_no_alloc
def _find_peak(workspace: Record, fit: Record, min_height: float, max_height: float) -> float:
    """The height of the highest peak of `spectrum` between two heights, or 0.

    The peak's frequency is written after the last path of `fit`; `path_count` does not change.
    """
    width, row_count = workspace.grid_size[HORIZONTAL], workspace.grid_size[VERTICAL]
    height, peak_row, peak_column = 0.0, 0, 0
    for row in range(row_count):
        for column in range(width):
            value = workspace.spectrum[0, row * width + column]
            if min_height < value < max_height and _is_local_maximum(workspace, row, column, value):
                min_height = height = value
                peak_row, peak_column = row, column
    for axis in range(workspace.axis_count if height else 0):
        previous = _get_height(workspace, peak_row - axis, peak_column - 1 + axis)
        following = _get_height(workspace, peak_row + axis, peak_column + 1 - axis)
        index = (peak_row if axis else peak_column) + _interpolate_peak(previous, height, following)
        fit.frequency[axis, fit.path_count] = index / workspace.grid_size[axis]
    return height


@jit_no_alloc
def find_music_peaks(workspace: Record, fit: Record, max_paths: int) -> None:
    """Initialise `fit` at the peaks of ‖Eₛᵀa‖², which are those of MUSIC's 1 / (1 - ‖Eₛᵀa‖²)."""
    _compute_response(workspace, 0, workspace.signal, workspace.rank)
    for point in range(0, workspace.grid_size[HORIZONTAL] * workspace.grid_size[VERTICAL], LANES):
        fraction = splat(0)
        for vector in range(workspace.rank):
            response = load(workspace.response, vector, point)
            energy = workspace.eigenvalues[vector] * workspace.shrinkage[vector] ** 2
            fraction = fraction + response * response * splat(1 / energy)
        store(workspace.spectrum, 0, point, fraction)
    fit.path_count, height = 0, 2.0
    while fit.path_count < min(max_paths, workspace.rank):
        height = _find_peak(workspace, fit, _MIN_PEAK_HEIGHT, height)
        if height == 0:
            return
        fit.path_count += 1


@jit_no_alloc
def find_residual_peak(workspace: Record, fit: Record) -> float:
    """The largest decrease of the residual that one more path gives: max ‖VᵀP·a‖² / ‖P·a‖².

    It follows `find_music_peaks` on the same WORKSPACE, and reuses its Vᵀ·a. The frequency is
    written after the last path of `fit`.
    """
    response, system = workspace.response, fit.system
    _compute_response(workspace, MAX_SOURCES, fit.design, fit.path_count)
    for point in range(0, workspace.grid_size[HORIZONTAL] * workspace.grid_size[VERTICAL], LANES):
        numerator, denominator = splat(0), splat(1 + _REGULARISATION)
        for vector in range(workspace.rank):
            residual = load(response, vector, point)
            for path in range(fit.path_count):
                overlap = load(response, MAX_SOURCES + path, point)
                residual = residual - load_splat(system, SIGNAL_ROW + vector, path) * overlap
            numerator = numerator + residual * residual
        for path in range(fit.path_count):
            overlap = load(response, MAX_SOURCES + path, point)
            for other in range(fit.path_count):
                product = overlap * load(response, MAX_SOURCES + other, point)
                denominator = denominator + load_splat(system, path, other) * product
        store(workspace.spectrum, 0, point, numerator / denominator)
    return _find_peak(workspace, fit, 0.0, 2.0)
