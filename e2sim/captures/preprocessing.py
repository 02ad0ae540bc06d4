"""Preparing a capture's blocks: placeholders, scale, clipping, DC offset and channel order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from e2sim.captures.capture import Capture
from e2sim.captures.dc_offset import is_dc_offset
from e2sim.captures.detection.noise import MIN_SAMPLES
from e2sim.captures.options import CaptureOptions
from xapp.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from xapp.errors import InputError
from xapp.radio.geometry import ArrayGeometry

_MAX_COMPARED_FRAMES = 8
_MIN_CLIPPED_VALUES = 3
_MIN_REPORTED_DC_FRACTION = 0.01


@dataclass(frozen=True, slots=True)
class FrameBlock:
    """Consecutive frames of equal length, ready for detection."""

    first_frame: int
    time_s: FloatArray
    snapshots: ComplexArray
    """complex64, frames × samples × channels in the array's order. Placeholders are zero."""
    scale: FloatArray
    """What each frame was divided by, which is its largest real or imaginary part."""
    valid_count: IntArray
    """Each frame's snapshots that are not placeholders."""
    is_clipped: BoolArray
    """Frames × samples."""
    spacing_ratio: float
    removed_dc: ComplexArray | None
    """Frames × channels: the means that were subtracted."""


def compute_channel_order(capture: Capture, geometry: ArrayGeometry, reverse: bool) -> IntArray:
    """The capture's channel at each position of `geometry`."""
    order = (
        np.arange(capture.channel_count) if capture.channel_order is None else capture.channel_order
    )
    return order.reshape(-1, geometry.columns)[:, :: -1 if reverse else 1].ravel()


def _find_constant_samples(samples: ComplexArray) -> BoolArray:
    """Frames × samples: values that repeat in a neighbouring frame, as on unused subcarriers.

    In a single frame, they are the samples that are equal on all channels.
    """
    frame_count, _, channel_count = samples.shape
    is_constant = np.zeros(samples.shape[:2], bool)
    if frame_count == 1:
        if channel_count > 2:
            is_constant = (samples == samples[..., :1]).all(axis=2)
    else:
        first = samples[:_MAX_COMPARED_FRAMES]
        repeats = (first[1:] == first[:-1]).all(axis=2)
        repeats = repeats[~repeats.all(axis=1)]  # a duplicated frame is no evidence
        indices = np.flatnonzero(2 * repeats.sum(axis=0) > len(repeats))
        repeats = (samples[1:, indices] == samples[:-1, indices]).all(axis=2)
        is_constant[1:, indices] = repeats
        is_constant[:-1, indices] |= repeats
    is_constant[is_constant.all(axis=1)] = False
    return is_constant


def _zero_missing_values(samples: ComplexArray) -> BoolArray:
    """Zero each NaN in place. Returns the samples that are NaN on a channel that has other data."""
    is_missing = np.isnan(samples)
    samples[is_missing] = 0
    is_incomplete: BoolArray = (is_missing & ~is_missing.all(axis=1, keepdims=True)).any(axis=2)
    return is_incomplete


def _find_clipped_samples(parts: FloatArray, minimum: FloatArray, maximum: FloatArray) -> BoolArray:
    """Frames × samples. A frame is clipped if several values equal its minimum or maximum."""
    is_clipped = np.zeros(parts.shape[:2], bool)
    if parts.shape[1] >= MIN_SAMPLES:
        is_extreme = (parts == minimum[:, None, None]) | (parts == maximum[:, None, None])
        counts = np.bincount(np.flatnonzero(is_extreme) // parts[0].size, minlength=len(parts))
        frames = np.flatnonzero(counts >= 2 + _MIN_CLIPPED_VALUES)
        is_clipped[frames] = is_extreme[frames].any(axis=2)
    return is_clipped


class Preprocessor:
    """Turns a capture's raw blocks into `FrameBlock`s.

    `correction` multiplies the channels, in the capture's order. With `is_calibrated` false, a
    constant plane wave is not recognised as a source.
    """

    def __init__(
        self,
        capture: Capture,
        geometry: ArrayGeometry,
        options: CaptureOptions,
        correction: ComplexArray | None = None,
        is_calibrated: bool = True,
    ) -> None:
        self._capture, self._correction, self._remove_dc = capture, correction, options.remove_dc
        self._geometry = geometry if is_calibrated else None
        self._order = compute_channel_order(capture, geometry, options.reverse)
        self._previous_frame: ComplexArray | None = None
        self.notes: list[str] = []
        """Sentences for the summary, complete once all blocks have been read."""

    def read_blocks(self) -> Iterator[FrameBlock]:
        first_frame = 0
        for raw in self._capture.blocks:
            dtype = np.complex64 if raw.samples.itemsize == 8 else np.complex128
            samples: ComplexArray = np.array(raw.samples, dtype, order="C")
            is_valid = ~self._find_placeholders(samples)
            samples[~is_valid] = 0
            parts = samples.view(samples.real.dtype)
            minimum, maximum = parts.min(axis=(1, 2)), parts.max(axis=(1, 2))
            peak = np.maximum(maximum, -minimum)
            self._check_finite(samples, peak, first_frame)
            is_clipped = _find_clipped_samples(parts, minimum, maximum) & is_valid
            parts /= np.where(peak > 0, peak, 1)[:, None, None]
            snapshots: ComplexArray = samples.astype(np.complex64, copy=False)
            correction = self._compute_correction(raw.phase_offset_deg)
            valid_count = is_valid.sum(axis=1)
            removed_dc = self._subtract_dc(snapshots, is_valid, correction)
            if (correction != 1).any() or (np.diff(self._order) != 1).any():
                snapshots = (snapshots * correction).take(self._order, axis=2)
            yield FrameBlock(
                first_frame,
                raw.time_s,
                snapshots,
                peak.astype(np.float64),
                valid_count,
                is_clipped,
                raw.spacing_ratio,
                removed_dc,
            )
            first_frame += len(snapshots)

    def _add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _find_placeholders(self, samples: ComplexArray) -> BoolArray:
        is_placeholder = np.zeros(samples.shape[:2], bool)
        if np.isnan(samples.view(samples.real.dtype).max()):
            is_placeholder = _zero_missing_values(samples)
        previous, self._previous_frame = self._previous_frame, samples[-1:].copy()
        if len(samples) == 1 and previous is not None and previous.shape == samples.shape:
            is_placeholder |= _find_constant_samples(np.concatenate([previous, samples]))[1:]
        else:
            is_placeholder |= _find_constant_samples(samples)
        if is_placeholder.any():
            self._add_note("NaN or constant samples were left out.")
        may_be_zero = samples[..., 0] == 0
        is_placeholder[may_be_zero] |= ~samples[may_be_zero].any(axis=1)
        return is_placeholder

    def _check_finite(self, samples: ComplexArray, peak: FloatArray, first_frame: int) -> None:
        if not np.isfinite(peak).all():
            frame, sample, channel = np.argwhere(~np.isfinite(samples))[0]
            raise InputError(
                f"{self._capture.path}: expected finite samples, got infinity "
                f"at frame {first_frame + frame}, antenna {channel}, sample {sample}"
            )

    def _compute_correction(self, phase_offset_deg: FloatArray | None) -> ComplexArray:
        correction = np.ones(len(self._order), np.complex64)
        if self._correction is not None:
            correction *= self._correction
        if phase_offset_deg is not None:
            correction *= np.exp(-1j * np.radians(phase_offset_deg))
        return correction

    def _subtract_dc(
        self, snapshots: ComplexArray, is_valid: BoolArray, correction: ComplexArray
    ) -> ComplexArray | None:
        """Subtract each frame's mean in place, on request or if an offset is detected."""
        if self._remove_dc is False or (not self._remove_dc and snapshots.shape[1] < MIN_SAMPLES):
            return None
        weights = is_valid / np.maximum(is_valid.sum(axis=1, keepdims=True), 1)
        means = (weights.astype(np.complex64)[:, None] @ snapshots)[:, 0]
        corrected: ComplexArray = (means * correction)[:, self._order]
        if not self._remove_dc:
            if not is_dc_offset(snapshots, is_valid, means, corrected, self._geometry):
                return None
            total_power = np.vdot(snapshots, snapshots).real / snapshots.shape[1]
            if np.vdot(means, means).real > _MIN_REPORTED_DC_FRACTION * total_power:
                self._add_note("A DC offset was removed; give --keep-dc if it is the signal.")
        snapshots -= means[:, None] * is_valid[..., None]
        return corrected
