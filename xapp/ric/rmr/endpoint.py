"""An RMR endpoint on asyncio: listens, connects on demand, and sends by address or route."""

import asyncio
import errno
import itertools
import socket
import time
from collections.abc import Callable
from functools import partial

from xapp.net.address import Address, is_listening, make_listen_error
from xapp.ric.rmr.connection import MAX_CONNECTIONS, EndpointState, RmrConnection
from xapp.ric.rmr.message import Handler, Message, Origin, get_no_route_reason
from xapp.ric.rmr.routes import RouteTable

CONNECT_TIMEOUT_S = 2.0
RECONNECT_DELAY_S = 0.1


class Endpoint:
    """Calls `handler(message, origin)` for each message, directly from the read callback.

    Sending never blocks. Dropped messages are counted in `faults`, by reason.
    """

    name: Address
    """How route tables and peers name this endpoint. Set by `listen`, like `routes`."""
    routes: RouteTable

    def __init__(
        self,
        handler: Handler,
        *,
        trace_bytes: int = 0,
        arrival_clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._handler = handler
        self._state = EndpointState(self._receive_message, arrival_clock, trace_bytes)
        self.faults = self._state.faults
        self._server: asyncio.Server | None = None
        self._outbound: dict[Address, RmrConnection] = {}
        self._connect_tasks: dict[Address, asyncio.Task[None]] = {}
        self._calls: dict[int, asyncio.Future[Message]] = {}
        self._call_ids = itertools.cycle(range(2, 256))  # the C library reserves 0 and 1

    async def listen(self, host: str, port: int, name: str | None = None) -> None:
        """Bind `host` and `port` (0 for a free one). `name` is our host name in routes."""
        try:
            self._server = await self._create_server(host, port)
        except OSError as error:
            raise make_listen_error("RMR", Address(host, port), error) from None
        self.name = Address(name or host, self._server.sockets[0].getsockname()[1])
        self.routes = RouteTable(self.name)
        self._state.source = str(self.name).encode()

    def send(self, message: Message) -> bool:
        """Send by the route table. False if it has no route, or no target accepted it."""
        targets = self.routes.resolve_targets(message.mtype, message.sub_id, message.meid)
        if not targets:
            self.faults[get_no_route_reason(message.mtype)] += 1
        sent = False
        for target in targets:
            sent |= self.send_to(target, message)
        return sent

    def send_to(self, target: Address, message: Message) -> bool:
        """Send to `target`, connecting if necessary. False if the message was dropped."""
        connection = self._outbound.get(target)
        if connection is None or (connection.closed and target not in self._connect_tasks):
            connection = self._open_connection(target)
        return connection.send(message)

    async def call(self, target: Address, message: Message, timeout_s: float) -> Message | None:
        """Send a call and wait for its first reply. Later replies go to the handler."""
        call_id = next(self._call_ids)
        reply: asyncio.Future[Message] = asyncio.Future()
        self._calls[call_id] = reply
        try:
            if not self.send_to(target, message._replace(call_id=call_id, is_call=True)):
                return None
            async with asyncio.timeout(timeout_s):
                return await reply
        except TimeoutError:
            return None
        finally:
            self._calls.pop(call_id, None)

    async def close(self) -> None:
        if self._server:
            self._server.close()
        connect_tasks = list(self._connect_tasks.values())
        for task in connect_tasks:
            task.cancel()
        for connection in [*self._state.connections, *self._outbound.values()]:
            connection.close()
        await asyncio.gather(*connect_tasks, asyncio.sleep(0), return_exceptions=True)

    async def _create_server(self, host: str, port: int) -> asyncio.Server:
        """Listen so that either back end can follow the other on `port` without a delay.

        librmr_si binds with SO_REUSEPORT and asyncio with SO_REUSEADDR. A bind succeeds beside
        connections in TIME_WAIT only if they have the same option.
        """
        create_server = partial(
            asyncio.get_running_loop().create_server, lambda: RmrConnection(self._state), host, port
        )
        try:
            server = await create_server()
        except OSError as error:
            if error.errno != errno.EADDRINUSE or is_listening(Address(host, port)):
                raise
            server = await create_server(reuse_port=True)
        for listener in server.sockets:  # accepted connections inherit the option
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        return server

    def _receive_message(self, message: Message, origin: Origin) -> None:
        if message.call_id and not message.is_call:
            pending_call = self._calls.pop(message.call_id, None)
            if pending_call and not pending_call.done():
                pending_call.set_result(message)
                return
        self._handler(message, origin)

    def _open_connection(self, target: Address) -> RmrConnection:
        connection = RmrConnection(self._state)
        if len(self._connect_tasks) >= MAX_CONNECTIONS:
            connection.close()
            return connection
        self._outbound = {
            peer: existing
            for peer, existing in self._outbound.items()
            if not existing.closed or peer in self._connect_tasks
        }
        self._outbound[target] = connection
        self._connect_tasks[target] = asyncio.create_task(
            self._connect_to_target(target, connection)
        )
        return connection

    async def _connect_to_target(self, target: Address, connection: RmrConnection) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await asyncio.get_running_loop().create_connection(lambda: connection, *target)
        except OSError, UnicodeError:  # UnicodeError: the host is not a valid DNS name
            connection.close()
            await asyncio.sleep(RECONNECT_DELAY_S)
        finally:
            del self._connect_tasks[target]
