"""Logging and signal handling for the commands that run until they are stopped."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Coroutine


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("e2sim").setLevel(logging.INFO)
    # aiohttp answers a malformed request with 400, and would also log a traceback for it.
    logging.getLogger("aiohttp.server").addFilter(_is_server_error)


def _is_server_error(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    return not type(error).__module__.startswith("aiohttp.http_exceptions")


def run_until_stopped(work: Coroutine[None, None, None]) -> None:
    """Run `work`. Ctrl-C or SIGTERM cancels it, which is a normal exit."""

    async def run_task() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(run_task())
