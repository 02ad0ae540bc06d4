"""Stores tracks in SDL, so that a restarted instance or another shard can resume them."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Collection, Iterable

from xapp.app.dispatch import NodeQueue
from xapp.control.checkpoint import VERSION, read_checkpoint_version
from xapp.control.controller import Controller
from xapp.errors import MalformedError
from xapp.net.rest_client import ServiceError
from xapp.ric.log import logger
from xapp.ric.sdl import SdlClient

CHECKPOINT_PERIOD_S = 1.0


class CheckpointStore:
    """Does nothing if `sdl` is None."""

    def __init__(self, sdl: SdlClient | None, controller: Controller) -> None:
        self.events: Counter[str] = Counter()
        self._sdl = sdl
        self._controller = controller
        self._keys: dict[str, str] = {}
        self._saved_report_s: dict[str, float] = {}

    async def run(self, queues: Collection[NodeQueue]) -> None:
        """`queues` is a live view of the served nodes."""
        while True:
            await asyncio.sleep(CHECKPOINT_PERIOD_S)
            await self.save_nodes(list(queues))

    async def save_nodes(self, queues: Iterable[NodeQueue]) -> None:
        """Write the nodes that have reported since their last checkpoint, one at a time."""
        if self._sdl is None:
            return
        with contextlib.suppress(ServiceError):
            for queue in queues:
                node, report_s = queue.node, queue.last_report_s
                if report_s <= self._saved_report_s.get(node, 0.0):
                    continue
                if node not in self._keys:
                    await self._read_checkpoint(self._sdl, node)
                if data := self._controller.save_checkpoint(node):
                    await self._sdl.set_value(self._keys[node], data)
                    self._saved_report_s[node] = report_s
                    self.events["written"] += 1

    async def restore_node(self, node: str) -> None:
        if self._sdl is None or not self._sdl.is_available:
            return
        try:
            if data := await self._read_checkpoint(self._sdl, node):
                self._controller.restore_checkpoint(node, data, time.monotonic())
                self.events["restored"] += 1
        except MalformedError as error:
            self.events["refused"] += 1
            logger.warning("starting cold on %s: %s", node, error)
        except ServiceError as error:
            logger.warning("starting cold on %s: %s", node, error)

    async def release_node(self, node: str, is_disconnected: bool) -> None:
        """Stop checkpointing a node. If it `is_disconnected`, also delete its checkpoint."""
        key, was_saved = self._keys.pop(node, None), self._saved_report_s.pop(node, None)
        if key and was_saved and is_disconnected and self._sdl and self._sdl.is_available:
            with contextlib.suppress(ServiceError):
                await self._sdl.delete_value(key)

    async def _read_checkpoint(self, sdl: SdlClient, node: str) -> bytes | None:
        key = f"tracks/{node}"
        [stored] = await sdl.get_versioned_values([key], VERSION, _is_newer_version)
        if stored.key != key:
            logger.warning("SDL key %s is of a later version; using %s instead", key, stored.key)
        self._keys[node] = stored.key
        return stored.data


def _is_newer_version(data: bytes) -> bool:
    return (read_checkpoint_version(data) or 0) > VERSION
