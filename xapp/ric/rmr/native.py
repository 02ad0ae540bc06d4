"""The RMR back end on librmr_si.so, through ricxappframe. Importing it loads that library."""

import asyncio
import ctypes
import errno
import os
import queue
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from ricxappframe.rmr import rmr
from ricxappframe.rmr.rmrclib.rmrclib import rmr_c_lib

from xapp.errors import InputError
from xapp.net.address import Address, is_listening, make_listen_error
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr.message import (
    MAX_MEID_BYTES,
    Handler,
    Message,
    deliver_message,
    get_no_route_reason,
)
from xapp.ric.rmr.router import RmrOptions, load_seed
from xapp.ric.rmr.routes import RouteTable

MAX_QUEUED_SENDS = 1024
MAX_SEND_WAIT_S = 0.5

_RING_MESSAGES = 4096  # the capacity of the library's receive ring
_XID_BYTES = 32

type _Buffer = Any
"""A pointer to the library's `rmr_mbuf_t`. Its last owner must free it."""
type _Sender = Callable[[int, _Buffer], _Buffer]


class _NativeOrigin:
    """The origin of one message. A reply reuses its buffer."""

    def __init__(self, router: NativeRouter, buffer: _Buffer, arrived_s: float) -> None:
        self.has_backlog = True
        self.arrived_s = arrived_s
        self.buffer: _Buffer | None = buffer
        self._router = router

    def reply(self, request: Message, mtype: int, payload: bytes) -> bool:
        buffer, self.buffer = self.buffer, None
        if buffer is None:
            return False
        buffer = rmr.rmr_realloc_payload(buffer, len(payload))
        _fill_buffer(buffer, request._replace(mtype=mtype, payload=payload))
        return self._router.enqueue_send(rmr.rmr_rts_msg, buffer)


class NativeRouter:
    """Receives on the event loop. Sends from a thread, because a send may block on connect.

    The library takes its options from the environment and never frees its ports, so a process
    can start only one NativeRouter.
    """

    def __init__(
        self, options: RmrOptions, arrival_clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.port, self.route_port = options.port, options.route_port
        self.last_push_s: float | None = None
        self._options = options
        self._arrival_clock = arrival_clock
        self._context: int | None = None
        self._send_queue: queue.Queue[tuple[_Sender, _Buffer, float]] = queue.Queue(
            MAX_QUEUED_SENDS
        )
        self._loop_faults: Counter[str] = Counter()
        self._thread_faults = Counter(no_route=0, no_a1_route=0, peer_stalled=0, unreachable=0)

    @property
    def has_table(self) -> bool:
        return bool(rmr.rmr_ready(self._context))

    def has_table_since(self, time_s: float) -> bool:
        return self.has_table

    @property
    def faults(self) -> Counter[str]:
        return self._loop_faults + self._thread_faults

    async def start(self, handler: Handler) -> None:
        options = self._options
        self._handler = handler
        # The library reports a busy port or a bad seed only in its own log, or not at all.
        self.port = _find_bindable_port(options.bind, options.port)
        if not options.static:
            self.route_port = _find_bindable_port(options.bind, options.route_port)
        if options.seed:
            load_seed(RouteTable(Address(options.name, self.port)), options.seed)
        self._export_options()
        try:
            self._context = rmr.rmr_init(str(self.port).encode(), rmr.RMR_MAX_RCV_BYTES, 0)
        except rmr.InitFailed:
            raise InputError(f"librmr_si could not start on port {self.port}") from None
        self._receive_descriptor = rmr_c_lib.rmr_get_rcvfd(ctypes.c_void_p(self._context))
        asyncio.get_running_loop().add_reader(self._receive_descriptor, self._receive_messages)
        threading.Thread(target=self._run_sender, name="rmr", daemon=True).start()

    def send(self, message: Message) -> bool:
        buffer = rmr.rmr_alloc_msg(self._context, len(message.payload))
        _fill_buffer(buffer, message)
        return self.enqueue_send(rmr.rmr_send_msg, buffer)

    def enqueue_send(self, sender: _Sender, buffer: _Buffer) -> bool:
        """Queue a buffer for the sender thread."""
        try:
            self._send_queue.put_nowait((sender, buffer, time.monotonic()))
        except queue.Full:
            self._loop_faults["peer_stalled"] += 1
            rmr.rmr_free_msg(buffer)
            return False
        return True

    async def close(self) -> None:
        if self._context is not None:
            asyncio.get_running_loop().remove_reader(self._receive_descriptor)
            rmr.rmr_close(self._context)

    def _export_options(self) -> None:
        options = self._options
        route_service = -1 if options.static else options.route_manager or self.route_port
        os.environ.update(
            RMR_BIND_IF=str(Address(options.bind, 0)).removesuffix(":0"),
            RMR_SRC_ID=str(Address(options.name, self.port)),
            RMR_CTL_PORT=str(self.route_port),
            RMR_RTG_SVC=str(route_service),
        )
        if options.seed:
            os.environ["RMR_SEED_RT"] = str(options.seed)
        os.environ.setdefault("RMR_LOG_VLEVEL", "2")
        os.environ.setdefault("ALARM_MGR_SERVICE_NAME", LOOPBACK)  # the default is a cluster host

    def _receive_messages(self) -> None:
        arrived_s = self._arrival_clock()
        origins = []
        for _ in range(_RING_MESSAGES):
            buffer = rmr.rmr_torcv_msg(self._context, None, 0)
            if not buffer:
                break
            if buffer.contents.state == rmr.RMR_OK:
                origins.append(_NativeOrigin(self, buffer, arrived_s))
            else:
                self._loop_faults["malformed"] += 1
                rmr.rmr_free_msg(buffer)
        for origin in origins:
            origin.has_backlog = origin is not origins[-1]
            deliver_message(self._handler, _read_message(origin.buffer), origin, self._loop_faults)
            if origin.buffer is not None:
                rmr.rmr_free_msg(origin.buffer)

    def _run_sender(self) -> None:
        while self._context is not None:
            sender, buffer, queued_s = self._send_queue.get()
            if time.monotonic() - queued_s > MAX_SEND_WAIT_S:
                self._thread_faults["peer_stalled"] += 1
            elif (buffer := sender(self._context, buffer)) and buffer.contents.state != rmr.RMR_OK:
                self._thread_faults[_get_send_failure_reason(buffer)] += 1
            if buffer:
                rmr.rmr_free_msg(buffer)


def _get_send_failure_reason(buffer: _Buffer) -> str:
    if buffer.contents.state == rmr.RMR_ERR_NOENDPT:
        return get_no_route_reason(buffer.contents.mtype)
    return "peer_stalled" if buffer.contents.state == rmr.RMR_ERR_RETRY else "unreachable"


def _read_message(buffer: _Buffer) -> Message:
    # ricxappframe's get_payload copies byte by byte in Python, and its get_xaction overruns.
    fields = buffer.contents
    return Message(
        fields.mtype,
        ctypes.string_at(fields.payload, max(fields.len, 0)),
        fields.sub_id,
        rmr.rmr_get_meid(buffer).decode("latin-1"),
        ctypes.string_at(fields.xaction, _XID_BYTES).rstrip(b"\0"),
    )


def _fill_buffer(buffer: _Buffer, message: Message) -> None:
    # Field by field, because rmr_alloc_msg would turn subscription id 0 into -1.
    rmr.set_payload_and_length(message.payload, buffer)
    rmr.rmr_set_meid(buffer, message.meid.encode("latin-1")[:MAX_MEID_BYTES])
    rmr.set_transaction_id(buffer, message.xid.ljust(_XID_BYTES, b"\0"))
    buffer.contents.mtype = message.mtype
    buffer.contents.sub_id = message.sub_id


def _find_bindable_port(host: str, port: int) -> int:
    """Return `port`, or a free port for 0, if the library can bind it exclusively.

    The library binds with SO_REUSEPORT, which would also succeed beside a running instance.
    """
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, port != 0)
            probe.bind((host, port))
            bound_port = int(probe.getsockname()[1])
        if is_listening(Address(host, bound_port)):
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
    except OSError as error:
        raise make_listen_error("RMR", Address(host, port), error) from None
    return bound_port
