"""Assigns nodes to shards. The functions are pure, so all shards compute the same result."""

import math
import zlib
from collections.abc import Collection, Mapping
from typing import NamedTuple


class ShardClaim(NamedTuple):
    candidate_nodes: Collection[str]
    """The nodes that the shard could serve."""
    served_nodes: Collection[str]


def assign_nodes(claims: Mapping[str, ShardClaim]) -> dict[str, str]:
    """Return each node's shard. A node moves only if its shard exceeds the quota.

    Of two shards that claim a node, the one with fewer nodes keeps it, so no handover is reverted.
    """
    candidates = {shard: frozenset(claim.candidate_nodes) for shard, claim in claims.items()}
    nodes = sorted(frozenset().union(*candidates.values()))
    quota = math.ceil(len(nodes) / len(claims))
    owners: dict[str, str] = {}
    node_counts = dict.fromkeys(claims, 0)
    for shard in sorted(claims, key=lambda name: (len(claims[name].served_nodes), name)):
        served = candidates[shard].intersection(claims[shard].served_nodes)
        retained = sorted(served - owners.keys())[:quota]
        owners.update(dict.fromkeys(retained, shard))
        node_counts[shard] = len(retained)
    for node in nodes:
        if node not in owners:
            _, owner = min((node_counts[name], name) for name in claims if node in candidates[name])
            owners[node] = owner
            node_counts[owner] += 1
    return owners


def select_owner_by_hash(node: str, shards: Collection[str]) -> str:
    """The owner of a node that connects while Redis is unavailable."""
    return sorted(shards)[zlib.crc32(node.encode()) % len(shards)]
