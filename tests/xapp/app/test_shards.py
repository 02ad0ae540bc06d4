from collections import Counter

import pytest

from xapp.app import shards
from xapp.app.shards import MAX_MISSED_HEARTBEATS, ShardGroup
from xapp.ric.identity import DuplicateInstanceError, InstanceIdentity
from xapp.ric.rmr import Address
from xapp.ric.sdl import SdlClient

NODES = [f"gnb{number}" for number in range(6)]


class ManualShards:
    """Shards on a real Redis, whose heartbeats the test triggers."""

    def __init__(self, redis_server):
        self.members = {}
        self.sdl = SdlClient(redis_server.location, "beam-xapp", Counter())

    def create_shard(self, name, expected_count=3, run_id="1"):
        address = Address(name, 1)
        identity = InstanceIdentity(name, run_id, address, address, 2)
        return ShardGroup(self.sdl, identity, expected_count)

    async def run_rounds(self, round_count):
        return [
            await member.exchange_heartbeats(NODES, {f"{name}-sub": "gnb0"})
            for _ in range(round_count)
            for name, member in self.members.items()
        ]

    def get_owned_nodes(self, nodes=NODES):
        return {name: set(filter(member.owns_node, nodes)) for name, member in self.members.items()}


def list_expirations(results):
    return [
        (name, heartbeat.has_left, heartbeat.subscriptions)
        for result in results
        for name, heartbeat in result.expired.items()
    ]


@pytest.fixture
async def group(redis_server, monkeypatch):
    monkeypatch.setattr(shards, "HEARTBEAT_PERIOD_S", 0.0)
    group = ManualShards(redis_server)
    group.members = {name: group.create_shard(name) for name in "abc"}
    await group.run_rounds(4)
    assert sorted(map(len, group.get_owned_nodes().values())) == [2, 2, 2]
    yield group
    await group.sdl.close()


async def test_a_failed_shard_is_replaced_and_cleaned_up_once(group, redis_server):
    before, failed = group.get_owned_nodes(), group.members.pop("a")
    results = await group.run_rounds(MAX_MISSED_HEARTBEATS + 3)
    assert list_expirations(results) == [("a", False, {"a-sub": "gnb0"})]
    for name, nodes in group.get_owned_nodes().items():
        assert len(nodes) == 3 and nodes > before[name]
    assert redis_server.client.smembers("{beam-xapp},shards") == {b"b", b"c"}

    group.members["a"] = failed  # shard `a` was only paused
    assert [result.was_expired for result in await group.run_rounds(1)] == [False, False, True]
    await group.run_rounds(3)
    assert sorted(node for nodes in group.get_owned_nodes().values() for node in nodes) == NODES


async def test_a_shard_that_leaves_is_replaced_immediately(group):
    await group.members.pop("b").leave_group({"undeleted": "gnb1"})
    await group.run_rounds(1)
    assert set().union(*group.get_owned_nodes().values()) == set(NODES)
    results = await group.run_rounds(MAX_MISSED_HEARTBEATS)
    assert list_expirations(results) == [("b", True, {"undeleted": "gnb1"})]


async def test_ownership_survives_a_redis_outage_and_an_empty_restart(group, redis_server):
    before = group.get_owned_nodes()
    redis_server.kill()
    await group.run_rounds(3 * MAX_MISSED_HEARTBEATS)
    assert group.get_owned_nodes() == before
    assert sum(map(len, group.get_owned_nodes(["new"]).values())) == 1
    await redis_server.start()
    for _ in range(2 * MAX_MISSED_HEARTBEATS):
        assert not list_expirations(await group.run_rounds(1))
        assert group.get_owned_nodes() == before


async def test_without_redis_only_a_single_instance_starts_serving(group, redis_server):
    redis_server.kill()
    group.members = {
        "single": group.create_shard("single", 1),
        "shard": group.create_shard("shard"),
    }
    await group.run_rounds(1)
    assert group.get_owned_nodes() == {"single": set(NODES), "shard": set()}


async def test_of_two_shards_with_one_name_only_the_later_raises(group):
    later = group.create_shard("a", run_id="2")
    with pytest.raises(DuplicateInstanceError, match="another instance named a"):
        for _ in range(3):
            await later.exchange_heartbeats(NODES, {})
            await group.run_rounds(1)
    await group.run_rounds(3)
    assert sorted(map(len, group.get_owned_nodes().values())) == [2, 2, 2]
