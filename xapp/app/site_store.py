"""Stores site models in SDL, so that they survive a restart and move with their nodes."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Collection, Iterable

from xapp.control.sites import NodeSites
from xapp.errors import MalformedError
from xapp.net.rest_client import ServiceError
from xapp.prediction.site.storage import VERSION, is_newer_version
from xapp.ric.log import logger
from xapp.ric.sdl import SdlClient


class SiteStore:
    """Does nothing if `sdl` is None. A model is kept in SDL when its node disconnects."""

    def __init__(self, sdl: SdlClient | None, sites: NodeSites) -> None:
        self.events: Counter[str] = Counter()
        self._sdl = sdl
        self._sites = sites
        self._keys: dict[str, str] = {}
        self._saved_revisions: dict[str, int] = {}

    async def run(self, nodes: Collection[str], period_s: float) -> None:
        """`nodes` is a live view of the served nodes."""
        while True:
            await asyncio.sleep(period_s)
            await self.save_nodes(list(nodes))

    async def save_nodes(self, nodes: Iterable[str]) -> None:
        """Write the models that have been trained since they were last written, one at a time."""
        if self._sdl is None:
            return
        with contextlib.suppress(ServiceError):
            for node in nodes:
                if node not in self._keys and self._is_unsaved(node):
                    await self._read_model(self._sdl, node)  # never replace an unread model
                if self._is_unsaved(node):
                    revision = self._sites.get_revision(node)
                    await self._sdl.set_value(self._keys[node], self._sites.encode_model(node))
                    self._saved_revisions[node] = revision
                    self.events["written"] += 1

    async def restore_node(self, node: str) -> None:
        if self._sdl and self._sdl.is_available:
            with contextlib.suppress(ServiceError):  # `save_nodes` reads it later
                await self._read_model(self._sdl, node)

    async def release_node(self, node: str) -> None:
        """Write a node's model for its next owner."""
        if self._sdl and self._sdl.is_available:
            await self.save_nodes([node])
        self._keys.pop(node, None)
        self._saved_revisions.pop(node, None)

    def _is_unsaved(self, node: str) -> bool:
        return self._sites.get_revision(node) > self._saved_revisions.get(node, 0)

    async def _read_model(self, sdl: SdlClient, node: str) -> None:
        [stored] = await sdl.get_versioned_values([f"site/{node}"], VERSION, is_newer_version)
        self._keys[node] = stored.key
        try:
            if stored.data and self._sites.restore_model(node, stored.data):
                self.events["restored"] += 1
        except MalformedError as error:
            self.events["refused"] += 1
            logger.warning("starting a new site model for %s: %s", node, error)
