"""Event-loop helpers for blocking functions and for events."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def run_in_thread[Result](work: Callable[[], Result]) -> Result:
    """Like `asyncio.to_thread`, but in a daemon thread, which cannot block the process's exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run_work() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_work, daemon=True).start()
    return await asyncio.wrap_future(future)


async def wait_for_event(timeout_s: float | None, event: asyncio.Event) -> None:
    """Wait until `event` is set or `timeout_s` has elapsed, then clear `event`."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()
    event.clear()
