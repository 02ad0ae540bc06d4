"""The loop delay of a node, and the lifetime of its controls."""

MAX_DELAY_S = 2.0
_SMOOTHING = 0.2
_GRACE_PERIODS = 3
_GRACE_S = 0.03


def compute_grace_s(period_s: float) -> float:
    """Return how long a control steers if no other follows: two lost reports, plus jitter."""
    return _GRACE_PERIODS * period_s + _GRACE_S


def smooth_delay_s(delay_s: float | None, measured_s: float, period_s: float) -> float:
    """Return the estimate after one more measurement, clipped to limit the effect of an outlier."""
    measured_s = min(measured_s, MAX_DELAY_S)
    if delay_s is None:
        return measured_s
    return delay_s + _SMOOTHING * (min(measured_s, 2 * delay_s + period_s) - delay_s)
