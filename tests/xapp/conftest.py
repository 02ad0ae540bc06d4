import json
import logging
import os
import subprocess
from contextlib import AsyncExitStack

import pytest
import redis

from tests.waiting import wait_until_async
from tests.xapp.mock_services import MockServices
from tests.xapp.peers import RmrPeer, build_policy_request, find_free_port
from xapp.net.address import is_listening
from xapp.ric.addresses import LOOPBACK
from xapp.ric.descriptor import Descriptor
from xapp.ric.rmr import Address, Message, RmrType
from xapp.ric.sdl import RedisLocation
from xapp.ric.timers import Timers
from xapp.settings import Configuration, Settings
lazy from xapp.app.process import start_application

# Short poll periods, and timeouts that expire only in the tests that override them.
TEST_TIMERS = (
    Timers()
    .scale(0.02)
    ._replace(
        restoration_timeout_s=600,
        route_table_timeout_s=600,
        slow_notification_s=600,
        notification_timeout_s=600,
        unclaimed_notification_s=600,
        min_silence_s=600,
        max_silence_s=600,
        deletion_timeout_s=600,
        policy_start_timeout_s=600,
        rtmgr_timeout_s=2,
        max_replacement_delay_s=600,
        first_retry_s=0.02,
        node_search_poll_s=0.02,
        node_poll_s=0.02,
        shutdown_timeout_s=20,
    )
)


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    """No test reads the user's RIC settings."""
    for name in list(os.environ):
        if name.startswith(("BEAM_XAPP_", "RMR_", "DBAAS_", "XAPP_")):
            monkeypatch.delenv(name)


@pytest.fixture
async def peer():
    peer = await RmrPeer.start(trace_bytes=200)
    yield peer
    await peer.close()


@pytest.fixture
async def services():
    services = MockServices()
    await services.start()
    yield services
    await services.close()


@pytest.fixture
def seed_path(peer, tmp_path):
    path = tmp_path / "seed.rt"
    path.write_text(peer.build_table())
    return path


@pytest.fixture
async def start_xapp(services, seed_path, caplog):
    """Starts xApps in this process, routed to `peer`. Each has `http_port`, `rmr` and `stop()`."""
    caplog.set_level(logging.INFO, "xapp")
    async with AsyncExitStack() as outer_stack:

        async def start_xapp(redis=None, seed=seed_path, timers=(), **overrides):
            ports = {"http_port": find_free_port(), "rmr_port": 0, "route_port": 0}
            settings = Settings(**{"ric_url": services.url, **ports, **overrides})
            configuration = Configuration(
                settings,
                Descriptor(),
                seed,
                redis=redis and redis.location,
                timers=TEST_TIMERS._replace(**dict(timers)),
            )
            stack = await outer_stack.enter_async_context(AsyncExitStack())
            xapp = await stack.enter_async_context(start_application(configuration))
            xapp.http_port, xapp.stop = settings.http_port, stack.aclose
            xapp.rmr = Address(LOOPBACK, xapp.router.port)
            xapp.get_active_nodes = lambda: {
                node
                for node, subscription in xapp.subscriptions.get_view().items()
                if subscription["state"] == "active"
            }
            await wait_until_async(lambda: xapp.is_ready, timeout_s=300)
            return xapp

        yield start_xapp
        services.faults.clear()


@pytest.fixture
def put_policy(peer, services):
    """Store a policy and send it to one xApp, as the mediator does. None deletes it."""

    async def put_policy(xapp, policy_id, policy):
        """Return the status in the xApp's response."""
        services.policies[policy_id] = policy
        if policy is None:
            del services.policies[policy_id]
        request_count = xapp.policies.requests.total()
        peer.send_to(xapp.rmr, build_policy_request(policy_id, policy))
        await wait_until_async(lambda: xapp.policies.requests.total() > request_count)
        assert await peer.call(xapp.rmr, Message(RmrType.RIC_HEALTH_CHECK_REQ), 20)

        def find_last_response():
            responses = (json.loads(m.payload) for m in peer.received[RmrType.A1_POLICY_RESP][::-1])
            return next((r for r in responses if r["policy_instance_id"] == policy_id), None)

        response = await wait_until_async(find_last_response)
        peer.received[RmrType.A1_POLICY_RESP].clear()
        assert (response["policy_type_id"], response["handler_id"]) == (
            20100,
            xapp.settings.instance,
        )
        return response["status"]

    return put_policy


class RedisServer:
    def __init__(self, executable, directory):
        self.location = RedisLocation(Address(LOOPBACK, find_free_port()))
        self.client = redis.Redis(*self.location.address, retry=None)
        self._command = [executable, "--bind", LOOPBACK, "--save", "", "--dir", str(directory)]

    async def start(self):
        command = [*self._command, "--port", str(self.location.address.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)  # noqa: ASYNC220
        await wait_until_async(lambda: is_listening(self.location.address))

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
async def redis_server(program, tmp_path):
    server = RedisServer(program("redis-server"), tmp_path)
    await server.start()
    yield server
    server.kill()
