"""The xApp's RMR interface, and its default back end on asyncio."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from xapp.errors import InputError, MalformedError
from xapp.files.text import read_text
from xapp.net.address import Address
from xapp.ric.log import StatusLogger
from xapp.ric.rmr.endpoint import Endpoint
from xapp.ric.rmr.frame import MAX_FRAME_BYTES
from xapp.ric.rmr.message import NO_SUBSCRIPTION, Handler, Message, Origin, RmrType
from xapp.ric.rmr.routes import RouteTable

TABLE_REQUEST_PERIOD_S = 5.0


class RmrOptions(NamedTuple):
    bind: str
    name: str
    """Our host name in route tables."""
    port: int
    route_port: int
    seed: Path | None = None
    route_manager: Address | None = None
    static: bool = False


class Router(Protocol):
    """Delivers messages to a handler on the event loop, and sends by the RIC's routes."""

    port: int
    route_port: int
    """The ports that `start` bound."""
    last_push_s: float | None
    """When rtmgr last pushed a table or an update, if the back end reports it."""

    @property
    def has_table(self) -> bool:
        """Whether a route table is loaded."""

    def has_table_since(self, time_s: float) -> bool:
        """Whether rtmgr has pushed since `time_s`. Equals `has_table` where that is unknown."""

    @property
    def faults(self) -> Counter[str]:
        """Messages and connections that were dropped, by reason."""

    async def start(self, handler: Handler) -> None: ...

    def send(self, message: Message) -> bool:
        """Never blocks. False if the message is known to be dropped."""

    async def close(self) -> None: ...


def load_seed(routes: RouteTable, path: Path) -> None:
    try:
        routes.load_seed(read_text(path, MAX_FRAME_BYTES))
    except MalformedError as error:
        raise InputError(f"{path}: {error}") from None


class AsyncioRouter:
    """Two endpoints, as in the C library: one for messages and one for route tables."""

    def __init__(
        self, options: RmrOptions, arrival_clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.port, self.route_port = options.port, options.route_port
        self._options = options
        self._arrival_clock = arrival_clock
        self._control = Endpoint(self._on_table)
        self._endpoints = [self._control]
        self._request_task: asyncio.Task[None] | None = None
        self._table_status = StatusLogger()
        self.last_push_s: float | None = None

    @property
    def has_table(self) -> bool:
        return self._data.routes.is_loaded

    def has_table_since(self, time_s: float) -> bool:
        return self.has_table and (self.last_push_s is None or self.last_push_s >= time_s)

    @property
    def faults(self) -> Counter[str]:
        return sum((endpoint.faults for endpoint in self._endpoints), Counter())

    async def start(self, handler: Handler) -> None:
        options = self._options
        self._data = Endpoint(handler, arrival_clock=self._arrival_clock)
        self._endpoints.append(self._data)
        await self._data.listen(options.bind, options.port, options.name)
        self.port = self._data.name.port
        if options.seed:
            load_seed(self._data.routes, options.seed)
        if not options.static:
            await self._control.listen(options.bind, options.route_port, options.name)
            self.route_port = self._control.name.port
        if options.route_manager:
            self._request_task = asyncio.create_task(self._request_table(options.route_manager))

    def send(self, message: Message) -> bool:
        return self._data.send(message)

    async def close(self) -> None:
        if self._request_task:
            self._request_task.cancel()
        for endpoint in self._endpoints:
            await endpoint.close()

    async def _request_table(self, route_manager: Address) -> None:
        while not self._data.routes.is_pushed:
            request = f"{self._data.name} ts={int(time.time())}\n\0".encode()
            self._control.send_to(route_manager, Message(RmrType.RMRRM_REQ_TABLE, request, 0))
            await asyncio.sleep(TABLE_REQUEST_PERIOD_S)

    def _on_table(self, message: Message, origin: Origin) -> None:
        if message.mtype != RmrType.RMRRM_TABLE_DATA:
            self._control.faults["unexpected_type"] += 1
            return
        self.last_push_s = time.monotonic()
        for state in self._data.routes.feed(message.payload.decode("latin-1")):
            origin.reply(
                message._replace(sub_id=NO_SUBSCRIPTION), RmrType.RMRRM_TABLE_STATE, state.encode()
            )
            if state.fault:
                self._control.faults["bad_table"] += 1
                self._table_status.log_change(f"rejected a route table: {state.fault}")
            elif state.skipped:
                self._table_status.log_change(f"skipped a record of a route table: {state.skipped}")
