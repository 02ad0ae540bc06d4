"""Polling for a condition, from synchronous and from asynchronous tests."""

import asyncio
import inspect
import time

TIMEOUT_S = 120.0
_POLL_PERIOD_S = 0.01


def _poll_until(timeout_s, explain):
    """Yield once for each attempt, and fail the test after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        yield
        assert time.monotonic() < deadline_s, f"condition false after {timeout_s} s\n{explain()}"


def wait_until(condition, timeout_s=TIMEOUT_S, explain=str):
    """Return the first true result of `condition`. `explain` adds to the failure message."""
    for _ in _poll_until(timeout_s, explain):
        if result := condition():
            return result
        time.sleep(_POLL_PERIOD_S)
    return None


async def wait_until_async(condition, timeout_s=TIMEOUT_S, explain=str):
    """`wait_until` on the event loop. `condition` may return an awaitable."""
    for _ in _poll_until(timeout_s, explain):
        result = condition()
        if result := (await result if inspect.isawaitable(result) else result):
            return result
        await asyncio.sleep(_POLL_PERIOD_S)
    return None
