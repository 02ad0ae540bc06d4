"""Detecting an array whose antenna axis is not the assumed one."""

import numpy as np

from e2sim.captures.capture import Capture
from e2sim.captures.detection.detector import PathDetector
from e2sim.captures.preprocessing import FrameBlock
from xapp.arrays import ComplexArray, Records
from xapp.errors import InputError
from xapp.radio.geometry import MAX_CHANNELS, ArrayGeometry

LOW_CONFIDENCE, _HIGH_CONFIDENCE = 0.4, 0.7
_MAX_TESTED_FRAMES = 32
_MIN_FRAMES_FOR_THREE_ANTENNAS = 5
_MAX_CSI_ANTENNAS = 8
_MAX_AMPLITUDE_SPREAD = 0.3
"""The coefficient of variation. Samples of a Gaussian signal have 0.52."""
_WIFI_SUBCARRIER_COUNTS = {30, 52, 53, 56, 57, 114, 117, 234, 242, 245}


def _compute_median_confidence(tracks: Records) -> float:
    return float(np.median(tracks["confidence"] * (tracks["path_count"] > 0)))


def _holds_plane_waves(snapshots: ComplexArray) -> bool:
    """Whether the last axis of `snapshots` behaves as a line array."""
    x = np.ascontiguousarray(snapshots[:_MAX_TESTED_FRAMES, :MAX_CHANNELS])
    frame_count, sample_count, antenna_count = x.shape
    min_antenna_count = 3 if frame_count >= _MIN_FRAMES_FOR_THREE_ANTENNAS else 4
    if not min_antenna_count <= antenna_count <= MAX_CHANNELS:
        return False
    tracks = PathDetector(ArrayGeometry(antenna_count)).detect_paths(
        x, np.ones(frame_count), np.full(frame_count, sample_count), np.zeros(x.shape[:2], bool)
    )
    # A value that is constant along the axis is a plane wave too, but is no evidence.
    is_constant = np.abs(tracks["frequency"][:, 0, 0]) * antenna_count < 0.01
    return (
        _compute_median_confidence(tracks) > _HIGH_CONFIDENCE
        and 2 * is_constant.sum() < frame_count
    )


def _has_constant_envelope(snapshots: ComplexArray) -> bool:
    """Whether the channels have nearly equal amplitudes in most frames."""
    amplitude = np.linalg.norm(snapshots, axis=1)
    return bool(
        np.median(amplitude.std(axis=1) - _MAX_AMPLITUDE_SPREAD * amplitude.mean(axis=1)) <= 0
    )


def check_axis_order(capture: Capture, block: FrameBlock, tracks: Records) -> list[str]:
    """Refuse a transposed capture, given its first block and the TRACKs in it.

    A path's delay makes subcarriers behave as an array too. Where both axes fit and the shape is
    not that of Wi-Fi CSI, the result is a note for the summary.
    """
    frame_count, sample_count, antenna_count = block.snapshots.shape
    shape = capture.frame_count, antenna_count, sample_count
    fits_poorly = _compute_median_confidence(tracks) < LOW_CONFIDENCE
    has_signal = np.median(tracks["path_count"]) > 0
    alternatives = {"frames,samples,antennas": block.snapshots.mT}
    if frame_count == capture.frame_count < antenna_count:
        alternatives["antennas,frames,samples"] = block.snapshots.transpose(2, 1, 0)
    for axes, x in alternatives.items():
        if x.shape[2] > antenna_count and _has_constant_envelope(block.snapshots):
            continue  # a tone, which is a plane wave along the samples
        resembles_csi = 2 <= x.shape[2] <= _MAX_CSI_ANTENNAS and antenna_count >= min(
            _WIFI_SUBCARRIER_COUNTS
        )
        # An uncalibrated receiver shows no plane wave along either axis, so its shape decides.
        is_uncalibrated_csi = (
            resembles_csi and fits_poorly and has_signal and axes.startswith("frames")
        )
        if not (is_uncalibrated_csi or ((fits_poorly or resembles_csi) and _holds_plane_waves(x))):
            continue
        if fits_poorly or antenna_count in _WIFI_SUBCARRIER_COUNTS:
            raise InputError(
                f"{capture.path}: expected frames × antennas × samples, but the shape {shape} "
                f"looks transposed, with {x.shape[2]} antennas; give the order, such as --axes "
                f"{axes}, or --axes frames,antennas,samples to confirm it"
            )
        return [f"The shape {shape} may be transposed, with {x.shape[2]} antennas; see --axes."]
    return []
