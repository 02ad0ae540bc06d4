"""Kernels that convert beam reports to measurements, and trajectories to beam indices.

`sines` has the shape (beams, 2): the sines of each beam's horizontal and vertical angle.
"""

import math

import numpy as np

from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.e2.rc.rrc import MAX_KEPT_BEAMS, NO_BEAM, RSRP_OFFSET_DBM
from xapp.e2.service_model import ATTACH_BITS
from xapp.jit import jit, jit_no_alloc
from xapp.radio.beam_grid import estimate_paths, rank_beams

OUTSIDE_GRID = -1

_MAX_TIME_S = 1e11
_HYSTERESIS = 0.05
"""By this fraction of the distance between two beams, the new one must be nearer."""
_STEPS_PER_PERIOD = 32
_PLANNED_PERIODS = 2
"""A trajectory serves one period. It is extrapolated over one lost report, and then held."""


@jit_no_alloc
def label_report(reports: Records, time_s: float, ue: int) -> None:
    """Complete the BEAM_REPORT `reports[0]`. NumPy's field assignment is several times slower."""
    reports[0].time_s, reports[0].ue = time_s, ue
    for rank in range(len(reports[0].predicted_beams)):
        reports[0].predicted_beams[rank] = NO_BEAM


@jit_no_alloc
def get_steering_life_s(trajectories: Records) -> float:
    """Return how long `trajectories[0]` may steer, which is 0 in observe-only mode."""
    return 0.0 if trajectories[0].is_observe_only else float(trajectories[0].life_s)


@jit
def unpack_beam_reports(
    reports: Records, grid: Records, ue_keys: IntArray, measurements: Records, counts: Records
) -> int:
    """Convert BEAM_REPORT records. Returns the number of results, or OUTSIDE_GRID."""
    beams, rsrp_dbm = np.empty(MAX_KEPT_BEAMS, np.int64), np.empty(MAX_KEPT_BEAMS)
    count = 0
    for report in reports:
        size = report.beam_count
        if not (0 < size <= MAX_KEPT_BEAMS and abs(report.time_s) < _MAX_TIME_S):
            counts[0].invalid += 1
            continue
        for row in range(size):
            beams[row], rsrp_dbm[row] = report.beams[row], report.rsrp[row] + RSRP_OFFSET_DBM
            if beams[row] >= len(grid):
                return OUTSIDE_GRID
        measurements[count].time_s = report.time_s
        estimate_paths(grid, beams[:size], rsrp_dbm[:size], measurements[count])
        ue_keys[count] = report.ue << ATTACH_BITS
        count += 1
    return count


@jit_no_alloc
def _evaluate_trajectory(trajectory: Record, tau_s: float) -> tuple[float, float]:
    """Return both angles at `tau_s` after the forecast time."""
    f = trajectory.forecast
    aoa_deg = f.aoa_deg + (f.rate_dps + f.accel_dps2 * tau_s / 2) * tau_s
    mean_rate_dps = f.elevation_rate_dps + f.elevation_accel_dps2 * tau_s / 2
    elevation_deg = f.elevation_deg + mean_rate_dps * tau_s
    return min(max(aoa_deg, -90.0), 90.0), min(max(elevation_deg, -90.0), 90.0)


@jit_no_alloc
def predict_report(
    trajectories: Records, period_s: float, grid: Records, ranked: IntArray, reports: Records
) -> int:
    """Fill the `predicted_beams` of `reports[0]` from `trajectories[0]`.

    Returns the rank, from 0, of the report's strongest beam, or 3 if it is not ranked.
    """
    trajectory, report = trajectories[0], reports[0]
    tau_s = report.time_s - trajectory.basis_s - trajectory.horizon_s
    aoa_deg, elevation_deg = _evaluate_trajectory(
        trajectory, min(tau_s, (_PLANNED_PERIODS - 0.5) * period_s)
    )
    rank_beams(grid, aoa_deg, elevation_deg, ranked)
    rank = len(report.predicted_beams)
    for row in range(len(ranked)):
        report.predicted_beams[row] = ranked[row]
        if ranked[row] == report.beams[0]:
            rank = row
    return rank


@jit_no_alloc
def _select_beam(sines: FloatArray, trajectory: Record, tau_s: float, current: int) -> int:
    """Return the beam nearest the forecast, unless `current` is a beam within the hysteresis."""
    aoa_deg, elevation_deg = _evaluate_trajectory(trajectory, tau_s)
    u, v = math.sin(math.radians(aoa_deg)), math.sin(math.radians(elevation_deg))
    nearest, nearest_distance2 = 0, math.inf
    for beam in range(len(sines)):
        distance2 = (sines[beam, 0] - u) ** 2 + (sines[beam, 1] - v) ** 2
        if distance2 < nearest_distance2:
            nearest, nearest_distance2 = beam, distance2
    if current < 0 or current == nearest:
        return nearest
    current_u, current_v = sines[current, 0], sines[current, 1]
    advantage = math.hypot(current_u - u, current_v - v) - math.sqrt(nearest_distance2)
    spacing = math.hypot(current_u - sines[nearest, 0], current_v - sines[nearest, 1])
    return nearest if advantage > _HYSTERESIS * spacing else current


@jit_no_alloc
def plan_beam(
    trajectories: Records, period_s: float, sines: FloatArray, current: int, time_s: float
) -> tuple[int, float]:
    """Return the beam to send at `time_s`, and the time to send the next change, or infinity.

    The horizon is the loop delay plus half a period. So a control that is sent at `basis_s` takes
    effect half a period before the forecast time.
    """
    trajectory, step_s = trajectories[0], period_s / _STEPS_PER_PERIOD
    end_s = _PLANNED_PERIODS * period_s
    elapsed_s = min(time_s - trajectory.basis_s, end_s)
    offset_s = (step_s - period_s) / 2  # the middle of the step that follows the control
    beam = _select_beam(sines, trajectory, elapsed_s + offset_s, current)
    while elapsed_s + step_s < end_s:
        elapsed_s += step_s
        if _select_beam(sines, trajectory, elapsed_s + offset_s, beam) != beam:
            return beam, trajectory.basis_s + elapsed_s
    return beam, math.inf
