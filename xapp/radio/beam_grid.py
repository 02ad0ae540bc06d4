"""A grid of fixed beams: from their powers to directions, and from a forecast to ranked beams.

The kernels `estimate_paths` and `rank_beams` handle one report. `BeamGrid` applies them to batches.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xapp.arrays import FloatArray, IntArray, Records
from xapp.errors import InputError
from xapp.jit import jit_no_alloc
from xapp.radio.beam_peaks import BEAM, estimate_paths
from xapp.radio.measurements import MEASUREMENT, Measurements

__all__ = ["MAX_BEAMS", "NO_BEAM", "BeamGrid", "BeamPowers", "estimate_paths", "rank_beams"]

MAX_BEAMS = 4096
NO_BEAM = -1

_MIN_ROW_GAP_DEG = 1.0
_DEFAULT_SPACING = 0.125  # of an axis with a single beam, as a sine


class BeamPowers(NamedTuple):
    """Reports of any length. Report i is the elements `offsets[i]` to `offsets[i + 1]` - 1."""

    offsets: IntArray
    beam_index: IntArray
    """Indices into the grid, each at most once in a report, in any order."""
    rsrp_dbm: FloatArray


class BeamGrid:
    """The direction of each beam, as cone angles. Beams may be in any order and unevenly spaced.

    Beams of nearly equal elevation form a row. Without `elevation_deg`, the grid is one row.
    """

    def __init__(self, aoa_deg: ArrayLike, elevation_deg: ArrayLike | None = None) -> None:
        aoa = np.asarray(aoa_deg, np.float64)
        elevation = (
            np.zeros_like(aoa) if elevation_deg is None else np.asarray(elevation_deg, float)
        )
        if aoa.ndim != 1 or not 0 < len(aoa) <= MAX_BEAMS or elevation.shape != aoa.shape:
            raise InputError(
                f"a beam grid needs 1 to {MAX_BEAMS:,} beams with one direction each, "
                f"got aoa_deg of shape {aoa.shape}"
            )
        if not (np.abs([aoa, elevation]) <= 90).all():
            raise InputError("the angles of a beam grid must be within ±90°")
        self.has_elevation = elevation_deg is not None
        self.records = _build_beam_records(aoa, elevation)
        """BEAM records, for the kernels."""

    def __len__(self) -> int:
        return len(self.records)

    def estimate_measurements(
        self, ue_index: ArrayLike, time_s: ArrayLike, powers: BeamPowers
    ) -> Measurements:
        """Estimate the paths of each report. Every report must have at least one beam."""
        records = np.zeros(len(powers.offsets) - 1, MEASUREMENT)
        records["ue_index"], records["time_s"] = ue_index, time_s
        _estimate_batch(self.records, *powers, records)
        return Measurements(records, self.has_elevation)

    def rank_beams(
        self, aoa_deg: ArrayLike, elevation_deg: ArrayLike | None = None, count: int = 3
    ) -> IntArray:
        """Return the `count` likeliest beams for each direction, with shape (directions, count).

        A NaN direction, and a rank past the size of the grid, get NO_BEAM.
        """
        aoa = np.array(aoa_deg, np.float64, ndmin=1)
        elevation = np.full(len(aoa), 0.0 if elevation_deg is None else elevation_deg, np.float64)
        ranking = np.empty((len(aoa), count), np.int64)
        _rank_batch(self.records, aoa, elevation, ranking)
        return ranking


def _build_beam_records(aoa_deg: FloatArray, elevation_deg: FloatArray) -> Records:
    beams = np.zeros(len(aoa_deg), BEAM)
    beams["sine"] = np.sin(np.radians([aoa_deg, elevation_deg])).T
    levels_deg = np.unique(elevation_deg)
    gaps_deg = np.diff(levels_deg)
    is_new_row = gaps_deg >= max(_MIN_ROW_GAP_DEG, 0.1 * float(gaps_deg.max(initial=0)))
    row = np.searchsorted(levels_deg[1:][is_new_row], elevation_deg, "right")
    row_sines = np.bincount(row, beams["sine"][:, 1]) / np.bincount(row)
    beams["position"][:, 1], beams["spacing"][:, 1] = row, _compute_spacings(row_sines)[row]
    for row_index in range(len(row_sines)):
        members = row == row_index
        sines, column = np.unique(beams["sine"][members, 0], return_inverse=True)
        beams["position"][members, 0] = column
        beams["spacing"][members, 0] = _compute_spacings(sines)[column]
    # The main lobe is as wide for every beam of an array, so one scale serves the whole grid.
    beams["rank_scale"] = 1 / np.median(beams["spacing"], axis=(0, 2))
    beams["rank_scale"][:, 1] *= len(row_sines) > 1
    return beams


def _compute_spacings(sines: FloatArray) -> FloatArray:
    """Return the gaps below and above each sorted sine. An outer gap copies the inner one."""
    gaps = np.diff(sines)
    gaps = np.pad(gaps, 1, "edge") if len(gaps) else np.full(2, _DEFAULT_SPACING)
    return np.column_stack([gaps[:-1], gaps[1:]])


@jit_no_alloc
def rank_beams(beams: Records, aoa_deg: float, elevation_deg: float, ranking: IntArray) -> None:
    """Fill `ranking` with the indices of the beams nearest to a direction, nearest first."""
    u, v = math.sin(math.radians(aoa_deg)), math.sin(math.radians(elevation_deg))
    for rank in range(len(ranking)):
        ranking[rank] = NO_BEAM
    if math.isnan(u + v):
        return
    last_distance2 = math.inf
    for index in range(len(beams)):
        distance2 = _compute_distance2(beams, index, u, v)
        if distance2 < last_distance2:
            rank = len(ranking) - 1
            while rank > 0 and distance2 < _compute_distance2(beams, ranking[rank - 1], u, v):
                ranking[rank] = ranking[rank - 1]
                rank -= 1
            ranking[rank] = index
            last_distance2 = _compute_distance2(beams, ranking[-1], u, v)


@jit_no_alloc
def _compute_distance2(beams: Records, index: int, u: float, v: float) -> float:
    """Return the squared distance from a beam to the sines (u, v), in beam spacings."""
    if index == NO_BEAM:
        return math.inf
    beam = beams[index]
    x, y = (u - beam.sine[0]) * beam.rank_scale[0], (v - beam.sine[1]) * beam.rank_scale[1]
    return float(x * x + y * y)


@jit_no_alloc
def _estimate_batch(
    beams: Records, offsets: IntArray, beam_index: IntArray, rsrp_dbm: FloatArray, out: Records
) -> None:
    for index in range(len(out)):
        start, stop = offsets[index], offsets[index + 1]
        estimate_paths(beams, beam_index[start:stop], rsrp_dbm[start:stop], out[index])


@jit_no_alloc
def _rank_batch(
    beams: Records, aoa_deg: FloatArray, elevation_deg: FloatArray, ranking: IntArray
) -> None:
    for index in range(len(ranking)):
        rank_beams(beams, aoa_deg[index], elevation_deg[index], ranking[index])
