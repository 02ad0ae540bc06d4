"""The ports, command lines and environment of an isolated RIC, nodes and xApp."""

import os
import socket
import sys
from contextlib import ExitStack
from typing import Literal, NamedTuple, Self

from xapp.ric.addresses import LOOPBACK

_EXCLUDED_PREFIXES = ("RMR_", "DBAAS_", "BEAM_XAPP_", "XAPP_", "CONFIG_MAP_NAME")
_SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


def reserve_ports(stack: ExitStack, count: int) -> list[int]:
    """Free ports on loopback. On Linux no other process is given them until `stack` closes."""
    sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
    for sock in sockets:
        # With SO_REUSEADDR on both, Linux lets a server bind the port of a non-listening socket.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((LOOPBACK, 0))
    ports = [sock.getsockname()[1] for sock in sockets]
    if sys.platform != "linux":
        for sock in sockets:
            sock.close()
    return ports


def build_child_command(package: Literal["e2sim", "xapp"], *arguments: str) -> list[str]:
    """The command line of a process that exits with this one."""
    return [sys.executable, "-P", "-m", "e2sim.demo.child", str(os.getpid()), package, *arguments]


def build_child_environment() -> dict[str, str]:
    """`os.environ` without the variables that select a RIC, a Redis or xApp settings."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(_EXCLUDED_PREFIXES)
    }
    return inherited | _SINGLE_THREAD_VARIABLES


class RicPorts(NamedTuple):
    http: int
    rmr: int
    e2: int

    @classmethod
    def reserve(cls, stack: ExitStack) -> Self:
        return cls(*reserve_ports(stack, len(cls._fields)))

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.http}"

    def build_ric_command(self, *arguments: str) -> list[str]:
        ports = (f"--{name}-port={port}" for name, port in self._asdict().items())
        return build_child_command("e2sim", "ric", *ports, *arguments)

    def build_node_command(self, *arguments: str) -> list[str]:
        e2 = f"--e2=tcp://{LOOPBACK}:{self.e2}"
        return build_child_command("e2sim", "node", e2, "--status", *arguments)

    def build_xapp_environment(self) -> dict[str, str]:
        free_ports = {f"BEAM_XAPP_{name}_PORT": "0" for name in ("HTTP", "RMR", "ROUTE")}
        return build_child_environment() | free_ports | {"BEAM_XAPP_RIC_URL": self.url}
