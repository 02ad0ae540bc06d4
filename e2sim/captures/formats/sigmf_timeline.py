"""Aligning the streams of a SigMF array, and dating their segments."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

from e2sim.captures.formats.sigmf_files import SigmfStream, StreamGroup
from e2sim.captures.formats.sigmf_metadata import SigmfSegment
from xapp.arrays import ComplexArray


@dataclass(frozen=True, slots=True)
class StreamPosition:
    stream: SigmfStream
    segment_index: int
    sample_index: int

    @property
    def segment(self) -> SigmfSegment:
        return self.stream.segments[self.segment_index]

    def read_samples(self, offset: int, count: int) -> ComplexArray:
        return self.stream.read_samples(self.segment_index, self.sample_index + offset, count)


@dataclass(frozen=True, slots=True)
class SampleSpan:
    """Simultaneous samples that lie within one segment of every stream."""

    positions: list[StreamPosition]
    sample_count: int
    time_s: float
    """From the first stream's first segment."""

    @property
    def segments(self) -> list[SigmfSegment]:
        return [position.segment for position in self.positions]


def _compute_global_ranges(stream: SigmfStream) -> list[tuple[int, int]]:
    """Each segment's start and stop in the receiver's sample count.

    An omitted `core:global_index` equals the absolute sample index. A segment whose index would
    precede the end of the previous segment, as after a counter reset, follows it directly.
    """
    ranges: list[tuple[int, int]] = []
    bounds = pairwise([*stream.segment_starts, stream.sample_count])
    for segment, (start, stop) in zip(stream.segments, bounds, strict=True):
        index = (
            stream.header.offset + start if segment.global_index is None else segment.global_index
        )
        index = max(index, ranges[-1][1]) if ranges else index
        ranges.append((index, index + stop - start))
    return ranges


def _compute_segment_times_s(
    segments: list[SigmfSegment], ranges: list[tuple[int, int]], rate_hz: float
) -> list[float]:
    """The sample count gives the times, unless only `core:datetime` can show the gaps."""
    indices = [segment.global_index for segment in segments]
    has_counter = indices == [start for start, _ in ranges] or any(
        previous[1] < following[0] for previous, following in pairwise(ranges)
    )
    times_s: list[float] = []
    epoch_s = None
    for index, segment in enumerate(segments):
        time_s = times_s[-1] + (ranges[index][0] - ranges[index - 1][0]) / rate_hz if index else 0.0
        if segment.time is not None and not has_counter:
            if epoch_s is None:
                epoch_s, last_timestamp_s = (
                    segment.time.timestamp() - time_s,
                    segment.time.timestamp(),
                )
            elif segment.time.timestamp() > max(last_timestamp_s, epoch_s + times_s[-1]):
                last_timestamp_s = segment.time.timestamp()
                time_s = last_timestamp_s - epoch_s
        times_s.append(time_s)
    return times_s


def align_streams(group: StreamGroup, rate_hz: float) -> list[SampleSpan]:
    """The samples that all streams of `group` hold, in order."""
    all_ranges = [_compute_global_ranges(stream) for stream in group.streams]
    times_s = _compute_segment_times_s(group.streams[0].segments, all_ranges[0], rate_hz)
    boundaries = sorted({index for ranges in all_ranges for pair in ranges for index in pair})
    spans = []
    for start, stop in pairwise(boundaries):
        positions = []
        for stream, ranges in zip(group.streams, all_ranges, strict=True):
            index = bisect_right(ranges, start, key=lambda pair: pair[0]) - 1
            if index >= 0 and stop <= ranges[index][1]:
                sample_index = stream.segment_starts[index] + start - ranges[index][0]
                positions.append(StreamPosition(stream, index, sample_index))
        if len(positions) == len(group.streams):
            index = positions[0].segment_index
            time_s = times_s[index] + (start - all_ranges[0][index][0]) / rate_hz
            spans.append(SampleSpan(positions, stop - start, time_s))
    return spans
