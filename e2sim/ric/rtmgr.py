"""rtmgr: builds the route table, and pushes it to the platform and the registered xApps."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from aiohttp import web

from e2sim.ric.component import RicComponent
from e2sim.ric.options import RicOptions
from xapp.background import wait_for_event
from xapp.ric.rmr import NO_SUBSCRIPTION, Address, Endpoint, Message, Origin, RmrType

PUSH_TIMEOUT_S = 0.2
PUSH_ATTEMPTS = 4
PUSH_RETRY_S = 1.0
CONNECT_TIMEOUT_S = 2.0
CONNECT_RETRY_S = 10.0
FIRST_PUSH_DELAY_S = 5.0
TABLE_LATENCY_S = 0.02
"""With --strict, how much longer a whole table takes to arrive than a partial update."""

_OUTCOME_TYPES = (RmrType.RIC_CONTROL_ACK, RmrType.RIC_CONTROL_FAILURE)
_UNAWAITED_CALL_ID = 1
_log = logging.getLogger(__name__)

type SubscriptionRoute = tuple[int, Address]
"""An E2 instance id and its subscriber."""


@dataclass(frozen=True, slots=True)
class RoutedXapp:
    rmr: Address
    route_port: int
    has_messages: bool
    policy_types: tuple[int, ...]

    @property
    def route_address(self) -> Address:
        return Address(self.rmr.host, self.route_port)


@dataclass(slots=True)
class _XappEndpoint:
    xapp: RoutedXapp
    needs_table: asyncio.Event = field(default_factory=asyncio.Event)
    push_task: asyncio.Task[None] | None = None


class RouteManager(RicComponent):
    """If two xApps claim one key, each gets a line and the last line wins.

    rtmgr's order is not fixed, so this one rotates by one xApp with each table.
    """

    list_xapps: Callable[[], list[RoutedXapp]]
    list_subscription_routes: Callable[[], Iterable[SubscriptionRoute]]

    def __init__(
        self, options: RicOptions, endpoint: Endpoint, list_nodes: Callable[[], list[str]]
    ) -> None:
        super().__init__(options)
        self.table_listeners: list[Callable[[], None]] = []
        """Each is called when the platform receives a whole table."""
        self._endpoint = endpoint
        self._list_nodes = list_nodes
        self._registered: dict[Address, RoutedXapp] = {}
        self._endpoints: dict[Address, _XappEndpoint] = {}
        self._endpoint_lock = asyncio.Lock()
        self._instance_ids: dict[Address, set[int]] = {}  # these outlast a deregistration
        self._rotation = 0
        self._cached_table = ""
        self._publish_table(self._get_table())
        self._start_task(self._run_periodic_pushes(options.push_period_s))

    def build_routes(self) -> list[web.RouteDef]:
        return [web.get("/ric/v1/getdebuginfo", self._get_debug_info)]

    async def stop(self) -> None:
        await super().stop()
        self._endpoints, self._instance_ids, self._cached_table = {}, {}, ""

    def restart(self) -> None:
        super().restart()
        for instance_id, subscriber in self.list_subscription_routes():
            self._instance_ids.setdefault(subscriber, set()).add(instance_id)
        self._registered = {xapp.rmr: xapp for xapp in self.list_xapps()}
        self._start_task(self._update_endpoints())
        self._start_task(self._run_periodic_pushes(self._scale_timer(FIRST_PUSH_DELAY_S)))

    def on_xapps_changed(self) -> None:
        """Read appmgr's whole list, and drop every xApp that is missing from it."""
        if self.is_running:
            self._registered = {xapp.rmr: xapp for xapp in self.list_xapps()}
            self._start_task(self._update_and_push())

    def add_route(self, instance_id: int, subscriber: Address) -> asyncio.Task[None] | None:
        """Return the task that pushes the route, or None if `subscriber` is unknown."""
        if subscriber not in self._endpoints:
            return None
        self._instance_ids.setdefault(subscriber, set()).add(instance_id)
        self._cached_table = ""
        return self._start_task(self._push_route(instance_id, subscriber))

    def remove_routes(self, routes: Iterable[SubscriptionRoute]) -> None:
        """A route of an xApp that is no longer registered stays."""
        for instance_id, subscriber in routes:
            if subscriber not in self._endpoints:
                self._endpoint.faults["route_removal_refused"] += 1
                _log.warning("route %d stays: %s is not registered", instance_id, subscriber)
            elif remaining := self._instance_ids.pop(subscriber, set()) - {instance_id}:
                self._instance_ids[subscriber] = remaining
        self.push_table()

    def push_table(self) -> None:
        if not self.is_running:
            return
        self._rotation += 1
        self._cached_table = ""
        table = self._get_table()
        if self._options.strict:
            asyncio.get_running_loop().call_later(TABLE_LATENCY_S, self._publish_table, table)
        else:
            self._publish_table(table)

    def on_table_request(self, message: Message, origin: Origin) -> None:
        if self.is_running:
            table = self._get_table().encode()
            origin.reply(Message(message.mtype), RmrType.RMRRM_TABLE_DATA, table)

    def _publish_table(self, table: str) -> None:
        self._endpoint.routes.feed(table)
        for listener in self.table_listeners:
            listener()
        for endpoint in self._endpoints.values():
            endpoint.needs_table.set()

    async def _run_periodic_pushes(self, first_delay_s: float) -> None:
        await asyncio.sleep(first_delay_s)
        while True:
            self.push_table()
            await self._update_endpoints()
            await asyncio.sleep(self._options.push_period_s)

    async def _update_and_push(self) -> None:
        await self._update_endpoints()
        self.push_table()

    async def _push_route(self, instance_id: int, subscriber: Address) -> None:
        await self._update_endpoints()
        lines = _format_subscription_routes(instance_id, subscriber)
        update = "\n".join(["updatert|start", *lines, "updatert|end\n"])
        self._endpoint.routes.feed(update)
        message = _build_table_message(update)._replace(call_id=_UNAWAITED_CALL_ID, is_call=True)
        for endpoint in self._endpoints.values():
            self._endpoint.send_to(endpoint.xapp.route_address, message)

    async def _update_endpoints(self) -> None:
        async with self._endpoint_lock:
            registered = self._registered
            for rmr, xapp in registered.items():
                if rmr in self._endpoints:
                    self._endpoints[rmr].xapp = xapp
                elif not self._options.strict or await self._connect_with_retry(xapp):
                    endpoint = self._endpoints[rmr] = _XappEndpoint(xapp)
                    endpoint.push_task = self._start_task(self._run_pushes(endpoint))
            for rmr in self._endpoints.keys() - registered.keys():
                if task := self._endpoints.pop(rmr).push_task:
                    task.cancel()
            self._cached_table = ""

    async def _connect_with_retry(self, xapp: RoutedXapp) -> bool:
        if await _can_connect(xapp.route_address):
            return True
        self._endpoint.faults["rtmgr_blocked"] += 1
        _log.warning("rtmgr is blocked: it cannot connect to %s", xapp.route_address)
        await asyncio.sleep(self._scale_timer(CONNECT_RETRY_S))
        return await _can_connect(xapp.route_address)

    async def _run_pushes(self, endpoint: _XappEndpoint) -> None:
        while await endpoint.needs_table.wait():
            for remaining_count in reversed(range(PUSH_ATTEMPTS)):
                endpoint.needs_table.clear()
                address, table = endpoint.xapp.route_address, self._get_table()
                reply = await self._endpoint.call(
                    address, _build_table_message(table), PUSH_TIMEOUT_S
                )
                if reply and reply.payload.startswith(b"OK"):
                    break
                if remaining_count:  # the wait clears `needs_table`, so an attempt must follow it
                    await wait_for_event(PUSH_RETRY_S, endpoint.needs_table)
            else:
                _log.warning("the xApp at %s does not take its route table", address)

    def _get_table(self) -> str:
        if not self._cached_table:
            ric, nodes = self._endpoint.name, self._list_nodes()
            xapps = [endpoint.xapp for endpoint in self._endpoints.values()]
            first = self._rotation % max(len(xapps), 1)
            lines = [
                "newrt|start",
                _format_route(RmrType.A1_POLICY_RESP, NO_SUBSCRIPTION, ric),
                _format_route(RmrType.A1_POLICY_QUERY, NO_SUBSCRIPTION, ric),
                *(
                    line
                    for xapp in xapps[first:] + xapps[:first]
                    for line in self._format_xapp(xapp)
                ),
                "newrt|end",
                "meid_map|start",
                *(f"mme_ar|{ric}|{node}" for node in nodes),
                f"meid_map|end|{len(nodes)}\n",
            ]
            self._cached_table = "\n".join(lines)
        return self._cached_table

    def _format_xapp(self, xapp: RoutedXapp) -> Iterator[str]:
        if not xapp.has_messages:
            return
        yield f"mse|{RmrType.RIC_CONTROL_REQ:d},{xapp.rmr}|{NO_SUBSCRIPTION}|%meid"
        yield from (_format_route(mtype, NO_SUBSCRIPTION, xapp.rmr) for mtype in _OUTCOME_TYPES)
        for policy_type in xapp.policy_types:
            yield _format_route(RmrType.A1_POLICY_REQ, policy_type, xapp.rmr)
        for instance_id in sorted(self._instance_ids.get(xapp.rmr, ())):
            yield from _format_subscription_routes(instance_id, xapp.rmr)

    async def _get_debug_info(self, request: web.Request) -> web.Response:
        subscriptions = {str(rmr): sorted(ids) for rmr, ids in self._instance_ids.items()}
        lines = self._get_table().splitlines(keepends=True)
        return web.json_response({"RouteTable": lines, "Subscriptions": subscriptions})


async def _can_connect(address: Address) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(*address), CONNECT_TIMEOUT_S)
    except OSError, UnicodeError:
        return False
    writer.close()
    return True


def _build_table_message(text: str) -> Message:
    return Message(RmrType.RMRRM_TABLE_DATA, text.encode())


def _format_route(mtype: int, sub_id: int, target: Address) -> str:
    return f"mse|{mtype:d}|{sub_id}|{target}"


def _format_subscription_routes(instance_id: int, subscriber: Address) -> list[str]:
    message_types = (RmrType.RIC_INDICATION, *_OUTCOME_TYPES)
    return [_format_route(mtype, instance_id, subscriber) for mtype in message_types]
