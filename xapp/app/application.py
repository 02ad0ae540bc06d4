"""The components of a running xApp, and the tasks that connect them."""

import asyncio
import contextlib
import gc
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from xapp.app.arrival_clock import ArrivalClock
from xapp.app.checkpoints import CheckpointStore
from xapp.app.dispatch import Dispatcher
from xapp.app.policies import PolicyFollower, ScopeChecker
from xapp.app.policy_replication import PolicyReplicator
from xapp.app.policy_table import PolicyTable
from xapp.app.registration import Registration
from xapp.app.shards import HEARTBEAT_PERIOD_S, Heartbeat, ShardGroup
from xapp.app.site_store import SiteStore
from xapp.app.subscriptions import SubscriptionHooks, SubscriptionSet
from xapp.background import run_in_thread, wait_for_event
from xapp.control.controller import Controller
from xapp.control.policy import Policy
from xapp.net.rest_client import RestClient, ServiceError
from xapp.ric.appmgr import AppmgrClient
from xapp.ric.e2mgr import NodeDiscovery
from xapp.ric.identity import DuplicateInstanceError, InstanceIdentity, create_run_id
from xapp.ric.log import StatusLogger, logger
from xapp.ric.rmr.router import Router
from xapp.ric.sdl import SdlClient
from xapp.ric.submgr import SubmgrClient, SubscriptionParameters
from xapp.settings import SERVICES, Configuration

_MIN_HEARTBEAT_INTERVAL_S = 0.02
_SLOW_WARM_UP_S = 3.0
_FAULT_LOG_PERIOD_S = 10


class Application:
    """`start` creates the components that depend on the bound ports."""

    def __init__(
        self, configuration: Configuration, router: Router, arrival_clock: ArrivalClock
    ) -> None:
        self.settings = settings = configuration.settings
        self.timers = timers = configuration.timers
        self.run_id = create_run_id()
        self.is_ready = False
        """Whether the kernels are loaded. It is independent of rtmgr, which needs a ready pod."""
        self.name_conflict: asyncio.Future[DuplicateInstanceError] = asyncio.Future()
        self.service_failures: Counter[str] = Counter()
        self.http_faults: Counter[str] = Counter()
        self.router = router
        self.controller = Controller(settings, unix_offset_s=time.time() - time.monotonic())
        self.controller.sites.executor = ThreadPoolExecutor(1, "site-training")
        self.policy_table = PolicyTable(self._on_policies_changed)
        self.policies = PolicyFollower(self.policy_table, router, settings.instance, timers)
        self.scope_checker = ScopeChecker()
        self.dispatcher = Dispatcher(
            self.controller, router.send, self.policies.on_request, self.run_id
        )
        self.sdl = self._replicator = None
        if configuration.redis:
            self.sdl = SdlClient(configuration.redis, settings.sdl_namespace, self.service_failures)
            self._replicator = PolicyReplicator(self.sdl, self.policy_table)
        self.checkpoints = CheckpointStore(self.sdl, self.controller)
        self.site_store = SiteStore(self.sdl, self.controller.sites)
        self._clients = {
            name: RestClient(name, settings.get_service_url(name), self.service_failures)
            for name in SERVICES
        }
        self.discovery = NodeDiscovery(
            self._clients["e2mgr"], settings.nodes, settings.max_nodes, timers
        )
        self.route_status = StatusLogger()
        self._descriptor = configuration.descriptor
        self._arrival_clock = arrival_clock
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._failed_tasks: list[str] = []
        self._assignment_changed, self._heartbeat_due = asyncio.Event(), asyncio.Event()

    def start(self, identity: InstanceIdentity) -> None:
        settings, timers = self.settings, self.timers
        self.appmgr = AppmgrClient(self._clients["appmgr"], self._descriptor, identity)
        self.submgr = SubmgrClient(self._clients["submgr"], identity)
        self.shards = ShardGroup(self.sdl, identity, settings.shards)
        self.registration = Registration(
            self.appmgr, identity, settings.bind, self.router, timers, self._is_idle
        )
        hooks = SubscriptionHooks(
            self._may_subscribe,
            self._get_min_silence_s,
            self.discovery.invalidate_node,
            self.registration.request_registration,
            self._heartbeat_due.set,
            lambda: self.router.last_push_s,
        )
        self.subscriptions = SubscriptionSet(self.submgr, timers, hooks)
        self._start_task("arrival clock", self._arrival_clock.run())
        self._start_task("start-up", self._run_startup())
        self._start_task("discovery", self.discovery.run(self._request_assignment))
        self._start_task("deletions", self.subscriptions.deletions.run())
        self._start_task("reconciliation", self.subscriptions.run_reconciliation())
        self._start_task("maintenance", self._run_maintenance())
        self._start_task("route check", self._run_route_checks())

    def list_faults(self) -> list[str]:
        """The reasons why this process should be restarted."""
        faults = [f"{name} failed" for name in self._failed_tasks]
        if not self.dispatcher.is_healthy:
            faults.append("the controller fails on every report")
        if self.subscriptions.has_failed_task:
            faults.append("a subscription task failed")
        return faults

    async def cancel_tasks(self, *excluded_names: str) -> None:
        tasks = [task for name, task in self._tasks.items() if name not in excluded_names]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        await self.cancel_tasks()
        for client in self._clients.values():
            await client.close()
        if self.sdl:
            await self.sdl.close()

    def _start_task(self, name: str, coroutine: Coroutine[Any, Any, None]) -> None:
        def on_done(task: asyncio.Task[None]) -> None:
            if self._tasks.get(name) is task:
                del self._tasks[name]
            error = None if task.cancelled() else task.exception()
            if isinstance(error, DuplicateInstanceError):
                if not self.name_conflict.done():
                    self.name_conflict.set_result(error)
            elif error:
                self._failed_tasks.append(name)
                logger.error("%s failed", name, exc_info=error)

        self._tasks[name] = asyncio.create_task(coroutine)
        self._tasks[name].add_done_callback(on_done)

    async def _run_startup(self) -> None:
        is_name_in_use, _ = await asyncio.gather(self.shards.is_name_in_use(), self._load_kernels())
        deadline_s = time.monotonic() + self.timers.name_conflict_timeout_s
        while is_name_in_use:
            if time.monotonic() > deadline_s:
                raise DuplicateInstanceError(self.settings.instance, "it writes heartbeats to SDL")
            is_name_in_use = await self.shards.is_name_in_use()
        await self._exchange_state()
        # Not earlier: a Service may lead only to ready pods, and rtmgr blocks if it cannot connect.
        if self.settings.registration:
            self._start_task("registration", self.registration.run())
        audits = self.policies.run_audits(
            self._clients["a1"], self.registration.request_registration
        )
        self._start_task("policy audit", audits)
        self._start_task("heartbeats", self._run_heartbeats())
        self._start_task("node assignment", self._run_assignment())
        self._start_task("checkpoints", self.checkpoints.run(self.dispatcher.queues.values()))
        save_period_s = self.timers.site_save_period_s
        self._start_task("site models", self.site_store.run(self.dispatcher.queues, save_period_s))

    async def _load_kernels(self) -> None:
        notice = asyncio.get_running_loop().call_later(
            _SLOW_WARM_UP_S, logger.info, "compiling kernels; later starts use the cache"
        )
        await run_in_thread(self.controller.warm_up)
        notice.cancel()
        gc.freeze()  # otherwise each full collection traverses numba's objects and delays control
        self.is_ready = True
        logger.info("ready, with the method %s", self.settings.method)

    def _get_candidate_nodes(self) -> set[str]:
        """A node named in the settings is served even if e2mgr does not list it."""
        return {*self.discovery.functions, *self.settings.nodes}

    async def _run_heartbeats(self) -> None:
        while True:
            timeout_s = HEARTBEAT_PERIOD_S - _MIN_HEARTBEAT_INTERVAL_S
            await wait_for_event(timeout_s, self._heartbeat_due)
            await asyncio.sleep(_MIN_HEARTBEAT_INTERVAL_S)
            await self._exchange_state()

    async def _exchange_state(self) -> None:
        result = await self.shards.exchange_heartbeats(
            self._get_candidate_nodes(), self.subscriptions.get_subscription_ids()
        )
        for shard, heartbeat in result.expired.items():
            is_earlier_run = shard == self.settings.instance
            subscriber = heartbeat.subscriber or (
                self.submgr.subscriber if is_earlier_run else None
            )
            self.subscriptions.delete_orphans(heartbeat.subscriptions, subscriber)
            if not (is_earlier_run or heartbeat.has_left):
                self._start_task(f"removal of {shard}", self._deregister_shard(shard, heartbeat))
        if result.was_expired:
            self.registration.request_registration()
        if self._replicator and self.sdl and self.sdl.is_available:
            with contextlib.suppress(ServiceError):
                await self._replicator.synchronize_policies()
        owned_nodes = set(filter(self.shards.owns_node, self._get_candidate_nodes()))
        if owned_nodes != self.dispatcher.queues.keys():
            self._assignment_changed.set()

    async def _deregister_shard(self, shard: str, heartbeat: Heartbeat) -> None:
        """rtmgr removes routes only while their xApp is registered, so the deletions come first."""
        logger.warning("shard %s has failed; deleting its subscriptions", shard)
        await self.subscriptions.deletions.wait_for_deletions(heartbeat.subscriptions.keys())
        status = StatusLogger()
        while self.settings.registration and shard not in self.shards.live_shards:
            try:
                await self.registration.deregister_peer(shard)
                return
            except ServiceError as error:
                status.log_change(f"waiting to deregister {shard}: {error}")
                await asyncio.sleep(self.timers.max_retry_s)

    async def _run_assignment(self) -> None:
        """Serve the owned nodes, each with the subscription that the policies require."""
        controller, queues = self.controller, self.dispatcher.queues
        await self.policies.wait_until_loaded()  # a crashed run's subscription may be reporting
        while True:
            self._assignment_changed.clear()
            candidates = self._get_candidate_nodes()
            owned_nodes = set(filter(self.shards.owns_node, candidates))
            functions = {
                node: function
                for node, function in self.discovery.functions.items()
                if node in owned_nodes
            }
            for node in queues.keys() - owned_nodes:
                logger.info("no longer serving %s", node)
                self.dispatcher.close_queue(node)
                await self.site_store.release_node(node)
                controller.remove_node(node)
                await self.checkpoints.release_node(node, is_disconnected=node not in candidates)
            for node, function in functions.items():
                controller.set_node_function(node, function)
                if self.dispatcher.recorder:
                    self.dispatcher.recorder.set_node_function(node, function)
            for node in sorted(owned_nodes - queues.keys()):
                await self.site_store.restore_node(node)
                await self.checkpoints.restore_node(node)
                self.dispatcher.open_queue(node)
            self.subscriptions.set_desired(
                {
                    queues[node]: SubscriptionParameters(
                        function.id, controller.build_subscriptions(node, self.settings.instance)
                    )
                    for node, function in functions.items()
                }
            )
            await self._assignment_changed.wait()

    async def _run_maintenance(self) -> None:
        statuses: defaultdict[str, StatusLogger] = defaultdict(StatusLogger)
        for elapsed_s in itertools.count(1):
            await asyncio.sleep(1)
            self.controller.expire_state(time.monotonic())
            self.dispatcher.update_timer()
            if (connected := self.discovery.connected_nodes) is not None:
                self.scope_checker.check_scopes(self.policy_table.active, connected)
            if elapsed_s % _FAULT_LOG_PERIOD_S == 2:
                for reason, detail in self.controller.faults.items():
                    statuses[reason].log_change(f"dropping reports ({reason}): {detail}")
                if (recorder := self.dispatcher.recorder) and recorder.fault:
                    statuses["recording"].log_change(recorder.fault)

    async def _run_route_checks(self) -> None:
        """After a lost push, rtmgr's next periodic one may be 65 s away."""
        unrouted_count = 0
        while True:
            await asyncio.sleep(self.timers.route_check_s)
            previous_count, unrouted_count = unrouted_count, self.router.faults["no_route"]
            if self.is_ready and not self.router.has_table:
                self.route_status.log_change("waiting for a route table, from rtmgr or RMR_SEED_RT")
            elif unrouted_count > previous_count:
                self.route_status.log_change("controls have no route; waiting for a route table")
                self.registration.request_registration()
            else:
                self.route_status.clear()
                if self.subscriptions.count_states().keys() <= {"active"}:
                    self.registration.confirm_routes()

    def _may_subscribe(self) -> bool:
        if not self.settings.registration:
            return True
        return self.registration.is_registered and self.router.has_table

    def _is_idle(self) -> bool:
        cutoff_s = time.monotonic() - self.timers.max_silence_s
        is_silent = all(each.last_report_s < cutoff_s for each in self.dispatcher.queues.values())
        return is_silent or not self.router.has_table

    def _get_min_silence_s(self, node: str) -> float:
        if not self.controller.is_periodic(node):
            return math.inf
        return 2 * self.controller.get_report_lifetime_s(node)

    def _request_assignment(self) -> None:
        self._assignment_changed.set()
        self._heartbeat_due.set()

    def _on_policies_changed(self, policies: Mapping[str, Policy]) -> None:
        self.controller.set_policies(policies)
        self.dispatcher.update_timer()
        self._request_assignment()
