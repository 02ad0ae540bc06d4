"""A bare echo on the xApp's RMR transport: each message is returned as a control.

Usage: python -m e2sim.analysis.bench.echo LISTEN_PORT REPLY_PORT. It exits at EOF on stdin.
"""

import asyncio
import sys

from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Address, Endpoint, Message, Origin, RmrType


async def _serve_echo(port: int, reply_address: Address) -> None:
    control_type = int(RmrType.RIC_CONTROL_REQ)

    def echo_message(message: Message, origin: Origin) -> None:
        endpoint.send_to(
            reply_address, Message(control_type, message.payload, message.sub_id, message.meid)
        )

    endpoint = Endpoint(echo_message)
    await endpoint.listen(LOOPBACK, port)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve_echo(int(sys.argv[1]), Address(LOOPBACK, int(sys.argv[2]))))
