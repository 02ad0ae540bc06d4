"""Model order selection: the fewest paths that explain the signal subspace of a sounding.

Every model, including a warm start, is tested against the eigenvectors of the current snapshots.
A path that appears, disappears or jumps is therefore detected in the same sounding.
"""

import math

import numpy as np

from e2sim.ru.music.covariance import compute_smoothed_covariance
from e2sim.ru.music.fit import (
    compute_coherence,
    compute_contribution,
    compute_path_power,
    copy_paths,
    get_independence,
    refine_paths,
    remove_path,
)
from e2sim.ru.music.spectrum import find_music_peaks, find_residual_peak
from e2sim.ru.music.subspace import PRECISION, compute_eigenvalue_threshold, find_subspace
from e2sim.ru.music.workspace import MAX_SOURCES
from xapp.arrays import Record
from xapp.jit import jit_no_alloc

TRACK = np.dtype(
    [
        ("frequency", np.float64, (2, MAX_SOURCES)),  # axis × path: spacing·sin(angle), within ±0.5
        ("snr", np.float64, MAX_SOURCES),  # linear and per element, strongest first
        ("path_count", np.int64),
        ("confidence", np.float64),
        ("misfit", np.float64),  # the residual, as a fraction of the signal energy
        ("max_noise_misfit", np.float64),  # an upper quantile of the misfit that noise causes
    ]
)
"""The paths of a UE's last sounding. All zeros is a new track."""

_MAX_ARRAY_ERROR = 0.2
"""The fraction of a signal that gain and phase errors may scatter: about 20° and 2.5 dB rms."""
_GHOST_PROBABILITY = 3e-3
"""The probability that array errors are accepted as a path."""
_FALSE_ALARM_PROBABILITY = 3e-4
"""The probability that noise is accepted as a path."""
_MIN_CONTRIBUTION = 0.3
"""The smallest contribution of a path, in noise variances, for any number of snapshots."""
_MIN_SIGNAL_FRACTION = 0.01
"""The smallest contribution, as a fraction of the signal, if the noise variance is unknown."""
_RESOLVED_INDEPENDENCE = 0.9
"""The independence of a path that is about 0.75 beamwidths from its neighbour."""
_PLANAR_SEARCH_FACTOR = 4
"""The noise peaks in a search over two axes, relative to a line array with as many elements."""


@jit_no_alloc
def _count_search_cells(workspace: Record) -> int:
    count: int = workspace.element_count
    return count * _PLANAR_SEARCH_FACTOR if workspace.axis_count == 2 else count


@jit_no_alloc
def _compute_min_contribution(workspace: Record) -> float:
    """An upper quantile of the contribution of a path fitted to noise: a χ² tail over the grid."""
    tail = math.log(_count_search_cells(workspace) / _FALSE_ALARM_PROBABILITY)
    chi_square = workspace.rank + 2 * math.sqrt(workspace.rank * tail) + 2 * tail
    variances: float = max(chi_square / workspace.sample_count, _MIN_CONTRIBUTION)
    return float(workspace.noise_variance) * variances + PRECISION


@jit_no_alloc
def _compute_max_noise_residual(fit: Record, workspace: Record) -> float:
    """An upper quantile of the residual that the noise in the eigenvectors causes."""
    angle_count = workspace.axis_count * fit.path_count
    dof = max(workspace.rank * (workspace.element_count - fit.path_count) - angle_count, 0)
    chi_square = dof + 4 * math.sqrt(2 * dof)
    variances: float = max(chi_square / workspace.sample_count, _MIN_CONTRIBUTION)
    return float(workspace.noise_variance) * variances + PRECISION


@jit_no_alloc
def _explains_signal(fit: Record, workspace: Record) -> bool:
    return bool(fit.path_count > 0 and fit.residual < _compute_max_noise_residual(fit, workspace))


@jit_no_alloc
def _passes_f_test(
    contribution: float, fit: Record, workspace: Record, vector_count: float, probability: float
) -> bool:
    """Test a contribution against a residual that consists of `vector_count` complex vectors."""
    angle_count = workspace.axis_count * fit.path_count
    dof = vector_count * (workspace.element_count - fit.path_count) - angle_count / 2
    log_likelihood_ratio = dof * math.log1p(contribution / max(fit.residual, PRECISION / 10))
    tail = math.log(2 * _count_search_cells(workspace) / probability)
    extra_vectors = max(vector_count - 1, 0.0)
    return bool(log_likelihood_ratio > tail + extra_vectors + math.sqrt(extra_vectors * tail))


@jit_no_alloc
def _is_significant(fit: Record, workspace: Record, path: int, contribution: float) -> bool:
    """Whether a path with this `contribution` is caused by neither noise nor array errors.

    Array errors scatter a copy of each signal uniformly over all directions. A path is therefore
    no ghost if it is the only path, exceeds the scattered power, passes an F test against the
    residual, or has an independent waveform.
    """
    size, energy = workspace.element_count, workspace.signal_energy
    if workspace.noise_variance == 0:
        return contribution > energy * _MIN_SIGNAL_FRACTION and _passes_f_test(
            contribution, fit, workspace, workspace.sample_count / 2, _FALSE_ALARM_PROBABILITY / 2
        )
    if contribution < _compute_min_contribution(workspace):
        return False
    max_ghost_fraction = _MAX_ARRAY_ERROR * min((math.log(size) + 3) / size, 1.0)
    if fit.path_count == 1 or contribution > energy * max_ghost_fraction:
        return True
    if _passes_f_test(contribution, fit, workspace, min(workspace.rank, 2) / 2, _GHOST_PROBABILITY):
        return True
    threshold = 2 * fit.residual + 3 * workspace.noise_variance
    return bool(
        contribution > threshold
        and contribution * (1 - compute_coherence(fit, workspace, path)) > threshold
    )


@jit_no_alloc
def _remove_weakest_path(fit: Record, workspace: Record) -> bool:
    """Remove the path with the smallest contribution, unless it is significant."""
    weakest, min_contribution = 0, math.inf
    for path in range(fit.path_count):
        contribution = compute_contribution(fit, workspace, path)
        if contribution < min_contribution:
            weakest, min_contribution = path, contribution
    if _is_significant(fit, workspace, weakest, min_contribution):
        return False
    remove_path(fit, weakest)
    return True


@jit_no_alloc
def _merge_closest_paths(fit: Record, trial: Record, workspace: Record) -> bool:
    """Merge a path that was split in two. Each half is significant while the other is fixed."""
    if workspace.element_count > 2 * fit.path_count + 2 and _explains_signal(fit, workspace):
        return False  # with this many degrees of freedom left, the fit is not overfitting
    closest, min_independence = 0, 1.0
    for path in range(fit.path_count):
        if get_independence(fit, path) < min_independence:
            closest, min_independence = path, get_independence(fit, path)
    if min_independence > _RESOLVED_INDEPENDENCE:
        return False
    copy_paths(trial, fit)
    remove_path(trial, closest)
    refine_paths(trial, workspace)
    if _is_significant(fit, workspace, closest, trial.residual - fit.residual):
        return False
    copy_paths(fit, trial)
    return True


@jit_no_alloc
def _prune_paths(fit: Record, scratch: Record, workspace: Record) -> None:
    while fit.path_count and (
        _remove_weakest_path(fit, workspace) or _merge_closest_paths(fit, scratch, workspace)
    ):
        refine_paths(fit, workspace)


@jit_no_alloc
def _add_residual_paths(fit: Record, workspace: Record, max_paths: int) -> None:
    """Add paths at the peaks of the residual. The grid did not resolve them from the others."""
    random_peak_fraction = 4 / (workspace.element_count + 8)  # of a residual with no structure
    while fit.path_count < max_paths and not _explains_signal(fit, workspace):
        path_count = fit.path_count
        contribution = find_residual_peak(workspace, fit)
        if contribution < _compute_min_contribution(workspace) or (
            path_count and contribution < random_peak_fraction * fit.residual
        ):
            return
        fit.path_count += 1
        refine_paths(fit, workspace)
        if fit.path_count <= path_count:
            return


@jit_no_alloc
def _search_paths(workspace: Record, subarray: Record, plain: Record, smoothed: Record) -> Record:
    """The FIT of plain MUSIC, or that of smoothed MUSIC if it is needed and fits better."""
    size = workspace.element_count
    max_paths = min(MAX_SOURCES, size - 1, max(workspace.rank, size // 2))
    find_music_peaks(workspace, plain, max_paths)
    refine_paths(plain, workspace)
    best, scratch = plain, smoothed
    if not _explains_signal(plain, workspace) and compute_smoothed_covariance(subarray, workspace):
        find_subspace(subarray)
        find_music_peaks(subarray, smoothed, max_paths)
        refine_paths(smoothed, workspace)
        if smoothed.residual < plain.residual:
            best, scratch = smoothed, plain
    _add_residual_paths(best, workspace, max_paths)
    _prune_paths(best, scratch, workspace)
    return best


@jit_no_alloc
def _store_paths(track: Record, fit: Record, workspace: Record) -> None:
    """Write the paths to `track` in order of power, with the misfit and the confidence."""
    size, variance, count = workspace.element_count, workspace.noise_variance, fit.path_count
    if variance == 0:
        dof = size - count * (1 + workspace.axis_count / workspace.sample_count)
        variance = max(fit.residual, PRECISION) / max(dof, 0.5)
    for path in range(count):
        snr, index = compute_path_power(fit, workspace, path) / variance, path
        while index and track.snr[index - 1] < snr:
            track.snr[index] = track.snr[index - 1]
            for axis in range(workspace.axis_count):
                track.frequency[axis, index] = track.frequency[axis, index - 1]
            index -= 1
        track.snr[index] = snr
        for axis in range(workspace.axis_count):
            frequency = fit.frequency[axis, path]
            track.frequency[axis, index] = frequency - math.floor(frequency + 0.5)
    track.path_count = count
    track.misfit = max(fit.residual, 0.0) / workspace.signal_energy
    track.max_noise_misfit = _compute_max_noise_residual(fit, workspace) / workspace.signal_energy
    threshold = variance * compute_eigenvalue_threshold(size, workspace.sample_count)
    detection_margin = max(1 - threshold / workspace.eigenvalues[0], 0.0)
    strongest_energy = track.snr[0] * variance * size
    # Many paths on few elements fit any data, so scale by the remaining degrees of freedom.
    scaled_residual = max(fit.residual, 0.0) * size / max(size - 2 * count, 1)
    track.confidence = detection_margin * strongest_energy / (strongest_energy + scaled_residual)


@jit_no_alloc
def update_track(
    track: Record, workspace: Record, subarray: Record, fit: Record, scratch: Record
) -> None:
    """Update a TRACK from the covariance in `workspace`. The other records are working memory."""
    find_subspace(workspace)
    if workspace.rank == 0:
        track.path_count = 0
        return
    fit.path_count = 0
    if track.path_count and track.misfit < track.max_noise_misfit:
        copy_paths(fit, track)
        refine_paths(fit, workspace)
        _prune_paths(fit, scratch, workspace)
    if not _explains_signal(fit, workspace):
        fit = _search_paths(workspace, subarray, fit, scratch)
    _store_paths(track, fit, workspace)
