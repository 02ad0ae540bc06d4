"""Shard membership through heartbeats in SDL: liveness, node ownership and orphan detection."""

import asyncio
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from xapp.app.assignment import ShardClaim, assign_nodes, select_owner_by_hash
from xapp.net.rest_client import ServiceError
from xapp.ric.identity import DuplicateInstanceError, InstanceIdentity
from xapp.ric.log import StatusLogger, logger
from xapp.ric.sdl import SdlClient, StoredValue
from xapp.ric.submgr import SubscriptionId
from xapp.settings import MAX_SHARDS

HEARTBEAT_PERIOD_S = 0.4
MAX_MISSED_HEARTBEATS = 5
"""Counted in this shard's own heartbeats, so the count stops while Redis is unavailable."""

_VERSION = 1
_GROUP = "shards"


class _VersionHeader(BaseModel):
    version: int


class Heartbeat(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """The value of `shard/NAME`."""

    version: Literal[1] = 1
    nonce: str = Field(alias="beat")
    candidate_nodes: list[str] = Field(default=[], alias="sees")
    served_nodes: list[str] = Field(default=[], alias="serves")
    subscriptions: dict[SubscriptionId, str] = {}
    """The node of each REST id."""
    has_left: bool = Field(default=False, alias="left")
    run_id: str = ""
    subscriber: str | None = None
    """The shard's RMR endpoint in submgr's list."""


@dataclass(slots=True)
class _PeerShard:
    heartbeat: Heartbeat
    missed_count: int = 0


@dataclass(slots=True)
class HeartbeatResult:
    expired: dict[str, Heartbeat] = field(default_factory=dict)
    """The last heartbeats of the shards, or of our earlier run, that we must clean up after."""
    was_expired: bool = False
    """Whether our heartbeat was removed, as when another shard considers this one failed."""


class ShardGroup:
    """If `sdl` is None, this instance is the only shard."""

    def __init__(
        self, sdl: SdlClient | None, identity: InstanceIdentity, expected_count: int
    ) -> None:
        self.live_shards: list[str] = []
        """Empty until the membership is known."""
        self._sdl = sdl
        self._identity = identity
        self._name = identity.instance
        self._expected_count = expected_count
        self._peers: dict[str, _PeerShard] = {}
        self._owners: dict[str, str] = {}
        self._expired_shards: list[str] = []
        self._own_key: str | None = None
        """None until the first heartbeat is written."""
        self._is_isolated = False
        self._conflict_count = 0
        self._counted_s = 0.0
        self._unreadable_status = StatusLogger()

    def owns_node(self, node: str) -> bool:
        if node in self._owners:
            return self._owners[node] == self._name
        if self.live_shards == [self._name] or (self.live_shards and self._is_isolated):
            return select_owner_by_hash(node, self.live_shards) == self._name
        return False

    async def is_name_in_use(self) -> bool:
        """Whether another process writes heartbeats under our name. Call it before ours start."""
        if self._sdl is None:
            return False
        try:
            first = await read_heartbeat(self._sdl, self._name)
            if first is None or first.has_left:
                return False
            await asyncio.sleep(2.5 * HEARTBEAT_PERIOD_S)
            second = await read_heartbeat(self._sdl, self._name)
        except ServiceError:
            return False
        return second is not None and second != first and not second.has_left

    async def exchange_heartbeats(
        self, candidate_nodes: Collection[str], subscriptions: Mapping[str, str]
    ) -> HeartbeatResult:
        """Write ours, read the others and reassign the nodes. Raises `DuplicateInstanceError`."""
        own = self._create_heartbeat(subscriptions)
        own.candidate_nodes = sorted(candidate_nodes)
        own.served_nodes = sorted(filter(self.owns_node, candidate_nodes))
        was_member = self._own_key is not None
        try:
            stored = await self._read_and_write(self._sdl, own) if self._sdl else {}
        except ServiceError:
            self._is_isolated = True
            for peer in self._peers.values():
                peer.missed_count = 0
            if not self.live_shards and self._expected_count == 1:
                self.live_shards = [self._name]
            return HeartbeatResult()
        self._is_isolated = False
        previous = stored.pop(self._name, None)
        self._update_peers(stored)
        self._reassign_nodes(own)
        # The first live shard cleans up after the expired ones.
        self._expired_shards = [
            name
            for name in (stored if self.live_shards[0] == self._name else ())
            if self._peers[name].missed_count >= MAX_MISSED_HEARTBEATS
        ]
        expired = {name: stored[name] for name in self._expired_shards}
        if previous and not was_member:
            expired[self._name] = previous
        return HeartbeatResult(expired, was_expired=was_member and previous is None)

    async def leave_group(self, subscriptions: Mapping[str, str]) -> None:
        """Transfer the nodes, and the remaining `subscriptions`, to the other shards."""
        if self._sdl and self._own_key:
            heartbeat = self._create_heartbeat(subscriptions)
            heartbeat.has_left = True
            await self._write_heartbeat(self._sdl, self._own_key, heartbeat)

    def _create_heartbeat(self, subscriptions: Mapping[str, str]) -> Heartbeat:
        return Heartbeat(
            nonce=secrets.token_hex(4),
            subscriptions=dict(subscriptions),
            run_id=self._identity.run_id,
            subscriber=self._identity.subscriber,
        )

    async def _read_and_write(self, sdl: SdlClient, own: Heartbeat) -> dict[str, Heartbeat]:
        """Return all stored heartbeats, including our previous one."""
        members = (await sdl.list_members(_GROUP))[: 2 * MAX_SHARDS]
        values, stored = await self._read_heartbeats(sdl, list({self._name, *members}))
        if previous := stored.get(self._name):
            if self._own_key is None:  # an earlier run's ids stay recorded until their deletion
                own.subscriptions.update(previous.subscriptions)
            elif previous.run_id < own.run_id and not previous.has_left:
                self._conflict_count += 1
                if self._conflict_count > 1:  # one may be a stale replica's, after a failover
                    raise DuplicateInstanceError(self._name, "it writes heartbeats to SDL")
        await self._write_heartbeat(sdl, values[self._name].key, own)
        self._own_key = values[self._name].key
        # These expired in the previous exchange, so `own` now records their subscriptions.
        for name in self._expired_shards:
            if name in stored and stored[name] == self._peers[name].heartbeat:
                await sdl.remove_member(_GROUP, name)
                await sdl.delete_value(values[name].key)
                del stored[name]
        return stored

    async def _read_heartbeats(
        self, sdl: SdlClient, names: list[str]
    ) -> tuple[dict[str, StoredValue], dict[str, Heartbeat]]:
        keys = [f"shard/{name}" for name in names]
        stored = await sdl.get_versioned_values(keys, _VERSION, _is_newer_version)
        values, heartbeats, ignored_keys = dict(zip(names, stored, strict=True)), {}, []
        for key, (name, value) in zip(keys, values.items(), strict=True):
            if value.key != key:
                ignored_keys.append(key)
            if value.data is not None:
                try:
                    heartbeats[name] = Heartbeat.model_validate_json(value.data)
                except ValidationError:
                    ignored_keys.append(value.key)
        if ignored_keys:
            self._unreadable_status.log_change(
                f"ignoring SDL keys {', '.join(sorted(ignored_keys))}: not a heartbeat of version 1"
            )
        return values, heartbeats

    async def _write_heartbeat(self, sdl: SdlClient, key: str, heartbeat: Heartbeat) -> None:
        await sdl.set_value(key, heartbeat.model_dump_json().encode())
        await sdl.add_member(_GROUP, self._name)

    def _update_peers(self, stored: Mapping[str, Heartbeat]) -> None:
        # A change triggers an early exchange, which must not count as a period.
        if time.monotonic() - self._counted_s >= 0.9 * HEARTBEAT_PERIOD_S:
            self._counted_s = time.monotonic()
            for peer in self._peers.values():
                peer.missed_count += 1
        for name, heartbeat in stored.items():
            if name not in self._peers or heartbeat.nonce != self._peers[name].heartbeat.nonce:
                self._peers[name] = _PeerShard(heartbeat)
        # A missing key counts only as a missed heartbeat, because Redis may have restarted empty.
        self._peers = {
            name: peer
            for name, peer in self._peers.items()
            if name in stored or peer.missed_count < MAX_MISSED_HEARTBEATS
        }

    def _reassign_nodes(self, own: Heartbeat) -> None:
        heartbeats = {
            name: peer.heartbeat
            for name, peer in self._peers.items()
            if peer.missed_count < MAX_MISSED_HEARTBEATS and not peer.heartbeat.has_left
        } | {self._name: own}
        live_shards = sorted(heartbeats)
        if live_shards != self.live_shards and max(len(live_shards), len(self.live_shards)) > 1:
            logger.info("live shards: %s", ", ".join(live_shards))
        self.live_shards = live_shards
        self._owners = assign_nodes(
            {
                name: ShardClaim(heartbeat.candidate_nodes, heartbeat.served_nodes)
                for name, heartbeat in heartbeats.items()
            }
        )


async def read_heartbeat(sdl: SdlClient, name: str) -> Heartbeat | None:
    """Return a shard's last heartbeat, unless it is absent or unreadable. Raises `ServiceError`."""
    [stored] = await sdl.get_versioned_values([f"shard/{name}"], _VERSION, _is_newer_version)
    try:
        return Heartbeat.model_validate_json(stored.data or b"")
    except ValidationError:
        return None


def _is_newer_version(data: bytes) -> bool:
    try:
        return _VersionHeader.model_validate_json(data).version > _VERSION
    except ValidationError:
        return False
