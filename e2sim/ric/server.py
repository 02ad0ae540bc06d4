"""The local RIC: six services on three ports."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import aiohttp
from aiohttp import web
from pydantic import Field

from e2sim.e2ap.transport import E2Url
from e2sim.ric.a1 import A1Mediator
from e2sim.ric.appmgr import AppManager
from e2sim.ric.component import RicComponent
from e2sim.ric.e2_subscriptions import E2SubscriptionRegistry
from e2sim.ric.e2mgr import E2Manager
from e2sim.ric.e2term import TRACE_BYTES, E2Termination
from e2sim.ric.options import RicOptions
from e2sim.ric.rtmgr import RouteManager
from e2sim.ric.submgr import SubscriptionManager
from xapp.net.http_server import read_json, serve_http
from xapp.ric.rmr import Address, Endpoint, Message, Origin, RmrType
from xapp.validation import Model

_log = logging.getLogger(__name__)
_HEALTH_PATHS = (
    "/ric/v1/health/alive",
    "/ric/v1/health/ready",
    "/v1/health",
    "/A1-P/v2/healthcheck",
)


@dataclass(frozen=True, slots=True)
class RicAddresses:
    http: Address
    rmr: Address
    e2: E2Url


class _RestartRequest(Model):
    service: Literal["appmgr", "e2mgr", "e2term", "submgr", "rtmgr", "a1", "dbaas"]
    down_s: float = Field(default=0.0, ge=0, le=600)


class _LocalRic:
    def __init__(
        self, options: RicOptions, endpoint: Endpoint, session: aiohttp.ClientSession
    ) -> None:
        self.faults: Counter[str] = endpoint.faults
        e2mgr = E2Manager(options, endpoint.name)
        self.e2term = E2Termination(options, e2mgr, endpoint)
        self.rtmgr = RouteManager(options, endpoint, e2mgr.list_connected_nodes)
        self.a1 = A1Mediator(options, endpoint)
        appmgr = AppManager(options, self.rtmgr)
        registry = E2SubscriptionRegistry(options, self.e2term, self.rtmgr)
        submgr = SubscriptionManager(options, e2mgr, registry, session, self.faults)
        e2mgr.node_listeners.append(submgr.remove_node)  # which also pushes the meid map
        self.rtmgr.list_xapps = appmgr.list_xapps
        self.rtmgr.list_subscription_routes = registry.list_routes
        self.rtmgr.table_listeners += [registry.has_table.set, self.a1.on_route_table]
        self._components: dict[str, RicComponent] = {
            "submgr": submgr,
            "appmgr": appmgr,
            "a1": self.a1,
            "rtmgr": self.rtmgr,
            "e2term": self.e2term,
            "e2mgr": e2mgr,
        }
        self._restarts: set[asyncio.Task[None]] = set()

    def build_routes(self) -> list[web.RouteDef]:
        return [
            *(
                _disable_while_stopped(route, component)
                for component in self._components.values()
                for route in component.build_routes()
            ),
            *(web.get(path, _get_health) for path in _HEALTH_PATHS),
            web.get("/stats", self._get_stats),
            web.post("/restart", self._post_restart),
        ]

    def on_rmr_message(self, message: Message, origin: Origin) -> None:
        match message.mtype:
            case RmrType.RIC_CONTROL_REQ:
                self.e2term.on_control(message)
            case RmrType.A1_POLICY_RESP | RmrType.A1_POLICY_QUERY:
                self.a1.on_message(message)
            case RmrType.RMRRM_REQ_TABLE:
                self.rtmgr.on_table_request(message, origin)
            case RmrType.RIC_HEALTH_CHECK_REQ:
                origin.reply(message, RmrType.RIC_HEALTH_CHECK_RESP, b"OK\n")
            case RmrType.RMRRM_TABLE_STATE:
                pass  # a table has two `end` lines, and only the first response is awaited
            case _:
                self.faults["unexpected"] += 1

    async def close(self) -> None:
        for task in self._restarts:
            task.cancel()
        for component in self._components.values():
            await component.stop()

    async def _get_stats(self, request: web.Request) -> web.Response:
        return web.json_response({"carried": self.e2term.forwarded, "dropped": self.faults})

    async def _post_restart(self, request: web.Request) -> web.Response:
        body = await read_json(request, _RestartRequest)
        if body.service == "dbaas":
            for component in self._components.values():
                component.clear_database()
            _log.info("dbaas has restarted empty")
        elif self._components[body.service].is_running:
            await self._components[body.service].stop()
            _log.info("%s is stopped for %g s", body.service, body.down_s)
            self._restarts.add(task := asyncio.create_task(self._restart_later(body)))
            task.add_done_callback(self._restarts.discard)
        else:
            raise web.HTTPConflict(text=f"{body.service} is already stopped\n")
        return web.Response(status=202)

    async def _restart_later(self, request: _RestartRequest) -> None:
        await asyncio.sleep(request.down_s)
        self._components[request.service].restart()
        _log.info("%s has restarted", request.service)


def _disable_while_stopped(route: web.RouteDef, component: RicComponent) -> web.RouteDef:
    async def handle_request(request: web.Request) -> web.StreamResponse:
        if component.is_running:
            response: web.StreamResponse = await route.handler(request)
            return response
        if request.transport:
            request.transport.abort()
        return web.Response(status=503)

    return web.route(route.method, route.path, handle_request)


async def _get_health(request: web.Request) -> web.Response:
    return web.Response()


@asynccontextmanager
async def start_ric(options: RicOptions) -> AsyncIterator[RicAddresses]:
    """Serve for the duration of the block. A port of 0 in `options` selects a free one."""
    async with AsyncExitStack() as stack:
        connector = aiohttp.TCPConnector(force_close=True)
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
        endpoint = Endpoint(
            lambda message, origin: ric.on_rmr_message(message, origin), trace_bytes=TRACE_BYTES
        )
        stack.push_async_callback(endpoint.close)
        await endpoint.listen(options.bind, options.rmr_port, options.host)
        ric = _LocalRic(options, endpoint, session)
        stack.push_async_callback(ric.close)
        host_names = [name.lower() for name in (options.host, *options.names)]
        http_address = Address(options.bind, options.http_port)
        http_port = await stack.enter_async_context(
            serve_http(ric.build_routes(), http_address, ric.faults, host_names)
        )
        e2_url = ric.e2term.url._replace(address=Address(options.host, ric.e2term.url.address.port))
        yield RicAddresses(Address(options.host, http_port), endpoint.name, e2_url)


async def serve_ric(options: RicOptions) -> None:
    """Serve until cancelled."""
    async with start_ric(options) as addresses:
        _log.info(
            "the RIC is up: REST at http://%s, RMR at %s, E2 at %s",
            addresses.http,
            addresses.rmr,
            addresses.e2,
        )
        await asyncio.Event().wait()
