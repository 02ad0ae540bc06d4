"""Captures in containers of named arrays: selecting the variable and interpreting its axes."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from e2sim.captures.capture import Capture, RawBlock, compute_frames_per_block, split_into_frames
from e2sim.captures.options import (
    ANTENNAS,
    DEFAULT_FRAME_SAMPLES,
    FRAMES,
    IQ,
    SAMPLES,
    CaptureOptions,
)
from xapp.arrays import ComplexArray, FloatArray
from xapp.errors import InputError
from xapp.radio.geometry import MAX_CHANNELS

DEFAULT_VARIABLE = "snapshots"
_DEFAULT_AXES = (FRAMES, ANTENNAS, SAMPLES)
_READ_ORDER = (IQ, FRAMES, SAMPLES, ANTENNAS)
_COMPLEX_FIELD_NAMES = {("r", "i"), ("re", "im"), ("real", "imag"), ("i", "q")}


@dataclass(frozen=True, slots=True)
class StoredArray:
    """An array in a file, whose values are read on demand."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read_slice: Callable[[int, int, int], NDArray[Any]]
    """`read_slice(axis, start, stop)`. Calls advance along one axis."""

    @property
    def is_complex(self) -> bool:
        field_names = tuple(name.lower() for name in self.dtype.names or ())
        return self.dtype.kind == "c" or field_names in _COMPLEX_FIELD_NAMES

    def __str__(self) -> str:
        return f"{'complex' if self.is_complex else self.dtype.name} of shape {self.shape}"


def slice_axis(array: Any, axis: int, start: int, stop: int) -> NDArray[Any]:
    return np.asarray(
        array[(*[slice(None)] * axis, slice(start, stop))] if array.shape else array[()]
    )


def wrap_array(array: NDArray[Any]) -> StoredArray:
    return StoredArray(array.shape, array.dtype, lambda *bounds: slice_axis(array, *bounds))


@contextmanager
def translate_errors(path: Path, format_name: str) -> Iterator[None]:
    """Turn what a library raises on a damaged file, which can be any exception, into one line."""
    try:
        yield
    except InputError, FileNotFoundError, PermissionError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or repr(error)
        first_line = cause.partition("\n")[0][:200]
        raise InputError(f"{path}: not a readable {format_name}: {first_line}") from None


def _select_variable(path: Path, arrays: Mapping[str, StoredArray], requested: str | None) -> str:
    name = DEFAULT_VARIABLE if requested is None else requested.strip("/")
    if name in arrays:
        return name
    candidates = [name for name, array in arrays.items() if array.is_complex and array.shape[1:]]
    if requested is None and 1 in (len(candidates), len(arrays)):
        return (candidates or list(arrays))[0]
    contents = ", ".join(f"`{name}` ({arrays[name]})" for name in (candidates or list(arrays))[:8])
    raise InputError(
        f"{path}: no array is named `{name}`; select one with --variable. "
        f"The file holds {contents or 'no numeric array'}"
    )


def _check_array(path: Path, name: str, array: StoredArray, axes: tuple[str, ...]) -> None:
    sizes = dict(zip(axes, array.shape, strict=False))
    if IQ not in axes and not array.is_complex:
        hint = f"; if an axis holds the I and Q parts, name it `{IQ}` in --axes"
    elif len(array.shape) > len(axes):
        hint = f"; name its axes with --axes, where `{SAMPLES}` may repeat"
    elif len(array.shape) < len(axes):
        hint = (
            "; name its axes, as in --axes antennas,samples for a continuous recording or "
            "--axes frames,antennas for one snapshot per frame"
        )
    elif IQ in axes and (array.dtype.kind not in "fiu" or sizes[IQ] != 2):
        hint = f"; the `{IQ}` axis must hold 2 real numbers"
    elif min(array.shape) < 1:
        hint = ", which is empty"
    elif not 2 <= sizes[ANTENNAS] <= MAX_CHANNELS:
        hint = f"; there must be 2 to {MAX_CHANNELS} antennas: if it is transposed, give --axes"
    else:
        return
    raise InputError(
        f"{path}: expected `{name}` to be a {'real' if IQ in axes else 'complex'} array of "
        f"{' × '.join(axes)}, got {array}{hint}"
    )


def _read_numbers(
    path: Path, arrays: Mapping[str, StoredArray], name: str, count: int
) -> FloatArray | None:
    if (array := arrays.get(name)) is None:
        return None
    if array.dtype.kind not in "fiu" or math.prod(array.shape) != count:
        expected = "one real number" if count == 1 else f"{count:,} real numbers, one per frame"
        raise InputError(f"{path}: expected `{name}` to be {expected}, got {array}")
    numbers = array.read_slice(0, 0, (*array.shape, 1)[0]).astype(np.float64).ravel()
    if not np.isfinite(numbers).all():
        raise InputError(f"{path}: expected `{name}` to be finite, got NaN or infinity")
    return numbers


def _read_samples(array: StoredArray, axes: tuple[str, ...], start: int, stop: int) -> ComplexArray:
    """A range of the frames, or else of the samples, with the antennas as the last axis."""
    values = array.read_slice(axes.index(FRAMES if FRAMES in axes else SAMPLES), start, stop)
    values = values.transpose(np.argsort([_READ_ORDER.index(axis) for axis in axes], stable=True))
    if values.dtype.kind == "c":
        return values
    real, imag = values if IQ in axes else (values[name] for name in values.dtype.names or ())
    samples: ComplexArray = real.astype(np.result_type(real, np.complex64))
    samples.imag = imag
    return samples


def create_array_capture(
    path: Path, arrays: Mapping[str, StoredArray], options: CaptureOptions
) -> Capture:
    name, axes = _select_variable(path, arrays, options.variable), options.axes or _DEFAULT_AXES
    array = arrays[name]
    _check_array(path, name, array, axes)
    sizes = dict(zip(axes, array.shape, strict=True))
    if FRAMES in axes and options.frame_samples is not None:
        raise InputError(
            f"{path}: --frame-samples is for SigMF and for arrays with no `{FRAMES}` axis"
        )
    if FRAMES in axes:
        sample_sizes = (
            size for axis, size in zip(axes, array.shape, strict=True) if axis == SAMPLES
        )
        runs = [(0, sizes[FRAMES], math.prod(sample_sizes))]
    elif SAMPLES in axes:
        runs = split_into_frames(sizes[SAMPLES], options.frame_samples or DEFAULT_FRAME_SAMPLES)
    else:
        raise InputError(f"--axes must include `{FRAMES}` or `{SAMPLES}`")
    frame_count, channel_count = sum(run[1] for run in runs), sizes[ANTENNAS]
    spacing = _read_numbers(path, arrays, "spacing", 1)
    time_s = _read_numbers(path, arrays, "time_s", frame_count)

    def read_blocks() -> Iterator[RawBlock]:
        first_frame = 0
        for start, run_frame_count, sample_count in runs:
            step = compute_frames_per_block(path, channel_count, sample_count)
            stride = 1 if FRAMES in axes else sample_count
            for first in range(0, run_frame_count, step):
                stop = min(first + step, run_frame_count)
                with translate_errors(path, f"{path.suffix} file"):
                    samples = _read_samples(
                        array, axes, start + first * stride, start + stop * stride
                    )
                frames = first_frame + np.arange(first, stop)
                yield RawBlock(
                    frames.astype(np.float64) if time_s is None else time_s[frames],
                    samples.reshape(len(frames), sample_count, channel_count),
                )
            first_frame += run_frame_count

    return Capture(
        path,
        frame_count,
        channel_count,
        read_blocks(),
        spacing=None if spacing is None else float(spacing[0]),
        has_assumed_axes=options.axes is None,
    )
