"""The wideband power of matched beams, in closed form, and the search for the best beam.

A direction is (x, y) = spacing·(sin(aoa), sin(elevation)), in turns per element. With the Dirichlet
kernel Dₙ(x) = sin(π·n·x) / (n·sin(π·x)), and gains g referred to the centre of the array, a matched
beam of unit norm on R rows and C columns receives

    P(x, y) = R·C·dᵀ·M·d      dₚ = D_C(x - xₚ)·D_R(y - yₚ)      Mₚq = Re(gₚ·g_q*)·D_K(Δf·(τₚ - τ_q))

averaged over K subcarriers that are Δf apart and centred on the carrier, and over polarisations.
The cost is independent of the array's size. Each SIMD lane holds one direction.
"""

import math

import numpy as np

from e2sim.scene.phasors import SINE_SERIES, compute_phasor, wrap_turns
from xapp.arrays import BoolArray, ComplexArray, FloatArray, Record, Records
from xapp.jit import jit_inline, jit_no_alloc
from xapp.radio.simd import LANES, Lanes, fabs, load, maximum, minimum, rint, splat, store

SUBCARRIER_COUNT = 64
MAX_PATH_COUNT = 128

# Distances are in units of the first null, 1/n turns.
_COARSE_STEP = 0.2
_FINE_STEP = 0.03
_CLUSTER_RADIUS = 2.5  # paths further apart interact only through side lobes
_SEARCHED_RADIUS = 0.5  # a coarse grid covers the main lobes of the paths this near its centre
_SIDE_LOBE_MARGIN = 2.0  # what other clusters' side lobes can add to a cluster's power
_COARSE_MARGIN = 0.8  # a coarse sample can be this far below its peak
_MIN_RELATIVE_POWER = 1e-7

WORKSPACE = np.dtype(
    [
        *((name, "i8") for name in ("columns", "rows", "path_count")),
        *((name, "f8") for name in ("spacing", "subcarrier_hz", "best_x", "best_y", "best_power")),
        ("lane_offsets", "f4", (LANES,)),  # -7.5 to 7.5
        *((name, "f4", (LANES,)) for name in ("beam_x", "beam_y", "beam_power")),
        *((name, "f4", (MAX_PATH_COUNT,)) for name in ("x", "y", "delay_turns", "amplitude")),
        ("searched", "i1", (MAX_PATH_COUNT,)),
        ("gain", "f4", (4, MAX_PATH_COUNT)),  # real and imaginary, of each polarisation
        *((name, "f4", (MAX_PATH_COUNT, LANES)) for name in ("d", "d_x", "d_y")),
        ("grids", "f4", (2, LANES, LANES)),  # coarse and fine: power by y and x
        ("m", "f4", (MAX_PATH_COUNT, MAX_PATH_COUNT)),
    ]
)


@jit_inline
def _compute_sin_pi(x: Lanes) -> Lanes:
    x = x - 2 * rint(0.5 * x)
    x = maximum(minimum(x, 1 - x), -1 - x)
    y, c = x * x, SINE_SERIES
    return x * (c[0] + y * (c[1] + y * (c[2] + y * (c[3] + y * (c[4] + y * c[5])))))


@jit_inline
def _compute_dirichlet(x: Lanes, n: int) -> Lanes:
    whole = rint(x)
    is_odd = fabs(whole - 2 * rint(0.5 * whole))
    x = maximum(fabs(x - whole), 1e-7)
    sign = 1 - is_odd * (2 * ((n - 1) & 1))
    return sign * _compute_sin_pi(n * x) / (n * _compute_sin_pi(x))


@jit_no_alloc
def _load_paths(
    work: Record,
    horizontal_sine: FloatArray,
    vertical_sine: FloatArray,
    gain: ComplexArray,
    delay_s: FloatArray,
    cross_polar: ComplexArray,
) -> None:
    """Store the paths of one UE and slot that have any power, and their matrix M."""
    max_power, count = 0.0, 0
    for path in range(len(gain)):
        max_power = max(max_power, gain[path].real ** 2 + gain[path].imag ** 2)
    for path in range(len(gain)):
        power = gain[path].real ** 2 + gain[path].imag ** 2
        if power <= _MIN_RELATIVE_POWER * max_power:
            continue
        x = work.spacing * horizontal_sine[path]
        y = work.spacing * vertical_sine[path] if work.rows > 1 else 0.0
        cos, sin = compute_phasor(wrap_turns(-((work.columns - 1) * x + (work.rows - 1) * y) / 2))
        vertical, horizontal = gain[path] * complex(cos, sin), 0j
        if len(cross_polar):
            ratio = cross_polar[path]
            vertical *= 1 / math.sqrt(1 + ratio.real**2 + ratio.imag**2)
            horizontal = vertical * ratio
        work.gain[0, count], work.gain[1, count] = vertical.real, vertical.imag
        work.gain[2, count], work.gain[3, count] = horizontal.real, horizontal.imag
        work.x[count], work.y[count], work.amplitude[count] = x, y, math.sqrt(power)
        turns = delay_s[path] * work.subcarrier_hz
        work.delay_turns[count] = turns - 2 * np.rint(turns / 2)  # D has a period of 2
        count += 1
    work.path_count = count
    for p in range(count):
        for q in range(0, p + 1, LANES):
            product = splat(0.0)
            for part in range(4):
                product += load(work.gain, part, q) * work.gain[part, p]
            delay_turns = load(work.delay_turns, q) - work.delay_turns[p]
            store(work.m, p, q, product * _compute_dirichlet(delay_turns, SUBCARRIER_COUNT))


@jit_inline
def _compute_quadratic_form(work: Record) -> Lanes:
    """dᵀ·M·d from the lower triangle of M."""
    total = splat(0.0)
    for p in range(work.path_count):
        row = load(work.d, p) * (0.5 * work.m[p, p])
        for q in range(p):
            row += load(work.d, q) * work.m[p, q]
        total += row * load(work.d, p)
    return 2 * total


@jit_no_alloc
def _fill_grid(work: Record, level: int, x: float, y: float, step: float) -> int:
    """Sample the power about (x, y). Return the grid's row count, which is 1 for a line array."""
    offsets = load(work.lane_offsets)
    grid_x, grid_y = offsets * (step / work.columns) + x, offsets * (step / work.rows) + y
    for p in range(work.path_count):
        store(work.d_x, p, _compute_dirichlet(grid_x - work.x[p], work.columns))
        if work.rows > 1:
            store(work.d_y, p, _compute_dirichlet(grid_y - work.y[p], work.rows))
        else:
            work.d_y[p, 0] = 1
    row_count = LANES if work.rows > 1 else 1
    for row in range(row_count):
        for p in range(work.path_count):
            store(work.d, p, load(work.d_x, p) * work.d_y[p, row])
        store(work.grids, level, row, _compute_quadratic_form(work))
    return row_count


@jit_no_alloc
def _find_grid_maximum(grid: FloatArray, row_count: int) -> tuple[int, int]:
    best_row, best_column, best_power = 0, 0, grid[0, 0]
    for row in range(row_count):
        for column in range(LANES):
            if grid[row, column] > best_power:
                best_row, best_column, best_power = row, column, grid[row, column]
    return best_row, best_column


@jit_no_alloc
def _fit_parabola(samples: FloatArray, index: int) -> tuple[float, float]:
    """The position of the peak at `index` relative to the centre lane, and its rise."""
    offset = rise = 0.0
    if 0 < index < LANES - 1:
        slope = (samples[index + 1] - samples[index - 1]) / 2
        curvature = 2 * samples[index] - samples[index + 1] - samples[index - 1]
        if curvature > abs(slope):
            offset = slope / curvature
            rise = slope * offset / 2
    return index - (LANES - 1) / 2 + offset, rise


@jit_no_alloc
def _refine_peak(work: Record, x: float, y: float) -> None:
    row_count = _fill_grid(work, 1, x, y, _FINE_STEP)
    grid = work.grids[1]
    row, column = _find_grid_maximum(grid, row_count)
    x_steps, x_rise = _fit_parabola(grid[row], column)
    y_steps, y_rise = _fit_parabola(grid[:, column], row) if row_count > 1 else (0.0, 0.0)
    power = grid[row, column] + x_rise + y_rise
    if power > work.best_power:
        work.best_power = power
        work.best_x = x + x_steps * _FINE_STEP / work.columns
        work.best_y = y + y_steps * _FINE_STEP / work.rows


@jit_no_alloc
def _search_near_path(work: Record, path: int) -> None:
    """Refine each local maximum of a coarse grid about `path` that could be the best beam."""
    x, y = np.float64(work.x[path]), np.float64(work.y[path])
    row_count = _fill_grid(work, 0, x, y, _COARSE_STEP)
    grid = work.grids[0]
    threshold = _COARSE_MARGIN * max(grid[_find_grid_maximum(grid, row_count)], work.best_power)
    for row in range(row_count):
        for column in range(LANES):
            power = grid[row, column]
            if (
                power >= threshold
                and power >= grid[row, max(column - 1, 0)]
                and power >= grid[row, min(column + 1, LANES - 1)]
                and power >= grid[max(row - 1, 0), column]
                and power >= grid[min(row + 1, row_count - 1), column]
            ):
                x_offset = work.lane_offsets[column] * _COARSE_STEP / work.columns
                y_offset = work.lane_offsets[row] * _COARSE_STEP / work.rows
                _refine_peak(work, x + x_offset, y + y_offset if row_count > 1 else y)


@jit_inline
def _compute_path_distance(work: Record, p: int, q: int) -> float:
    """The larger of the two axes' distances, in nulls."""
    x, y = work.x[p] - work.x[q], work.y[p] - work.y[q]
    distance: float = max(abs(x - np.rint(x)) * work.columns, abs(y - np.rint(y)) * work.rows)
    return distance


@jit_no_alloc
def _find_best_beam(work: Record) -> None:
    """Search about the strongest path, and about each path whose cluster could exceed it."""
    work.best_x = work.best_y = work.best_power = 0.0
    strongest = 0
    for p in range(work.path_count):
        work.searched[p] = False
        if work.amplitude[p] > work.amplitude[strongest]:
            strongest = p
    for step in range(work.path_count):
        p = strongest if step == 0 else (0 if step == strongest else step)
        if work.searched[p]:
            continue
        cluster_amplitude = 0.0
        for q in range(work.path_count):
            if _compute_path_distance(work, p, q) < _CLUSTER_RADIUS:
                cluster_amplitude += work.amplitude[q]
        if _SIDE_LOBE_MARGIN * cluster_amplitude**2 > work.best_power:
            _search_near_path(work, p)
            for q in range(work.path_count):
                if _compute_path_distance(work, p, q) < _SEARCHED_RADIUS:
                    work.searched[q] = True


@jit_no_alloc
def _convert_to_deg(turns: float, spacing: float) -> float:
    return math.degrees(math.asin(min(max((turns - np.rint(turns)) / spacing, -1.0), 1.0)))


@jit_no_alloc
def fill_beam_powers(
    workspace: Records,
    horizontal_sine: FloatArray,
    vertical_sine: FloatArray,
    gain: ComplexArray,
    delay_s: FloatArray,
    cross_polar: ComplexArray,
    selected: BoolArray,
    search: bool,
    direction_deg: FloatArray,
    power: FloatArray,
) -> None:
    """Fill `power`, (beams, rows), for the `selected` rows of paths, which are (rows, paths).

    `direction_deg` is (beams, 2, rows), for at most LANES beams. With `search`, the first beam's
    direction is set to that of the best beam. `cross_polar` may have no columns.
    """
    work = workspace[0]
    for row in range(len(gain)):
        if not selected[row]:
            continue
        sines = horizontal_sine[row], vertical_sine[row]
        _load_paths(work, sines[0], sines[1], gain[row], delay_s[row], cross_polar[row])
        if search:
            _find_best_beam(work)
            direction_deg[0, 0, row] = _convert_to_deg(work.best_x, work.spacing)
            direction_deg[0, 1, row] = _convert_to_deg(work.best_y, work.spacing)
        for beam in range(len(power)):
            work.beam_x[beam] = work.spacing * math.sin(math.radians(direction_deg[beam, 0, row]))
            if work.rows > 1:
                sine = math.sin(math.radians(direction_deg[beam, 1, row]))
                work.beam_y[beam] = work.spacing * sine
        for p in range(work.path_count):
            d = _compute_dirichlet(load(work.beam_x) - work.x[p], work.columns)
            if work.rows > 1:
                d *= _compute_dirichlet(load(work.beam_y) - work.y[p], work.rows)
            store(work.d, p, d)
        store(work.beam_power, _compute_quadratic_form(work))
        for beam in range(len(power)):
            power[beam, row] = max(work.beam_power[beam], 0.0) * work.columns * work.rows
