"""Estimates when a message arrived, including the time that it spent in a socket buffer."""

import asyncio
import time

POLL_PERIOD_S = 0.008
_TOLERANCE_S = POLL_PERIOD_S + 0.002
_STALL_THRESHOLD_S = 0.05
_READER_THREAD_LAG_S = 0.02


class ArrivalClock:
    """`_polled_s` is a lower bound on the arrival time of unread messages.

    It bounds the age of the backlog that accumulates while the process is stalled. With
    `has_reader_thread`, the bound advances only after that thread has had time to read it.
    """

    def __init__(self, has_reader_thread: bool = False) -> None:
        self._has_reader_thread = has_reader_thread
        self._polled_s = time.monotonic()

    async def run(self) -> None:
        while True:
            start_s = time.monotonic()
            if self._has_reader_thread and start_s - self._polled_s > _STALL_THRESHOLD_S:
                await asyncio.sleep(_READER_THREAD_LAG_S)
            # One iteration of the event loop polls the sockets, and the next runs their callbacks.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            self._polled_s = start_s
            await asyncio.sleep(POLL_PERIOD_S)

    def estimate_arrival_s(self) -> float:
        """The arrival time of a message read now. It is at most `_TOLERANCE_S` too late."""
        return min(time.monotonic(), self._polled_s + _TOLERANCE_S)
