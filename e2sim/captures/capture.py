"""What the reader of every format returns: blocks of frames, and what the file declares."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from e2sim.captures.options import ArrayShape
from xapp.arrays import ComplexArray, FloatArray, IntArray
from xapp.errors import InputError

MAX_UNPACKED_BYTES = 2 << 30
"""For compressed data, and for an array that must be loaded whole."""
MAX_FRAME_VALUES = 1 << 24
"""Channels times samples."""
BLOCK_VALUES = 1 << 18
"""The approximate number of values in a block."""


@dataclass(frozen=True, slots=True)
class RawBlock:
    """Consecutive frames of equal length, with the values that the file holds."""

    time_s: FloatArray
    samples: ComplexArray
    """Frames × samples × channels, of any complex dtype."""
    spacing_ratio: float = 1.0
    """The spacing in wavelengths, relative to that of the capture's first frame."""
    phase_offset_deg: FloatArray | None = None
    """For each channel, if the file declares it."""


@dataclass(frozen=True, slots=True)
class Capture:
    path: Path
    frame_count: int
    channel_count: int
    blocks: Iterator[RawBlock]
    spacing: float | None = None
    """In wavelengths at the first frame, if the file declares it."""
    shape: ArrayShape | None = None
    channel_order: IntArray | None = None
    """The file's channel at each position of `shape`, if the file declares positions."""
    has_assumed_axes: bool = False
    """Whether neither the format nor `--axes` defines the order of the axes."""
    notes: tuple[str, ...] = ()
    """Sentences for the summary, on how the file was interpreted."""


def check_unpacked_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes; "
            "split it, or save it as .npy or as an uncompressed SigMF recording"
        )


def split_into_frames(sample_count: int, frame_samples: int) -> list[tuple[int, int, int]]:
    """Runs of (first sample, frame count, frame length). The last frame takes the remainder."""
    frame_count, remainder = divmod(sample_count, frame_samples)
    if frame_count and remainder:
        frame_count, remainder = frame_count - 1, remainder + frame_samples
    runs = (0, frame_count, frame_samples), (sample_count - remainder, 1, remainder)
    return [run for run in runs if run[1] and run[2]]


def compute_frames_per_block(path: Path, channel_count: int, sample_count: int) -> int:
    if channel_count * sample_count > MAX_FRAME_VALUES:
        raise InputError(
            f"{path}: a frame of {channel_count} antennas × {sample_count:,} samples is more than "
            f"the limit of {MAX_FRAME_VALUES:,} values; use shorter frames"
        )
    # The second bound limits the covariance matrices of a block.
    return max(
        1, min(BLOCK_VALUES // sample_count, 4 * BLOCK_VALUES // channel_count) // channel_count
    )
