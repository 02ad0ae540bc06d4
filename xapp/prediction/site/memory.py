"""The stored examples of a cell, and the search for the likeliest outcome among similar ones."""

import math
from typing import NamedTuple

import numpy as np

from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.jit import jit_inline, jit_no_alloc
from xapp.prediction.site.features import (
    ANGLE,
    BEAM_WIDTH_DEG,
    FEATURE_COUNT,
    FEATURE_UNITS,
    LAGS_S,
    locate_lag,
)
from xapp.radio.simd import (
    LANES,
    load,
    load_splat,
    maximum,
    minimum,
    reduce_min,
    reduce_sum,
    rint,
    splat,
    store,
)

MAX_EXAMPLES = 16384

EXAMPLE = np.dtype(
    [
        ("features", "<f4", (FEATURE_COUNT,)),
        ("residual_deg", "<f4", (LANES,)),
        ("elevation_deg", "i1", (LANES,)),
    ]
)
"""A state, and what followed it at each of LAGS_S. A residual past the track's end is NaN."""

NEIGHBOURS = np.dtype(
    [
        ("distance2", np.float32),  # the squared distance of the nearest
        ("row", np.int32, (LANES,)),
        ("similarity", np.float32, (LANES,)),
        # At the lag last given to `find_mode`:
        ("outcome_deg", np.float32, (LANES,)),
        ("weight", np.float32, (LANES,)),  # sums to 1
        ("mode_weight", np.float32, (LANES,)),  # sums to 1, over the outcomes near the mode
        ("scratch", np.float32, (3, LANES)),
    ],
    align=True,
)
"""The result of one search, with a neighbour in each SIMD lane."""

_BLOCK_COUNT = 16
_WINDOW = _BLOCK_COUNT * LANES  # the examples nearest in angle, among which the search runs
_DISTANCE_STEPS = 64.0  # the resolution of a squared distance; the search key stays below 2**24
_MAX_DISTANCE2 = 16000.0
_SOFTENING = 0.3  # keeps one very near example from taking all the weight
_PADDING = 1e6
_BINS_PER_DEG = 8
_MAX_AOA_DEG = 90
_UNIMODAL_VARIANCE = 0.1  # in beam widths squared; below it, the mean lies at the mode
_UNEVENTFUL_VARIANCE = 0.05
_SHAPE_PRIOR = 0.01


class Memory(NamedTuple):
    """Examples with a search index. It is never modified, so threads can share it."""

    examples: Records
    """EXAMPLE records, oldest first."""
    features: FloatArray
    """Of shape (FEATURE_COUNT, at least _WINDOW), sorted by angle."""
    rows: IntArray
    """The row of `examples` for each column of `features`."""
    window_starts: IntArray
    """The first column to search, for each bin of the angle."""


@jit_no_alloc
def _gather_features(features: FloatArray, examples: Records, rows: IntArray) -> None:
    for column in range(len(examples)):
        for index in range(FEATURE_COUNT):
            features[index, column] = examples[rows[column]].features[index]


def build_memory(examples: Records) -> Memory:
    """Index EXAMPLE records."""
    count, size = len(examples), max(len(examples), _WINDOW)
    features, rows = np.full((FEATURE_COUNT, size), _PADDING, np.float32), np.zeros(size, np.int32)
    # Unique keys make the order the same on every CPU, at a fraction of a stable sort's cost.
    angles = np.rint(examples["features"][:, ANGLE] * 1024).astype(np.int64)
    rows[:count] = np.sort(angles * MAX_EXAMPLES + np.arange(count)) % MAX_EXAMPLES
    if count:
        _gather_features(features, examples, rows)
    bins_deg = (np.arange(2 * _MAX_AOA_DEG * _BINS_PER_DEG + 1) + 0.5) / _BINS_PER_DEG
    centres = np.searchsorted(features[ANGLE], (bins_deg - _MAX_AOA_DEG) / FEATURE_UNITS[ANGLE])
    starts = np.clip(centres - _WINDOW // 2, 0, size - _WINDOW).astype(np.int32)
    return Memory(examples, features, rows, starts)


@jit_no_alloc
def find_neighbours(neighbours: Record, memory: Memory, query: FloatArray) -> None:
    """Find LANES examples near the features `query`. The memory must not be empty.

    Each lane keeps the nearest of every LANES-th example in the window. That always includes the
    nearest example, and needs no sort: the block's index is packed into the distance's low bits.
    """
    bin_index = (query[ANGLE] * FEATURE_UNITS[ANGLE] + _MAX_AOA_DEG) * _BINS_PER_DEG
    start = memory.window_starts[min(max(int(bin_index), 0), len(memory.window_starts) - 1)]
    features, keys = memory.features, splat(math.inf)
    for block in range(_BLOCK_COUNT):
        distance2 = splat(0.0)
        for index in range(FEATURE_COUNT):
            difference = load(features, index, start + block * LANES)
            difference -= load_splat(query, index)
            distance2 += difference * difference
        steps = rint(minimum(distance2, _MAX_DISTANCE2) * _DISTANCE_STEPS)
        keys = minimum(keys, steps * _BLOCK_COUNT + block)
    store(neighbours.similarity, keys)
    for lane in range(LANES):
        block = int(neighbours.similarity[lane]) % _BLOCK_COUNT
        neighbours.row[lane] = memory.rows[start + block * LANES + lane]
    distance2 = keys * (1.0 / (_BLOCK_COUNT * _DISTANCE_STEPS))
    neighbours.distance2 = reduce_min(distance2)
    similarity = 1.0 / (distance2 + (neighbours.distance2 + _SOFTENING))
    store(neighbours.similarity, similarity * similarity)


@jit_no_alloc
def _interpolate_step(residuals_deg: FloatArray, index: int, fraction: float) -> float:
    """Interpolate over a large step, which is a jump unless an adjacent step resembles it."""
    step_deg: float = residuals_deg[index + 1] - residuals_deg[index]
    start_deg: float = residuals_deg[index]
    before_deg = start_deg - residuals_deg[index - 1] if index > 0 else 0.0
    after_deg = residuals_deg[index + 2] - residuals_deg[index + 1] if index + 2 < LANES else 0.0
    after_deg = 0.0 if math.isnan(after_deg) else after_deg
    if min(abs(step_deg - before_deg), abs(step_deg - after_deg)) < 0.5 * abs(step_deg):
        return start_deg + fraction * step_deg
    if fraction < 0.5:
        return start_deg + fraction * before_deg
    return start_deg + step_deg - (1.0 - fraction) * after_deg


@jit_inline
def _interpolate(residuals_deg: FloatArray, index: int, fraction: float) -> float:
    """Interpolate between two lags, but never to an angle between the two sides of a jump."""
    step_deg = residuals_deg[index + 1] - residuals_deg[index]
    if abs(step_deg) > BEAM_WIDTH_DEG:
        return _interpolate_step(residuals_deg, index, fraction)
    residual_deg: float = residuals_deg[index] + fraction * step_deg
    return residual_deg


@jit_no_alloc
def _find_densest_outcome(neighbours: Record, precision: float) -> float:
    outcomes_deg, density = load(neighbours.outcome_deg), splat(0.0)
    for lane in range(LANES):
        offset_deg = outcomes_deg - load_splat(neighbours.outcome_deg, lane)
        kernel = 1.0 + offset_deg * offset_deg * precision
        density += load_splat(neighbours.weight, lane) / (kernel * kernel)
    store(neighbours.scratch, density)
    mode = 0
    for lane in range(1, LANES):
        mode = lane if neighbours.scratch[0, lane] > neighbours.scratch[0, mode] else mode
    outcome_deg: float = neighbours.outcome_deg[mode]
    return outcome_deg


@jit_no_alloc
def find_mode(neighbours: Record, memory: Memory, lag_s: float, width_deg: float) -> float:
    """Return the likeliest residual at `lag_s`, or NaN if no neighbour's track reached that lag.

    It is the outcome with the most weight within `width_deg`, refined by one mean-shift step.
    """
    index, fraction = locate_lag(lag_s)
    for lane in range(LANES):
        outcome_deg = _interpolate(
            memory.examples[neighbours.row[lane]].residual_deg, index, fraction
        )
        is_known = not math.isnan(outcome_deg)
        neighbours.outcome_deg[lane] = outcome_deg if is_known else 0.0
        neighbours.weight[lane] = neighbours.similarity[lane] if is_known else 0.0
    outcomes_deg, weights = load(neighbours.outcome_deg), load(neighbours.weight)
    if reduce_sum(weights) == 0.0:
        return math.nan
    weights *= 1.0 / reduce_sum(weights)
    store(neighbours.weight, weights)
    precision, mean_deg = 1.0 / width_deg**2, reduce_sum(weights * outcomes_deg)
    offset_deg = outcomes_deg - mean_deg
    if reduce_sum(weights * offset_deg * offset_deg) * precision > _UNIMODAL_VARIANCE:
        offset_deg = outcomes_deg - _find_densest_outcome(neighbours, precision)
    kernel = 1.0 + offset_deg * offset_deg * precision
    weights /= kernel * kernel
    weights *= 1.0 / reduce_sum(weights)
    store(neighbours.mode_weight, weights)
    mode_deg: float = reduce_sum(weights * outcomes_deg)
    return mode_deg


@jit_no_alloc
def compute_mode_shape(
    neighbours: Record, memory: Memory, lag_s: float, half_span_s: float, width_deg: float
) -> tuple[float, float]:
    """Return the rate and acceleration of the residual over `lag_s` ± `half_span_s`.

    Call it after `find_mode`. Neighbours that jump within the span do not count.
    """
    early_index, early_fraction = locate_lag(lag_s - half_span_s)
    late_index, late_fraction = locate_lag(lag_s + half_span_s)
    for lane in range(LANES):
        residual_deg = memory.examples[neighbours.row[lane]].residual_deg
        early_deg = _interpolate(residual_deg, early_index, early_fraction)
        late_deg = _interpolate(residual_deg, late_index, late_fraction)
        is_known = not math.isnan(late_deg)
        neighbours.scratch[0, lane] = early_deg if is_known else 0.0
        neighbours.scratch[1, lane] = late_deg if is_known else 0.0
        neighbours.scratch[2, lane] = neighbours.mode_weight[lane] if is_known else 0.0
    early, late = load(neighbours.scratch, 0), load(neighbours.scratch, 1)
    curvature = early + late - 2.0 * load(neighbours.outcome_deg)
    kernel = curvature * curvature * (1.0 / width_deg**2)
    weights = load(neighbours.scratch, 2) / (1.0 + kernel * kernel)
    scale = 1.0 / (reduce_sum(weights) + _SHAPE_PRIOR)
    return (
        scale * reduce_sum(weights * (late - early)) / (2.0 * half_span_s),
        scale * reduce_sum(weights * curvature) / half_span_s**2,
    )


@jit_no_alloc
def compute_mode_elevation_deg(neighbours: Record, memory: Memory, lag_s: float) -> float:
    """Return the elevation of the outcomes at the mode. Call it after `find_mode`."""
    index, fraction = locate_lag(lag_s)
    elevation_deg = 0.0
    for lane in range(LANES):
        if neighbours.mode_weight[lane] > 0.0:
            outcomes_deg = memory.examples[neighbours.row[lane]].elevation_deg
            elevation_deg += neighbours.mode_weight[lane] * outcomes_deg[index + (fraction > 0.5)]
    return elevation_deg


@jit_no_alloc
def compute_dispersion(neighbours: Record, residual_deg: float, width_deg: float) -> float:
    """Return the neighbours' mean of x / (1 + x), x = ((outcome - residual_deg) / width_deg)²."""
    offsets = (load(neighbours.outcome_deg) - residual_deg) * (1.0 / width_deg)
    offsets *= offsets
    dispersion: float = reduce_sum(load(neighbours.weight) * offsets / (1.0 + offsets))
    return dispersion


@jit_no_alloc
def find_uneventful_lag_s(neighbours: Record, memory: Memory, width_deg: float) -> float:
    """Return the lag up to which few neighbours jumped or turned. Call it after `find_mode`."""
    variances = splat(0.0)
    for lane in range(LANES):
        residuals = load(memory.examples[neighbours.row[lane]].residual_deg) * (1.0 / width_deg)
        squares = minimum(maximum(residuals * residuals, 0.0), 1.0)  # `maximum` drops a NaN
        variances += load_splat(neighbours.weight, lane) * squares
    store(neighbours.scratch, variances)
    index = 0
    while index < LANES and neighbours.scratch[0, index] < _UNEVENTFUL_VARIANCE:
        index += 1
    return float(LAGS_S[max(index - 1, 0)])
