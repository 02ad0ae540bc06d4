"""The base class of the local RIC's services, each of which can be restarted alone."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from e2sim.ric.options import RicOptions


class RicComponent:
    def __init__(self, options: RicOptions) -> None:
        self.is_running = True
        self._options = options
        self._tasks: set[asyncio.Task[Any]] = set()

    def build_routes(self) -> list[web.RouteDef]:
        return []

    async def stop(self) -> None:
        """Cancel the service's tasks. Subclasses also discard what its real process would lose."""
        self.is_running = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def restart(self) -> None:
        """Resume after `stop`."""
        self.is_running = True

    def clear_database(self) -> None:
        """Discard what the real service stores in Redis."""

    def _start_task[Result](self, coroutine: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)
        return task

    def _scale_timer(self, duration_s: float) -> float:
        return duration_s * self._options.timer_scale
