"""One TCP connection of an RMR endpoint. It carries frames in both directions."""

import asyncio
import socket
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from xapp.ric.rmr.frame import FrameReader, encode_frame
from xapp.ric.rmr.message import Handler, Message, deliver_message

MAX_CONNECTIONS = 128
MAX_UNSENT_BYTES = 1 << 20
MAX_STALL_S = 5.0

_READ_BYTES = 1 << 18
_WINDOW_BYTES = 1 << 15  # with this much unread, TCP flow control may have blocked the sender
_STALL_THRESHOLD_S = 0.02


@dataclass(slots=True)
class EndpointState:
    """The state that all connections of one endpoint share."""

    handler: Handler
    arrival_clock: Callable[[], float]
    trace_bytes: int
    source: bytes = b""
    faults: Counter[str] = field(default_factory=Counter)
    connections: set[RmrConnection] = field(default_factory=set)
    buffer: memoryview = field(default_factory=lambda: memoryview(bytearray(_READ_BYTES)))


class RmrConnection(asyncio.BufferedProtocol):
    """Calls the handler from the read callback. Writes never block."""

    def __init__(self, state: EndpointState) -> None:
        self.has_backlog = False
        self.arrived_s = 0.0
        self.closed = False
        self._state = state
        self._reader = FrameReader(state.faults)
        self._transport: asyncio.Transport | None = None
        self._pending_frames: list[bytes] = []  # sent before the connection is established
        self._pending_bytes = 0
        self._stalled_since_s: float | None = None
        self._has_unread_data = False
        self._backlog_until_s = 0.0

    def send(self, message: Message) -> bool:
        """Return False if the message was dropped because the peer is closed or stalled."""
        state = self._state
        if self.closed:
            state.faults["unreachable"] += 1
            return False
        if self._stalled_since_s is not None:
            state.faults["peer_stalled"] += 1
            if time.monotonic() - self._stalled_since_s > MAX_STALL_S:
                self.close()
            return False
        frame = encode_frame(message, state.source, state.trace_bytes)
        if self._transport is None:
            return self._buffer_frame(frame)
        self._transport.write(frame)
        self.closed = self._transport.is_closing()
        return True

    def reply(self, request: Message, mtype: int, payload: bytes) -> bool:
        return self.send(request._replace(mtype=mtype, payload=payload, is_call=False))

    def close(self) -> None:
        self.closed = True
        self._state.connections.discard(self)
        if self._pending_frames:
            self._state.faults["unreachable"] += len(self._pending_frames)
            self._pending_frames.clear()
        if self._transport is not None:
            self._transport.abort()

    def _buffer_frame(self, frame: bytes) -> bool:
        if self._pending_bytes > MAX_UNSENT_BYTES:
            self._state.faults["unreachable"] += 1
            return False
        self._pending_frames.append(frame)
        self._pending_bytes += len(frame)
        return True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self.closed:
            self.close()
            return
        connections = self._state.connections
        if len(connections) >= MAX_CONNECTIONS:
            # Rejecting the new connection would let idle ones lock out a restarted e2term.
            self._state.faults["too_many_connections"] += 1
            min(connections, key=lambda connection: connection.arrived_s).close()
        connections.add(self)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._transport.set_write_buffer_limits(MAX_UNSENT_BYTES)
        self._transport.write(b"".join(self._pending_frames))
        self._pending_frames.clear()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def pause_writing(self) -> None:
        self._stalled_since_s = time.monotonic()

    def resume_writing(self) -> None:
        self._stalled_since_s = None

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._state.buffer

    def buffer_updated(self, nbytes: int) -> None:
        state = self._state
        self._update_arrival_time(nbytes)
        messages = self._reader.feed(state.buffer[:nbytes].tobytes())
        for message in messages:
            self.has_backlog = self._has_unread_data or message is not messages[-1]
            deliver_message(state.handler, message, self, state.faults)
        if self._reader.is_desynchronized:
            self.close()

    def _update_arrival_time(self, nbytes: int) -> None:
        """Timestamp a read. Data queued behind it, on either host, gets the same timestamp."""
        now_s = time.monotonic()
        if not self._has_unread_data and now_s >= self._backlog_until_s:
            self.arrived_s = self._state.arrival_clock()
            if nbytes >= _WINDOW_BYTES and now_s - self.arrived_s > _STALL_THRESHOLD_S:
                self._backlog_until_s = now_s + _STALL_THRESHOLD_S
        self._has_unread_data = nbytes == _READ_BYTES
