"""The connection that carries E2AP between a node and a RIC.

Over `sctp://` each PDU is one SCTP message with payload protocol id 70, as a real RIC expects.
Over `tcp://`, which only the local RIC supports, each follows its length in 4 big-endian bytes.
"""

import asyncio
import errno
import socket
import struct
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self, cast

from xapp.e2.e2ap import MAX_PDU_BYTES
from xapp.errors import InputError, MalformedError
from xapp.net.address import Address

MAX_FRAME_BYTES = 1 << 16
MAX_UNSENT_BYTES = 1 << 18
MAX_STALL_S = 5.0
CONNECT_TIMEOUT_S = 3.0

_LENGTH = struct.Struct(">I")
_IPPROTO_SCTP = 132
_SCTP_NODELAY = 3
_SCTP_DEFAULT_SEND_PARAM = 10
_E2AP_PPID = 70
_SEND_PARAM = struct.pack(">8xI20x", _E2AP_PPID)  # a `struct sctp_sndrcvinfo`
_NO_SCTP_ERRORS = (
    errno.EPROTONOSUPPORT,
    errno.ESOCKTNOSUPPORT,
    errno.EPROTOTYPE,
    errno.ENOPROTOOPT,
)
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}


class E2Url(NamedTuple):
    scheme: str
    address: Address

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, _, address = text.strip().lower().partition("://")
        try:
            if scheme in ("tcp", "sctp"):
                return cls(scheme, Address.parse(address.removesuffix("/")))
        except MalformedError:
            pass
        raise InputError(f"expected tcp://HOST:PORT or sctp://HOST:PORT for E2, got {text[:80]!r}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"

    def open_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """A socket of this scheme in non-blocking mode, which detects a dead peer."""
        sock = _open_sctp_socket(family) if self.scheme == "sctp" else _open_tcp_socket(family)
        sock.setblocking(False)
        return sock


def _open_tcp_socket(family: int) -> socket.socket:
    sock = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


def _open_sctp_socket(family: int) -> socket.socket:
    try:
        sock = socket.socket(family, socket.SOCK_STREAM, _IPPROTO_SCTP)
    except OSError as error:
        if error.errno not in _NO_SCTP_ERRORS:
            raise
        raise InputError(
            "this kernel has no SCTP, which sctp:// needs: load it on the host with "
            "`sudo modprobe sctp`, or use tcp:// and the local RIC"
        ) from None
    sock.setsockopt(_IPPROTO_SCTP, _SCTP_NODELAY, 1)
    sock.setsockopt(_IPPROTO_SCTP, _SCTP_DEFAULT_SEND_PARAM, _SEND_PARAM)
    return sock


class E2Connection:
    """Calls `on_pdu` from the socket's callback, never blocks on a write, and counts drops."""

    def __init__(self, on_pdu: Callable[[bytes], None], faults: Counter[str]) -> None:
        self.closed = asyncio.Event()
        self._on_pdu = on_pdu
        self._faults = faults
        self._stalled_since_s: float | None = None

    def send(self, pdu: bytes) -> bool:
        """False if the PDU was dropped. A stall of `MAX_STALL_S` closes the connection."""
        if self.closed.is_set():
            self._faults["disconnected"] += 1
            return False
        if self._write_pdu(pdu):
            self._stalled_since_s = None
            return True
        self._faults["peer_stalled"] += 1
        self._stalled_since_s = self._stalled_since_s or time.monotonic()
        if time.monotonic() - self._stalled_since_s > MAX_STALL_S:
            self.close()
        return False

    def close(self) -> None:
        raise NotImplementedError

    def _write_pdu(self, pdu: bytes) -> bool:
        raise NotImplementedError

    def _deliver_pdu(self, pdu: bytes) -> None:
        if len(pdu) > MAX_PDU_BYTES:
            self._faults["too_large"] += 1
        else:
            self._on_pdu(pdu)


class StreamConnection(E2Connection, asyncio.Protocol):
    """PDUs on a byte stream, each after its length."""

    _transport: asyncio.Transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.pause_reading()
        self._buffer = bytearray()

    def start_reading(self) -> None:
        self._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size and not self.closed.is_set():
            (length,) = _LENGTH.unpack_from(buffer)
            end = _LENGTH.size + length
            if length > MAX_FRAME_BYTES:  # not our framing, so no later boundary can be trusted
                self._faults["malformed"] += 1
                self.close()
            elif len(buffer) < end:
                return
            else:
                pdu = bytes(buffer[_LENGTH.size : end])
                del buffer[:end]
                self._deliver_pdu(pdu)

    def close(self) -> None:
        self.closed.set()
        self._transport.abort()

    def _write_pdu(self, pdu: bytes) -> bool:
        transport = self._transport
        if transport.is_closing() or transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            return False
        transport.write(_LENGTH.pack(len(pdu)) + pdu)
        return True


class MessageConnection(E2Connection):
    """PDUs on a socket that keeps message boundaries, which asyncio's transports would merge."""

    def __init__(
        self, sock: socket.socket, on_pdu: Callable[[bytes], None], faults: Counter[str]
    ) -> None:
        super().__init__(on_pdu, faults)
        self._socket = sock
        asyncio.get_running_loop().add_reader(sock, self._read_pdu)

    def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            asyncio.get_running_loop().remove_reader(self._socket)
            self._socket.close()

    def _read_pdu(self) -> None:
        try:
            pdu = self._socket.recv(MAX_FRAME_BYTES)
        except BlockingIOError:
            return
        except OSError:
            pdu = b""
        if pdu:
            self._deliver_pdu(pdu)
        else:
            self.close()

    def _write_pdu(self, pdu: bytes) -> bool:
        try:
            self._socket.send(pdu)
        except BlockingIOError:
            return False
        except OSError:
            self.close()
            return False
        return True


async def adopt_socket(
    sock: socket.socket, on_pdu: Callable[[bytes], None], faults: Counter[str]
) -> E2Connection:
    """Wrap a connected socket. `on_pdu` is not called before this returns."""
    if sock.proto == _IPPROTO_SCTP:
        return MessageConnection(sock, on_pdu, faults)
    connection = StreamConnection(on_pdu, faults)
    await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, sock)
    connection.start_reading()
    return connection


async def connect_to_ric(
    url: E2Url, on_pdu: Callable[[bytes], None], faults: Counter[str]
) -> E2Connection:
    """Connect to the first of the host's addresses that accepts, or raise `OSError`."""
    loop = asyncio.get_running_loop()
    try:
        addresses = await loop.getaddrinfo(*url.address, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise InputError(f"{url.address.host!r} is not a host name") from None
    failure = OSError("the name has no address")
    for family, _, _, _, address in addresses:
        sock = url.open_socket(family)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await loop.sock_connect(sock, address)
            return await adopt_socket(sock, on_pdu, faults)
        except OSError as error:
            sock.close()
            failure = error
    raise failure
