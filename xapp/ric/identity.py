"""The names and addresses of one xApp instance, and the probe that detects a duplicate."""

import secrets
import time
from typing import NamedTuple

from xapp.errors import InputError
from xapp.ric.rmr import Address, Endpoint, Message, RmrType

RUN_ID_PROBE = b"beam-xapp run id?"
"""The payload of a health check request that is answered with the run id."""
PROBE_TIMEOUT_S = 1.0


class InstanceIdentity(NamedTuple):
    instance: str
    run_id: str
    """Identifies this process. Run ids sort by start time."""
    http: Address
    rmr: Address
    route_port: int

    @property
    def subscriber(self) -> str:
        """The RMR endpoint that submgr derives from the HTTP host, and shows in its list."""
        return f"{self.http.host.replace('http', 'rmr')}:{self.rmr.port}"


class DuplicateInstanceError(InputError):
    def __init__(self, instance: str, evidence: str) -> None:
        super().__init__(
            f"another instance named {instance} is running ({evidence}); "
            "stop it, or set BEAM_XAPP_INSTANCE to another name"
        )


def create_run_id() -> str:
    return f"{time.time_ns() // 1_000_000:014d}-{secrets.token_hex(4)}"


async def probe_run_id(target: Address, bind_host: str, own_host: str) -> str | None:
    """Return the run id of the xApp at `target`, or None if nothing answers.

    An xApp that answers with a plain health status has the empty run id.
    """
    endpoint = Endpoint(lambda message, origin: None)
    try:
        await endpoint.listen(bind_host, 0, own_host)  # librmr_si connects back to reply
        request = Message(RmrType.RIC_HEALTH_CHECK_REQ, RUN_ID_PROBE)
        reply = await endpoint.call(target, request, PROBE_TIMEOUT_S)
    finally:
        await endpoint.close()
    if reply is None:
        return None
    return reply.payload.decode("latin-1") if reply.payload[:1].isdigit() else ""
