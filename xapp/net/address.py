"""A `host:port`, as route tables and RMR's variables write it."""

import ipaddress
import os
import re
import socket
from typing import NamedTuple, Self

from xapp.errors import InputError, MalformedError

_HOST_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]{2,45})\]|([\w.-]{1,253})):([0-9]{1,5})", re.ASCII)

_PROBE_TIMEOUT_S = 1.0


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _HOST_PORT.fullmatch(text.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise MalformedError(f"expected host:port, got {text[:60]!r}")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_listening(address: Address) -> bool:
    """Whether a server accepts TCP connections at `address`, which is on this host."""
    try:
        socket.create_connection(address, _PROBE_TIMEOUT_S).close()
    except OSError:
        return False
    return True


def make_listen_error(protocol_name: str, address: Address, error: OSError) -> InputError:
    """The one-line error for a port that cannot be bound."""
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return InputError(f"cannot listen for {protocol_name} on {address}: {reason}")
