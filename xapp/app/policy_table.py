"""The A1 policies of one instance, as a last-writer-wins map that shards can merge."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from pydantic import BaseModel, Field

from xapp.control.policy import Policy
from xapp.ric.a1 import PolicyId

MAX_TOMBSTONES = 256


class PolicyEntry(BaseModel, frozen=True):
    """One immutable revision of a policy. It is stored in SDL as `policy/REVISION`."""

    version: Literal[2] = 2
    revision: str = Field(default_factory=lambda: secrets.token_hex(8))
    policy_id: PolicyId
    timestamp_ms: int = Field(ge=0, lt=1 << 62)
    policy: Policy | None = None
    """None marks a deletion."""


def get_timestamp_ms() -> int:
    return time.time_ns() // 1_000_000


class PolicyTable:
    """Calls `on_change` with the active policies whenever they change."""

    def __init__(self, on_change: Callable[[Mapping[str, Policy]], None]) -> None:
        self.entries: dict[str, PolicyEntry] = {}
        self.active: dict[str, Policy] = {}
        self._on_change = on_change

    def update_policies(self, policies: Mapping[str, Policy | None], timestamp_ms: int) -> None:
        """Supersede the current entries, whatever their timestamps. None deletes a policy."""
        entries = []
        for policy_id, policy in policies.items():
            current = self.entries.get(policy_id)
            later_ms = max(timestamp_ms, current.timestamp_ms + 1) if current else timestamp_ms
            entries.append(PolicyEntry(policy_id=policy_id, timestamp_ms=later_ms, policy=policy))
        self.merge_entries(entries)

    def merge_entries(self, entries: Iterable[PolicyEntry]) -> None:
        for entry in entries:
            current = self.entries.get(entry.policy_id)
            if current is None or _get_rank(entry) > _get_rank(current):
                self.entries[entry.policy_id] = entry
        tombstones = sorted((e for e in self.entries.values() if e.policy is None), key=_get_rank)
        for entry in tombstones[:-MAX_TOMBSTONES]:
            del self.entries[entry.policy_id]
        active = {key: entry.policy for key, entry in self.entries.items() if entry.policy}
        if active != self.active:
            self.active = active
            self._on_change(active)


def _get_rank(entry: PolicyEntry) -> tuple[int, str]:
    return entry.timestamp_ms, entry.revision
