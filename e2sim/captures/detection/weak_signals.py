"""Detection of one source that is too weak to raise an eigenvalue: long, narrowband or short.

The tests use only the correlation between elements, so their sensitivity grows with the number of
samples. Inputs are equalised frames × samples × channels.
"""

import math

import numpy as np

from e2sim.captures.detection.beamformer import Beamformer, compute_covariance, compute_power
from e2sim.captures.detection.noise import count_effective_snapshots
from e2sim.ru.music.paths import TRACK
from xapp.arrays import BoolArray, ComplexArray, FloatArray, Records

_FALSE_ALARM_PROBABILITY = 5e-5
"""For each of the four tests."""
_MIN_CORRELATION = 1e-3
"""A receiver's channels are not isolated well enough for less to be a source."""
_MIN_DISTANT_RATIO = 0.6
_MIN_DISTANT_SIGMAS = 3.7
_MIN_EXPLAINED_FRACTION = 0.4
_MIN_SEARCH_SAMPLES = 64
_MIN_WINDOW = 8
_MIN_WINDOW_SIGMAS = 4.0
_GUARD_BINS, _REFERENCE_BINS = 2, 16
_MAX_TONE_MISFIT = 0.05


class SpatialCorrelation:
    """Each frame's correlation between elements, summed by lag, with a mean diagonal of 1."""

    def __init__(
        self, x: ComplexArray, independent_count: FloatArray, beamformer: Beamformer
    ) -> None:
        self._beamformer = beamformer
        self._independent_count = independent_count * (x.shape[2] // beamformer.element_count)
        covariance = compute_covariance(beamformer.stack_polarisations(x))
        energy = covariance.diagonal(axis1=1, axis2=2).real
        is_live = (energy > 0).astype(np.float32)
        self._live_count = np.maximum(is_live.sum(axis=1), 2)
        self.energy = np.maximum(energy.sum(axis=1) / self._live_count, 1e-30)
        """The mean per element."""
        covariance *= (1 - np.eye(beamformer.element_count, dtype=np.float32)) / self.energy[
            :, None, None
        ]
        self._total_correlation = compute_power(covariance).sum(axis=(1, 2))
        self._lag_sums = beamformer.sum_lags(covariance)
        pair_counts = beamformer.sum_lags(is_live[:, :, None] * is_live[:, None])
        self._pair_counts = pair_counts * beamformer.lags.any(axis=0)

    def matches_paths(self, tracks: Records) -> BoolArray:
        """Whether distant elements correlate as the paths of the TRACKs predict.

        Noise that is coupled between neighbouring channels resembles a source, but its correlation
        decays with distance, or is confined to some pairs. Two elements cannot show this.
        """
        lags, size = self._beamformer.lags, self._beamformer.size
        is_distant = np.linalg.norm(lags, axis=0) >= max(
            min(2, np.hypot(*size - 1)), size.max() / 4
        )
        path_count = max(1, tracks["path_count"].max(initial=0))
        snr = (tracks["snr"] * (np.arange(tracks["snr"].shape[1]) < tracks["path_count"][:, None]))[
            :, :path_count
        ]
        phasors = np.exp(-2j * np.pi * (tracks["frequency"][..., :path_count].mT @ lags))
        predicted = (snr[..., None] * phasors).sum(axis=1)
        projections = (self._lag_sums * predicted.conj()).real
        weights = self._pair_counts * compute_power(predicted)
        weight, distant_weight = (
            np.maximum(w.sum(axis=1), 1e-30) for w in (weights, weights[:, is_distant])
        )
        gain = projections.sum(axis=1) / weight
        distant_gain = projections[:, is_distant].sum(axis=1) / distant_weight
        random_correlation = self._pair_counts.sum(axis=1) / self._independent_count
        # Coupling concentrates the noise in some directions, which widens the statistic there.
        noise_gain = 1 + (
            (gain - distant_gain) * weight / snr[:, 0].clip(1e-30) / self._live_count
        ).clip(0)
        matches: BoolArray = (
            (distant_gain > _MIN_DISTANT_RATIO * gain)
            & (
                distant_gain * np.sqrt(distant_weight * self._independent_count)
                > _MIN_DISTANT_SIGMAS * noise_gain
            )
            & (
                gain**2 * weight * tracks["path_count"].clip(1)  # coherent paths add cross terms
                > _MIN_EXPLAINED_FRACTION * (self._total_correlation - random_correlation)
            )
        )
        return matches

    def detect_source(self) -> Records:
        """TRACKs from the likelihood ratio of one source in white noise against noise alone."""
        frequency, power = self._beamformer.find_peak(self._lag_sums)
        other_count = self._live_count - 1
        correlation = power * self._beamformer.element_count / (self._live_count * other_count)
        correlation = correlation.clip(0, 1 - 1e-6)
        log_ratio = -self._independent_count * (
            np.log1p(other_count * correlation) + other_count * np.log1p(-correlation)
        )
        threshold = math.log(
            self._beamformer.axis_count**2
            * self._beamformer.element_count
            / _FALSE_ALARM_PROBABILITY
        )
        tracks = _create_tracks(frequency, correlation * self.energy, log_ratio / threshold)
        tracks["path_count"] &= (
            (correlation > _MIN_CORRELATION) & (other_count > 1) & self.matches_paths(tracks)
        )
        return tracks


def _create_tracks(
    frequency: FloatArray, signal_fraction: FloatArray, margin: FloatArray
) -> Records:
    """`margin` is the test statistic over its threshold. `snr` is set to `signal_fraction`."""
    tracks = np.zeros(len(frequency), TRACK)
    tracks["path_count"] = margin > 1
    tracks["frequency"][..., 0] = frequency
    tracks["snr"][:, 0] = signal_fraction
    tracks["confidence"] = 1 - 1 / np.maximum(margin, 1)
    return tracks


def _find_strongest_window(envelope: FloatArray) -> tuple[BoolArray, BoolArray]:
    """The frames with a significant excess of power in a circular window, and those windows."""
    frame_count, sample_count = envelope.shape
    centred = envelope - envelope.mean(axis=1, keepdims=True)
    # Differences of neighbours estimate the spread without the window's own excess.
    deviation = np.maximum(np.sqrt(np.pi) / 2 * np.abs(np.diff(envelope)).mean(axis=1), 1e-30)
    cumulative = np.cumsum(
        np.hstack([centred[:, :1] * 0, centred, centred]), axis=1, dtype=np.float64
    )
    best_sigmas, best_start, best_width = np.zeros((3, frame_count))
    for width in (_MIN_WINDOW << np.arange(int(math.log2(sample_count / _MIN_WINDOW)))).tolist():
        starts = np.arange(0, sample_count, width // 4)
        sums = cumulative[:, starts + width] - cumulative[:, starts]
        sigmas = sums.max(axis=1) / (deviation * math.sqrt(width))
        is_better = sigmas > best_sigmas
        best_sigmas[is_better], best_width[is_better] = sigmas[is_better], width
        best_start[is_better] = starts[sums.argmax(axis=1)[is_better]]
    is_significant = best_sigmas > _MIN_WINDOW_SIGMAS
    offsets = (np.arange(sample_count) - best_start[is_significant, None]) % sample_count
    return is_significant, offsets < best_width[is_significant, None]


def _detect_in_window(
    x: ComplexArray, power: FloatArray, independent_fraction: FloatArray, beamformer: Beamformer
) -> Records:
    """Test the strongest window. It is selected by power alone, so the threshold still holds."""
    tracks = np.zeros(len(x), TRACK)
    frames, in_window = _find_strongest_window(power @ np.ones(power.shape[2], power.dtype))
    if frames.any():
        count = (
            count_effective_snapshots(power[frames] * in_window[..., None])
            * independent_fraction[frames]
        )
        windowed = x[frames] * in_window[..., None]
        tracks[frames] = SpatialCorrelation(
            windowed, np.maximum(count, 1), beamformer
        ).detect_source()
    return tracks


def _detect_tone(spectrum: ComplexArray, power: FloatArray, beamformer: Beamformer) -> Records:
    """A greatest-of CFAR test on the beam power of the bin that most exceeds its neighbours."""
    frame_count, bin_count, _ = spectrum.shape
    channel_count = np.maximum(np.count_nonzero(power.sum(axis=1), axis=1), 1)
    level = power @ np.ones(power.shape[2], power.dtype) / channel_count[:, None]
    margin = _GUARD_BINS + _REFERENCE_BINS
    cumulative = np.cumsum(
        np.pad(level, [(0, 0), (margin + 1, margin)], "wrap"), axis=1, dtype=np.float64
    )
    means = (cumulative[:, _REFERENCE_BINS:] - cumulative[:, :-_REFERENCE_BINS]) / _REFERENCE_BINS
    floor = np.maximum(np.maximum(means[:, :bin_count], means[:, -bin_count:]), 1e-30)
    level[:, np.arange(-_GUARD_BINS, _GUARD_BINS + 1)] = 0  # drift of the DC offset
    peak = np.arange(frame_count), (level / floor).argmax(axis=1)
    snapshots = beamformer.stack_polarisations(spectrum[peak][:, None])
    frequency, beam_power = beamformer.find_peak(beamformer.sum_lags(compute_covariance(snapshots)))
    beam_power *= spectrum.shape[2] / channel_count
    cell_count = 3 * beamformer.axis_count**2 * channel_count * bin_count
    reference_dof = _REFERENCE_BINS * channel_count
    tail = np.log(cell_count / _FALSE_ALARM_PROBABILITY) + 3 * (snapshots.shape[1] - 1)
    threshold = reference_dof * np.expm1(tail / reference_dof) * floor[peak]
    signal_fraction = np.maximum(beam_power - floor[peak], 0) / beamformer.element_count
    tracks = _create_tracks(frequency, signal_fraction, beam_power / threshold)
    # A spur in one channel, or with unrelated phases in all, is not a plane wave.
    residual = level[peak] * channel_count - beam_power
    noise_residual = (channel_count - 1 + 3 * np.sqrt(channel_count - 1)) * floor[peak]
    tracks["path_count"] &= residual < noise_residual + _MAX_TONE_MISFIT * beam_power
    return tracks


def detect_weak_source(
    x: ComplexArray, independent_fraction: float, beamformer: Beamformer
) -> Records:
    """For each frame, the most significant TRACK of the whole frame, a burst, a band or a tone."""
    power = compute_power(x)
    effective_count = np.maximum(count_effective_snapshots(power), 1)
    whole = SpatialCorrelation(x, np.maximum(effective_count * independent_fraction, 1), beamformer)
    tracks = whole.detect_source()
    if x.shape[1] >= _MIN_SEARCH_SAMPLES:
        spectrum = np.fft.fft(x, axis=1, norm="ortho")
        spectral_power = compute_power(spectrum)
        for candidates in (
            _detect_in_window(x, power, np.full(len(x), independent_fraction), beamformer),
            _detect_in_window(spectrum, spectral_power, effective_count / x.shape[1], beamformer),
            _detect_tone(spectrum, spectral_power, beamformer),
        ):
            is_better = (
                candidates["confidence"] * candidates["path_count"]
                > tracks["confidence"] * tracks["path_count"]
            )
            tracks[is_better] = candidates[is_better]
    signal_fraction = (tracks["snr"][:, 0] / whole.energy).clip(1e-9, 1 - 1e-6)
    tracks["snr"][:, 0] = signal_fraction / (1 - signal_fraction)
    return tracks
