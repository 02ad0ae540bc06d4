"""submgr's REST side: accepts a request immediately, and posts the outcome to the xApp later."""

import asyncio
import contextlib
import logging
import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp import web

from e2sim.ric.component import RicComponent
from e2sim.ric.e2_subscriptions import (
    MAX_SUBSCRIPTIONS,
    E2Subscription,
    E2SubscriptionRegistry,
    SubscriptionError,
)
from e2sim.ric.e2mgr import E2Manager
from e2sim.ric.options import RicOptions
from e2sim.ric.subscription_request import DetailParams, SubscriptionParams
from xapp.net.http_server import read_json
from xapp.ric.rmr import Address

MAX_REST_SUBSCRIPTIONS = 2 * MAX_SUBSCRIPTIONS
MAX_UNFINISHED_REQUESTS = 512
NOTIFY_TIMEOUT_S = 2.0
NOTIFY_ATTEMPTS = 3
NOTIFY_RETRY_S = 1.0
RESPONSE_DELAY_S = 0.05
"""How long the 201 waits for the notification, which on a real RIC can come first."""

_NO_ERROR = {"ErrorCause": " ", "ErrorSource": "E2Node"}
"""submgr fills these in even for a success. Only instance id 0 marks a failure."""
_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _RestRecord:
    id: str
    params: SubscriptionParams
    memberships: list[tuple[E2Subscription, Address]] = field(default_factory=list)
    is_setting_up: bool = False
    is_stored: bool = True


class SubscriptionManager(RicComponent):
    def __init__(
        self,
        options: RicOptions,
        e2mgr: E2Manager,
        registry: E2SubscriptionRegistry,
        session: aiohttp.ClientSession,
        faults: Counter[str],
    ) -> None:
        super().__init__(options)
        self._e2mgr = e2mgr
        self._registry = registry
        self._session = session
        self._faults = faults
        self._records: dict[str, _RestRecord] = {}

    def build_routes(self) -> list[web.RouteDef]:
        return [
            web.post("/ric/v1/subscriptions", self._post_subscription),
            web.get("/ric/v1/subscriptions", self._list_subscriptions),
            web.delete("/ric/v1/subscriptions/{id}", self._delete_subscription),
        ]

    def remove_node(self, meid: str) -> None:
        self._records = {
            key: record for key, record in self._records.items() if record.params.Meid != meid
        }
        self._registry.remove_node(meid)

    def restart(self) -> None:
        super().restart()
        self._records = {key: record for key, record in self._records.items() if record.is_stored}
        for record in self._records.values():
            record.is_setting_up = False
        self._registry.reload_subscriptions(
            {each for record in self._records.values() for each, _ in record.memberships}
        )

    def clear_database(self) -> None:
        for record in self._records.values():
            record.is_stored = False

    async def _post_subscription(self, request: web.Request) -> web.Response:
        params = await read_json(request, SubscriptionParams, web.HTTPUnprocessableEntity)
        if not self._e2mgr.is_connected(params.Meid):
            raise web.HTTPServiceUnavailable(text="that node is not connected\n")
        if params.directives.E2TimeoutTimerValue == 0:
            raise web.HTTPBadRequest(text="directives need E2TimeoutTimerValue\n")
        client = params.ClientEndpoint
        if not (client.HTTPPort or client.RMRPort) or not self._options.may_connect_to(client.Host):
            raise web.HTTPBadRequest(
                text="ClientEndpoint has no port, or its host is not allowed\n"
            )
        subscription = self._find_or_create(params)
        if subscription.is_setting_up:  # submgr accepts a repeat under an id that it never stores
            return _build_created_response(_create_rest_id())
        subscription.params, subscription.is_setting_up = params, True
        await asyncio.wait(
            [self._start_task(self._set_up_details(subscription))], timeout=RESPONSE_DELAY_S
        )
        return _build_created_response(subscription.id)

    def _find_or_create(self, params: SubscriptionParams) -> _RestRecord:
        if len(self._tasks) >= MAX_UNFINISHED_REQUESTS:
            raise web.HTTPServiceUnavailable(text="too many requests are unfinished\n")
        if params.SubscriptionId:
            named = self._records.get(params.SubscriptionId)
            if named is None or named.is_setting_up:
                raise web.HTTPNotFound(text="no such subscription, or it is being set up\n")
            return named
        for record in self._records.values():
            if record.params.Meid == params.Meid and record.params == params:
                return record
        if len(self._records) >= MAX_REST_SUBSCRIPTIONS:
            raise web.HTTPServiceUnavailable(text=f"{len(self._records)} subscriptions exist\n")
        new = _RestRecord(_create_rest_id(), params)
        return self._records.setdefault(new.id, new)

    async def _set_up_details(self, subscription: _RestRecord) -> None:
        params = subscription.params
        outcomes = [
            await self._set_up_detail(subscription, each) for each in params.SubscriptionDetails
        ]
        subscription.is_setting_up = False
        for outcome in outcomes:
            body = {"SubscriptionId": subscription.id, "SubscriptionInstances": [outcome]}
            await self._send_notification(params.ClientEndpoint.http, body)

    async def _set_up_detail(
        self, subscription: _RestRecord, detail: DetailParams
    ) -> dict[str, object]:
        params = subscription.params
        outcome = {"XappEventInstanceId": detail.XappEventInstanceId}
        try:
            e2_subscription = await self._registry.add_subscriber(params, detail)
        except SubscriptionError as error:
            _log.warning("a subscription to %s failed: %s", params.Meid, error)
            return {**outcome, "E2EventInstanceId": 0, **error.fields}
        if (
            membership := (e2_subscription, params.ClientEndpoint.rmr)
        ) not in subscription.memberships:
            subscription.memberships.append(membership)
        return {**outcome, "E2EventInstanceId": e2_subscription.instance_id, **_NO_ERROR}

    async def _send_notification(self, client: Address, body: dict[str, Any]) -> None:
        url = f"http://{client}/ric/v1/subscriptions/response"
        timeout = aiohttp.ClientTimeout(total=NOTIFY_TIMEOUT_S)
        for attempt in range(NOTIFY_ATTEMPTS):
            await asyncio.sleep(NOTIFY_RETRY_S if attempt else 0)
            with contextlib.suppress(aiohttp.ClientError, OSError, ValueError):
                post = self._session.post(url, json=body, timeout=timeout, allow_redirects=False)
                async with post as response:
                    if response.status == web.HTTPOk.status_code:
                        return
        self._faults["notification_lost"] += 1
        _log.warning("%s did not answer a notification with 200", url)

    async def _delete_subscription(self, request: web.Request) -> web.Response:
        subscription = self._records.get(request.match_info["id"])
        if subscription and subscription.is_setting_up:
            raise web.HTTPBadRequest(text="the subscription is still being set up\n")
        if subscription:
            del self._records[subscription.id]
            for membership in subscription.memberships:
                self._start_task(self._registry.remove_subscriber(*membership))
        return web.Response(status=204)

    async def _list_subscriptions(self, request: web.Request) -> web.Response:
        return web.json_response(
            [
                {
                    "SubscriptionId": listed.instance_id,
                    "Meid": listed.meid,
                    "ClientEndpoint": [str(rmr) for rmr in listed.subscribers],
                    "SubscriptionInstances": None,
                }
                for listed in self._registry.subscriptions.values()
            ]
        )


def _create_rest_id() -> str:
    return secrets.token_hex(14)[:27]  # as long as submgr's KSUID


def _build_created_response(subscription_id: str) -> web.Response:
    body = {"SubscriptionId": subscription_id, "SubscriptionInstances": None}
    return web.json_response(body, status=201)
