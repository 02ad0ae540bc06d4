"""Recorded motion: a reports CSV, taken as the true angles of the UEs' direct paths."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy from scipy.interpolate import PchipInterpolator

from e2sim.scene.users import MAX_UES
from xapp.arrays import BoolArray, FloatArray
from xapp.errors import InputError
lazy from xapp.tables.reports import read_reports

_GAP_S = 2.0
_GAP_STEPS = 5


@dataclass(frozen=True, slots=True)
class TraceSegment:
    """Two or more rows of one UE with no long gap between them."""

    time_s: FloatArray
    """From the first row of the trace."""
    aoa_deg: FloatArray

    def compute_rates_dps(self) -> FloatArray:
        """The slopes of a smooth curve through the rows that never overshoots them."""
        rates: FloatArray = PchipInterpolator(self.time_s, self.aoa_deg)(self.time_s, 1)
        return rates


def read_trace(path: Path, ues: int | None = None) -> dict[str, list[TraceSegment]]:
    """The segments of each UE by its label, for the first `ues` to arrive.

    Of several paths at one time, the strongest counts.
    """
    reports = read_reports(path)
    records = reports.measurements.records
    firsts = np.searchsorted(records["ue_index"], np.arange(len(reports.labels.ue) + 1))
    arrive_s = np.round(reports.time_s[firsts[:-1]] - reports.time_s.min(), 6)
    moving = np.flatnonzero(np.diff(firsts) > 1)
    if not len(moving):
        raise InputError(f"{path}: a trace needs a UE with rows at two or more times")
    tracks = moving[np.argsort(arrive_s[moving], kind="stable")][:ues]
    if len(tracks) > MAX_UES:
        raise InputError(f"{path}: a trace may have at most {MAX_UES} UEs, not {len(tracks)}")
    trace = {}
    for track in tracks:
        rows = records[firsts[track] : firsts[track + 1]]
        time_s = arrive_s[track] + rows["time_s"]
        label = reports.labels.format_label(track)
        trace[label] = _split_segments(time_s, rows["aoa_deg"][:, 0].copy())
    return trace


def find_absences(time_s: FloatArray) -> BoolArray:
    """Which steps between one UE's times are longer than both 2 s and five median steps."""
    steps_s = np.diff(time_s)
    return steps_s > max(_GAP_S, _GAP_STEPS * float(np.median(steps_s)))


def _split_segments(time_s: FloatArray, aoa_deg: FloatArray) -> list[TraceSegment]:
    cuts = 1 + np.flatnonzero(find_absences(time_s))
    parts = zip(np.split(time_s, cuts), np.split(aoa_deg, cuts), strict=True)
    return [TraceSegment(*part) for part in parts if len(part[0]) > 1]
