"""Keeps subscription requests from prolonging an outage of rtmgr.

While a registered xApp is unreachable, every route creation blocks rtmgr for a further 10 s, even
after submgr has timed out. A burst of requests is therefore sent only after a single one succeeds.
"""

import asyncio
import time
from collections.abc import Callable

from xapp.ric.timers import Timers

POLL_PERIOD_S = 0.01


class CreationThrottle:
    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        self._open_until_s = 0.0
        self._next_probe_s = 0.0

    async def wait_for_admission(self, is_needed: Callable[[], bool]) -> None:
        while (now_s := time.monotonic()) >= self._open_until_s and is_needed():
            if now_s >= self._next_probe_s:
                self._next_probe_s = now_s + 1.5 * self._timers.rtmgr_timeout_s
                return
            await asyncio.sleep(POLL_PERIOD_S)

    def record_result(self, is_route_failure: bool, duration_s: float) -> bool:
        """Return whether rtmgr refused the route, which is a failure well before the timeout."""
        now_s = time.monotonic()
        if is_route_failure and duration_s > 0.75 * self._timers.rtmgr_timeout_s:
            self._open_until_s, self._next_probe_s = 0.0, now_s + self._timers.rtmgr_block_s
            return False
        self._open_until_s, self._next_probe_s = now_s + self._timers.rtmgr_timeout_s, 0.0
        return is_route_failure
