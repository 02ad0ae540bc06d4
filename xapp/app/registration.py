"""Keeps this instance registered with appmgr, without disrupting other xApps.

Four behaviours of the platform determine the logic:

- A registration is the only way to make rtmgr push its table on demand.
- Each registration toggles appmgr's stored entry, from which it restores an xApp after a restart.
- At each registration rtmgr drops every xApp that appmgr does not list, including those that a
  restarted appmgr has not yet restored.
- While rtmgr cannot connect to a registered xApp, every xApp's subscriptions time out.
"""

import asyncio
import math
import time
from collections.abc import Callable

from xapp.background import wait_for_event
from xapp.net.address import Address
from xapp.net.rest_client import ServiceError
from xapp.ric.appmgr import AppmgrClient, RegisteredInstance
from xapp.ric.identity import DuplicateInstanceError, InstanceIdentity, probe_run_id
from xapp.ric.log import StatusLogger, logger
from xapp.ric.rmr.router import Router
from xapp.ric.timers import Timers


class Registration:
    """`is_idle` returns whether deregistering would interrupt no subscription."""

    def __init__(
        self,
        appmgr: AppmgrClient,
        identity: InstanceIdentity,
        bind_host: str,
        router: Router,
        timers: Timers,
        is_idle: Callable[[], bool],
    ) -> None:
        self.is_registered = False
        """Stays true while appmgr is unavailable or restarting, because rtmgr keeps our routes."""
        self.status = StatusLogger()
        self._appmgr = appmgr
        self._identity = identity
        self._bind_host = bind_host
        self._router = router
        self._timers = timers
        self._is_idle = is_idle
        self._wake = asyncio.Event()
        self._may_be_listed = False
        self._has_stored_entry = False
        self._registered_s = -math.inf
        self._unlisted_since_s: float | None = None
        self._is_table_requested = False
        self._is_unknown_to_rtmgr = False
        self._may_retry_early = True
        self._refresh_backoff_s = timers.first_refresh_backoff_s
        self._unreachable_backoff_s = timers.first_unreachable_backoff_s

    async def run(self) -> None:
        """Raises `DuplicateInstanceError` if an earlier instance has our name."""
        while True:
            try:
                await self._check_registration()
            except ServiceError as error:
                self._unlisted_since_s = None
                action = "check the registration" if self.is_registered else "register"
                self.status.log_change(f"waiting to {action}: {error}")
            is_urgent = not self.is_registered or self._is_table_requested
            await asyncio.sleep(self._timers.first_retry_s)
            await wait_for_event(
                self._timers.first_retry_s if is_urgent else self._timers.registration_check_s,
                self._wake,
            )

    def request_registration(self, is_unknown_to_rtmgr: bool = False) -> None:
        """Make rtmgr push its table to all components, subject to a back-off."""
        self._is_table_requested = True
        self._is_unknown_to_rtmgr |= is_unknown_to_rtmgr
        self._wake.set()

    def confirm_routes(self) -> None:
        """Reset the back-off, because all routes work."""
        self._is_unknown_to_rtmgr = False
        self._refresh_backoff_s = self._timers.first_refresh_backoff_s

    async def can_deregister(self) -> bool:
        """Whether this instance has registered and appmgr is available."""
        try:
            if self._may_be_listed:
                await self._appmgr.find_instance(self._identity.instance)
        except ServiceError:
            return False
        return self._may_be_listed

    async def deregister_self(self) -> None:
        """Raises `ServiceError`."""
        if self._may_be_listed:
            await self._appmgr.deregister_instance(self._appmgr.app_name, self._identity.instance)
            self.is_registered = self._may_be_listed = False
            logger.info("deregistered %s", self._identity.instance)

    async def deregister_peer(self, instance: str) -> None:
        """Raises `ServiceError`."""
        if listed := await self._appmgr.find_instance(instance):
            await self._appmgr.deregister_instance(listed.app_name, instance)
            logger.info("deregistered %s", instance)

    async def _check_registration(self) -> None:
        if not self.is_registered:
            await self._replace_registration(await self._wait_for_unique_name())
            return
        listed = await self._appmgr.find_instance(self._identity.instance)
        if listed is None:
            await self._handle_unlisted()
            return
        self._unlisted_since_s = None
        self.status.clear(f"appmgr lists {listed.instance}")
        if self._is_own_endpoint(listed.rmr):
            await self._check_route_table(listed)
        else:
            await self._handle_other_endpoint(listed)

    def _is_own_endpoint(self, endpoint: Address) -> bool:
        """appmgr replaces the registered host by the name of the instance's RMR Service."""
        service = f"service-ricxapp-{self._identity.instance}-rmr"
        own_host, own_port = self._identity.rmr
        is_own_host = endpoint.host == own_host or endpoint.host.partition(".")[0] == service
        return is_own_host and endpoint.port == own_port

    async def _wait_for_unique_name(self) -> RegisteredInstance | None:
        """Return the entry that an earlier run left under our name, if any."""
        deadline_s = time.monotonic() + self._timers.name_conflict_timeout_s
        while listed := await self._appmgr.find_instance(self._identity.instance):
            if await self._probe_endpoint(listed.rmr) in (None, self._identity.run_id):
                break
            if time.monotonic() > deadline_s:
                raise DuplicateInstanceError(listed.instance, f"it answers at {listed.rmr}")
            self.status.log_change(f"waiting for the other {listed.instance} to exit")
            await asyncio.sleep(self._timers.node_poll_s)
        return listed

    async def _handle_other_endpoint(self, listed: RegisteredInstance) -> None:
        """Another process has registered our name. The earlier of the two keeps it."""
        run_id = await self._probe_endpoint(listed.rmr)
        if run_id is not None and run_id < self._identity.run_id:
            raise DuplicateInstanceError(listed.instance, f"it answers at {listed.rmr}")
        logger.warning("appmgr lists %s at %s; replacing that entry", listed.instance, listed.rmr)
        await self._replace_registration(listed)

    async def _handle_unlisted(self) -> None:
        now_s = time.monotonic()
        self._unlisted_since_s = self._unlisted_since_s or now_s
        is_overdue = now_s - self._unlisted_since_s > self._timers.restoration_timeout_s
        # If rtmgr has dropped us, it has also dropped the other unlisted xApps.
        if is_overdue or self._is_unknown_to_rtmgr:
            await self._register_instance()
        else:
            self.status.log_change(
                f"appmgr no longer lists {self._identity.instance}; "
                "waiting for it to restore its stored registrations"
            )

    async def _check_route_table(self, listed: RegisteredInstance) -> None:
        timers = self._timers
        elapsed_s = time.monotonic() - self._registered_s
        if self._router.has_table_since(self._registered_s):
            self._unreachable_backoff_s = timers.first_unreachable_backoff_s
            self._may_retry_early = True
            max_backoff_s = timers.max_refresh_backoff_s
        elif self._may_retry_early and elapsed_s > timers.route_check_s and self._is_idle():
            # A concurrent update in rtmgr, with an older list, can drop a new xApp.
            self._may_retry_early = False
            await self._replace_registration(listed)
            return
        elif elapsed_s < timers.route_table_timeout_s:
            return
        elif self._is_idle():
            await self._suspend_registration()
            return
        else:
            max_backoff_s = timers.max_unreachable_backoff_s
        if self._is_table_requested and elapsed_s > self._refresh_backoff_s:
            self._refresh_backoff_s = min(2 * self._refresh_backoff_s, max_backoff_s)
            await self._appmgr.register_instance()
            self._has_stored_entry = False
        if not self._has_stored_entry:
            await self._register_instance()

    async def _suspend_registration(self) -> None:
        backoff_s = self._unreachable_backoff_s
        await self.deregister_self()
        self._unreachable_backoff_s = min(2 * backoff_s, self._timers.max_unreachable_backoff_s)
        self.status.log_change(
            f"no route table arrived within {self._timers.route_table_timeout_s:g} s of "
            "registering: rtmgr is down or cannot connect to "
            f"{Address(self._identity.rmr.host, self._identity.route_port)}. Check the RMR "
            "Service and the NetworkPolicy. An unreachable xApp blocks all subscriptions, so "
            f"this one stays deregistered for {backoff_s:g} s"
        )
        await asyncio.sleep(backoff_s)

    async def _replace_registration(self, listed: RegisteredInstance | None) -> None:
        if listed:
            await self._appmgr.deregister_instance(listed.app_name, listed.instance)
            await asyncio.sleep(self._timers.first_retry_s)  # rtmgr may reorder the two changes
        await self._register_instance()

    async def _register_instance(self) -> None:
        requested_s = time.monotonic()
        self._may_be_listed = True
        await self._appmgr.register_instance()
        logger.info("registered with appmgr as %s", self._identity.instance)
        self.is_registered = self._has_stored_entry = True
        self._registered_s, self._unlisted_since_s = requested_s, None
        self._is_table_requested = self._is_unknown_to_rtmgr = False
        self.status.clear()

    async def _probe_endpoint(self, target: Address) -> str | None:
        return await probe_run_id(target, self._bind_host, self._identity.rmr.host)
