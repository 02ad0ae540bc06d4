"""The model of one source on channels with unknown gains, and its test against multipath.

Gain errors and coherent paths both make the amplitudes vary along the array, and on a small array
either model fits. Coherent paths distort amplitudes and phases alike, whereas channel errors may
distort only one of them.
"""

from dataclasses import dataclass

import numpy as np

from e2sim.captures.detection.beamformer import Beamformer, compute_covariance
from e2sim.ru.music.paths import TRACK
from e2sim.ru.music.subspace import PRECISION, compute_eigenvalue_threshold
from xapp.arrays import BoolArray, ComplexArray, FloatArray, Records

MIN_SPARE_DOF = 4
"""The parameters that a multipath model must save to be preferred on simplicity alone."""

_MAX_EXACT_MISFIT = 0.01
_MAX_PHASE_MISFIT = 0.1
"""Phase errors of 18° rms."""
_MAX_AMPLITUDE_MISFIT = 0.03
"""Gain errors of 1.5 dB rms."""
_MIN_RELIABLE_DOF = 5
"""With fewer residual degrees of freedom, a multipath model fits arbitrary data."""
_F_TEST_SIGMAS = 2.6
_NEGLIGIBLE_EIGENVALUE_RATIO = 0.003
_NEGLIGIBLE_EIGENVALUE_RATIO_NO_NOISE_ESTIMATE = 0.05
_TWO_ELEMENT_CONFIDENCE = 0.5


@dataclass(frozen=True, slots=True)
class SingleSourceFit:
    tracks: Records
    """TRACKs of one path. `misfit` is what the phases of the principal eigenvector leave."""
    is_rank_one: BoolArray
    """Whether the frame carries only one waveform."""
    amplitude_misfit: FloatArray
    live_count: FloatArray


def _analyse_eigenvalues(
    snapshots: ComplexArray, covariance: ComplexArray, independent_count: FloatArray
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """The largest eigenvalue, the noise variance, and whether the second eigenvalue is noise."""
    _, snapshot_count, element_count = snapshots.shape
    gram = covariance if snapshot_count >= element_count else compute_covariance(snapshots.mT)
    eigenvalues = np.linalg.eigvalsh(gram).astype(np.float64).clip(0)[:, ::-1]
    largest, dimension = eigenvalues[:, 0], eigenvalues.shape[1]
    if dimension == 1:
        return largest, np.zeros(len(largest)), np.ones(len(largest), bool)
    threshold = _NEGLIGIBLE_EIGENVALUE_RATIO_NO_NOISE_ESTIMATE * largest
    if dimension > 2:
        counts, inverse = np.unique(
            np.maximum(independent_count, element_count).round(), return_inverse=True
        )
        ratios = np.array(
            [compute_eigenvalue_threshold(dimension - 1.0, count - 1) for count in counts]
        )
        threshold = np.maximum(
            ratios[inverse] * eigenvalues[:, 2:].mean(axis=1),
            _NEGLIGIBLE_EIGENVALUE_RATIO * largest,
        )
    return (
        largest,
        eigenvalues[:, 1:].sum(axis=1) / (element_count - 1),
        eigenvalues[:, 1] < threshold,
    )


def _select_broadside_alias(
    frequency: FloatArray, is_live: BoolArray, beamformer: Beamformer
) -> BoolArray:
    """Wrap `frequency` in place where dead elements multiply the spacing. Returns those frames."""
    is_ambiguous = np.zeros(len(frequency), bool)
    for axis in range(beamformer.axis_count):
        positions = beamformer.positions[axis]
        offsets = (positions - positions[is_live.argmax(axis=1), None]) * is_live
        step = np.maximum(np.gcd.reduce(offsets, axis=1), 1)
        frequency[:, axis] -= np.rint(frequency[:, axis] * step) / step
        is_ambiguous |= step > 1
    return is_ambiguous


def fit_single_source(
    equalised: ComplexArray,
    energy: FloatArray,
    independent_count: FloatArray,
    beamformer: Beamformer,
) -> SingleSourceFit:
    """`equalised` is frames × snapshots × elements, and `energy` frames × elements, 0 if dead."""
    size, is_live = beamformer.element_count, energy > 0
    live_count = np.maximum(is_live.sum(axis=1), 1).astype(np.float64)
    covariance = compute_covariance(equalised)
    largest, noise, is_rank_one = _analyse_eigenvalues(equalised, covariance, independent_count)
    _, beam_power = beamformer.find_peak(beamformer.sum_lags(covariance))
    # Channels that are weaker than the median are less reliable, so they weigh less in the angle.
    weights = np.sqrt(
        np.minimum(energy / np.maximum(np.median(energy, axis=1, keepdims=True), 1e-30), 1)
    )
    weighted = covariance * (weights[:, :, None] * weights[:, None])
    frequency, _ = beamformer.find_peak(beamformer.sum_lags(weighted))
    is_ambiguous = _select_broadside_alias(frequency, is_live, beamformer)
    signal = np.maximum(largest - noise, 1e-30)
    misfit = (1 - (beam_power - noise) * size / live_count / signal).clip(PRECISION, 1)
    if equalised.shape[1] == 1:  # half of the noise is in the phases
        noise = 2 * misfit * signal / np.maximum(live_count - 1 - beamformer.axis_count, 1)
    agreement = np.ones(len(misfit))
    if size > 2:  # 0 for a misfit that random phases reach half of the time
        agreement = (1 - misfit / np.median(beamformer.random_phase_misfits)).clip(0)
    agreement[is_ambiguous | ((live_count < 3) & (size > 2))] *= _TWO_ELEMENT_CONFIDENCE
    tracks = np.zeros(len(misfit), TRACK)
    tracks["path_count"] = live_count > 1
    tracks["frequency"][..., 0] = frequency
    tracks["snr"][:, 0] = signal / live_count / np.maximum(noise, PRECISION * signal / size)
    tracks["misfit"] = misfit
    tracks["confidence"] = agreement * signal / (signal + 2 * noise)
    uniformity = (
        np.sqrt(energy).sum(axis=1) ** 2 / live_count / np.maximum(energy.sum(axis=1), 1e-30)
    )
    return SingleSourceFit(tracks, is_rank_one, 1 - uniformity, live_count)


def is_multipath_significant(
    multipath: Records, element_count: FloatArray, single: SingleSourceFit, axis_count: int
) -> BoolArray:
    """Whether coherent paths fit better than channel errors do.

    `multipath` holds TRACKs, each fitted to the measurements of `element_count` elements.
    """
    dof = 2 * element_count - (2 + axis_count) * multipath["path_count"]
    is_significant: BoolArray = (multipath["path_count"] > 1) & (dof > 0)
    dof = np.maximum(dof, 1)
    variance = (multipath["misfit"] + multipath["max_noise_misfit"] / 4) / dof
    # Without a noise estimate, `max_noise_misfit` is only the rounding error.
    has_noise_estimate = multipath["max_noise_misfit"] > 1.1 * PRECISION
    exceeds_noise = multipath["misfit"] > multipath["max_noise_misfit"]
    is_overfit = (dof < _MIN_RELIABLE_DOF) & exceeds_noise & has_noise_estimate
    for misfit, max_misfit, rival_dof in (
        (single.tracks["misfit"], _MAX_PHASE_MISFIT, single.live_count - 1 - axis_count),
        (single.amplitude_misfit, _MAX_AMPLITUDE_MISFIT, single.live_count - 1),
    ):
        rival_dof = np.maximum(rival_dof, 1)
        # The logarithm of an F statistic is nearly normal.
        quantile = np.exp(
            _F_TEST_SIGMAS * np.sqrt(2 / rival_dof + 2 / dof) + 1 / dof - 1 / rival_dof
        )
        is_plausible = (misfit < max_misfit) | (dof < _MIN_RELIABLE_DOF)
        is_significant &= ~is_plausible | (misfit / rival_dof > quantile * variance)
        is_significant &= ~(is_overfit & (misfit < max_misfit))
    # An equally good fit with far fewer parameters than one gain per element is preferred too.
    phase_dof = np.maximum(single.live_count - 1 - axis_count, 1)
    is_simpler = (multipath["path_count"] > 1) & (dof >= phase_dof + MIN_SPARE_DOF)
    is_exact = (multipath["misfit"] < _MAX_EXACT_MISFIT) & (
        variance < 2 * single.tracks["misfit"] / phase_dof
    )
    is_significant |= is_simpler & (is_exact | ~exceeds_noise & has_noise_estimate)
    return is_significant
