"""The paths in each frame of a block: MUSIC's result, or that of a model of receiver faults."""

import numpy as np

from e2sim.captures.detection.beamformer import get_beamformer
from e2sim.captures.detection.channels import (
    ChannelAnalysis,
    analyse_channels,
    compute_noise_padding,
    fill_dead_channels,
)
from e2sim.captures.detection.distortion import remove_distortion_products, select_unclipped_paths
from e2sim.captures.detection.noise import (
    MIN_RELIABLE_COUNT,
    MIN_SAMPLES,
    compute_fitting_count,
    estimate_independent_fraction,
)
from e2sim.captures.detection.short_frames import detect_short_frames
from e2sim.captures.detection.single_source import (
    MIN_SPARE_DOF,
    fit_single_source,
    is_multipath_significant,
)
from e2sim.captures.detection.weak_signals import SpatialCorrelation, detect_weak_source
from e2sim.ru.music import Estimator
from e2sim.ru.music.workspace import MAX_SOURCES
from xapp.arrays import BoolArray, ComplexArray, FloatArray, IntArray, Records
from xapp.radio.geometry import ArrayGeometry

_WEAK_SNR = 1.0
"""Below this total SNR per element, correlated noise can be detected as a source."""
_SEARCH_SNR = 0.25
"""Below this, a burst or a tone gives a more accurate angle than the whole frame."""
_FILL_ITERATIONS = 3
_MISFIT_RATIO_PER_PATH = 2.0
"""The reduction of the misfit that justifies one more path, or a change of model."""


def _compute_total_snr(tracks: Records) -> FloatArray:
    total: FloatArray = (
        tracks["snr"] * (np.arange(MAX_SOURCES) < tracks["path_count"][:, None])
    ).sum(axis=1)
    return total


def _is_clearly_better(
    candidates: Records, incumbents: Records, min_misfit: FloatArray
) -> BoolArray:
    """Compare the misfits of two sets of TRACKs, with a penalty for each path."""
    candidate_cost, incumbent_cost = (
        np.where(
            tracks["path_count"] > 0,
            (tracks["misfit"] + min_misfit) * _MISFIT_RATIO_PER_PATH ** tracks["path_count"],
            np.inf,
        )
        for tracks in (candidates, incumbents)
    )
    return _MISFIT_RATIO_PER_PATH * candidate_cost < incumbent_cost


class PathDetector:
    """Finds TRACKs in frames × samples × channels."""

    def __init__(self, geometry: ArrayGeometry) -> None:
        self._geometry = geometry
        self._estimator = Estimator.from_geometry(geometry)
        self._beamformer = get_beamformer(geometry.rows, geometry.columns)
        self.dead_frame_counts = np.zeros(geometry.channel_count, np.int64)
        """For each channel, the frames with a source in which it was dead."""

    def detect_paths(
        self,
        snapshots: ComplexArray,
        scale: FloatArray,
        valid_count: IntArray,
        is_clipped: BoolArray,
    ) -> Records:
        """The arguments are those of a `FrameBlock`."""
        independent_fraction = estimate_independent_fraction(snapshots)
        tracks = self._detect_paths(snapshots, scale, valid_count, independent_fraction)
        frames = np.flatnonzero(is_clipped.any(axis=1) & (tracks["path_count"] > 1))
        if len(frames):
            unclipped_count = valid_count[frames] - is_clipped[frames].sum(axis=1)
            unclipped = self._detect_paths(
                snapshots[frames] * ~is_clipped[frames, :, None],
                scale[frames],
                unclipped_count,
                independent_fraction,
            )
            unclipped["path_count"][
                unclipped_count < np.maximum(MIN_SAMPLES, valid_count[frames] / 10)
            ] = 0
            tracks[frames] = select_unclipped_paths(
                tracks[frames], unclipped, self._beamformer.size
            )
        remove_distortion_products(tracks, self._beamformer.size)
        return tracks

    def _detect_paths(
        self,
        snapshots: ComplexArray,
        scale: FloatArray,
        valid_count: IntArray,
        independent_fraction: float,
    ) -> Records:
        tracks = self._estimator.fit_paths(
            snapshots, compute_fitting_count(valid_count, independent_fraction)
        )
        # MUSIC's result stands if it leaves only noise, with too few paths to mimic channel errors.
        axis_count = self._beamformer.axis_count
        parameter_count = self._geometry.element_count + 1 + axis_count - MIN_SPARE_DOF
        max_path_count = max(1, parameter_count // (2 + axis_count))
        is_final = (
            (tracks["misfit"] < tracks["max_noise_misfit"])
            & (tracks["path_count"] <= max_path_count)
            & (_compute_total_snr(tracks) > _WEAK_SNR)
            & (valid_count * independent_fraction >= MIN_SAMPLES)
            & (self._geometry.element_count > 3)
        )
        frames = np.flatnonzero(~is_final)
        if len(frames):
            x = snapshots if len(frames) == len(snapshots) else snapshots[frames]
            tracks[frames] = self._detect_with_faults(
                x, tracks[frames], scale[frames], valid_count[frames], independent_fraction
            )
        return tracks

    def _fit_with_dead_channels(
        self,
        x: ComplexArray,
        padding: ComplexArray,
        is_dead: BoolArray,
        initial: Records,
        independent_count: FloatArray,
    ) -> Records:
        """MUSIC, with the dead channels filled in by expectation-maximisation from `initial`."""
        tracks, frames = initial.copy(), np.ones(len(x), bool)
        has_dead = is_dead.any(axis=1)
        padded = np.concatenate([padding, x], axis=1)
        for _ in range(_FILL_ITERATIONS if has_dead.any() else 1):
            if has_dead.any():
                filled = fill_dead_channels(
                    x[has_dead], is_dead[has_dead], tracks[has_dead], self._beamformer
                )
                padded[has_dead, padding.shape[1] :] = filled
            tracks[frames] = self._estimator.fit_paths(padded[frames], independent_count[frames])
            frames = has_dead
        return tracks

    def _detect_with_faults(
        self,
        x: ComplexArray,
        raw: Records,
        scale: FloatArray,
        valid_count: IntArray,
        independent_fraction: float,
    ) -> Records:
        """Choose between `raw`, which is MUSIC's result, and the results on equalised channels."""
        geometry = self._geometry
        channels = analyse_channels(x, valid_count, independent_fraction)
        is_dead, count = channels.is_dead, channels.fitting_count
        live = channels.equalised * ~is_dead[:, None]
        padding, noise_rise = compute_noise_padding(live, count)
        single = fit_single_source(
            self._beamformer.stack_polarisations(np.concatenate([padding, live], axis=1)),
            (channels.energy * ~is_dead).reshape(len(x), geometry.polarisations, -1).sum(axis=1),
            count * geometry.polarisations,
            self._beamformer,
        )
        tracks = self._fit_with_dead_channels(live, padding, is_dead, single.tracks, count)
        has_noise_estimate = (
            channels.independent_count * geometry.polarisations >= MIN_RELIABLE_COUNT
        )
        has_noise_estimate &= (x.shape[1] >= MIN_SAMPLES) | ~is_dead.any(axis=1)
        is_detected = self._test_for_source(x, scale, channels, tracks, has_noise_estimate)
        is_filled = self._refit_dead_channels(raw, x, channels, single.tracks, is_detected)

        element_count = np.where(is_filled, single.live_count, geometry.element_count)
        is_raw_better = np.where(
            single.is_rank_one,
            is_multipath_significant(raw, element_count, single, self._beamformer.axis_count),
            _is_clearly_better(raw, tracks, tracks["max_noise_misfit"]),
        )
        has_one_path = has_noise_estimate & (tracks["path_count"] == 1)
        max_confidence = np.where(has_one_path, tracks["confidence"], 1)
        is_single = single.is_rank_one | (tracks["path_count"] <= 1)
        tracks[is_single] = single.tracks[is_single]
        tracks["confidence"] = np.minimum(tracks["confidence"], max_confidence)
        tracks["snr"] *= noise_rise[:, None]
        tracks[is_raw_better] = raw[is_raw_better]
        tracks["path_count"] = np.minimum(tracks["path_count"], single.live_count - 1) * is_detected
        if x.shape[1] >= MIN_SAMPLES:
            self._revise_weak_frames(tracks, channels.equalised, count, independent_fraction)
        is_left_out = (tracks["path_count"] > 0) & (is_filled | ~is_raw_better)
        self.dead_frame_counts += is_dead[is_left_out].sum(axis=0)
        return tracks

    def _test_for_source(
        self,
        x: ComplexArray,
        scale: FloatArray,
        channels: ChannelAnalysis,
        equalised_tracks: Records,
        has_noise_estimate: BoolArray,
    ) -> BoolArray:
        """The frames that hold a source.

        The equalised eigenvalues decide, since unequal noise does not affect them. Without a noise
        estimate, a frame must consist of plane waves, or be detected together with its neighbours.
        """
        is_detected: BoolArray = equalised_tracks["path_count"] > 0
        if len(frames := np.flatnonzero(~has_noise_estimate)):
            max_count = MAX_SOURCES / 2 / self._geometry.polarisations  # selects MUSIC's F test
            count = np.minimum(channels.independent_count[frames], max_count)
            is_detected[frames] = self._estimator.fit_paths(x[frames], count)["path_count"] > 0
        is_decided = is_detected | (has_noise_estimate & (x.shape[1] >= MIN_SAMPLES))
        if not is_decided.all():
            live = self._beamformer.stack_polarisations(x * ~channels.is_dead[:, None])
            is_detected |= detect_short_frames(live, scale, self._beamformer)
        return is_detected

    def _refit_dead_channels(
        self,
        raw: Records,
        x: ComplexArray,
        channels: ChannelAnalysis,
        initial: Records,
        is_detected: BoolArray,
    ) -> BoolArray:
        """Update `raw` where filling in the dead channels fits better, and return those frames.

        In the other frames, the weak channels lie in the nulls of coherent paths.
        """
        is_filled = (
            is_detected & channels.is_dead.any(axis=1) & (raw["misfit"] >= raw["max_noise_misfit"])
        )
        if len(frames := np.flatnonzero(is_filled)):
            is_dead, count = channels.is_dead[frames], channels.fitting_count[frames]
            live = x[frames] * ~is_dead[:, None]
            padding, _ = compute_noise_padding(live, count)
            filled = self._fit_with_dead_channels(live, padding, is_dead, initial[frames], count)
            is_filled[frames] = _is_clearly_better(filled, raw[frames], filled["max_noise_misfit"])
            raw[is_filled] = filled[is_filled[frames]]
        return is_filled

    def _revise_weak_frames(
        self,
        tracks: Records,
        equalised: ComplexArray,
        independent_count: FloatArray,
        independent_fraction: float,
    ) -> None:
        """Remove detections of correlated noise, and add the sources that MUSIC missed."""
        snr = _compute_total_snr(tracks)
        if len(frames := np.flatnonzero((snr > 0) & (snr < _WEAK_SNR))):
            correlation = SpatialCorrelation(
                equalised[frames], independent_count[frames], self._beamformer
            )
            tracks["path_count"][frames] *= correlation.matches_paths(tracks[frames])
        frames = np.flatnonzero(
            (tracks["path_count"] <= 1) & (snr * tracks["path_count"] < _SEARCH_SNR)
        )
        if len(frames):
            weak = detect_weak_source(equalised[frames], independent_fraction, self._beamformer)
            is_found = weak["path_count"] > 0
            tracks[frames[is_found]] = weak[is_found]
