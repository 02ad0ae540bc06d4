"""Deletes subscriptions, and tracks each deletion until submgr has removed its route.

A deletion makes rtmgr push a whole table, and a creation a partial update. A table that overtakes
a later update erases the new route, so this instance never runs both kinds of request at once.
"""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import batched, starmap

from xapp.background import wait_for_event
from xapp.net.rest_client import MAX_CONCURRENT_REQUESTS, ServiceError
from xapp.ric.log import StatusLogger
from xapp.ric.submgr import SubmgrClient, SubscriptionListing
from xapp.ric.timers import Timers

MAX_PENDING_DELETIONS = 8192
MAX_EXCLUSION_S = 1.0
"""The longest that a slow creation delays deletions on other nodes, and the reverse."""
TABLE_DELIVERY_S = 0.05
"""Allowance for rtmgr's asynchronous push after a route removal."""
POLL_PERIOD_S = 0.02


@dataclass(slots=True)
class PendingDeletion:
    node: str
    """Empty if unknown."""
    subscriber: str | None
    """The subscriber's RMR endpoint, or None if unknown."""
    instance_ids: Collection[int] | None = None
    """None if unknown."""
    queued_s: float = field(default_factory=time.monotonic)
    requested_s: float = -math.inf
    is_in_progress: bool = False
    is_accepted: bool = False
    """Whether submgr has answered 204, which it does before it contacts the node."""


class DeletionQueue:
    """`get_active_ids(node)` returns the instance ids that this instance still uses."""

    def __init__(
        self,
        submgr: SubmgrClient,
        timers: Timers,
        events: Counter[str],
        get_active_ids: Callable[[str], Collection[int]],
    ) -> None:
        self.pending: dict[str, PendingDeletion] = {}
        """By REST id."""
        self._submgr = submgr
        self._timers = timers
        self._events = events
        self._get_active_ids = get_active_ids
        self._wake = asyncio.Event()
        self._creation_deadlines_s: dict[str, float] = {}
        self._table_delivered_s = -math.inf
        self._status = StatusLogger()

    def add_deletions(self, deletions: Mapping[str, PendingDeletion]) -> None:
        for subscription_id, deletion in deletions.items():
            if len(self.pending) < MAX_PENDING_DELETIONS:
                self.pending.setdefault(subscription_id, deletion)
                self._wake.set()

    async def wait_for_deletions(self, subscription_ids: Collection[str]) -> None:
        while not self.pending.keys().isdisjoint(subscription_ids):  # noqa: ASYNC110
            await asyncio.sleep(POLL_PERIOD_S)

    async def wait_for_quiet_routes(
        self, get_last_push_s: Callable[[], float | None], is_needed: Callable[[], bool]
    ) -> None:
        """Wait until no deletion is in progress and rtmgr has stopped pushing, or time out.

        After many deletions, a busy rtmgr delivers their tables seconds late and out of order.
        """
        timers = self._timers
        deadline_s = time.monotonic() + timers.max_replacement_delay_s
        while (now_s := time.monotonic()) < deadline_s and is_needed():
            is_quiet = now_s - timers.table_quiet_s > max(
                self._table_delivered_s, get_last_push_s() or -math.inf
            )
            if is_quiet and not any(each.is_in_progress for each in self.pending.values()):
                return
            await asyncio.sleep(POLL_PERIOD_S)

    @contextlib.asynccontextmanager
    async def guard_creation(self, node: str) -> AsyncIterator[None]:
        """Wait for deletions in progress, and defer new ones until the block ends."""
        while self._blocks_creation(node):  # noqa: ASYNC110
            await asyncio.sleep(POLL_PERIOD_S)
        self._creation_deadlines_s[node] = time.monotonic() + MAX_EXCLUSION_S
        try:
            yield
        finally:
            del self._creation_deadlines_s[node]

    async def run(self) -> None:
        while True:
            if not self.pending:
                await wait_for_event(None, self._wake)
            await self._wait_for_creations()
            try:
                await self._send_requests()
                await self._remove_completed()
            except ServiceError as error:
                self._status.log_change(f"waiting to delete a subscription: {error}")
                await asyncio.sleep(self._timers.first_retry_s)
            if self.pending:
                await asyncio.sleep(POLL_PERIOD_S)
            else:
                self._status.clear()

    def _blocks_creation(self, node: str) -> bool:
        now_s = time.monotonic()
        for deletion in self.pending.values():
            if deletion.is_in_progress and now_s - deletion.requested_s < MAX_EXCLUSION_S:
                return True
            # submgr would merge an identical request into the subscription that is being deleted.
            is_mergeable = (deletion.node, deletion.subscriber) == (node, self._submgr.subscriber)
            if is_mergeable and now_s - deletion.queued_s < self._timers.deletion_timeout_s:
                return True
        return now_s < self._table_delivered_s

    async def _wait_for_creations(self) -> None:
        deadline_s = time.monotonic() + MAX_EXCLUSION_S
        deadlines_s = self._creation_deadlines_s.values()
        while time.monotonic() < min(deadline_s, max(deadlines_s, default=0.0)):  # noqa: ASYNC110
            await asyncio.sleep(POLL_PERIOD_S / 4)

    async def _send_requests(self) -> None:
        retry_before_s = time.monotonic() - self._timers.first_retry_s
        due = [
            (subscription_id, deletion)
            for subscription_id, deletion in self.pending.items()
            if not deletion.is_accepted and deletion.requested_s < retry_before_s
        ]
        for batch in batched(due, MAX_CONCURRENT_REQUESTS, strict=False):
            errors = await asyncio.gather(*starmap(self._send_request, batch))
            for error in filter(None, errors):
                if error.status is None:
                    raise error
                self._status.log_change(f"waiting to delete a subscription: {error}")

    async def _send_request(
        self, subscription_id: str, deletion: PendingDeletion
    ) -> ServiceError | None:
        deletion.requested_s, deletion.is_in_progress = time.monotonic(), True
        try:
            await self._submgr.delete_subscription(subscription_id)
        except ServiceError as error:
            deletion.is_in_progress = False
            return error
        deletion.is_accepted = True
        return None

    async def _remove_completed(self) -> None:
        accepted = {key: each for key, each in self.pending.items() if each.is_accepted}
        if not accepted:
            return
        listing = None
        try:
            listing = await self._submgr.list_subscriptions()
        finally:
            now_s = time.monotonic()
            for subscription_id, deletion in accepted.items():
                is_overdue = now_s - deletion.requested_s > self._timers.deletion_timeout_s
                if is_overdue or (listing and not self._is_listed(deletion, listing)):
                    self.pending.pop(subscription_id, None)
                    self._events["deleted"] += 1
                    self._table_delivered_s = now_s + TABLE_DELIVERY_S

    def _is_listed(self, deletion: PendingDeletion, listing: SubscriptionListing) -> bool:
        listed_ids = listing.get_instance_ids(deletion.node, deletion.subscriber)
        if deletion.instance_ids is not None:
            listed_ids.intersection_update(deletion.instance_ids)
        return bool(listed_ids.difference(self._get_active_ids(deletion.node)))
