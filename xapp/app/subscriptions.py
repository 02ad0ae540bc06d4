"""Maintains one confirmed subscription on each served node.

A subscription with new parameters is confirmed before its predecessor is deleted, so a change
causes no gap in the reports.
"""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xapp.app.creation_throttle import CreationThrottle
from xapp.app.deletions import DeletionQueue, PendingDeletion
from xapp.app.dispatch import NodeQueue
from xapp.background import wait_for_event
from xapp.net.rest_client import ServiceError
from xapp.ric.log import StatusLogger, logger
from xapp.ric.rmr import NO_SUBSCRIPTION
from xapp.ric.submgr import MAX_DETAILS, NotificationRecord, SubmgrClient, SubscriptionParameters
from xapp.ric.timers import Timers

SUBSCRIPTION_STATES = ("pending", "active", "silent")
_MAX_SILENCE_DOUBLINGS = 8


class SubscriptionHooks(NamedTuple):
    may_subscribe: Callable[[], bool]
    get_min_silence_s: Callable[[str], float]
    """The shortest interval without reports that is a fault on this node. It may be infinite."""
    invalidate_node: Callable[[str], None]
    request_registration: Callable[[bool], None]
    """The argument is whether rtmgr has refused a route."""
    on_new_id: Callable[[], None]
    get_last_push_s: Callable[[], float | None]


@dataclass(slots=True)
class _RestSubscription:
    id: str
    parameters: SubscriptionParameters
    record: NotificationRecord
    confirmed_s: float = 0.0
    is_unlisted: bool = False


@dataclass(slots=True)
class _NodeSubscription:
    queue: NodeQueue
    parameters: SubscriptionParameters | None
    """The desired ones, or None once this instance no longer serves the node."""
    active: _RestSubscription | None = None
    pending: _RestSubscription | None = None
    event_id: int = 1
    """submgr maps a request to an identical earlier one, which recovers a lost response or a
    crashed run's subscription. The id changes after a deletion to prevent that."""
    silence_count: int = 0
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    status: StatusLogger = field(default_factory=StatusLogger)

    @property
    def state(self) -> str:
        if self.silence_count:
            return "silent"
        return "active" if self.active and self.active.parameters == self.parameters else "pending"


class _SubscriptionFailedError(Exception):
    pass


class SubscriptionSet:
    """Runs one task per node. No task is cancelled between a request and its response."""

    def __init__(self, submgr: SubmgrClient, timers: Timers, hooks: SubscriptionHooks) -> None:
        self.events: Counter[str] = Counter()
        self.deletions = DeletionQueue(submgr, timers, self.events, self._get_active_ids)
        self.has_failed_task = False
        self._submgr = submgr
        self._timers = timers
        self._hooks = hooks
        self._throttle = CreationThrottle(timers)
        self._nodes: dict[str, _NodeSubscription] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def count_states(self) -> Counter[str]:
        return Counter(entry.state for entry in self._nodes.values())

    def get_subscription_ids(self) -> dict[str, str]:
        """The node of each REST id that would be orphaned if this process crashed now."""
        deleting = {key: deletion.node for key, deletion in self.deletions.pending.items()}
        return deleting | self._get_used_ids()

    def get_view(self) -> dict[str, dict[str, Any]]:
        return {
            node: {
                "state": entry.state,
                "id": newest.id if (newest := entry.pending or entry.active) else None,
                "instance_id": min(entry.queue.instance_ids, default=NO_SUBSCRIPTION),
                "trouble": entry.status.message,
            }
            for node, entry in self._nodes.items()
        }

    def set_desired(self, desired: Mapping[NodeQueue, SubscriptionParameters]) -> None:
        """Hold exactly these subscriptions from now on."""
        queues = {queue.node: queue for queue in desired}
        for node, entry in self._nodes.items():
            queue = queues.get(node, entry.queue)
            queue.instance_ids = entry.queue.instance_ids
            if (queue, desired.get(queue)) != (entry.queue, entry.parameters):
                entry.queue, entry.parameters = queue, desired.get(queue)
                entry.wake.set()
        for node in queues.keys() - self._nodes.keys():
            self._nodes[node] = _NodeSubscription(queues[node], desired[queues[node]])
            task = asyncio.create_task(self._run_node(node, self._nodes[node]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def delete_orphans(self, nodes_by_id: Mapping[str, str], subscriber: str | None) -> None:
        """Queue the deletion of a failed shard's or an earlier run's subscriptions."""
        orphaned_ids = nodes_by_id.keys() - self._get_used_ids().keys() if nodes_by_id else ()
        self.deletions.add_deletions(
            {key: PendingDeletion(nodes_by_id[key], subscriber) for key in orphaned_ids}
        )

    async def delete_all(self) -> None:
        """Return once submgr has removed every route. `deletions.run` must be running."""
        self.set_desired({})
        await asyncio.gather(*self._tasks)
        self._delete_unclaimed(0.0)
        await self.deletions.wait_for_deletions(list(self.deletions.pending))

    async def run_reconciliation(self) -> None:
        """Detect subscriptions that submgr has lost, or that only a notification identifies."""
        while True:
            await asyncio.sleep(self._timers.reconciliation_period_s)
            self._delete_unclaimed(self._timers.unclaimed_notification_s)
            active = [(node, each.active) for node, each in self._nodes.items() if each.active]
            if not active:
                continue
            try:
                listing = await self._submgr.list_subscriptions()
            except ServiceError:
                continue
            for node, subscription in active:
                listed_ids = listing.get_instance_ids(node, self._submgr.subscriber)
                subscription.is_unlisted = not subscription.record.instance_ids <= listed_ids

    def _get_used_ids(self) -> dict[str, str]:
        return {
            subscription.id: node
            for node, entry in self._nodes.items()
            for subscription in (entry.active, entry.pending)
            if subscription
        }

    def _get_active_ids(self, node: str) -> frozenset[int]:
        return self._nodes[node].queue.instance_ids if node in self._nodes else frozenset()

    def _delete_unclaimed(self, min_age_s: float) -> None:
        unclaimed_ids = self._submgr.inbox.pop_unclaimed_ids(min_age_s)
        self.delete_orphans(dict.fromkeys(unclaimed_ids, ""), self._submgr.subscriber)

    async def _run_node(self, node: str, entry: _NodeSubscription) -> None:
        timers, retry_s = self._timers, self._timers.first_retry_s
        try:
            while (parameters := entry.parameters) is not None:
                if entry.active and entry.active.parameters == parameters:
                    entry.status.clear()
                    retry_s = timers.first_retry_s
                    await self._monitor_subscription(node, entry, entry.active)
                elif not self._hooks.may_subscribe():
                    await wait_for_event(timers.first_retry_s / 4, entry.wake)
                elif not await self._try_subscribe(node, entry):
                    entry.wake.clear()
                    if entry.parameters == parameters:
                        await wait_for_event(retry_s, entry.wake)
                    retry_s = min(2 * retry_s, timers.max_retry_s)
            self._deactivate_subscription(node, entry)
        except Exception:
            self.has_failed_task = True
            logger.exception("the subscription task of %s failed", node)
        del self._nodes[node]

    async def _try_subscribe(self, node: str, entry: _NodeSubscription) -> bool:
        if entry.active:  # the active subscription still reports, so its replacement can wait
            await self.deletions.wait_for_quiet_routes(
                self._hooks.get_last_push_s, lambda: entry.parameters is not None
            )
        await self._throttle.wait_for_admission(lambda: entry.parameters is not None)
        async with self.deletions.guard_creation(node):
            parameters = entry.parameters
            if parameters is None or (entry.active and entry.active.parameters == parameters):
                return True
            start_s = time.monotonic()
            try:
                subscription = await self._create_subscription(node, entry, parameters)
            except (ServiceError, _SubscriptionFailedError) as error:
                if entry.pending:
                    self._queue_deletion(node, entry, entry.pending)
                if entry.parameters:
                    self.events["failed"] += 1
                    entry.status.log_change(f"waiting to subscribe to {node}: {error}")
                    self._hooks.invalidate_node(node)
                return False
            finally:
                failure = entry.pending.record.failure if entry.pending else None
                is_route_failure = failure is not None and failure.is_route_failure
                if self._throttle.record_result(is_route_failure, time.monotonic() - start_s):
                    self._hooks.request_registration(True)
                entry.pending = None
        self._deactivate_subscription(node, entry)
        entry.active, subscription.confirmed_s = subscription, time.monotonic()
        entry.queue.instance_ids = frozenset(subscription.record.instance_ids)
        entry.queue.unconfirmed_ids.clear()
        self.events["made"] += 1
        logger.info("subscribed to %s as %s", node, subscription.id)
        return True

    async def _create_subscription(
        self, node: str, entry: _NodeSubscription, parameters: SubscriptionParameters
    ) -> _RestSubscription:
        earlier_ids = entry.queue.unconfirmed_ids | entry.queue.instance_ids
        subscription_id = await self._submgr.create_subscription(node, parameters, entry.event_id)
        record = self._submgr.inbox.claim_record(subscription_id, entry.wake)
        entry.pending = subscription = _RestSubscription(subscription_id, parameters, record)
        self.deletions.pending.pop(subscription_id, None)
        self._hooks.on_new_id()
        requested_s = checked_s = time.monotonic()
        while record.failure or len(record.instance_ids) < len(parameters.details):
            if record.failure:
                raise _SubscriptionFailedError(record.failure.describe_failure())
            if entry.parameters is None:
                raise _SubscriptionFailedError("the node is no longer served")
            if time.monotonic() - requested_s > self._timers.notification_timeout_s:
                raise _SubscriptionFailedError("submgr sent no notification; check `http_host`")
            if (remaining_s := checked_s + self._timers.slow_notification_s - time.monotonic()) > 0:
                await wait_for_event(remaining_s, entry.wake)
            else:
                await self._check_unconfirmed(node, entry, subscription, earlier_ids)
                checked_s = time.monotonic()
        return subscription

    async def _check_unconfirmed(
        self,
        node: str,
        entry: _NodeSubscription,
        subscription: _RestSubscription,
        earlier_ids: set[int],
    ) -> None:
        """Consult submgr's list about a subscription whose notification is overdue."""
        try:
            listing = await self._submgr.list_subscriptions()
        except ServiceError:
            return
        record = subscription.record
        listed_ids = listing.get_instance_ids(node, self._submgr.subscriber)
        listed_ids -= entry.queue.instance_ids
        # Reports alone are no confirmation, because they may belong to an earlier subscription.
        new_ids = listed_ids - earlier_ids
        is_reporting = not new_ids.isdisjoint(entry.queue.unconfirmed_ids)
        if record.failure or len(record.instance_ids) >= len(subscription.parameters.details):
            return
        if is_reporting and len(new_ids) == len(subscription.parameters.details):
            logger.warning("%s reports, but submgr sent no notification; check `http_host`", node)
            record.instance_ids = new_ids
            return
        self._hooks.request_registration(False)  # a restarted submgr has no routes
        if not listed_ids and subscription.is_unlisted:
            raise _SubscriptionFailedError(
                "submgr sent no notification and does not list the subscription; check `http_host`"
            )
        subscription.is_unlisted = not listed_ids
        entry.status.log_change(f"waiting for submgr to confirm the subscription to {node}")

    async def _monitor_subscription(
        self, node: str, entry: _NodeSubscription, subscription: _RestSubscription
    ) -> None:
        """Return when the desired parameters change or the subscription ends.

        submgr sends no notification when it deletes a disconnected node's subscriptions.
        """
        timers, subscription.is_unlisted = self._timers, False
        while entry.parameters == subscription.parameters:
            last_report_s = entry.queue.last_report_s
            if last_report_s > subscription.confirmed_s:
                entry.silence_count = 0
            silence_s = time.monotonic() - max(last_report_s, subscription.confirmed_s)
            timeout_s = min(timers.min_silence_s * 2**entry.silence_count, timers.max_silence_s)
            if failure := subscription.record.failure:
                reason = f"the subscription to {node} failed: {failure.describe_failure()}"
            elif subscription.is_unlisted:
                reason = f"submgr no longer lists the subscription to {node}"
            elif silence_s > max(timeout_s, self._hooks.get_min_silence_s(node)):
                reason = f"no report from {node} for {silence_s:.1f} s"
                self.events["silent"] += 1
                entry.silence_count = min(entry.silence_count + 1, _MAX_SILENCE_DOUBLINGS)
                self._hooks.request_registration(False)
            else:
                await wait_for_event(timers.min_silence_s / 8, entry.wake)
                continue
            logger.warning("%s; subscribing again", reason)
            self._hooks.invalidate_node(node)
            self._deactivate_subscription(node, entry)
            return

    def _deactivate_subscription(self, node: str, entry: _NodeSubscription) -> None:
        if entry.active:
            self._queue_deletion(node, entry, entry.active)
        entry.active, entry.queue.instance_ids = None, frozenset()

    def _queue_deletion(
        self, node: str, entry: _NodeSubscription, subscription: _RestSubscription
    ) -> None:
        record = subscription.record
        is_resolved = subscription is entry.active or record.failure
        instance_ids = frozenset(record.instance_ids) if is_resolved else None
        self._submgr.inbox.release_record(subscription.id)
        entry.event_id = random.randrange(2, (1 << 16) - MAX_DETAILS)
        self.deletions.add_deletions(
            {subscription.id: PendingDeletion(node, self._submgr.subscriber, instance_ids)}
        )
