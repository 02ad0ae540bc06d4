"""The signal subspace and its rank, from the leading eigenvalues of the covariance."""

import math

from e2sim.ru.music.products import multiply_row
from e2sim.ru.music.workspace import MAX_SOURCES
from xapp.arrays import Record
from xapp.jit import jit_no_alloc
from xapp.radio.simd import LANES, load, load_splat, reduce_sum, splat, store

PRECISION = 2e-6
"""The fraction of the total power below which float32 sums contain only rounding error."""

MIN_EIGENVALUE_RATIO = 2.0
"""A floor on the detection threshold, since a receiver's noise is never exactly white."""

_MASKED_SOURCE_MARGIN = 1.5
"""Raises the threshold after a larger eigenvalue has failed, as happens with coloured noise."""
_POWER_ITERATIONS = 4
_TRACY_WIDOM_QUANTILE = 3.5


@jit_no_alloc
def compute_eigenvalue_threshold(element_count: float, sample_count: float) -> float:
    """An upper quantile of the largest eigenvalue of white noise, in units of its variance.

    It is a Tracy-Widom quantile, widened because the variance is estimated from the same samples.
    """
    root_p, root_n = math.sqrt(element_count), math.sqrt(sample_count)
    deviation = (root_p + root_n) * (1 / root_p + 1 / root_n) ** (1 / 3)
    quantile = ((root_p + root_n) ** 2 + _TRACY_WIDOM_QUANTILE * deviation) / sample_count
    dof = (element_count - 1) * (sample_count - 1)
    variance_margin = math.exp(3 / math.sqrt(dof) + 14 / dof)
    return max(quantile * variance_margin, MIN_EIGENVALUE_RATIO)


@jit_no_alloc
def _compute_leading_factor(workspace: Record, index: int, trace: float) -> float:
    """Set factors[index] to u = R·v / √(vᵀR·v), for v from power iteration. Returns λ = uᵀu."""
    size, covariance, factors = workspace.element_count, workspace.covariance, workspace.factors
    start_row, max_variance = 0, covariance[0, 0]
    for row in range(size):
        if covariance[row, row] > max_variance:
            start_row, max_variance = row, covariance[row, row]
    scale = splat(1 / trace)
    previous, current = MAX_SOURCES, MAX_SOURCES + 1
    for column in range(0, size, LANES):
        store(factors, current, column, load(covariance, start_row, column) * scale)
    for _ in range(_POWER_ITERATIONS):
        previous, current = current, previous
        for column in range(0, size, LANES):
            product = multiply_row(factors, previous, covariance, column, size)
            store(factors, current, column, product * scale)
    inner_product = squared_norm = splat(0)
    for column in range(0, size, LANES):
        lanes = load(factors, current, column)
        inner_product = inner_product + load(factors, previous, column) * lanes
        squared_norm = squared_norm + lanes * lanes
    gain = trace / reduce_sum(inner_product)
    if not 0 < gain < math.inf:
        return 0.0
    for column in range(0, size, LANES):
        store(factors, index, column, load(factors, current, column) * splat(math.sqrt(gain)))
    eigenvalue: float = gain * reduce_sum(squared_norm)
    return eigenvalue


@jit_no_alloc
def _deflate_covariance(workspace: Record, index: int) -> float:
    """R -= u·uᵀ for u = factors[index]. Returns the remaining trace."""
    covariance, factors = workspace.covariance, workspace.factors
    trace = 0.0
    for column in range(0, workspace.element_count, LANES):
        factor = load(factors, index, column)
        for row in range(workspace.element_count):
            deflated = load(covariance, row, column) - load_splat(factors, index, row) * factor
            store(covariance, row, column, deflated)
    for row in range(workspace.element_count):
        trace += covariance[row, row]
    return trace


@jit_no_alloc
def _weight_eigenvectors(workspace: Record) -> None:
    """Fill `signal` with the eigenvectors times (λ - σ²)/√λ, the minimum-variance weights."""
    for element in range(workspace.element_count):
        store(workspace.signal, element, 0, splat(0))
    workspace.signal_energy = 0.0
    for index in range(workspace.rank):
        shrinkage = max(1 - workspace.noise_variance / workspace.eigenvalues[index], 0.1)
        workspace.shrinkage[index] = shrinkage
        workspace.signal_energy += workspace.eigenvalues[index] * shrinkage**2
        for element in range(workspace.element_count):
            workspace.signal[element, index] = workspace.factors[index, element] * shrinkage


@jit_no_alloc
def find_subspace(workspace: Record) -> None:
    """Set `rank`, `noise_variance` and `signal`. This overwrites `covariance`.

    The rank counts up to the last eigenvalue that significantly exceeds the mean of the smaller
    ones. With `MAX_SOURCES` samples or fewer, none remains to estimate the noise from, so all are
    kept and the residual of the fit selects the order.
    """
    element_count, sample_count = workspace.element_count, workspace.sample_count
    keep_all = sample_count <= MAX_SOURCES
    dimension = min(element_count, int(sample_count))
    max_rank = min(MAX_SOURCES, dimension if keep_all else dimension - 1)
    workspace.rank, workspace.noise_variance, trace = 0, 0.0, 1.0
    for index in range(max_rank):
        eigenvalue = workspace.eigenvalues[index] = _compute_leading_factor(workspace, index, trace)
        if not eigenvalue > PRECISION:
            break
        trace = _deflate_covariance(workspace, index)
        if keep_all:
            workspace.rank = index + 1
            continue
        p, n = element_count - index, sample_count - index  # the size of the deflated problem
        noise_dof = (p - 1) * (n - 1)
        variance = max(trace * sample_count / noise_dof, PRECISION / element_count)
        threshold = compute_eigenvalue_threshold(p, n) * n / sample_count
        margin = 1 if workspace.rank == index else _MASKED_SOURCE_MARGIN
        if eigenvalue > threshold * variance * margin:
            workspace.rank, workspace.noise_variance = index + 1, variance
        elif threshold * (max_rank - index - 1) * sample_count < noise_dof:
            break  # even equal sources at all remaining indices could not mask this eigenvalue
    _weight_eigenvectors(workspace)
