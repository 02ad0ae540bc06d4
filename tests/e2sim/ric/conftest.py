from contextlib import AsyncExitStack

import aiohttp
import pytest

from e2sim.e2ap.messages import SetupResponse
from e2sim.ric.options import RicOptions
from e2sim.ric.server import start_ric
from tests.e2sim.ric.peers import SUBSCRIPTIONS, ScriptedNode, ScriptedXapp


class LocalRicFixture:
    """A local RIC on free ports, and the peers that a test adds to it."""

    def __init__(self, stack):
        self.stack = stack

    async def start(self, **options):
        options = RicOptions(http_port=0, rmr_port=0, e2_port=0, **options)
        self.addresses = await self.stack.enter_async_context(start_ric(options))
        session = aiohttp.ClientSession(f"http://127.0.0.1:{self.addresses.http.port}")
        self.http = await self.stack.enter_async_context(session)
        return self

    async def get_json(self, path):
        return await (await self.http.get(path)).json()

    async def count_dropped(self, reason):
        return (await self.get_json("/stats"))["dropped"].get(reason, 0)

    async def has_no_subscriptions(self):
        return not await self.get_json(SUBSCRIPTIONS)

    async def restart_service(self, service, down_s=0.0):
        response = await self.http.post("/restart", json={"service": service, "down_s": down_s})
        assert response.status == 202

    async def connect_node(self, number=1, send_setup=True):
        node = ScriptedNode(number)
        await node.connect(self.addresses.e2)
        self.stack.callback(node.connection.close)
        if send_setup:
            node.send_setup()
            assert isinstance(await node.receive_message(), SetupResponse)
        return node

    async def start_xapp(self, name="one", register=True):
        xapp = ScriptedXapp(name, self.http)
        await xapp.start(self.stack)
        if register:
            await xapp.register()
        return xapp


@pytest.fixture
async def local_ric():
    async with AsyncExitStack() as stack:
        yield LocalRicFixture(stack)


@pytest.fixture
async def ric(local_ric):
    return await local_ric.start()
