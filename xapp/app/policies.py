"""Keeps the policy table equal to the A1 mediator's policies, and reports their status.

RMR requests give low latency, but reach only one shard and are lost while the mediator has no
routes. Every instance therefore also audits the policy bodies over REST.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from xapp.app.policy_table import PolicyTable, get_timestamp_ms
from xapp.control.policy import Policy
from xapp.errors import MalformedError
from xapp.net.rest_client import RestClient, ServiceError
from xapp.ric import a1
from xapp.ric.e2mgr import format_names
from xapp.ric.log import StatusLogger, logger
from xapp.ric.rmr.router import Router
from xapp.ric.timers import Timers
from xapp.validation import describe_validation_error

MAX_POLICIES = 256
MAX_POLICY_BYTES = 64 << 10
MAX_AUDITED_POLICIES = 2 * MAX_POLICIES


class _AuditedBody(NamedTuple):
    body_hash: int
    result: Policy | str
    """The policy, or the reason why it is invalid."""


class PolicyFollower:
    """An invalid update leaves the previous policy active."""

    def __init__(self, table: PolicyTable, router: Router, instance: str, timers: Timers) -> None:
        self.requests: Counter[str] = Counter()
        self.outage = StatusLogger()
        self._table = table
        self._router = router
        self._instance = instance
        self._timers = timers
        self._audited: dict[str, _AuditedBody] = {}
        self._reported_statuses: dict[str, a1.PolicyStatus] = {}
        self._unsent_statuses: dict[str, a1.PolicyStatus] = {}
        self._is_query_due = True
        self._is_loaded = asyncio.Event()
        self._malformed_status = StatusLogger()

    def on_request(self, payload: bytes) -> None:
        """Apply and answer an A1 request from RMR."""
        try:
            request = a1.decode_request(payload)
        except MalformedError as error:
            self.requests["malformed"] += 1
            self._malformed_status.log_change(f"dropped an A1 request: {error}")
            return
        policy_id = request.policy_instance_id
        result = None if request.operation == "DELETE" else _parse_policy(request.payload.encode())
        result = self._apply_count_limit(policy_id, result, self._table.active.keys())
        status = _log_result(policy_id, result)
        if not isinstance(result, str):
            self._table.update_policies({policy_id: result}, get_timestamp_ms())
        self.requests[status.lower()] += 1
        self._unsent_statuses.pop(policy_id, None)
        if not self._router.send(a1.encode_response(policy_id, self._instance, status)):
            self._reported_statuses.pop(policy_id, None)

    async def wait_until_loaded(self) -> None:
        """Wait for the first audit, because a policy may be observe-only."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_loaded.wait(), self._timers.policy_start_timeout_s)
        if not self._is_loaded.is_set():
            logger.warning("continuing without A1 policies that the mediator lists but withholds")

    async def run_audits(self, mediator: RestClient, request_table: Callable[[], None]) -> None:
        """`request_table` is called if the mediator has not read a response, as after a restart."""
        accepted_id = None
        while True:
            try:
                await self._audit_policies(mediator)
            except ServiceError as error:
                self.outage.log_change(f"cannot check the A1 policies: {error}")
                if self._is_query_due and self._router.has_table:
                    self._is_query_due = not self._router.send(a1.POLICY_QUERY)
            else:
                self.outage.clear("the A1 mediator is available")
                self._is_loaded.set()
                with contextlib.suppress(ServiceError):
                    if accepted_id and await a1.is_policy_unenforced(mediator, accepted_id):
                        request_table()
            accepted_id = self._send_statuses()
            period_s = self._timers.policy_audit_period_s
            await asyncio.sleep(period_s if self._is_loaded.is_set() else period_s / 8)

    async def _audit_policies(self, mediator: RestClient) -> None:
        table, start_ms = self._table, get_timestamp_ms()
        initial_entries = dict(table.entries)
        try:
            listed_ids = await a1.list_policy_ids(mediator)
        except ServiceError:
            self._is_loaded.set()  # a RIC may have no mediator
            raise
        self._audited = {key: each for key, each in self._audited.items() if key in listed_ids}
        self._reported_statuses = {
            key: status for key, status in self._reported_statuses.items() if key in listed_ids
        }
        results: dict[str, Policy | str | None] = dict.fromkeys(table.active.keys() - listed_ids)
        audit_order = sorted(listed_ids, key=lambda key: (key not in table.active, key))
        try:
            for policy_id in audit_order[:MAX_AUDITED_POLICIES]:
                if (body := await a1.fetch_policy_body(mediator, policy_id)) is not None:
                    results[policy_id] = self._parse_audited_body(policy_id, body)
        finally:
            # An entry that changed during the audit may be newer than the fetched body.
            self._apply_results(
                {
                    policy_id: result
                    for policy_id, result in results.items()
                    if table.entries.get(policy_id) is initial_entries.get(policy_id)
                },
                start_ms,
            )

    def _parse_audited_body(self, policy_id: str, body: bytes) -> Policy | str:
        audited = self._audited.get(policy_id)
        if audited is None or audited.body_hash != hash(body):
            audited = self._audited[policy_id] = _AuditedBody(hash(body), _parse_policy(body))
            self._reported_statuses.pop(policy_id, None)
        return audited.result

    def _apply_results(self, results: Mapping[str, Policy | str | None], start_ms: int) -> None:
        active = self._table.active
        active_ids, changes = set(active), {}
        for policy_id, parsed in results.items():
            result = self._apply_count_limit(policy_id, parsed, active_ids)
            if isinstance(result, str):
                if self._reported_statuses.get(policy_id) != "ERROR":
                    _log_result(policy_id, result)
                self._queue_status(policy_id, "ERROR")
                continue
            if result != active.get(policy_id):
                _log_result(policy_id, result)
                changes[policy_id] = result
            if result is None:
                active_ids.discard(policy_id)
            else:
                active_ids.add(policy_id)
                self._queue_status(policy_id, "OK")
        if changes:
            self._table.update_policies(changes, start_ms)

    def _apply_count_limit(
        self, policy_id: str, result: Policy | str | None, active_ids: Collection[str]
    ) -> Policy | str | None:
        is_new = isinstance(result, Policy) and policy_id not in active_ids
        if is_new and len(active_ids) >= MAX_POLICIES:
            return f"the limit of {MAX_POLICIES} active policies is reached"
        return result

    def _queue_status(self, policy_id: str, status: a1.PolicyStatus) -> None:
        if self._reported_statuses.get(policy_id) != status:
            self._reported_statuses[policy_id] = self._unsent_statuses[policy_id] = status

    def _send_statuses(self) -> str | None:
        """Return the id of one policy for which the status `OK` was sent."""
        accepted_id = None
        for policy_id, status in list(self._unsent_statuses.items()):
            response = a1.encode_response(policy_id, self._instance, status)
            if policy_id not in self._reported_statuses:
                del self._unsent_statuses[policy_id]
            elif self._router.has_table and self._router.send(response):
                del self._unsent_statuses[policy_id]
                accepted_id = policy_id if status == "OK" else accepted_id
        return accepted_id


class ScopeChecker:
    """Warns about policies whose scope names no connected node, which still show as enforced."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._checked: tuple[Mapping[str, Policy], frozenset[str]] | None = None

    def check_scopes(self, policies: Mapping[str, Policy], connected: frozenset[str]) -> None:
        if (policies, connected) == self._checked:
            return
        self._checked = policies, connected
        connected_names = format_names(connected)
        warnings = [
            f"A1 policy {policy_id!r} has no effect: none of its scope.nodes "
            f"({format_names(policy.scope.nodes)}) is connected; connected: {connected_names}"
            for policy_id, policy in policies.items()
            if policy.scope.nodes and connected.isdisjoint(policy.scope.nodes)
        ]
        for warning in sorted(set(warnings).difference(self.warnings)):
            logger.warning(warning)
        self.warnings = warnings


def _parse_policy(body: bytes) -> Policy | str:
    """Return the policy, or the reason why `body` is invalid."""
    if len(body := body.strip()) > MAX_POLICY_BYTES:
        return f"its {len(body):,} bytes exceed the limit of {MAX_POLICY_BYTES:,}"
    try:
        return Policy.model_validate_json(body, strict=True)
    except ValidationError as error:
        return describe_validation_error(error)


def _log_result(policy_id: str, result: Policy | str | None) -> a1.PolicyStatus:
    if isinstance(result, str):
        logger.warning("rejected A1 policy %r: %s", policy_id, result)
        return "ERROR"
    logger.info("A1 policy %r is %s", policy_id, "active" if result else "deleted")
    return "OK" if result else "DELETED"
