"""Runs an agent against the wall clock, and keeps it connected to a RIC."""

import asyncio
import contextlib
import logging
import math
import os
import time
from collections import Counter, deque

from e2sim.e2ap.messages import SetupFailure, SetupResponse
from e2sim.e2ap.procedures import Procedure, get_procedure
from e2sim.e2ap.transport import E2Connection, E2Url, connect_to_ric
from e2sim.node.agent import Agent
from e2sim.node.setup_schedule import SetupSchedule

MAX_LAG_S = 0.1
"""A larger lag is not recovered, so the scene runs slower than real time."""
MAX_DELAYED_CONTROLS = 8192
SETUP_TIMEOUT_S = 5.0
BACKLOG_TIMEOUT_S = 1.0
RECONNECT_DELAY_S = 0.1

_WARNING_PERIOD_S = 5.0
_LEAD_S = 0.004
_BEFORE_SOUNDING_S = 1e-5
_log = logging.getLogger(__name__)


class RealTimeNode:
    """Delays each control by `delay_s`, and runs its scene for `seconds`.

    With `await_subscription`, the scene is paused until an xApp subscribes.
    """

    def __init__(
        self,
        agent: Agent,
        url: E2Url,
        delay_s: float = 0.0,
        seconds: float = math.inf,
        await_subscription: bool = False,
        schedule: SetupSchedule | None = None,
        node_id: int = 1,
    ) -> None:
        self.agent = agent
        self.faults: Counter[str] = Counter()
        """PDUs that were dropped, by reason."""
        self.lost_s = 0.0
        """How far the scene has fallen behind real time."""
        self.finished = False
        self._url = url
        self._node_id = node_id
        self._schedule = schedule or SetupSchedule()
        self._delay_s = delay_s
        self._seconds = seconds
        self._await_subscription = await_subscription
        self._loop = asyncio.get_running_loop()
        self._connection: E2Connection | None = None
        self._delayed_controls: deque[tuple[float, bytes]] = deque()
        self._origin_s: float | None = None
        self._has_setup_response = asyncio.Event()
        self._subscribed = asyncio.Event()
        self._subscription_count = 0
        self._warned_s: dict[str, float] = {}

    @property
    def connected(self) -> bool:
        return isinstance(self.agent.setup_answer, SetupResponse)

    async def run(self) -> None:
        """Return when the scene ends."""
        scene = asyncio.create_task(self._run_scene())
        connection = asyncio.create_task(self._maintain_connection())
        try:
            done, _ = await asyncio.wait([scene, connection], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            scene.cancel()
            connection.cancel()
            await asyncio.wait([scene, connection])

    def advance_cell(self) -> None:
        """Run the slots up to now.

        Only the scene's task runs soundings; otherwise a slow cell would never drain its socket.
        """
        limit_s = min(self.agent.cell.next_sounding_s, self._seconds) - _BEFORE_SOUNDING_S
        self._run_until(min(self._get_scene_time_s(), limit_s))

    async def _run_scene(self) -> None:
        cell = self.agent.cell
        if self._await_subscription:
            await self._subscribed.wait()
        self._origin_s = self._loop.time() - cell.time_s
        while cell.time_s < self._seconds:
            due_s = min(cell.next_sounding_s, self._seconds)
            if (idle_s := due_s - self._get_scene_time_s()) > 4 * _LEAD_S:
                await asyncio.sleep(idle_s - _LEAD_S)
                self.advance_cell()  # so that the report does not wait for the slots before it
            await asyncio.sleep(due_s - self._get_scene_time_s())
            if (lag_s := self._get_scene_time_s() - due_s) > MAX_LAG_S:
                self._origin_s += lag_s
                self.lost_s += lag_s
                self._log_warning("behind", f"is behind real time, by {self.lost_s:.1f} s so far")
            self._run_until(due_s)
            if due_s == self._seconds:
                break
        self.finished = True

    def _get_scene_time_s(self) -> float:
        if self._origin_s is None:
            return self.agent.cell.time_s
        return self._loop.time() - self._origin_s

    def _run_until(self, until_s: float) -> None:
        while self._delayed_controls and self._delayed_controls[0][0] <= until_s:
            due_s, control = self._delayed_controls.popleft()
            self._send_pdus(self.agent.advance(due_s))
            self._process_pdu(control)
        self._send_pdus(self.agent.advance(until_s))

    def _on_pdu(self, pdu: bytes) -> None:
        if self._delay_s and get_procedure(pdu) == Procedure.CONTROL:
            if len(self._delayed_controls) >= MAX_DELAYED_CONTROLS:
                self._delayed_controls.popleft()
                self.faults["delay_queue_full"] += 1
            self._delayed_controls.append((self._get_scene_time_s() + self._delay_s, pdu))
            return
        self.advance_cell()
        self._process_pdu(pdu)

    def _process_pdu(self, pdu: bytes) -> None:
        agent = self.agent
        self._send_pdus(agent.receive(pdu))
        if agent.setup_answer:
            self._has_setup_response.set()
        if agent.stats.last_fault:
            self._log_warning("refusal", agent.stats.last_fault)
            agent.stats.last_fault = ""
        if len(agent.subscriptions) != self._subscription_count:
            self._subscription_count = len(agent.subscriptions)
            self._subscribed.set()
            owners = [repr(owner[:64]) for owner in agent.subscribers]
            _log.info("%s reports to %s", agent.name, ", ".join(owners) or "no xApp")

    def _send_pdus(self, pdus: list[bytes]) -> None:
        if self._connection:
            for pdu in pdus:
                self._connection.send(pdu)

    async def _maintain_connection(self) -> None:
        schedule, name = self._schedule, self.agent.name
        # A previous process with this id disconnected before this one started.
        holdoff_start_s: float | None = schedule.start_s
        logged_reason = ""
        while True:
            await schedule.wait_for_slot(self._node_id)
            try:
                connection = await connect_to_ric(self._url, self._on_pdu, self.faults)
            except OSError as error:
                if (reason := _describe_error(error)) != logged_reason:
                    logged_reason = reason
                    _log.info("%s waits for a RIC at %s (%s)", name, self._url, reason)
                holdoff_start_s = None
                await asyncio.sleep(RECONNECT_DELAY_S)
                continue
            logged_reason, self._connection = "", connection
            try:
                # e2term may have restarted at any time until it accepted this connection.
                await self._wait_for_holdoff(connection, holdoff_start_s or time.monotonic())
                time_to_wait_s = await self._run_association(connection)
            finally:
                connection.close()
                self._connection, self._subscription_count = None, 0
                self._delayed_controls.clear()
                self.agent.disconnect()
            holdoff_start_s = None
            await asyncio.sleep(max(time_to_wait_s - schedule.holdoff_s, RECONNECT_DELAY_S))

    async def _wait_for_holdoff(self, connection: E2Connection, start_s: float) -> None:
        if (remaining_s := start_s + self._schedule.holdoff_s - time.monotonic()) > 0:
            _log.info(
                "%s sends E2 Setup in %.1f s, after e2mgr's clean-up", self.agent.name, remaining_s
            )
            await _wait_for_any(connection.closed, timeout_s=remaining_s)
            await self._schedule.wait_for_spacing()

    async def _run_association(self, connection: E2Connection) -> float:
        """Send E2 Setup and wait for the disconnection. Returns the delay before the next Setup."""
        name = self.agent.name
        self._has_setup_response.clear()
        connection.send(self.agent.create_setup_request())
        await self._wait_for_setup_response(connection)
        match self.agent.setup_answer:
            case SetupResponse():
                _log.info("%s is connected to the RIC at %s", name, self._url)
                await connection.closed.wait()
                _log.warning("%s is disconnected from the RIC; the O-RU steers alone", name)
                return 0.0
            case SetupFailure(_, (_, cause), wait_s):
                wait_s = max(wait_s, 1)
                _log.warning("%s is refused (%s), and tries again in %d s", name, cause, wait_s)
                return wait_s
            case _:
                self._log_warning("setup", f"has no response to its E2 Setup from {self._url}")
                return 1.0

    async def _wait_for_setup_response(self, connection: E2Connection) -> None:
        """If `connection` is in e2term's backlog, each further connection advances it by one."""
        events = (self._has_setup_response, connection.closed)
        deadline_s = time.monotonic() + SETUP_TIMEOUT_S
        timeout_s = BACKLOG_TIMEOUT_S
        while not await _wait_for_any(*events, timeout_s=timeout_s):
            if time.monotonic() > deadline_s:
                return
            timeout_s = BACKLOG_TIMEOUT_S / 4
            if self._schedule.is_staggered:
                await self._schedule.wait_for_spacing()
                with contextlib.suppress(OSError):
                    (await connect_to_ric(self._url, lambda pdu: None, Counter())).close()

    def _log_warning(self, topic: str, text: str) -> None:
        """Log a warning, unless one on the same topic has just been logged."""
        now_s = self._loop.time()
        if now_s - self._warned_s.get(topic, -math.inf) > _WARNING_PERIOD_S:
            self._warned_s[topic] = now_s
            _log.warning("%s %s", self.agent.name, text)


async def _wait_for_any(*events: asyncio.Event, timeout_s: float) -> bool:
    """Return whether one of `events` was set within `timeout_s`."""
    tasks = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(tasks, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    return any(event.is_set() for event in events)


def _describe_error(error: OSError) -> str:
    if error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return (error.strerror or "timed out").lower()
