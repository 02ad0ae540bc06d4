"""submgr's E2 side: the subscriptions on nodes. Identical requests share one subscription."""

import asyncio
import contextlib
import itertools
import logging
from dataclasses import dataclass, field

from e2sim.e2ap import procedures
from e2sim.e2ap.messages import (
    DeleteRequest,
    SubscriptionFailure,
    SubscriptionRequest,
    SubscriptionResponse,
)
from e2sim.ric.e2term import E2Termination
from e2sim.ric.options import RicOptions
from e2sim.ric.rtmgr import RouteManager, SubscriptionRoute
from e2sim.ric.subscription_request import DetailParams, Directives, SubscriptionParams
from xapp.e2.cause import CAUSES, Cause
from xapp.e2.e2ap import MAX_PDU_BYTES, Request
from xapp.ric.rmr import Address

REQUESTOR_ID = 123
MAX_SUBSCRIPTIONS = 1024
"""Each subscriber of a shared subscription counts."""
DELETE_TIMEOUT_S = 2.0
DELETE_ATTEMPTS = 2
RTMGR_TIMEOUT_S = 2.0
UNROUTED_TIMEOUT_S = 14.0
"""How long submgr tries to send one E2 request while it has no route table."""

_log = logging.getLogger(__name__)


class SubscriptionError(Exception):
    """`fields` are the error fields of the notification."""

    def __init__(self, cause: str, source: str = "SUBMGR", **other_fields: str) -> None:
        super().__init__(cause)
        self.fields = {"ErrorCause": cause, "ErrorSource": source, **other_fields}


@dataclass(slots=True, eq=False)
class E2Subscription:
    meid: str
    message: SubscriptionRequest
    subscribers: list[Address] = field(default_factory=list)
    is_admitted: bool = False
    is_deleting: bool = False
    has_route: bool = False
    """submgr does not store this flag, so it never removes a route that predates its restart."""
    setup_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def instance_id(self) -> int:
        return self.message.request.instance_id


class E2SubscriptionRegistry:
    def __init__(self, options: RicOptions, e2term: E2Termination, rtmgr: RouteManager) -> None:
        self.subscriptions: dict[int, E2Subscription] = {}
        self.has_table = asyncio.Event()
        """Cleared by a restart, and set by rtmgr's next whole table."""
        self.has_table.set()
        self._timer_scale = options.timer_scale
        self._e2term = e2term
        self._rtmgr = rtmgr
        self._instance_ids = itertools.cycle(range(1, 65535))

    def list_routes(self) -> list[SubscriptionRoute]:
        return [
            (instance_id, subscriber)
            for instance_id, subscription in self.subscriptions.items()
            for subscriber in subscription.subscribers
        ]

    def reload_subscriptions(self, stored: set[E2Subscription]) -> None:
        """Keep only the `stored` subscriptions, as after a restart."""
        self.subscriptions = {
            key: each for key, each in self.subscriptions.items() if each in stored
        }
        for subscription in self.subscriptions.values():
            subscription.has_route = subscription.is_deleting = False
        self.has_table.clear()
        self._instance_ids = itertools.cycle(range(1, 65535))

    async def add_subscriber(
        self, params: SubscriptionParams, detail: DetailParams
    ) -> E2Subscription:
        """Raises `SubscriptionError`."""
        subscription = self._find_or_create(params, detail)
        subscriber, directives = params.ClientEndpoint.rmr, params.directives
        if subscriber not in subscription.subscribers:
            if len(self.list_routes()) >= MAX_SUBSCRIPTIONS:
                raise SubscriptionError("subscription not allocated")
            self.subscriptions[subscription.instance_id] = subscription
            subscription.subscribers.append(subscriber)
        try:
            # The route is created first, so indications can precede the notification.
            if directives.RMRRoutingNeeded:
                await self._create_route(subscription, subscriber)
            async with subscription.setup_lock:
                await self._set_up_on_node(subscription, directives)
        except SubscriptionError:
            await self.remove_subscriber(subscription, subscriber)
            raise
        return subscription

    async def remove_subscriber(self, subscription: E2Subscription, subscriber: Address) -> None:
        """For the last subscriber, the route is removed only after the node has responded."""
        if not self._is_listed(subscription) or subscription.is_deleting:
            return
        if subscription.subscribers == [subscriber] and subscription.is_admitted:
            subscription.is_deleting = True
            await self._delete_on_node(subscription)
            _log.info("subscription %d to %s ends", subscription.instance_id, subscription.meid)
        if self._is_listed(subscription) and subscriber in subscription.subscribers:
            subscription.subscribers.remove(subscriber)
            if not subscription.subscribers:
                del self.subscriptions[subscription.instance_id]
            if subscription.has_route:
                self._rtmgr.remove_routes([(subscription.instance_id, subscriber)])

    def remove_node(self, meid: str) -> None:
        """Remove a node's subscriptions, without notifying their subscribers."""
        removed = [each for each in self.subscriptions.values() if each.meid == meid]
        for subscription in removed:
            del self.subscriptions[subscription.instance_id]
        self._rtmgr.remove_routes(
            (each.instance_id, subscriber)
            for each in removed
            if each.has_route
            for subscriber in each.subscribers
        )

    def _is_listed(self, subscription: E2Subscription) -> bool:
        return self.subscriptions.get(subscription.instance_id) is subscription

    def _find_or_create(self, params: SubscriptionParams, detail: DetailParams) -> E2Subscription:
        trigger = bytes(detail.EventTriggers)
        actions = tuple(action.to_e2_action() for action in detail.ActionToBeSetupList)
        action_types = {action.type for action in actions}
        if len(action_types) > 1:
            raise SubscriptionError("E2 content validation failed")
        if action_types == {"report"}:  # submgr does not compare the function ids
            for existing in self.subscriptions.values():
                key = (existing.meid, existing.message.event_trigger, existing.message.actions)
                if key == (params.Meid, trigger, actions) and not existing.is_deleting:
                    return existing
        instance_id = next(each for each in self._instance_ids if each not in self.subscriptions)
        request = Request(REQUESTOR_ID, instance_id, params.RANFunctionID)
        message = SubscriptionRequest(request, trigger, actions)
        if len(procedures.encode_message(message)) > MAX_PDU_BYTES:
            raise SubscriptionError("E2 RICSubscriptionRequest pack failure", "ASN1")
        return E2Subscription(params.Meid, message)

    async def _create_route(self, subscription: E2Subscription, subscriber: Address) -> None:
        task = self._rtmgr.add_route(subscription.instance_id, subscriber)
        if task is None:
            raise SubscriptionError(f"no xApp is registered at {subscriber}", "RTMGR")
        await asyncio.wait([task], timeout=RTMGR_TIMEOUT_S * self._timer_scale)
        if not task.done():
            raise SubscriptionError("context deadline exceeded", "RTMGR")
        subscription.has_route = True

    async def _set_up_on_node(self, subscription: E2Subscription, directives: Directives) -> None:
        meid = subscription.meid
        if self._is_listed(subscription) and not subscription.is_admitted:
            timeout_s, attempts = directives.E2TimeoutTimerValue, directives.E2RetryCount + 1
            response = await self._send_to_node(meid, subscription.message, timeout_s, attempts)
            if isinstance(response, SubscriptionFailure):
                raise SubscriptionError(_format_failure(response.cause), "E2Node")
            if not isinstance(response, SubscriptionResponse):
                await self._delete_on_node(subscription)  # the response may only be late
                cause = "E2 RICSubscriptionResponse timeout"
                raise SubscriptionError(cause, TimeoutType="E2-Timeout")
            subscription.is_admitted = True
            _log.info("subscription %d to %s begins", subscription.instance_id, meid)
        if not self._is_listed(subscription):
            raise SubscriptionError("E2 interface down", "E2Node")

    async def _delete_on_node(self, subscription: E2Subscription) -> None:
        message = DeleteRequest(subscription.message.request)
        await self._send_to_node(subscription.meid, message, DELETE_TIMEOUT_S, DELETE_ATTEMPTS)

    async def _send_to_node(
        self,
        meid: str,
        message: SubscriptionRequest | DeleteRequest,
        timeout_s: float,
        attempts: int,
    ) -> object:
        """Return the node's response, or None on a timeout."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.has_table.wait(), UNROUTED_TIMEOUT_S * self._timer_scale)
        if not self.has_table.is_set():
            return None
        return await self._e2term.send_request(
            meid, message, timeout_s * self._timer_scale, attempts
        )


def _format_failure(cause: Cause) -> str:
    """submgr gives the cause as numbers: its group, from 1, and its value, from 0."""
    group, value = cause
    values = CAUSES.get(group, ())
    group_number = list(CAUSES).index(group) + 1 if values else 0
    value_number = values.index(value) if value in values else len(values)
    return f"RICSubscriptionFailure. E2NodeCause: (Cause:{group_number}, Value {value_number})"
