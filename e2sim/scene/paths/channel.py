"""The channel model that plays a paths file."""

import heapq
import math

import numpy as np

from e2sim.scene.channel_model import ATTACH_MODULUS, Paths, UePositions
from e2sim.scene.paths.segments import build_segments
from e2sim.scene.paths.snapshots import Snapshots
from e2sim.scene.phasors import compute_phasor, wrap_turns
from e2sim.scene.scenario import Scenario
from e2sim.scene.settings import LIGHT_MPS, SLOT_S, TIME_TOLERANCE_S
from xapp.arrays import ComplexArray, FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc

_UE_STATE = np.dtype(
    [
        ("snapshot", "i8"),  # the latest one at or before the last requested time
        ("last_snapshot", "i8"),  # of the current visit
        ("blocked_until_s", "f8"),
        ("horizontal_sine", "f8"),  # of the earliest path at the last requested time
        ("vertical_sine", "f8"),
        ("delay_s", "f8"),
    ]
)
_BLOCKED_SINE_WIDTH = 0.02
"""An obstacle attenuates the earliest path and those this close, such as its ground reflection."""


class PathsChannel:
    """A `ChannelModel` that interpolates between snapshots, and stores nothing for each slot."""

    def __init__(self, snapshots: Snapshots, scenario: Scenario) -> None:
        self.labels = snapshots.labels
        self.present = np.zeros(len(self.labels), np.bool_)
        self.attach = np.zeros(len(self.labels), np.uint8)
        self._nominal_range_m = scenario.trace_distance_m
        self._blocked_power = 10 ** (-scenario.blockage.depth_db / 10)
        self._time_s = snapshots.time_s
        self._ue_starts = snapshots.ue_starts
        self._visit_ends = np.flatnonzero(snapshots.ends_visit)
        power_scale = scenario.channel.compute_path_power_scale(snapshots.median_power)
        self._segments, self._segment_starts = build_segments(snapshots, power_scale)
        self._ues = np.zeros(len(self.labels), _UE_STATE)
        self._ues["last_snapshot"] = self._ue_starts[:-1] - 1
        self._latest_s = 0.0
        # A heap of each UE's next arrival or departure.
        self._events = list(
            zip(self._time_s[self._ue_starts[:-1]].tolist(), range(len(self.labels)), strict=True)
        )
        self.compute_paths(np.empty(0, np.int64), np.zeros(1))  # loads the kernels

    @property
    def next_change_s(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def update_ues(self, time_s: float) -> list[int]:
        changed = []
        while self.next_change_s <= time_s + TIME_TOLERANCE_S:
            _, ue_index = heapq.heappop(self._events)
            changed.append(ue_index)
            if self.present[ue_index]:
                self._end_visit(ue_index)
            else:
                self._start_visit(ue_index)
        return sorted(set(changed))

    def compute_paths(self, ue_indices: IntArray, time_s: FloatArray) -> Paths:
        timeline = self._time_s, self._segment_starts
        self._latest_s = float(time_s[-1])
        shape = len(time_s), len(ue_indices), _count_paths(self._ues, *timeline, ue_indices, time_s)
        true_deg, sines = np.empty((2, *shape[:2])), np.zeros((2, *shape))
        gain, delay_s = np.zeros(shape, np.complex64), np.zeros(shape)
        _fill_paths(
            self._ues, *timeline, self._segments, self._blocked_power,
            ue_indices, time_s, true_deg, sines, gain, delay_s,
        )  # fmt: skip
        return Paths(true_deg[0], true_deg[1], sines[0], sines[1], gain, delay_s)

    def get_positions(self, ue_indices: IntArray) -> UePositions:
        """The origin of each UE's earliest path, which is a mirror image without line of sight."""
        ues = self._ues[ue_indices]
        range_m = LIGHT_MPS * ues["delay_s"]
        range_m[range_m < 1] = self._nominal_range_m
        x, z = ues["horizontal_sine"], ues["vertical_sine"]
        y = np.sqrt(np.maximum(1 - x**2 - z**2, 0))
        blocked = ues["blocked_until_s"] > self._latest_s
        return UePositions(range_m * x, range_m * y, -range_m * z, blocked)

    def block_direct_path(self, ue_index: int, from_s: float, duration_s: float) -> None:
        ue = self._ues[ue_index]
        ue["blocked_until_s"] = max(ue["blocked_until_s"], from_s + duration_s)

    def _start_visit(self, ue_index: int) -> None:
        ue = self._ues[ue_index]
        first = ue["last_snapshot"] + 1
        first_visit, visit = np.searchsorted(self._visit_ends, [self._ue_starts[ue_index], first])
        last = self._visit_ends[visit]
        ue["snapshot"], ue["last_snapshot"], ue["blocked_until_s"] = first, last, 0
        self.present[ue_index] = True
        self.attach[ue_index] = (visit - first_visit) % ATTACH_MODULUS
        # The last snapshot's own slot still belongs to the visit.
        heapq.heappush(self._events, (float(self._time_s[last]) + SLOT_S / 2, ue_index))

    def _end_visit(self, ue_index: int) -> None:
        self.present[ue_index] = False
        following = self._ues["last_snapshot"][ue_index] + 1
        if following < self._ue_starts[ue_index + 1]:
            heapq.heappush(self._events, (float(self._time_s[following]), ue_index))


@jit_no_alloc
def _find_snapshot(ue: Record, snapshot_s: FloatArray, time_s: float) -> int:
    """The UE's latest snapshot at or before `time_s`."""
    snapshot: int = ue.snapshot
    while snapshot < ue.last_snapshot and snapshot_s[snapshot + 1] <= time_s + TIME_TOLERANCE_S:
        snapshot += 1
    return snapshot


@jit_no_alloc
def _count_paths(
    ues: Records,
    snapshot_s: FloatArray,
    segment_starts: IntArray,
    ue_indices: IntArray,
    time_s: FloatArray,
) -> int:
    """The largest number of segments that one of the UEs has at one of the times."""
    count = 1
    for ue_index in ue_indices:
        first = _find_snapshot(ues[ue_index], snapshot_s, time_s[0])
        for snapshot in range(first, _find_snapshot(ues[ue_index], snapshot_s, time_s[-1]) + 1):
            count = max(count, segment_starts[snapshot + 1] - segment_starts[snapshot])
    return count


@jit_no_alloc
def _interpolate_value(start: float, end: float, fraction: float) -> float:
    return start * (1 - fraction) + end * fraction


@jit_no_alloc
def _interpolate_geometry(
    ue: Record, segments: Records, fraction: float, sines: FloatArray, delay_s: FloatArray
) -> None:
    """Fill `sines`, of shape (2, paths), and `delay_s`, and note the earliest path in `ue`."""
    earliest_s = math.inf
    for path in range(len(segments)):
        start, end = segments[path, 0], segments[path, 1]
        sines[0, path] = _interpolate_value(start.horizontal_sine, end.horizontal_sine, fraction)
        sines[1, path] = _interpolate_value(start.vertical_sine, end.vertical_sine, fraction)
        delay_s[path] = _interpolate_value(start.delay_s, end.delay_s, fraction)
        if start.power > 0 and delay_s[path] < earliest_s:
            earliest_s = ue.delay_s = delay_s[path]
            ue.horizontal_sine, ue.vertical_sine = sines[0, path], sines[1, path]


@jit_no_alloc
def _interpolate_gains(
    ue: Record, segments: Records, fraction: float, direct_power: float, gain: ComplexArray
) -> int:
    """Fill `gain`, with the direct path scaled by `direct_power`. Return the strongest path."""
    strongest, strongest_power = 0, 0.0
    for path in range(len(segments)):
        start, end = segments[path, 0], segments[path, 1]
        power = _interpolate_value(start.power, end.power, fraction)
        sine = _interpolate_value(start.horizontal_sine, end.horizontal_sine, fraction)
        if abs(sine - ue.horizontal_sine) < _BLOCKED_SINE_WIDTH:
            power *= direct_power
        cos, sin = compute_phasor(wrap_turns(_interpolate_value(start.turns, end.turns, fraction)))
        gain[path] = complex(cos, sin) * math.sqrt(power)
        if power > strongest_power:
            strongest, strongest_power = path, power
    return strongest


@jit_no_alloc
def _fill_paths(
    ues: Records,
    snapshot_s: FloatArray,
    segment_starts: IntArray,
    segments: Records,
    blocked_power: float,
    ue_indices: IntArray,
    time_s: FloatArray,
    true_deg: FloatArray,
    sines: FloatArray,
    gain: ComplexArray,
    delay_s: FloatArray,
) -> None:
    """Fill the arrays of `Paths`. The first axis of `true_deg` and `sines` is the two angles."""
    for column in range(len(ue_indices)):
        ue = ues[ue_indices[column]]
        for row in range(len(time_s)):
            snapshot = ue.snapshot = _find_snapshot(ue, snapshot_s, time_s[row])
            fraction = 0.0
            if snapshot < ue.last_snapshot:
                step_s = snapshot_s[snapshot + 1] - snapshot_s[snapshot]
                fraction = max(time_s[row] - snapshot_s[snapshot], 0.0) / step_s
            own = segments[segment_starts[snapshot] : segment_starts[snapshot + 1]]
            _interpolate_geometry(ue, own, fraction, sines[:, row, column], delay_s[row, column])
            direct_power = blocked_power if time_s[row] < ue.blocked_until_s else 1.0
            strongest = _interpolate_gains(ue, own, fraction, direct_power, gain[row, column])
            for axis in range(2):
                sine = min(max(sines[axis, row, column, strongest], -1.0), 1.0)
                true_deg[axis, row, column] = math.degrees(math.asin(sine))
