"""Matching paths between consecutive snapshots, and interpolating along the matches.

A segment is one path from a snapshot to the next. Its power, direction sines, delay and phase are
linear in time. A path with no match keeps its direction, and its power ramps from or to zero.
"""

import math

import numpy as np

from e2sim.scene.paths.snapshots import Snapshots
from e2sim.scene.settings import LIGHT_MPS
from xapp.arrays import BoolArray, FloatArray, IntArray, Record, Records
from xapp.jit import jit, jit_no_alloc

PATH_STATE = np.dtype(
    [(name, "f4") for name in ("power", "horizontal_sine", "vertical_sine", "delay_s", "turns")]
)
"""A path at one end of a segment. `turns` is its phase over 2π, unwrapped within the segment."""

_UNMATCHED = -1
_MAX_SPEED_MPS = 60.0
_MIN_RANGE_M = 5.0  # for files whose delays are relative to the first path
_MIN_SINE_GATE, _MAX_SINE_GATE = 0.01, 0.5
_MIN_DELAY_GATE_S = 1e-9
_POWER_SCALE_DB = 20.0


def build_segments(snapshots: Snapshots, power_scale: float) -> tuple[Records, IntArray]:
    """PATH_STATE records of shape (segments, 2), and the first segment of each snapshot."""
    table, row_counts = snapshots.table, np.diff(snapshots.row_starts)
    states = _compute_states(snapshots, power_scale)
    step_s = np.where(snapshots.ends_visit, 0.0, np.diff(snapshots.time_s, append=0))
    successors = _match_snapshots(states, snapshots.row_starts, step_s, snapshots.ends_visit)
    snapshot_of_row = np.repeat(np.arange(len(row_counts)), row_counts)
    appears = ~np.roll(snapshots.ends_visit, 1)[snapshot_of_row]
    appears[successors[successors != _UNMATCHED]] = False
    new_rows, rows = np.flatnonzero(appears), np.arange(len(states))
    vanishes = successors == _UNMATCHED
    first_rows = np.concatenate([rows, new_rows])
    last_rows = np.concatenate([np.where(vanishes, rows, successors), new_rows])
    owners = np.concatenate([snapshot_of_row, snapshot_of_row[new_rows] - 1])
    segments = states[np.stack([first_rows, last_rows], axis=1)]
    segments["power"][len(rows) :, 0] = segments["power"][rows[vanishes], 1] = 0

    # The snapshots give a phase only modulo one turn. Doppler or delay gives the whole turns.
    if table.doppler_hz.any():
        advance = (table.doppler_hz[first_rows] + table.doppler_hz[last_rows]) / 2 * step_s[owners]
    else:
        advance = table.carrier_hz * (table.delay_s[first_rows] - table.delay_s[last_rows])
    turns = segments["turns"]
    turns[len(rows) :, 0] -= advance[len(rows) :]
    turns[rows[vanishes], 1] += advance[rows[vanishes]]
    turns[:, 1] += np.rint(advance - (turns[:, 1] - turns[:, 0]))

    order = np.argsort(owners, kind="stable")
    return segments[order], np.searchsorted(owners[order], np.arange(len(row_counts) + 1))


def _compute_states(snapshots: Snapshots, power_scale: float) -> Records:
    table = snapshots.table
    azimuth_rad, elevation_rad = np.radians(table.azimuth_deg), np.radians(table.elevation_deg)
    states = np.empty(len(table.gain), PATH_STATE)
    states["power"] = power_scale * np.abs(table.gain).astype(np.float64) ** 2
    states["horizontal_sine"] = np.sin(azimuth_rad) * np.cos(elevation_rad)
    states["vertical_sine"] = np.sin(elevation_rad)
    states["delay_s"], states["turns"] = table.delay_s, np.angle(table.gain) / math.tau
    return states


@jit_no_alloc
def _compute_match_cost(before: Record, after: Record, step_s: float) -> float:
    """A squared distance, or infinity if motion cannot explain the change within `step_s`."""
    distance_m = _MAX_SPEED_MPS * step_s
    range_m = max(LIGHT_MPS * before.delay_s, _MIN_RANGE_M)
    sine_change = math.hypot(
        after.horizontal_sine - before.horizontal_sine, after.vertical_sine - before.vertical_sine
    )
    direction = sine_change / min(_MIN_SINE_GATE + distance_m / range_m, _MAX_SINE_GATE)
    delay = abs(after.delay_s - before.delay_s) / (_MIN_DELAY_GATE_S + 2 * distance_m / LIGHT_MPS)
    if max(direction, delay) > 1 or min(before.power, after.power) == 0:
        return math.inf
    level = 10 * math.log10(after.power / before.power) / _POWER_SCALE_DB
    cost: float = direction**2 + delay**2 + level**2
    return cost


@jit
def _match_snapshots(
    states: Records, row_starts: IntArray, step_s: FloatArray, ends_visit: BoolArray
) -> IntArray:
    """Each row's match in the next snapshot, lowest cost first. A visit's last rows are held."""
    successors = np.full(len(states), _UNMATCHED)
    for snapshot in range(len(step_s)):
        start, middle = row_starts[snapshot], row_starts[snapshot + 1]
        if ends_visit[snapshot]:
            for row in range(start, middle):
                successors[row] = row
            continue
        costs = np.empty((middle - start, row_starts[snapshot + 2] - middle))
        for i in range(costs.shape[0]):
            for j in range(costs.shape[1]):
                before, after = states[start + i], states[middle + j]
                costs[i, j] = _compute_match_cost(before, after, step_s[snapshot])
        while True:
            i, j = _find_minimum(costs)
            if costs[i, j] == math.inf:
                break
            successors[start + i] = middle + j
            costs[i, :] = math.inf
            costs[:, j] = math.inf
    return successors


@jit_no_alloc
def _find_minimum(costs: FloatArray) -> tuple[int, int]:
    best_i = best_j = 0
    for i in range(costs.shape[0]):
        for j in range(costs.shape[1]):
            if costs[i, j] < costs[best_i, best_j]:
                best_i, best_j = i, j
    return best_i, best_j
