"""Off-grid refinement: the directions whose steering vectors best span the signal subspace.

With V the weighted eigenvectors and A the steering vectors, Gauss-Newton steps minimise
‖V - A·S‖² over the spatial frequencies and the amplitudes S. For one path, or separated paths, the
minimum is at MUSIC's peak. For close or coherent paths it attains the Cramér-Rao bound, which
MUSIC's peak does not.
"""

import math

import numpy as np

from e2sim.ru.music.products import multiply_row, multiply_tile, sweep_pivot
from e2sim.ru.music.workspace import (
    HORIZONTAL,
    MAX_SOURCES,
    TALL_SHAPE,
    VERTICAL,
    create_aligned_dtype,
)
from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.radio.simd import LANES, Lanes, load, load_splat, rint, splat, store

SIGNAL_ROW = 2 * MAX_SOURCES
"""The first row of `system` for the eigenvectors. After the sweep, those rows hold Sᵀ."""
_DERIVATIVE_LANE = MAX_SOURCES
"""The first lane, and row, of the horizontal derivatives. The vertical ones start at 0."""
_GRADIENT_ROW = 2 * MAX_SOURCES

FIT = create_aligned_dtype(
    ("design", np.float32, TALL_SHAPE),  # element × [A, Dh], with Dh = ∂A/∂fh / (π·columns)
    ("system", np.float32, TALL_SHAPE),  # [A, Dh, V]ᵀ·[A, Dh], swept on the pivots of A
    ("derivatives", np.float32, TALL_SHAPE),  # planar arrays only: element × [Dv, Dh]
    ("planar_system", np.float32, TALL_SHAPE),  # planar arrays only: [Dv, Dh, V]ᵀ·P·[Dv, Dh]
    ("normal", np.float32, TALL_SHAPE),  # the normal equations of one step
    ("lane_inputs", np.float32, (3, LANES)),  # for each lane of `design`: fh, fv, and 1 if in use
    ("frequency", np.float64, (2, MAX_SOURCES)),  # axis × path: spacing·sin(angle), modulo 1
    ("step", np.float64, (2, MAX_SOURCES)),
    ("path_count", np.int64),
    ("residual", np.float64),  # ‖V - A·S‖²
)

MIN_INDEPENDENCE = 0.005
"""A path with a smaller `get_independence` has merged with the others, and is removed."""

_MAX_ITERATIONS = 16
_MAX_STEP_BEAMWIDTHS = 0.3
_TOLERANCE_BEAMWIDTHS = 0.004

_IS_USED = 2
_UPPER_HALF_MASK = np.repeat(np.array([[0, 1]], np.float32), MAX_SOURCES, axis=1)
_CHEBYSHEV_NODES = np.cos(np.linspace(0, np.pi, 101)) / 2
_SINE_COEFFICIENTS = tuple(
    np.polynomial.polynomial.polyfit(
        _CHEBYSHEV_NODES, np.sin(2 * np.pi * _CHEBYSHEV_NODES), range(1, 14, 2)
    )[::-2]
)


@jit_no_alloc
def _compute_sine(turns: Lanes) -> Lanes:
    turns = turns - rint(turns)
    square, series = turns * turns, splat(0)
    for coefficient in _SINE_COEFFICIENTS:
        series = series * square + splat(coefficient)
    return series * turns


@jit_no_alloc
def _fill_design(fit: Record, workspace: Record) -> None:
    """Set `design`, and for a planar array `derivatives`, at the current frequencies."""
    inputs = fit.lane_inputs
    for row in range(len(inputs)):
        store(inputs, row, 0, splat(0))
    for path in range(fit.path_count):
        for axis in range(workspace.axis_count):
            inputs[axis, path] = inputs[axis, _DERIVATIVE_LANE + path] = fit.frequency[axis, path]
        inputs[_IS_USED, path] = inputs[_IS_USED, _DERIVATIVE_LANE + path] = 1
    horizontal, vertical = load(inputs, HORIZONTAL, 0), load(inputs, VERTICAL, 0)
    is_used, is_upper = load(inputs, _IS_USED, 0), load(_UPPER_HALF_MASK, 0, 0)
    steering_scale = is_used - is_used * is_upper
    horizontal_scale = is_used * is_upper * splat(2 / workspace.axis_size[HORIZONTAL])
    vertical_scale = steering_scale * splat(2 / workspace.axis_size[VERTICAL])
    for element in range(workspace.element_count):
        column_offset = load_splat(workspace.offset, HORIZONTAL, element)
        row_offset = load_splat(workspace.offset, VERTICAL, element)
        amplitude = splat(workspace.amplitude[element])
        turns = column_offset * horizontal + splat(workspace.phase_turns[element])
        turns = turns + row_offset * vertical
        scale = (steering_scale + horizontal_scale * column_offset) * amplitude
        store(fit.design, element, 0, _compute_sine(turns + is_upper * splat(0.25)) * scale)
        if workspace.axis_count == 2:
            scale = (vertical_scale * row_offset + horizontal_scale * column_offset) * amplitude
            store(fit.derivatives, element, 0, _compute_sine(turns + splat(0.25)) * scale)


@jit_no_alloc
def copy_paths(fit: Record, source: Record) -> None:
    """Copy the frequencies of `source`, which is a FIT or a TRACK."""
    fit.path_count = source.path_count
    for path in range(source.path_count):
        for axis in range(2):
            fit.frequency[axis, path] = source.frequency[axis, path]


@jit_no_alloc
def remove_path(fit: Record, path: int) -> None:
    fit.path_count -= 1
    for axis in range(2):
        fit.frequency[axis, path] = fit.frequency[axis, fit.path_count]


@jit_no_alloc
def _solve_amplitudes(fit: Record, workspace: Record) -> bool:
    """Set `system` and `residual` at the current frequencies. False if a path was removed."""
    design, system, stop_row = fit.design, fit.system, SIGNAL_ROW + workspace.rank
    _fill_design(fit, workspace)
    for row in range(0, SIGNAL_ROW + 1, MAX_SOURCES):
        left = design if row < SIGNAL_ROW else workspace.signal
        multiply_tile(
            system, row, left, row % SIGNAL_ROW, design, 0, 0, workspace.element_count, False
        )
    fit.residual = workspace.signal_energy
    for path in range(fit.path_count):
        if not system[path, path] > MIN_INDEPENDENCE:
            remove_path(fit, path)
            return False
        for row in range(SIGNAL_ROW, stop_row):
            fit.residual -= np.float64(system[row, path]) ** 2 / system[path, path]
        sweep_pivot(system, path, 0, stop_row)
    return True


@jit_no_alloc
def _project_derivatives(fit: Record, workspace: Record) -> None:
    """Replace D = `derivatives` by P·D = D - A·(AᵀA)⁻¹·AᵀD, and set `planar_system`."""
    derivatives, scratch, size = fit.derivatives, fit.normal, workspace.element_count
    multiply_tile(scratch, 0, fit.design, 0, derivatives, 0, 0, size, False)
    for path in range(fit.path_count):
        coefficients = splat(0)
        for other in range(fit.path_count):  # `system` holds -(AᵀA)⁻¹
            coefficients += load_splat(fit.system, path, other) * load(scratch, other, 0)
        for element in range(size):
            correction = load_splat(fit.design, element, path) * coefficients
            store(derivatives, element, 0, load(derivatives, element, 0) + correction)
    for row in range(0, SIGNAL_ROW + 1, MAX_SOURCES):
        left = derivatives if row < SIGNAL_ROW else workspace.signal
        multiply_tile(
            fit.planar_system, row, left, row % SIGNAL_ROW, derivatives, 0, 0, size, False
        )


@jit_no_alloc
def _compute_step(fit: Record, workspace: Record) -> float:
    """Solve (DᵀP·D ∘ S·Sᵀ)·step = diag(DᵀP·V·Sᵀ), where P projects onto the complement of A.

    Returns the predicted decrease of the residual.
    """
    system, projected, normal = fit.system, fit.system, fit.normal
    first_row = _DERIVATIVE_LANE
    upper_mask, lower_mask = load(_UPPER_HALF_MASK, 0, 0), splat(0)
    if workspace.axis_count == 2:
        _project_derivatives(fit, workspace)
        projected, first_row, lower_mask = fit.planar_system, 0, splat(1) - upper_mask
    for row in range(first_row, _GRADIENT_ROW + 1):
        store(normal, row, 0, splat(0))
    for path in range(fit.path_count):
        products = splat(0)
        for row in range(SIGNAL_ROW, SIGNAL_ROW + workspace.rank):
            # A load from half a row earlier moves the amplitudes into the upper lanes.
            shifted = load(system, row - 1, _DERIVATIVE_LANE)
            amplitudes = shifted * upper_mask + load(system, row, 0) * lower_mask
            products = products + load_splat(system, row, path) * amplitudes
        for pivot in range(first_row + path, LANES, MAX_SOURCES):
            store(normal, pivot, 0, load(projected, pivot, 0) * products)
            gradient = 0.0
            for row in range(SIGNAL_ROW, SIGNAL_ROW + workspace.rank):
                gradient += system[row, path] * projected[row, pivot]
            normal[_GRADIENT_ROW, pivot] = gradient
    predicted_decrease = 0.0
    for first_pivot in range(first_row, LANES, MAX_SOURCES):
        for pivot in range(first_pivot, first_pivot + fit.path_count):
            if not normal[pivot, pivot] > 1e-12:  # a path with no power gets no step
                normal[pivot, pivot] = 1.0
            predicted_decrease += normal[_GRADIENT_ROW, pivot] ** 2 / normal[pivot, pivot]
            sweep_pivot(normal, pivot, first_row, _GRADIENT_ROW + 1)
    for axis in range(workspace.axis_count):
        for path in range(fit.path_count):
            scaled_step = normal[_GRADIENT_ROW, _DERIVATIVE_LANE * (1 - axis) + path]
            fit.step[axis, path] = scaled_step / (math.pi * workspace.axis_size[axis])
    return predicted_decrease


@jit_no_alloc
def _apply_step(fit: Record, workspace: Record, scale: float) -> None:
    """Multiply `step` by `scale`, and add it to the frequencies."""
    for axis in range(workspace.axis_count):
        for path in range(fit.path_count):
            fit.step[axis, path] *= scale
            fit.frequency[axis, path] += fit.step[axis, path]


@jit_no_alloc
def refine_paths(fit: Record, workspace: Record) -> None:
    """Move the frequencies to the nearest minimum. A path that merges with others is removed."""
    min_residual, direction = math.inf, 1.0
    for iteration in range(_MAX_ITERATIONS + 1):
        while not _solve_amplitudes(fit, workspace):
            min_residual = math.inf
        if iteration == _MAX_ITERATIONS:
            return
        if fit.residual > min_residual + 1e-6:  # backtrack by half of the last step
            _apply_step(fit, workspace, -0.5 * direction)
            direction = -1.0
            continue
        min_residual, direction = fit.residual, 1.0
        predicted_decrease, beamwidths = _compute_step(fit, workspace), 0.0
        for axis in range(workspace.axis_count):
            for path in range(fit.path_count):
                beamwidths = max(beamwidths, abs(fit.step[axis, path]) * workspace.axis_size[axis])
        _apply_step(fit, workspace, _MAX_STEP_BEAMWIDTHS / max(beamwidths, _MAX_STEP_BEAMWIDTHS))
        if beamwidths < _TOLERANCE_BEAMWIDTHS:
            fit.residual -= predicted_decrease
            return


@jit_no_alloc
def get_independence(fit: Record, path: int) -> float:
    """The fraction of a steering vector's energy that lies outside the span of the others."""
    fraction: float = -1 / fit.system[path, path]
    return fraction


@jit_no_alloc
def compute_contribution(fit: Record, workspace: Record, path: int) -> float:
    """The increase of the residual if `path` is removed and the other frequencies are fixed."""
    energy = 0.0
    for row in range(SIGNAL_ROW, SIGNAL_ROW + workspace.rank):
        energy += fit.system[row, path] ** 2
    return energy * get_independence(fit, path)


@jit_no_alloc
def compute_path_power(fit: Record, workspace: Record, path: int) -> float:
    """The power per element of `path`, in the units of the covariance."""
    energy = 0.0
    for vector in range(workspace.rank):
        energy += fit.system[SIGNAL_ROW + vector, path] ** 2 / workspace.shrinkage[vector]
    power: float = energy / workspace.element_count
    return power


@jit_no_alloc
def compute_coherence(fit: Record, workspace: Record, path: int) -> float:
    """The summed squared coherence of the waveform of `path` with the others', capped at 1."""
    scratch = fit.normal
    power = cross_real = cross_imag = splat(0)
    for snapshot in range(workspace.batch_size):
        for part in range(2):
            beams = multiply_row(
                workspace.snapshots, 2 * snapshot + part, fit.design, 0, workspace.element_count
            )
            store(scratch, part, 0, beams)
            store(scratch, part, 0, multiply_row(scratch, part, fit.system, 0, fit.path_count))
        real, imag = load(scratch, 0, 0), load(scratch, 1, 0)
        path_real, path_imag = load_splat(scratch, 0, path), load_splat(scratch, 1, path)
        power = power + real * real + imag * imag
        cross_real = cross_real + path_real * real + path_imag * imag
        cross_imag = cross_imag + path_real * imag - path_imag * real
    store(scratch, 0, 0, power)
    store(scratch, 1, 0, cross_real * cross_real + cross_imag * cross_imag)
    coherence = 0.0
    for other in range(fit.path_count):
        if other != path:
            coherence += scratch[1, other] / (scratch[0, other] * scratch[0, path])
    return min(coherence, 1.0)
