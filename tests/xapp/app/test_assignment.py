import math

from hypothesis import given
from hypothesis import strategies as st

from xapp.app.assignment import ShardClaim, assign_nodes

NODES = [f"gnb{number}" for number in range(6)]


def get_nodes(owners, shard):
    return [node for node, owner in owners.items() if owner == shard]


@given(
    st.dictionaries(st.sampled_from("abcd"), st.sets(st.sampled_from(NODES)), min_size=1),
    st.randoms(),
)
def test_shards_converge_to_their_quotas_in_any_order(served, random):
    for _ in range(4):
        for shard in random.sample(list(served), len(served)):
            claims = {name: ShardClaim(NODES, nodes) for name, nodes in served.items()}
            served[shard] = get_nodes(assign_nodes(claims), shard)
    assert sorted(node for nodes in served.values() for node in nodes) == NODES
    assert max(map(len, served.values())) <= math.ceil(len(NODES) / len(served))


def test_shards_keep_their_nodes_and_get_only_their_candidates():
    claims = {"a": ShardClaim(NODES, NODES[4:]), "b": ShardClaim(NODES[:2], NODES[:1])}
    owners = assign_nodes(claims)
    assert (get_nodes(owners, "b"), set(get_nodes(owners, "a"))) == (NODES[:2], set(NODES[2:]))
