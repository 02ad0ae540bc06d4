"""A restarted container keeps its pod's network, including the connections in TIME_WAIT."""

import asyncio
import socket

import pytest

from tests.system.harness import LocalDeployment
from tests.waiting import wait_until_async
from tests.xapp.peers import (
    RmrPeer,
    find_free_port,
    has_librmr,
)
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Address, Message, RmrType

NEEDS_LIBRMR = pytest.mark.skipif(not has_librmr(), reason="librmr_si.so is not installed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "backends",
    [
        ("asyncio", "asyncio"),
        pytest.param(("asyncio", "native", "native", "asyncio"), marks=NEEDS_LIBRMR),
    ],
    ids="-".join,
)
async def test_the_rmr_ports_are_reused_immediately_but_never_shared(backends, peer, tmp_path):
    data, routes = (Address(LOOPBACK, find_free_port()) for _ in range(2))
    table = Message(RmrType.RMRRM_TABLE_DATA, peer.build_table().encode())
    with LocalDeployment(tmp_path) as deployment:
        for index, backend in enumerate(backends):
            settings = {"rmr_backend": backend, "rmr_port": data.port, "route_port": routes.port}
            xapp = deployment.start_xapp(**settings)
            await asyncio.to_thread(xapp.wait_until_ready)
            await wait_until_async(lambda: peer.call(routes, table, 5))
            await wait_until_async(
                lambda: peer.call(data, Message(RmrType.RIC_HEALTH_CHECK_REQ), 5)
            )
            if index + 1 < len(backends):
                settings["rmr_backend"] = backends[index + 1]
                second = deployment.start_xapp(instance=f"second-{index}", **settings)
                assert await asyncio.to_thread(second.popen.wait, 60) == 1
                assert f"cannot listen for RMR on {data}" in second.log
            xapp.kill()
            await asyncio.sleep(0.1)  # the peer closes its ends, which leaves ours in TIME_WAIT


def test_a_socket_like_librmrs_can_bind_beside_closed_asyncio_connections():
    async def create_time_wait_connections():
        server, client = await RmrPeer.start(find_free_port()), await RmrPeer.start()
        client.send_to(server.name, Message(1))
        await wait_until_async(lambda: server.received[1])
        await server.close()
        await client.close()
        return server.name

    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        address = asyncio.run(create_time_wait_connections())
        sock.bind(address)
        assert sock.getsockname() == address
