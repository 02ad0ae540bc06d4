"""ε-insensitive support vector regression with a Gaussian kernel (eq. 14 to 17), solved exactly.

With β = α - α*, the dual of eq. 15 is

    minimise ½ βᵀKβ - yᵀβ + ε Σ|βᵢ|   subject to   Σβᵢ = 0,  |βᵢ| ≤ C.

A primal active-set method solves it. Each βᵢ is either fixed at -C, 0 or C, or free with a given
sign. The problem in the free ones is quadratic, so one Newton step solves it, unless one of them
reaches a bound and is fixed. Then the fixed one that most violates optimality is freed.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.prediction.settings import MAX_WINDOW

SVR_MODEL = np.dtype(
    [
        ("sample_count", np.int64),
        ("width", np.float64),  # σ of the kernel, in the unit of x
        ("bias", np.float64),
        ("x", np.float64, (MAX_WINDOW,)),
        ("beta", np.float64, (MAX_WINDOW,)),
    ],
    align=True,
)
"""f(x) = Σ βᵢ K(xᵢ, x) + bias."""

SVR_SOLVER = np.dtype(
    [
        ("free_count", np.int64),
        ("y", np.float64, (MAX_WINDOW,)),
        ("gradient", np.float64, (MAX_WINDOW,)),  # Kβ - y
        ("sign", np.float64, (MAX_WINDOW,)),  # ±1 for a free β, 0 for a fixed one
        ("free", np.uint32, (MAX_WINDOW,)),  # the free samples
        ("step", np.float64, (MAX_WINDOW,)),  # the Newton step, in the order of `free`
        ("kernel", np.float64, (MAX_WINDOW, MAX_WINDOW)),
        ("hessian", np.float64, (MAX_WINDOW, MAX_WINDOW)),
    ],
    align=True,
)
"""Scratch space that all tracks share."""

# A wide kernel's matrix is singular in floating point. This moves a residual by at most 1e-11·C.
_RIDGE = 1e-11
_TOLERANCE = 1e-8
_MAX_STEPS_PER_SAMPLE = 30


@jit_no_alloc
def _compute_kernel(distance: float, width: float) -> float:
    return math.exp(-0.5 * (distance / width) ** 2)


@jit_no_alloc
def evaluate_svr(model: Record, x: float) -> float:
    """Evaluate an SVR_MODEL (eq. 17)."""
    value: float = model.bias
    for i in range(model.sample_count):
        if model.beta[i] != 0.0:
            value += model.beta[i] * _compute_kernel(x - model.x[i], model.width)
    return value


@jit_no_alloc
def _initialise_solution(model: Record, solver: Record) -> None:
    """Set β = 0, with the highest sample free."""
    highest = 0
    for i in range(model.sample_count):
        model.beta[i] = solver.sign[i] = 0.0
        solver.gradient[i] = -solver.y[i]
        solver.kernel[i, i] = 1.0 + _RIDGE
        for j in range(i):
            kernel_value = _compute_kernel(model.x[i] - model.x[j], model.width)
            solver.kernel[i, j] = solver.kernel[j, i] = kernel_value
        if solver.y[i] > solver.y[highest]:
            highest = i
    solver.free[0], solver.sign[highest], solver.free_count = highest, 1.0, 1


@jit_no_alloc
def _free_worst_violator(model: Record, solver: Record, epsilon: float) -> bool:
    """Free the fixed β that most violates optimality. Return False at the optimum."""
    first = solver.free[0]
    bias = -solver.gradient[first] - epsilon * solver.sign[first]
    worst, worst_sign, worst_violation = 0, 0.0, _TOLERANCE
    for i in range(model.sample_count):
        residual, beta = solver.gradient[i] + bias, model.beta[i]
        sign = math.copysign(1.0, -residual if beta == 0.0 else beta)
        slope = sign * residual + epsilon  # of the objective, as |β| grows
        violation = -slope if beta == 0.0 else slope
        if violation > worst_violation and solver.sign[i] == 0.0:
            worst, worst_sign, worst_violation = i, sign, violation
    if worst_sign == 0.0:
        return False
    solver.free[solver.free_count], solver.sign[worst] = worst, worst_sign
    solver.free_count += 1
    return True


@jit_no_alloc
def _compute_newton_step(solver: Record, epsilon: float) -> None:
    """Solve for the free β by Gaussian elimination. The first is eliminated by Σβ = 0."""
    count, first = solver.free_count, solver.free[0]
    k, h, step = solver.kernel, solver.hessian, solver.step
    first_slope = solver.gradient[first] + epsilon * solver.sign[first]
    for a in range(1, count):
        i = solver.free[a]
        step[a] = first_slope - solver.gradient[i] - epsilon * solver.sign[i]
        for b in range(a, count):
            j = solver.free[b]
            h[a, b] = (k[i, j] - k[i, first]) + (k[first, first] - k[first, j])
    for a in range(1, count):
        h[a, a] = 1.0 / max(h[a, a], _RIDGE)
        for b in range(a + 1, count):
            factor = h[a, b] * h[a, a]
            step[b] -= factor * step[a]
            for c in range(b, count):
                h[b, c] -= factor * h[a, c]
    step[0] = 0.0
    for a in range(count - 1, 0, -1):
        for b in range(a + 1, count):
            step[a] -= h[a, b] * step[b]
        step[a] *= h[a, a]
        step[0] -= step[a]


@jit_no_alloc
def _apply_step(model: Record, solver: Record, c: float) -> bool:
    """Apply the Newton step. Return True if a β reached a bound first, and was fixed there."""
    length, blocking_index, blocking_bound = 1.0, -1, 0.0
    for a in range(solver.free_count):
        i, step = solver.free[a], solver.step[a]
        bound = c * solver.sign[i] if step * solver.sign[i] > 0.0 else 0.0
        distance = abs(bound - model.beta[i])
        if distance < length * abs(step):
            length, blocking_index, blocking_bound = distance / abs(step), a, bound
    for a in range(solver.free_count):
        i, change = solver.free[a], length * solver.step[a]
        model.beta[i] += change
        for j in range(model.sample_count):
            solver.gradient[j] += change * solver.kernel[i, j]
    if blocking_index < 0:
        return False
    fixed = solver.free[blocking_index]
    model.beta[fixed], solver.sign[fixed] = blocking_bound, 0.0
    solver.free_count -= 1
    solver.free[blocking_index] = solver.free[solver.free_count]
    return True


@jit_no_alloc
def _compute_bias(model: Record, solver: Record, c: float, epsilon: float) -> float:
    """Return the midpoint of the optimal interval, as in LIBSVM. A free β makes it a point."""
    low, high, slack = -math.inf, math.inf, 1e-12 * c
    for i in range(model.sample_count):
        beta, zero_residual_bias = model.beta[i], -solver.gradient[i]
        if beta < c - slack:
            low = max(low, zero_residual_bias + (epsilon if beta < -slack else -epsilon))
        if beta > slack - c:
            high = min(high, zero_residual_bias + (-epsilon if beta > slack else epsilon))
    return 0.5 * (low + high)


@jit_no_alloc
def fit_svr(model: Record, solver: Record, c: float, epsilon: float) -> float:
    """Fit an SVR_MODEL whose `sample_count`, `width` and `x` are set to the targets `solver.y`.

    Returns the mean squared residual.
    """
    _initialise_solution(model, solver)
    was_blocked = False
    for _ in range(_MAX_STEPS_PER_SAMPLE * model.sample_count):
        is_solved = not was_blocked or solver.free_count == 1
        if is_solved and not _free_worst_violator(model, solver, epsilon):
            break
        _compute_newton_step(solver, epsilon)
        was_blocked = _apply_step(model, solver, c)
    model.bias = _compute_bias(model, solver, c, epsilon)
    sum_squares = 0.0
    for i in range(model.sample_count):
        sum_squares += (solver.gradient[i] + model.bias) ** 2
    mse: float = sum_squares / model.sample_count
    return mse
