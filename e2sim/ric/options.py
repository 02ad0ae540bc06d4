"""The options of the local RIC."""

import select
from dataclasses import dataclass

from xapp.errors import InputError
from xapp.net.address import is_loopback
from xapp.ric.addresses import LOOPBACK, RIC_E2_PORT, RIC_HTTP_PORT, RIC_RMR_PORT

E2MGR_CLEANUP_S = 10.0
_WILDCARD_ADDRESSES = ("0.0.0.0", "::", "")


@dataclass(frozen=True, slots=True)
class RicOptions:
    """`e2sim ric --help` describes each field."""

    bind: str = LOOPBACK
    names: tuple[str, ...] = ()
    http_port: int = RIC_HTTP_PORT
    rmr_port: int = RIC_RMR_PORT
    e2_port: int = RIC_E2_PORT
    sctp: bool = False
    strict: bool = False
    timer_scale: float = 1.0
    cleanup_s: float | None = None
    push_period_s: float = 65

    def __post_init__(self) -> None:
        if self.host in _WILDCARD_ADDRESSES:
            raise InputError(f"--bind {self.bind} needs --name, the host that xApps connect to")
        if self.strict and not hasattr(select, "epoll"):
            raise InputError("--strict needs Linux, for edge-triggered epoll")

    @property
    def host(self) -> str:
        """The name in route tables."""
        return self.names[0] if self.names else self.bind

    @property
    def effective_cleanup_s(self) -> float:
        if self.cleanup_s is not None:
            return self.cleanup_s
        return E2MGR_CLEANUP_S * self.timer_scale if self.strict else 0.0

    def may_connect_to(self, host: str) -> bool:
        """A RIC on loopback connects only to loopback."""
        return is_loopback(host) or not is_loopback(self.bind)
