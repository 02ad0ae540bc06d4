"""Discovery, through e2mgr, of the connected nodes that offer a supported service model."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import batched
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter
from pydantic.alias_generators import to_camel

from xapp.e2.registry import select_function
from xapp.e2.service_model import RanFunction, UnsupportedNodeError
from xapp.net.rest_client import MAX_CONCURRENT_REQUESTS, RestClient, ServiceError
from xapp.ric.log import StatusLogger
from xapp.ric.rmr.message import MAX_MEID_BYTES
from xapp.ric.timers import Timers

MAX_LISTED_NODES = 16_384
MAX_LOGGED_NAMES = 50

_MEID = re.compile(rf"\w[\w.:-]{{0,{MAX_MEID_BYTES - 1}}}", re.ASCII)


class _ProtobufJson(BaseModel):
    """e2mgr omits zero values, and newer releases add fields and statuses."""

    model_config = ConfigDict(alias_generator=to_camel)


class _NodeState(_ProtobufJson):
    inventory_name: str = ""
    connection_status: str = ""


class _RanFunctionJson(_ProtobufJson):
    ran_function_id: int = 0
    ran_function_definition: Annotated[
        bytes, AfterValidator(lambda digits: bytes.fromhex(digits.decode()))
    ] = b""
    ran_function_revision: int = 0
    ran_function_oid: str = ""


class _Gnb(_ProtobufJson):
    ran_functions: list[_RanFunctionJson] = []


class _NodebInfo(_ProtobufJson):
    gnb: _Gnb = _Gnb()


_NODE_STATES = TypeAdapter(list[_NodeState])
_NODEB_INFO = TypeAdapter(_NodebInfo)


@dataclass(slots=True)
class _DiscoveredNode:
    function: RanFunction | None = None
    next_check_s: float = 0.0
    has_no_record: bool = False
    status: StatusLogger = field(default_factory=StatusLogger)


def format_names(names: Collection[str]) -> str:
    """A sorted list for a log line, truncated after `MAX_LOGGED_NAMES`."""
    omitted = f" and {len(names) - MAX_LOGGED_NAMES} more" if len(names) > MAX_LOGGED_NAMES else ""
    return ", ".join(sorted(names)[:MAX_LOGGED_NAMES]) + omitted or "none"


class NodeDiscovery:
    """Polls e2mgr. While it is unavailable, the last result stays valid."""

    def __init__(
        self, e2mgr: RestClient, node_filter: Collection[str], max_nodes: int, timers: Timers
    ) -> None:
        self.functions: dict[str, RanFunction] = {}
        """The nodes to serve, each with the RAN function to subscribe to."""
        self.connected_nodes: frozenset[str] | None = None
        """All connected nodes, or None before the first response."""
        self.status = StatusLogger()
        self.outage = StatusLogger()
        self._e2mgr = e2mgr
        self._node_filter = frozenset(node_filter)
        self._max_nodes = max_nodes
        self._timers = timers
        self._nodes: dict[str, _DiscoveredNode] = {}

    async def run(self, on_change: Callable[[], None]) -> None:
        timers = self._timers
        while True:
            previous = self.functions
            try:
                await self._poll_nodes()
            except ServiceError as error:
                self.outage.log_change(f"waiting for the list of nodes: {error}")
            else:
                self.outage.clear("e2mgr is available")
            if self.functions != previous:
                on_change()
            await asyncio.sleep(timers.node_poll_s if self.functions else timers.node_search_poll_s)

    def invalidate_node(self, name: str) -> None:
        """Read a node's RAN functions again. It may have reconnected between two polls."""
        if name in self._nodes:
            self._nodes[name].next_check_s = 0.0

    async def _poll_nodes(self) -> None:
        states = await self._e2mgr.fetch_model("GET", "/v1/nodeb/states", _NODE_STATES)
        connected = sorted(
            state.inventory_name
            for state in states
            if state.connection_status == "CONNECTED" and _MEID.fullmatch(state.inventory_name)
        )[:MAX_LISTED_NODES]
        self.connected_nodes = frozenset(connected)
        self._nodes = {
            name: self._nodes.get(name) or _DiscoveredNode()
            for name in connected
            if not self._node_filter or name in self._node_filter
        }
        now_s = time.monotonic()
        due = [name for name, node in self._nodes.items() if node.next_check_s <= now_s]
        for batch in batched(due, MAX_CONCURRENT_REQUESTS, strict=False):
            if not any(await asyncio.gather(*map(self._read_functions, batch))):
                break
        supported = [(name, node.function) for name, node in self._nodes.items() if node.function]
        self.functions = dict(supported[: self._max_nodes])
        self._log_status(connected, len(supported))

    async def _read_functions(self, name: str) -> bool:
        """Select a node's RAN function. Returns whether e2mgr responded."""
        node = self._nodes[name]
        try:
            info = await self._e2mgr.fetch_model("GET", f"/v1/nodeb/{name}", _NODEB_INFO)
        except ServiceError as error:
            node.has_no_record = error.status == 404
            if not node.has_no_record:
                node.status.log_change(f"waiting for the RAN functions of {name}: {error}")
            node.next_check_s = time.monotonic() + 2 * self._timers.node_poll_s
            return node.has_no_record
        node.has_no_record = False
        try:
            node.function = select_function(
                RanFunction(
                    function.ran_function_id,
                    function.ran_function_definition,
                    function.ran_function_revision,
                    function.ran_function_oid,
                )
                for function in info.gnb.ran_functions
            )
        except UnsupportedNodeError as error:
            node.function = None
            node.next_check_s = time.monotonic() + self._timers.node_recheck_s
            node.status.log_change(f"skipping {name}: {error}")
        else:
            node.next_check_s = math.inf
            node.status.clear()
        return True

    def _log_status(self, connected: list[str], supported_count: int) -> None:
        unreadable = [
            name for name, node in self._nodes.items() if node.has_no_record and not node.function
        ]
        if missing := self._node_filter.difference(connected):
            self.status.log_change(
                f"waiting for {format_names(missing)}, named in the setting `nodes`; "
                f"connected: {format_names(connected)}"
            )
        elif unreadable:
            self.status.log_change(
                f"waiting for {format_names(unreadable)} to reconnect: e2mgr lists them as "
                "connected but answers 404 for their RAN functions, as it does after the RIC's "
                "Redis has restarted empty"
            )
        elif not supported_count:
            self.status.log_change(
                "waiting for an E2 node that offers E2SM-BEAM or E2SM-RC", logging.INFO
            )
        elif supported_count > self._max_nodes:
            self.status.log_change(
                f"serving only {self._max_nodes} of {supported_count} nodes; raise `max_nodes`"
            )
        else:
            self.status.clear()
