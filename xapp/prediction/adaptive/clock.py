"""The mapping from a track's timestamps to the time that its filters use.

It differs from the identity in two cases. Reports that are many seconds apart are compressed in
time, into the range of intervals that the motion models cover. And reports that arrive in bursts
and are stamped on arrival are spread evenly again.
"""

import numpy as np

from xapp.arrays import Record
from xapp.jit import jit_inline, jit_no_alloc

MAX_GAP_S = 6.0
"""In filter time. After a longer gap, a track restarts."""

CLOCK = np.dtype(
    [
        ("stamp_s", np.float64),  # of the newest sample
        ("filter_s", np.float64),  # the filter time of the newest sample
        ("delay_s", np.float64),  # from its estimated measurement time to `stamp_s`
        ("interval_s", np.float64),  # from the previous stamp; 0 for the first sample
        ("time_scale", np.float64),  # filter seconds per second
        # A cycle lasts from the end of one burst to the end of the next.
        ("burst_size", np.float64),
        ("burst_start_s", np.float64),
        ("burst_start_deg", np.float64),
        ("cycle_start_s", np.float64),
        ("cycle_start_deg", np.float64),
        ("newest_deg", np.float64),
        ("previous_cycle_deg", np.float64),  # the change in angle over the previous cycle
        ("cycle_count", np.float64),
        ("mean_cycle_s", np.float64),
        ("mean_burst_size", np.float64),
        ("arrival_score", np.float64),  # the fraction of recent bursts that were stamped on arrival
        ("is_stamped_on_arrival", np.bool_),
    ],
    align=True,
)

_MAX_UNSCALED_INTERVAL_S = 3.0
_SCALED_INTERVAL_S = 0.64
_MAX_INTERVAL_RATIO = 3.0  # of two intervals that indicate one report period
_MAX_BURST_SPACING_S = 0.0045
_MAX_BURST_DUTY = 0.25  # of its cycle
_CYCLE_MEMORY = 20.0
_SCORE_STEP = 0.2
_INITIAL_SCORE, _ENABLE_SCORE, _DISABLE_SCORE = 0.4, 0.75, 0.2


@jit_no_alloc
def initialise_clock(clock: Record, stamp_s: float, aoa_deg: float) -> None:
    """Start a zeroed CLOCK at the first sample."""
    clock.time_scale, clock.burst_size, clock.arrival_score = 1.0, 1.0, _INITIAL_SCORE
    clock.stamp_s = clock.burst_start_s = clock.cycle_start_s = stamp_s
    clock.newest_deg = clock.burst_start_deg = clock.cycle_start_deg = aoa_deg


@jit_inline
def convert_to_filter_time(clock: Record, time_s: float) -> float:
    filter_s: float = clock.filter_s + (time_s - clock.stamp_s + clock.delay_s) * clock.time_scale
    return filter_s


@jit_no_alloc
def _close_cycle(clock: Record) -> None:
    """Test whether the angle changed during the last burst as if its samples were evenly spaced."""
    cycle_s, burst_s = clock.stamp_s - clock.cycle_start_s, clock.stamp_s - clock.burst_start_s
    is_spread = False
    if clock.burst_size > 1 and burst_s < _MAX_BURST_DUTY * cycle_s:
        burst_deg, cycle_deg = clock.newest_deg - clock.burst_start_deg, clock.previous_cycle_deg
        spread_error_deg = abs(burst_deg - cycle_deg * (1.0 - 1.0 / clock.burst_size))
        is_spread = spread_error_deg < abs(burst_deg - cycle_deg * burst_s / cycle_s)
    if clock.cycle_count >= 2:  # the first cycle has no known start
        clock.arrival_score += _SCORE_STEP * (is_spread - clock.arrival_score)
    threshold = _DISABLE_SCORE if clock.is_stamped_on_arrival else _ENABLE_SCORE
    clock.is_stamped_on_arrival = clock.arrival_score > threshold
    if clock.cycle_count >= 1:
        if clock.cycle_count >= 2:  # an outage must not dominate the mean
            cycle_s = min(cycle_s, _MAX_INTERVAL_RATIO * clock.mean_cycle_s)
        clock.mean_cycle_s += (cycle_s - clock.mean_cycle_s) / clock.cycle_count
        clock.mean_burst_size += (clock.burst_size - clock.mean_burst_size) / clock.cycle_count
    clock.cycle_count = min(clock.cycle_count + 1.0, _CYCLE_MEMORY)
    clock.previous_cycle_deg = clock.newest_deg - clock.cycle_start_deg
    clock.cycle_start_s, clock.cycle_start_deg = clock.stamp_s, clock.newest_deg


@jit_no_alloc
def _estimate_delay_s(clock: Record, stamp_s: float, aoa_deg: float) -> float:
    """Return how long before `stamp_s` the sample was measured."""
    interval_s: float = stamp_s - clock.stamp_s
    starts_burst = interval_s > _MAX_BURST_SPACING_S
    if starts_burst:
        _close_cycle(clock)
        clock.burst_size, clock.burst_start_s, clock.burst_start_deg = 0.0, stamp_s, aoa_deg
    clock.burst_size, clock.newest_deg = clock.burst_size + 1.0, aoa_deg
    if not clock.is_stamped_on_arrival:
        return 0.0
    period_s = clock.mean_cycle_s / clock.mean_burst_size
    delay_s: float = clock.delay_s + interval_s - period_s
    if starts_burst and interval_s > 1.5 * clock.mean_cycle_s:
        delay_s = clock.mean_cycle_s - period_s
    elif starts_burst:  # the sample was measured after the previous burst arrived
        delay_s = min(delay_s, interval_s)
    return max(delay_s, 0.0)


@jit_no_alloc
def _update_time_scale(clock: Record, interval_s: float) -> bool:
    """Rescale if two intervals show a new report period. Return whether the track must restart."""
    previous_s = clock.interval_s or interval_s
    shorter_s, longer_s = min(interval_s, previous_s), max(interval_s, previous_s)
    is_longer = shorter_s * clock.time_scale > _MAX_UNSCALED_INTERVAL_S
    is_shorter = clock.time_scale < 1.0 and longer_s * clock.time_scale < 0.1 * _SCALED_INTERVAL_S
    if not (is_longer or is_shorter) or longer_s > _MAX_INTERVAL_RATIO * shorter_s:
        return False
    is_scaled = shorter_s > _MAX_UNSCALED_INTERVAL_S
    clock.time_scale = _SCALED_INTERVAL_S / shorter_s if is_scaled else 1.0
    return bool(clock.interval_s > 0.0)


@jit_no_alloc
def advance_clock(clock: Record, stamp_s: float, aoa_deg: float) -> tuple[float, bool]:
    """Advance to a sample. Return the step in filter time, and whether the track must restart."""
    interval_s = stamp_s - clock.stamp_s
    must_restart = _update_time_scale(clock, interval_s)
    delay_s = _estimate_delay_s(clock, stamp_s, aoa_deg)
    step_s = max(interval_s + clock.delay_s - delay_s, 0.0) * clock.time_scale
    clock.stamp_s, clock.interval_s, clock.delay_s = stamp_s, interval_s, delay_s
    clock.filter_s += min(step_s, 2.0 * MAX_GAP_S)
    return min(step_s, 2.0 * MAX_GAP_S), must_restart or step_s > MAX_GAP_S
