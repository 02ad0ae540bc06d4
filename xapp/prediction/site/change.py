"""Detection of a change of the site, faster than the scores of each context would show it.

The site model is suspended when its recent forecasts have lost against the tracker's, or when users
appear in states much less familiar than usual. It is still scored, and resumes on a net gain.
The first rule also holds for each UE, which may be on a route of its own.
"""

import math

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_no_alloc

CHANGE_DETECTOR = np.dtype(
    [
        ("gain", "<f8"),  # a cumulative sum within _GAIN_LIMITS
        ("search_count", "<f8"),
        ("fast_novelty", "<f8"),  # two running means of the log distance to the nearest example
        ("slow_novelty", "<f8"),
    ]
)

_GAIN_LIMITS = -10.0, 5.0  # in forecasts that missed every path
_SUSPENDED_GAIN = -0.01
_MIN_UE_GAIN, _MAX_UE_GAIN = -0.7, 1.0
_CELL_SHARE = 0.4  # the weight of the cell's gain in `is_ue_suspended`
_FAST_GAIN = 0.02
_SLOW_GAIN = 0.001
_NOVELTY_RISE = 0.6
_DISTANCE2_FLOOR = 0.1


@jit_no_alloc
def is_suspended(detector: Record) -> bool:
    return bool(detector.gain < 0.0)


@jit_no_alloc
def is_ue_suspended(detector: Record, ue: Record) -> bool:
    return bool(ue.gain + _CELL_SHARE * detector.gain < _MIN_UE_GAIN)


@jit_no_alloc
def add_gain(detector: Record, ue: Record, gain: float) -> None:
    ue.gain = min(max(ue.gain + gain, _GAIN_LIMITS[0]), _MAX_UE_GAIN)
    detector.gain = min(max(detector.gain + gain, _GAIN_LIMITS[0]), _GAIN_LIMITS[1])


@jit_no_alloc
def add_distance(detector: Record, distance2: float) -> None:
    novelty = math.log(distance2 + _DISTANCE2_FLOOR)
    detector.search_count += 1.0
    min_gain = 1.0 / detector.search_count
    detector.fast_novelty += max(_FAST_GAIN, min_gain) * (novelty - detector.fast_novelty)
    detector.slow_novelty += max(_SLOW_GAIN, min_gain) * (novelty - detector.slow_novelty)
    if detector.fast_novelty - detector.slow_novelty > _NOVELTY_RISE:
        detector.gain = min(detector.gain, _SUSPENDED_GAIN)
