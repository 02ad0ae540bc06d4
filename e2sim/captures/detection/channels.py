"""Unequal gains, unequal noise and dead channels, in frames × samples × channels."""

from dataclasses import dataclass

import numpy as np

from e2sim.captures.detection.beamformer import Beamformer, compute_covariance, compute_power
from e2sim.captures.detection.noise import (
    MIN_SAMPLES,
    compute_fitting_count,
    count_effective_snapshots,
)
from xapp.arrays import BoolArray, ComplexArray, FloatArray, IntArray, Records

_IMPULSIVE_FRACTION = 0.35
"""An effective snapshot count below this fraction is impulsive. A Gaussian signal gives 0.5."""
_DEAD_POWER_RATIO = 0.01
_DEAD_POWER_RATIO_SHORT_FRAME = 0.03
_DEAD_COHERENCE_RATIO = 0.25
_DEAD_NOISE_RATIO = 10.0
_MIN_SIGNAL_COHERENCE = 0.1


@dataclass(frozen=True, slots=True)
class ChannelAnalysis:
    equalised: ComplexArray
    """The snapshots, with unit energy in each channel of each frame."""
    energy: FloatArray
    """Frames × channels, before equalisation."""
    is_dead: BoolArray
    """Frames × channels."""
    independent_count: FloatArray
    """Each frame's independent snapshots, allowing for coloured and impulsive noise."""
    fitting_count: FloatArray


def analyse_channels(
    snapshots: ComplexArray, valid_count: IntArray, independent_fraction: float
) -> ChannelAnalysis:
    power = compute_power(snapshots)
    energy = np.ones(power.shape[1], power.dtype) @ power
    gain = 1 / np.sqrt(np.where(energy > 0, energy, 1))[:, None]
    count = count_effective_snapshots(power * gain * gain)
    count = np.where(count < _IMPULSIVE_FRACTION * valid_count, count, valid_count)
    equalised, fitting_count = snapshots * gain, compute_fitting_count(count, independent_fraction)
    is_dead = _find_dead_channels(equalised, energy, fitting_count)
    return ChannelAnalysis(equalised, energy, is_dead, count * independent_fraction, fitting_count)


def _get_upper_quartile(values: FloatArray) -> FloatArray:
    """Of each frame's channels, and never the maximum of three or more."""
    count = values.shape[1]
    return np.sort(values, axis=1)[:, [-1 - (count + 1) // 4]]


def _find_dead_channels(
    equalised: ComplexArray, energy: FloatArray, independent_count: FloatArray
) -> BoolArray:
    """Frames × channels: those that carry only noise or leakage while others carry a signal."""
    power_ratio = energy / np.maximum(_get_upper_quartile(energy), 1e-30)
    is_silent: BoolArray = energy == 0
    if energy.shape[1] < 3:
        return is_silent
    if equalised.shape[1] < MIN_SAMPLES:
        # A few samples of noise vary in power, so the other frames lower the evidence needed.
        is_usually_weak = np.median(power_ratio, axis=0) < 2 * _DEAD_POWER_RATIO_SHORT_FRAME
        return power_ratio < _DEAD_POWER_RATIO_SHORT_FRAME * np.where(is_usually_weak, 6, 1)
    channel_count = energy.shape[1]
    correlation = compute_power(compute_covariance(equalised)) * (1 - np.eye(channel_count))
    coherence = correlation.max(axis=2)  # with the best-correlated other channel
    reference = _get_upper_quartile(coherence)
    chance_coherence = (2 + np.log(channel_count)) / independent_count[:, None]
    has_signal = reference > _MIN_SIGNAL_COHERENCE + chance_coherence
    is_incoherent = coherence < np.minimum(
        _DEAD_COHERENCE_RATIO * reference + chance_coherence, reference / 2
    )
    if channel_count == 3:  # two sources can decorrelate the middle channel, but not weaken it
        is_incoherent &= power_ratio < 0.75
    is_leakage = (power_ratio < _DEAD_POWER_RATIO) & (
        1 - coherence > _DEAD_NOISE_RATIO * (1 - reference)
    )
    is_dead: BoolArray = is_silent | (has_signal & (is_incoherent | is_leakage))
    return is_dead


def compute_noise_padding(
    snapshots: ComplexArray, independent_count: FloatArray
) -> tuple[ComplexArray, FloatArray]:
    """Extra snapshots that raise every channel's noise to that of the noisiest, and the mean rise.

    Unequal noise would otherwise add eigenvalues that count as sources. A channel's noise is the
    part that the others cannot predict, 1 / (R⁻¹)ₙₙ, which needs more snapshots than channels.
    """
    frame_count, sample_count, channel_count = snapshots.shape
    if sample_count < max(2 * channel_count, MIN_SAMPLES):
        return snapshots[:, :0], np.ones(frame_count)
    covariance, identity = (
        compute_covariance(snapshots).astype(np.complex128),
        np.eye(channel_count),
    )
    energy = covariance.diagonal(axis1=1, axis2=2).real
    is_live = energy > 0
    loading = np.where(is_live, 1e-6 * energy, 1)
    inverse = np.linalg.inv(covariance + loading[:, None] * identity)
    noise = is_live / inverse.diagonal(axis1=1, axis2=2).real
    maximum = noise.max(axis=1, keepdims=True)
    is_padded = (independent_count >= 2 * channel_count)[:, None] | ~is_live
    deficit = (maximum - noise) * is_padded
    mean_noise = np.maximum(noise.sum(axis=1), 1e-30)
    rise = 1 + (deficit * is_live).sum(axis=1) / mean_noise
    return (np.sqrt(deficit)[:, None] * identity).astype(np.complex64), rise


def fill_dead_channels(
    snapshots: ComplexArray, is_dead: BoolArray, tracks: Records, beamformer: Beamformer
) -> ComplexArray:
    """Replace dead channels by what the paths of the TRACKs, fitted to the live ones, predict."""
    is_used = np.arange(tracks["snr"].shape[1]) < tracks["path_count"][:, None]
    steering = beamformer.compute_steering(tracks["frequency"]) * is_used[..., None]
    steering = steering[:, : max(1, tracks["path_count"].max())].astype(np.complex64)
    filled = snapshots.copy()
    for start in range(0, snapshots.shape[2], beamformer.element_count):
        channels = slice(start, start + beamformer.element_count)
        is_missing = is_dead[:, None, channels]
        waveforms = snapshots[..., channels] @ np.linalg.pinv(steering * ~is_missing, rtol=0.01)
        np.copyto(filled[..., channels], waveforms @ steering, where=is_missing)
    return filled
