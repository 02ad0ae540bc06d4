"""The paths in one report of beam powers.

Each local maximum of the powers is a path. Along each axis, its offset δ from the peak beam, in
spacings of the measured beams, follows from the levels l₋ and l₊ of the two neighbours, in dB
relative to the peak. The lower level measures the beams' overlap, which selects the estimate:

- orthogonal beams have a sinc pattern, so |δ| = a / (1 + a) for the stronger neighbour's amplitude;
- overlapping beams sample a main lobe, which is a parabola in dB: δ = (l₊ - l₋) / (-2·(l₊ + l₋));
- dense beams differ by little more than their noise, so δ is the centroid of the reported ones.
"""

import math

import numpy as np

from xapp.arrays import FloatArray, IntArray, Record, Records
from xapp.jit import jit_no_alloc
from xapp.radio.measurements import MAX_PATHS

BEAM = np.dtype(
    [
        # The first index of each field is the axis: 0 is horizontal and 1 is vertical.
        ("sine", np.float64, (2,)),
        ("position", np.int64, (2,)),  # the beam's column within its row, and its row
        ("spacing", np.float64, (2, 2)),  # to the next lower and the next higher beam, as sines
        ("rank_scale", np.float64, (2,)),  # the inverse of the grid's typical spacing
    ],
    align=True,
)

NOISE_FLOOR_DBM = -110.0
"""A path's `snr_db` is its beam's RSRP above this nominal level."""

_PATH_RANGE_DB = 12.0  # a weaker peak may be a sidelobe, of which the first is at -13 dB
_PEAK_RADIUS = 2.5  # in strides, as is the next
_CENTROID_RADIUS = 3.5
_CENTROID_RANGE_DB = 6.0
_MIN_CENTROID_MARGIN_DB = 0.2
_PARABOLA_DROP_DB = 1.0, 3.0  # the lower neighbour's drop, over which each estimate is blended in
_SINC_DROP_DB = 5.0, 9.0
_SIGMA_STRIDES = 0.25  # the nominal error of δ
_MAX_STRIDE, _MAX_PAIR_STRIDE = 16, 4
_STRIDE_PROBE_COUNT = 16
_NO_ENTRY = -1

type _Report = tuple[Records, IntArray, FloatArray]  # BEAM records, beam indices and RSRPs


@jit_no_alloc
def estimate_paths(
    beams: Records, beam_index: IntArray, rsrp_dbm: FloatArray, measurement: Record
) -> None:
    """Fill the paths of a MEASUREMENT from one or more beams of a grid, in any order."""
    report = beams, beam_index, rsrp_dbm
    strides = _find_stride(report, 0), _find_stride(report, 1)
    peak, measurement.path_count = _find_next_peak(report, strides, _NO_ENTRY, -math.inf), 0
    beam, min_dbm = beams[beam_index[peak]], rsrp_dbm[peak] - _PATH_RANGE_DB
    for axis in range(2):
        spacing = 0.5 * (beam.spacing[axis, 0] + beam.spacing[axis, 1])
        measurement.sigma_deg[axis] = math.degrees(_SIGMA_STRIDES * strides[axis] * spacing)
    while peak != _NO_ENTRY and measurement.path_count < MAX_PATHS:
        path = measurement.path_count
        measurement.aoa_deg[path] = _estimate_angle_deg(report, peak, 0, strides[0])
        measurement.elevation_deg[path] = _estimate_angle_deg(report, peak, 1, strides[1])
        measurement.snr_db[path] = rsrp_dbm[peak] - NOISE_FLOOR_DBM
        measurement.path_count += 1
        peak = _find_next_peak(report, strides, peak, min_dbm)


@jit_no_alloc
def _count_steps(report: _Report, origin: int, entry: int, axis: int) -> int:
    """Return the signed grid steps between two entries along `axis`, or 0 if they are off line."""
    beams, beam_index, _ = report
    first, second = beams[beam_index[origin]], beams[beam_index[entry]]
    if axis == 0:
        is_in_line = first.position[1] == second.position[1]
    else:  # rows need not have the same columns
        side = int(second.sine[0] > first.sine[0])
        is_in_line = abs(second.sine[0] - first.sine[0]) <= 0.51 * first.spacing[0, side]
    return second.position[axis] - first.position[axis] if is_in_line else 0


@jit_no_alloc
def _find_stride(report: _Report, axis: int) -> int:
    """Return the grid steps between measured beams, which exceed 1 for a subset of the grid."""
    entry_count, stride = len(report[1]), _MAX_STRIDE + 1
    for origin in range(min(entry_count, _STRIDE_PROBE_COUNT)):
        for entry in range(origin + 1, entry_count):
            steps = abs(_count_steps(report, origin, entry, axis))
            if steps > 0:
                stride = min(stride, steps)
            if stride == 1:
                return 1
    # Two distant beams are more likely two paths than neighbours in a sparse subset.
    return stride if stride <= (_MAX_STRIDE if entry_count > 2 else _MAX_PAIR_STRIDE) else 1


@jit_no_alloc
def _is_stronger(report: _Report, entry: int, other: int) -> bool:
    """Ties go by beam index, so that the order of the entries cannot matter."""
    _, beam_index, rsrp_dbm = report
    return bool((rsrp_dbm[entry], beam_index[other]) > (rsrp_dbm[other], beam_index[entry]))


@jit_no_alloc
def _find_next_peak(
    report: _Report, strides: tuple[int, int], previous: int, min_dbm: float
) -> int:
    """Return the strongest local maximum that is weaker than `previous`, or _NO_ENTRY."""
    peak = _NO_ENTRY
    for entry in range(len(report[1])):
        if report[2][entry] < min_dbm or (peak != _NO_ENTRY and _is_stronger(report, peak, entry)):
            continue
        if previous == _NO_ENTRY or (
            _is_stronger(report, previous, entry) and _is_local_maximum(report, strides, entry)
        ):
            peak = entry
    return peak


@jit_no_alloc
def _is_local_maximum(report: _Report, strides: tuple[int, int], entry: int) -> bool:
    beams, beam_index, _ = report
    beam = beams[beam_index[entry]]
    for other in range(len(beam_index)):
        rival = beams[beam_index[other]]
        distance = rival.sine[0] - beam.sine[0]
        if (
            abs(distance) <= _PEAK_RADIUS * strides[0] * beam.spacing[0, int(distance > 0)]
            and abs(rival.position[1] - beam.position[1]) <= _PEAK_RADIUS * strides[1]
            and _is_stronger(report, other, entry)
        ):
            return False
    return True


@jit_no_alloc
def _estimate_angle_deg(report: _Report, peak: int, axis: int, stride: int) -> float:
    beams, beam_index, _ = report
    beam = beams[beam_index[peak]]
    steps = stride * _estimate_offset(report, peak, axis, stride)
    sine = beam.sine[axis] + steps * beam.spacing[axis, int(steps > 0)]
    return math.degrees(math.asin(min(max(sine, -1.0), 1.0)))


@jit_no_alloc
def _estimate_offset(report: _Report, peak: int, axis: int, stride: int) -> float:
    """Return δ of the module's docstring."""
    rsrp_dbm = report[2]
    weakest_db, lower_db, upper_db = 0.0, -math.inf, -math.inf
    for entry in range(len(rsrp_dbm)):
        level_db = min(rsrp_dbm[entry] - rsrp_dbm[peak], 0.0)
        weakest_db = min(weakest_db, level_db)
        steps = _count_steps(report, peak, entry, axis)
        if 0 < steps <= 1.5 * stride:
            upper_db = max(upper_db, level_db)
        elif 0 < -steps <= 1.5 * stride:
            lower_db = max(lower_db, level_db)
    # An unreported neighbour is weaker than every reported beam.
    lower_db, upper_db = max(lower_db, 2 * weakest_db), max(upper_db, 2 * weakest_db)
    drop_db, difference_db = -min(lower_db, upper_db), upper_db - lower_db

    amplitude = 10 ** (max(lower_db, upper_db) / 20)
    sinc = np.sign(difference_db) * amplitude / (1 + amplitude)
    parabola = difference_db / (-2 * min(lower_db + upper_db, -1e-9))
    floor_db = max(weakest_db + min(weakest_db, -_MIN_CENTROID_MARGIN_DB), -_CENTROID_RANGE_DB)
    centroid = _compute_centroid(report, peak, axis, stride, floor_db)
    main_lobe = _blend_estimates(parabola, sinc, drop_db, _SINC_DROP_DB)
    return _blend_estimates(centroid, main_lobe, drop_db, _PARABOLA_DROP_DB)


@jit_no_alloc
def _compute_centroid(report: _Report, peak: int, axis: int, stride: int, floor_db: float) -> float:
    """Return the mean offset of the beams near `peak`, weighted by their dB above `floor_db`."""
    rsrp_dbm, moment, total = report[2], 0.0, -floor_db
    for entry in range(len(rsrp_dbm)):
        offset = _count_steps(report, peak, entry, axis) / stride
        if 0 < abs(offset) <= _CENTROID_RADIUS:
            weight = max(min(rsrp_dbm[entry] - rsrp_dbm[peak], 0.0) - floor_db, 0.0)
            moment, total = moment + weight * offset, total + weight
    return moment / total


@jit_no_alloc
def _blend_estimates(
    first: float, second: float, value: float, interval: tuple[float, float]
) -> float:
    """Move linearly from `first` to `second` as `value` crosses `interval`."""
    fraction = min(max((value - interval[0]) / (interval[1] - interval[0]), 0.0), 1.0)
    return first + fraction * (second - first)
