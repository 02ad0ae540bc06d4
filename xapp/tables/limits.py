"""The ranges and the resolution of a user's measurements."""

MAX_HORIZON_MS = 10_000
MAX_TIME_S = 1e11
MAX_POWER_DB = 300.0
NO_POWER_DB = -200.0
"""A path or beam at or below this power is padding, such as -inf or -999."""
TICKS_PER_S = 1e6
"""Times are whole microseconds, so that Unix times give the same steps as times from zero."""
