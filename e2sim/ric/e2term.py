"""e2term: terminates the nodes' E2 connections, and forwards PDUs between them and RMR."""

import asyncio
import contextlib
import select
import socket
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from e2sim.e2ap import procedures
from e2sim.e2ap.messages import (
    DeleteFailure,
    DeleteRequest,
    DeleteResponse,
    E2apMessage,
    ErrorIndication,
    ResetRequest,
    ResetResponse,
    SetupRequest,
    SetupResponse,
    SubscriptionFailure,
    SubscriptionRequest,
    SubscriptionResponse,
    Unsupported,
)
from e2sim.e2ap.names import format_ran_name
from e2sim.e2ap.procedures import Procedure
from e2sim.e2ap.transport import E2Connection, E2Url, adopt_socket
from e2sim.ric.component import RicComponent
from e2sim.ric.e2mgr import MAX_NODES, E2Manager
from e2sim.ric.options import RicOptions
from xapp.e2 import e2ap
from xapp.e2.e2ap import MAX_PDU_BYTES, Request
from xapp.errors import MalformedError
from xapp.net.address import Address, make_listen_error
from xapp.ric import rmr
from xapp.ric.rmr import RmrType

MAX_E2_CONNECTIONS = MAX_NODES + 64
SETUP_TIMEOUT_S = 30.0
DISCONNECTION_STEP_S = 0.05
"""With --strict, how long e2mgr takes to record each node's disconnection after a restart."""
ACCEPT_LATENCY_S = 0.005
"""With --strict, connections that arrive within this interval produce a single event."""
TRACE_BYTES = 200
"""The trace area that e2term puts in front of every RMR payload."""


@dataclass(slots=True)
class _NodeAssociation:
    connection: E2Connection | None = None
    name: str = ""
    """Empty until its E2 Setup is accepted."""


def create_listener(url: E2Url) -> socket.socket:
    """Return the listening socket for E2 connections."""
    sock = url.open_socket(socket.AF_INET6 if ":" in url.address.host else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(url.address)
        sock.listen(MAX_NODES)
    except OSError as error:
        sock.close()
        raise make_listen_error("E2", url.address, error) from None
    return sock


@contextlib.contextmanager
def _monitor_epoll_events(listener: socket.socket) -> Iterator[asyncio.Event]:
    """Yield an event that edge-triggered epoll sets. e2term accepts one connection per event."""
    event, loop = asyncio.Event(), asyncio.get_running_loop()
    with select.epoll() as poller:
        poller.register(listener, select.EPOLLIN | select.EPOLLET)
        loop.add_reader(poller, lambda: event.set() if poller.poll(0) else None)
        try:
            yield event
        finally:
            loop.remove_reader(poller)


class E2Termination(RicComponent):
    def __init__(self, options: RicOptions, e2mgr: E2Manager, endpoint: rmr.Endpoint) -> None:
        super().__init__(options)
        self.forwarded: Counter[str] = Counter()
        self.url = E2Url("sctp" if options.sctp else "tcp", Address(options.bind, options.e2_port))
        self._e2mgr = e2mgr
        self._endpoint = endpoint
        self._faults = endpoint.faults
        self._connections: dict[str, E2Connection] = {}
        self._pending_responses: dict[tuple[str, Request, type], asyncio.Future[E2apMessage]] = {}
        self._start_listening()

    async def stop(self) -> None:
        await super().stop()
        self._listener.close()

    def restart(self) -> None:
        """Report the disconnections to e2mgr, which starts their clean-up windows."""
        super().restart()
        step_s = self._scale_timer(DISCONNECTION_STEP_S) if self._options.strict else 0.0
        for index, name in enumerate(self._e2mgr.list_connected_nodes()):
            self._e2mgr.on_disconnect(name, index * step_s)
        self._start_listening()

    def _start_listening(self) -> None:
        self._listener = create_listener(self.url)
        port = self._listener.getsockname()[1]
        self.url = self.url._replace(address=Address(self._options.bind, port))
        self._start_task(self._accept_connections())

    async def _accept_connections(self) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as stack:
            edge = (
                stack.enter_context(_monitor_epoll_events(self._listener))
                if self._options.strict
                else None
            )
            while True:
                if edge:
                    await edge.wait()
                    await asyncio.sleep(ACCEPT_LATENCY_S)
                    edge.clear()
                try:
                    sock, _ = await loop.sock_accept(self._listener)
                except OSError:  # out of descriptors, or the peer has already closed
                    self._faults["accept_failed"] += 1
                    await asyncio.sleep(0.1)
                    continue
                if len(self._tasks) > MAX_E2_CONNECTIONS:
                    self._faults["too_many_connections"] += 1
                    sock.close()
                else:
                    self._start_task(self._serve_association(sock))

    def on_control(self, message: rmr.Message) -> None:
        """Forward an xApp's control, undecoded, to the node that its meid names."""
        connection = self._connections.get(message.meid)
        if connection is None:
            self._faults["unknown_node"] += 1
        elif not 0 < len(message.payload) <= MAX_PDU_BYTES:
            self._faults["too_large" if message.payload else "malformed"] += 1
        elif connection.send(message.payload):
            self.forwarded["controls"] += 1

    async def send_request(
        self,
        name: str,
        message: SubscriptionRequest | DeleteRequest,
        timeout_s: float,
        attempts: int,
    ) -> E2apMessage | None:
        """Return the node's response, or None after `attempts` waits of `timeout_s`."""
        key = (name, message.request, type(message))
        response = self._pending_responses[key] = asyncio.get_running_loop().create_future()
        pdu = procedures.encode_message(message)
        connection = self._connections.get(name)
        try:
            for _ in range(attempts):
                if connection and not response.done():
                    connection.send(pdu)
                    await asyncio.wait([response], timeout=timeout_s)
        finally:
            self._pending_responses.pop(key, None)
        return response.result() if response.done() else None

    async def _serve_association(self, sock: socket.socket) -> None:
        association = _NodeAssociation()
        try:
            connection = association.connection = await adopt_socket(
                sock, lambda pdu: self._on_pdu(association, pdu), self._faults
            )
        except OSError:
            sock.close()
            return
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SETUP_TIMEOUT_S):
                    await connection.closed.wait()
            if association.name:
                await connection.closed.wait()
        finally:
            connection.close()
            self._release_node(association)

    def _release_node(self, association: _NodeAssociation) -> None:
        if association.name:
            del self._connections[association.name]
            if self.is_running:
                self._e2mgr.on_disconnect(association.name)
            association.name = ""

    def _on_pdu(self, association: _NodeAssociation, pdu: bytes) -> None:
        procedure = procedures.get_procedure(pdu)
        try:
            if procedure == Procedure.INDICATION and association.name:
                request = e2ap.decode_indication(pdu).request
                self._forward_pdu("indications", RmrType.RIC_INDICATION, association, request, pdu)
            elif procedure == Procedure.CONTROL and association.name:
                outcome = e2ap.decode_control_outcome(pdu)
                mtype = RmrType.RIC_CONTROL_FAILURE if outcome.cause else RmrType.RIC_CONTROL_ACK
                self._forward_pdu("outcomes", mtype, association, outcome.request, pdu)
            elif (
                response := self._on_message(association, procedures.decode_message(pdu))
            ) and association.connection:
                association.connection.send(procedures.encode_message(response))
        except MalformedError:
            self._faults["malformed"] += 1

    def _forward_pdu(
        self, kind: str, mtype: int, association: _NodeAssociation, request: Request, pdu: bytes
    ) -> None:
        if self._endpoint.send(rmr.Message(mtype, pdu, request.instance_id, association.name)):
            self.forwarded[kind] += 1

    def _on_message(
        self, association: _NodeAssociation, message: E2apMessage | Unsupported
    ) -> E2apMessage | None:
        match message:
            case SetupRequest():
                return self._on_setup(association, message)
            case _ if not association.name:
                self._faults["before_setup"] += 1
            case SubscriptionResponse(request) | SubscriptionFailure(request):
                self._complete_request((association.name, request, SubscriptionRequest), message)
            case DeleteFailure():  # e2term gives it an RMR type that submgr cannot decode
                self._faults["delete_failure"] += 1
            case DeleteResponse(request):
                self._complete_request((association.name, request, DeleteRequest), message)
            case ResetRequest(transaction):
                self._e2mgr.on_reset(association.name)
                return ResetResponse(transaction)
            case ErrorIndication():
                self.forwarded["error_indications"] += 1
            case _:
                self._faults["unexpected"] += 1
        return None

    def _on_setup(self, association: _NodeAssociation, setup: SetupRequest) -> E2apMessage | None:
        name = format_ran_name(setup.node)
        self._release_node(association)  # a second Setup on one connection replaces the first
        response = self._e2mgr.on_setup(name, setup)
        if isinstance(response, SetupResponse) and association.connection:
            association.name, self._connections[name] = name, association.connection
        return response

    def _complete_request(self, key: tuple[str, Request, type], message: E2apMessage) -> None:
        if pending := self._pending_responses.pop(key, None):
            pending.set_result(message)
        else:
            self._faults["unexpected"] += 1
