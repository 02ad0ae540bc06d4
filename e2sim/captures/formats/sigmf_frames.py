"""SigMF recordings, collections and archives as a capture."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched, groupby
from pathlib import Path

import numpy as np

from e2sim.captures.capture import Capture, RawBlock, compute_frames_per_block, split_into_frames
from e2sim.captures.formats.sigmf_files import StreamGroup, open_stream_groups
from e2sim.captures.formats.sigmf_geometry import (
    DeclaredArray,
    collect_positions,
    fit_uniform_array,
)
from e2sim.captures.formats.sigmf_timeline import SampleSpan, align_streams
from e2sim.captures.options import DEFAULT_FRAME_SAMPLES, CaptureOptions
from xapp.errors import InputError
from xapp.radio.geometry import MAX_CHANNELS

_SPEED_OF_LIGHT_M_S = 299_792_458.0


@dataclass(frozen=True, slots=True)
class _ReceiverState:
    """What the segments of a span declare."""

    frequency_hz: float | None
    array: DeclaredArray | None
    phase_offset_deg: tuple[float, ...]

    def compute_spacing_ratio(self, reference: _ReceiverState) -> float:
        ratio = 1.0
        if self.frequency_hz and reference.frequency_hz:
            ratio *= self.frequency_hz / reference.frequency_hz
        if self.array and reference.array:
            ratio *= self.array.spacing_m / reference.array.spacing_m
        return ratio


@dataclass(frozen=True, slots=True)
class _FrameRun:
    """Consecutive frames of equal length within a span."""

    span: SampleSpan
    state: _ReceiverState
    offset: int
    frame_count: int
    frame_samples: int
    time_s: float
    frame_period_s: float


def _get_common_value(path: Path, field: str, values: list[float | None]) -> float | None:
    distinct = sorted({value for value in values if value})
    if distinct and distinct[-1] > distinct[0] * (1 + 1e-6):
        raise InputError(f"{path}: expected one {field} in all streams, got {distinct[:8]}")
    return distinct[0] if distinct else None


def _get_phase_offsets_deg(path: Path, span: SampleSpan) -> tuple[float, ...]:
    offsets_deg: list[float] = []
    for position in span.positions:
        value, count = position.segment.phase_offset_deg, position.stream.header.channel_count
        values = value if isinstance(value, list) else [value] * count
        if len(values) != count:
            raise InputError(
                f"{path}: spatial:phase_offset has {len(values)} values for {count} channels"
            )
        offsets_deg += values
    return tuple(offsets_deg)


def _get_calibration_azimuth_deg(span: SampleSpan) -> float | None:
    """The magnitude of the calibration source's azimuth, or None for ordinary data."""
    calibration = next(filter(None, (segment.calibration for segment in span.segments)), None)
    return None if calibration is None else abs((calibration.bearing.azimuth + 180) % 360 - 180)


def _select_spans(
    spans: list[SampleSpan], calibration_angle_deg: float | None
) -> tuple[list[SampleSpan], list[str]]:
    """The data segments, or for `calibrate` the calibration segments at its angle, with a note."""
    azimuths_deg = [_get_calibration_azimuth_deg(span) for span in spans]
    data = [span for span, azimuth in zip(spans, azimuths_deg, strict=True) if azimuth is None]
    if len(data) == len(spans):
        return spans, []
    if calibration_angle_deg is not None:
        matching = [
            span
            for span, azimuth in zip(spans, azimuths_deg, strict=True)
            if azimuth is not None and abs(azimuth - abs(calibration_angle_deg)) < 0.5
        ]
        if matching or not data:
            return matching or spans, ["Only the spatial:calibration segments were used."]
    return data, ["The spatial:calibration segments were skipped."]


def _plan_frames(
    path: Path,
    groups: list[StreamGroup],
    options: CaptureOptions,
    calibration_angle_deg: float | None,
) -> tuple[list[_FrameRun], list[str]]:
    frame_samples = options.frame_samples or DEFAULT_FRAME_SAMPLES
    fit_array = functools.cache(functools.partial(fit_uniform_array, path))
    runs, notes, end_s = [], [], 0.0
    first_time = groups[0].streams[0].segments[0].time
    for group in groups:
        rates_hz = [stream.header.sample_rate_hz for stream in group.streams]
        rate_hz = _get_common_value(path, "core:sample_rate", rates_hz) or frame_samples
        if not (all_spans := align_streams(group, rate_hz)):
            raise InputError(
                f"{path}: by core:offset and core:global_index, the streams do not overlap"
            )
        time = group.streams[0].segments[0].time
        start_s = time.timestamp() - first_time.timestamp() if time and first_time else 0.0
        start_s = (start_s or end_s) - all_spans[0].time_s
        end_s = start_s + all_spans[-1].time_s + all_spans[-1].sample_count / rate_hz
        spans, selection_notes = _select_spans(all_spans, calibration_angle_deg)
        notes += selection_notes
        for span in spans:
            positions = None if options.shape else collect_positions(path, group, span.segments)
            frequencies_hz = [segment.frequency_hz for segment in span.segments]
            state = _ReceiverState(
                _get_common_value(path, "core:frequency", frequencies_hz),
                fit_array(positions) if positions else None,
                _get_phase_offsets_deg(path, span),
            )
            for offset, count, length in split_into_frames(span.sample_count, frame_samples):
                time_s = start_s + span.time_s + offset / rate_hz
                runs.append(_FrameRun(span, state, offset, count, length, time_s, length / rate_hz))
    return runs, list(dict.fromkeys(notes))


def _read_blocks(path: Path, runs: list[_FrameRun], channel_count: int) -> Iterator[RawBlock]:
    """A block may hold the frames of several segments, if they declare the same state."""
    for (state, length), similar in groupby(runs, lambda run: (run.state, run.frame_samples)):
        frames = ((run, index) for run in similar for index in range(run.frame_count))
        for batch in batched(
            frames, compute_frames_per_block(path, channel_count, length), strict=False
        ):
            parts = []
            for _, run_frames in groupby(batch, lambda frame: id(frame[0])):
                (run, index), *others = run_frames
                start, count = run.offset + index * length, (1 + len(others)) * length
                parts.append(
                    np.hstack([each.read_samples(start, count) for each in run.span.positions])
                )
            yield RawBlock(
                np.array([run.time_s + index * run.frame_period_s for run, index in batch]),
                np.concatenate(parts).reshape(len(batch), length, channel_count),
                state.compute_spacing_ratio(runs[0].state),
                np.array(state.phase_offset_deg) if any(state.phase_offset_deg) else None,
            )


def open_sigmf(
    path: Path, options: CaptureOptions, resources: ExitStack, calibration_angle_deg: float | None
) -> Capture:
    if options.variable is not None or options.axes is not None:
        raise InputError(f"{path}: --variable and --axes do not apply to SigMF")
    groups = open_stream_groups(path, resources)
    channel_count, *other_counts = sorted({group.channel_count for group in groups})
    if other_counts:
        raise InputError(
            f"{path}: expected recordings with equal core:num_channels, got "
            f"{[channel_count, *other_counts]}; unpack the archive and give one recording"
        )
    if not 2 <= channel_count <= MAX_CHANNELS:
        raise InputError(
            f"{path}: expected 2 to {MAX_CHANNELS} channels, got core:num_channels "
            f"{channel_count}; for one file per antenna, give their .sigmf-collection"
        )
    runs, notes = _plan_frames(path, groups, options, calibration_angle_deg)
    if not runs:
        raise InputError(f"{path}: every segment is a spatial:calibration segment; use `calibrate`")
    if len(groups) > 1:
        notes.append(
            f"The archive's {len(groups)} recordings were read in the order of their names."
        )
    array, frequency_hz, spacing = runs[0].state.array, runs[0].state.frequency_hz, None
    if (
        len(
            {
                run.state.array and (run.state.array.shape, run.state.array.channel_order)
                for run in runs
            }
        )
        > 1
    ):
        raise InputError(f"{path}: spatial:element_geometry changes its layout between segments")
    if array and frequency_hz:
        spacing = array.spacing_m * frequency_hz / _SPEED_OF_LIGHT_M_S
    elif array and options.spacing is None:
        raise InputError(
            f"{path}: spatial:element_geometry is in metres, but core:frequency is missing; "
            "give --spacing in wavelengths"
        )
    return Capture(
        path,
        sum(run.frame_count for run in runs),
        channel_count,
        _read_blocks(path, runs, channel_count),
        spacing,
        array.shape if array else None,
        np.array(array.channel_order) if array else None,
        notes=tuple(notes),
    )
