"""The constants and working memory of one array, in real arithmetic.

A uniform line or planar array is symmetric about its centre, so a unitary transform makes every
steering vector real. Let f = spacing·(sin(aoa), sin(elevation)) be the spatial frequency, and d the
(column, row) offset from element m to the centre. Elements 2m and 2m + 1 of the unit steering
vector are then √(2/N)·cos(2π·f·d) and √(2/N)·sin(2π·f·d). A complex snapshot becomes two real
snapshots, whose covariance is the forward-backward average.
"""

import math
from typing import Any

import numpy as np

from xapp.arrays import FloatArray, Records
from xapp.radio.geometry import MAX_CHANNELS
from xapp.radio.simd import LANES

MAX_SOURCES = 8
"""The number of paths that are modelled. Only the strongest are reported."""

PADDING = LANES
"""Floats on each side of a short snapshot, so that a vector load from either end is in bounds."""

HORIZONTAL, VERTICAL = 0, 1
"""Indices of the axes. A line array has only the horizontal one."""

_GRID_POINTS_PER_BEAMWIDTH = 4
_MAX_AXIS_POINTS = _GRID_POINTS_PER_BEAMWIDTH * MAX_CHANNELS
_MAX_GRID_POINTS = 2 * _GRID_POINTS_PER_BEAMWIDTH * _MAX_AXIS_POINTS
_CACHE_LINE_BYTES = 64

# The extra LANES in each row keep the rows out of the same cache sets.
_SQUARE_SHAPE = (MAX_CHANNELS, MAX_CHANNELS + LANES)
TALL_SHAPE = (MAX_CHANNELS, LANES)
_SNAPSHOT_SHAPE = (1, 2 * MAX_CHANNELS + 2 * PADDING)


def create_aligned_dtype(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    """A structured dtype that is padded to a multiple of the cache line size."""
    padding_bytes = _CACHE_LINE_BYTES - np.dtype(list(fields)).itemsize % _CACHE_LINE_BYTES
    return np.dtype([*fields, ("padding", np.uint8, (padding_bytes,))])


WORKSPACE = create_aligned_dtype(
    ("transform", np.float32, (2, MAX_CHANNELS)),  # the unitary weights, and their conjugates
    ("steering", np.float32, (MAX_CHANNELS, _MAX_AXIS_POINTS + LANES)),  # element × grid column
    ("row_phasors", np.float32, (MAX_CHANNELS // 4, _MAX_AXIS_POINTS // 2, 2)),  # cos, sin
    ("snapshots", np.float32, _SQUARE_SHAPE),  # one batch of real snapshots
    ("covariance", np.float32, _SQUARE_SHAPE),  # with a trace of 1
    ("factors", np.float32, (MAX_SOURCES + 2, MAX_CHANNELS)),  # eigenvectors times √λ
    ("signal", np.float32, TALL_SHAPE),  # element × weighted eigenvector
    ("complex_vector", np.float32, _SNAPSHOT_SHAPE),
    ("subarray_vector", np.float32, _SNAPSHOT_SHAPE),
    ("row_response", np.float32, (MAX_SOURCES, _MAX_AXIS_POINTS + LANES)),
    ("response", np.float32, (2 * MAX_SOURCES, _MAX_GRID_POINTS + LANES)),  # vector × grid point
    ("spectrum", np.float32, (1, _MAX_GRID_POINTS)),
    ("offset", np.float32, (2, MAX_CHANNELS)),  # axis × real element: d
    ("phase_turns", np.float32, MAX_CHANNELS),  # 0.25 for a cosine, 0 for a sine
    ("amplitude", np.float32, MAX_CHANNELS),
    ("eigenvalues", np.float64, MAX_SOURCES),
    ("shrinkage", np.float64, MAX_SOURCES),  # 1 - σ²/λ, the weight of each factor
    ("axis_size", np.int64, 2),  # columns, rows
    ("grid_size", np.int64, 2),  # points in one period of f, for each axis
    ("axis_count", np.int64),
    ("element_count", np.int64),
    ("sample_count", np.float64),  # real samples: twice the independent snapshots
    ("batch_size", np.int64),  # the complex snapshots that `snapshots` holds
    ("rank", np.int64),
    ("noise_variance", np.float64),  # per element; 0 if too few snapshots exist to estimate it
    ("signal_energy", np.float64),  # ‖signal‖²
)


def allocate_aligned_records(count: int, dtype: np.dtype[np.void]) -> Records:
    """Zeroed records that start on a cache line, where vector loads are fastest."""
    size = count * dtype.itemsize
    memory = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + size].view(dtype)


def create_workspaces(columns: int, rows: int = 1) -> Records:
    """Two WORKSPACEs: the whole array, and the subarray of spatial smoothing."""
    workspaces = allocate_aligned_records(2, WORKSPACE)
    _initialise_workspace(workspaces[0], columns, rows)
    _initialise_workspace(workspaces[1], *map(_compute_subarray_size, (columns, rows)))
    return workspaces


def _compute_subarray_size(size: int) -> int:
    """About two thirds of an axis, leaving an even number of shifts."""
    shift_count = 2 * max(1, round(size / 6))
    return max(min(size, 2), size + 1 - shift_count)


def _initialise_workspace(workspace: Records, columns: int, rows: int) -> None:
    count = columns * rows
    element = np.arange(count)
    row, column = np.divmod(element // 2, columns)
    offset = np.array([(columns - 1) / 2 - column, (rows - 1) / 2 - row])
    weight = np.where(offset.any(axis=0), math.sqrt(0.5), 0.5)
    workspace["axis_size"] = columns, rows
    workspace["axis_count"] = 1 + (rows > 1)
    workspace["element_count"] = count
    workspace["transform"][:, :count] = weight, weight * (-1) ** element
    workspace["offset"][:, :count] = offset
    workspace["phase_turns"][:count] = np.where(element % 2, 0, 0.25)
    workspace["amplitude"][:count] = 2 * weight / math.sqrt(count)
    beam_count = columns if rows > 1 else max(columns, LANES)
    grid_columns = LANES * math.ceil(beam_count * _GRID_POINTS_PER_BEAMWIDTH / LANES)
    grid_rows = rows * _GRID_POINTS_PER_BEAMWIDTH if rows > 1 else 1
    workspace["grid_size"] = grid_columns, grid_rows
    frequencies = np.arange(grid_columns) / grid_columns
    workspace["steering"][:count, :grid_columns] = compute_real_steering(workspace, frequencies)
    if rows > 1:
        quadrature = compute_real_steering(workspace, frequencies, phase_shift_turns=0.25)
        workspace["steering"][:count, grid_columns : 2 * grid_columns] = quadrature
        row_offsets = np.unique(offset[VERTICAL])[::-1]
        phase = 2 * np.pi * np.outer(row_offsets, np.arange(grid_rows) / grid_rows)
        phasors = np.stack([np.cos(phase), np.sin(phase)], axis=-1)
        workspace["row_phasors"][: len(row_offsets), :grid_rows] = phasors


def compute_real_steering(
    workspace: Records,
    horizontal_frequency: FloatArray,
    vertical_frequency: FloatArray | float = 0.0,
    phase_shift_turns: float = 0.0,
) -> FloatArray:
    """Unit steering vectors of a WORKSPACE. Shape (points,) in, (elements, points) out."""
    count = workspace["element_count"]
    column_offset, row_offset = workspace["offset"][:, :count, None]
    turns = column_offset * horizontal_frequency + row_offset * vertical_frequency
    turns = turns + workspace["phase_turns"][:count, None] + phase_shift_turns
    vectors: FloatArray = workspace["amplitude"][:count, None] * np.sin(2 * np.pi * turns)
    return vectors
