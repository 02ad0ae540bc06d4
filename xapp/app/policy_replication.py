"""Replicates the policy table through SDL.

rtmgr routes A1 requests to one shard only. Replication reaches the others sooner than their own
audits do, and restores the policies when an instance starts while the mediator is down. Each
revision has its own key, so a change costs one policy's encoding, however many exist.
"""

from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from xapp.app.policy_table import PolicyEntry, PolicyTable
from xapp.control.policy import Policy
from xapp.ric.a1 import PolicyId
from xapp.ric.log import logger
from xapp.ric.sdl import SdlClient

MAX_REVISIONS = 4096

_GROUP = "policy-revisions"
_VERSION_1_KEY = "policies"


class _Version1Entry(BaseModel):
    stamp_ms: int = Field(ge=0, lt=1 << 61)
    policy: Policy | None = None


class _Version1Snapshot(BaseModel):
    version: Literal[1] = 1
    entries: dict[PolicyId, _Version1Entry] = {}


class PolicyReplicator:
    def __init__(self, sdl: SdlClient, table: PolicyTable) -> None:
        self._sdl = sdl
        self._table = table
        self._unreadable_revisions: set[str] = set()
        self._has_read_version_1 = False

    async def synchronize_policies(self) -> None:
        """Merge SDL's revisions, write ours and delete superseded ones. Raises `ServiceError`."""
        sdl = self._sdl
        stored = set((await sdl.list_members(_GROUP))[:MAX_REVISIONS])
        self._unreadable_revisions &= stored
        unknown = stored - self._unreadable_revisions - self._index_by_revision().keys()
        if entries := [entry for each in unknown if (entry := await self._read_entry(each))]:
            self._table.merge_entries(entries)
        if not self._has_read_version_1:
            await self._import_version_1()
            self._has_read_version_1 = True
        current = self._index_by_revision()
        for revision in current.keys() - stored:
            await sdl.set_value(f"policy/{revision}", current[revision].model_dump_json().encode())
            await sdl.add_member(_GROUP, revision)
        for revision in stored - self._unreadable_revisions - current.keys():
            await sdl.delete_value(f"policy/{revision}")
            await sdl.remove_member(_GROUP, revision)

    def _index_by_revision(self) -> dict[str, PolicyEntry]:
        return {entry.revision: entry for entry in self._table.entries.values()}

    async def _read_entry(self, revision: str) -> PolicyEntry | None:
        data = await self._sdl.get_value(f"policy/{revision}")
        try:
            return None if data is None else PolicyEntry.model_validate_json(data)
        except ValidationError:
            logger.warning("ignoring SDL key policy/%s: not a policy of version 2", revision)
            self._unreadable_revisions.add(revision)
            return None

    async def _import_version_1(self) -> None:
        """Read the single value in which release 0.1 stored all policies. It is never written."""
        try:
            data = await self._sdl.get_value(_VERSION_1_KEY)
            entries = _Version1Snapshot.model_validate_json(data).entries if data else {}
        except ValidationError:
            logger.warning("ignoring SDL key %s: not a value of version 1", _VERSION_1_KEY)
            return
        current = self._table.entries
        self._table.merge_entries(
            PolicyEntry(policy_id=policy_id, timestamp_ms=entry.stamp_ms, policy=entry.policy)
            for policy_id, entry in entries.items()
            if policy_id not in current or entry.stamp_ms > current[policy_id].timestamp_ms
        )
