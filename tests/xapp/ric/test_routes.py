import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mutations import mutate_bytes
from xapp.errors import MalformedError
from xapp.ric.rmr import Address, RouteTable
from xapp.ric.rmr.routes import MAX_SECTIONS, MAX_TABLE_ENTRIES

OWN_ADDRESS = Address("me", 4560)
A, B, C = (Address(host, 1) for host in "abc")
PUSHED = """newrt|start|t1
mse|12050|7|a:1
mse|12050|-1|b:1
mse|12040,other:1,me:4560|-1|%meid
mse|555,other:1|-1|a:1
newrt|end|4
meid_map|start
mme_ar|c:1|gnb1 gnb2
meid_map|end|1
"""


def feed_table(*records, kind="newrt", table=None):
    table = table or RouteTable(OWN_ADDRESS)
    return table, table.feed("\n".join((f"{kind}|start", *records, f"{kind}|end")))


@pytest.fixture
def table():
    table = RouteTable(OWN_ADDRESS)
    answers = [state.encode() for state in table.feed(PUSHED)]
    assert answers == [b"OK t1 \n\0", b"OK <id-missing> \n\0"]
    return table


def test_lookup_falls_back_from_subscription_to_type(table):
    assert table.resolve_targets(12050, 7, "") == [A]
    assert table.resolve_targets(12050, 8, "") == [B]
    assert table.resolve_targets(12040, 3, "gnb2") == [C]
    assert table.resolve_targets(12040, 3, "unknown") == []
    assert table.resolve_targets(555, -1, "") == []


def test_groups_get_a_copy_each_and_members_alternate():
    table, _ = feed_table("rte|1|a:1,b:1,me:4560;c:1")
    assert [table.resolve_targets(1, -1, "") for _ in range(3)] == [[A, C], [B, C], [A, C]]


def test_a_new_table_replaces_the_routes_and_keeps_the_meids(table):
    feed_table("mse|12040|-1|%meid", table=table)
    assert table.resolve_targets(12050, 7, "") == []
    assert table.resolve_targets(12040, -1, "gnb1") == [C]


def test_partial_updates_modify_the_table(table):
    feed_table("del|12050|7", "rte|9|a:1|3", kind="updatert", table=table)
    feed_table("mme_del|gnb1", kind="meid_map", table=table)
    assert table.resolve_targets(12050, 7, "") == [B]
    assert table.resolve_targets(9, 3, "") == [A]
    assert [table.resolve_targets(12040, -1, meid) for meid in ("gnb1", "gnb2")] == [[], [C]]


def test_a_seed_cannot_be_amended():
    table = RouteTable(OWN_ADDRESS)
    table.load_seed("newrt|start\nrte|1|a:1\nnewrt|end")
    _, [state] = feed_table("rte|1|b:1", kind="updatert", table=table)
    assert state.encode().startswith(b"ERR") and table.resolve_targets(1, -1, "") == [A]


def test_a_wrong_count_or_a_missing_end_changes_nothing(table):
    states = table.feed("newrt|start|x\nrte|1|a:1\nnewrt|start|y\nrte|1|a:1\nnewrt|end|2")
    assert [state.encode() for state in states] == [
        b"ERR x table not complete\n\0",
        b"ERR y missing table records: expected 2 got 1\n\0",
    ]
    assert table.resolve_targets(12050, 7, "") == [A] and table.resolve_targets(1, -1, "") == []


def test_a_record_that_rtmgr_could_not_fill_in_is_skipped():
    table, [state] = feed_table("mse||-1|a:1", "rte|1|b:1")
    assert state.encode().startswith(b"OK") and "line 2" in state.skipped
    assert table.resolve_targets(1, -1, "") == [B]


def test_a_seed_may_have_comments_and_spaces():
    table = RouteTable(OWN_ADDRESS)
    table.load_seed(
        "# ours\nnewrt | start\n\n rte | 12040 | a:1   # RIC_CONTROL_REQ | x\nnewrt|end  # all"
    )
    assert table.resolve_targets(12040, 5, "") == [A]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "between the lines"),
        ("rte|1|a:1", "between the lines"),
        ("newrt|start\nrte|1|a:1", "between the lines"),
        ("newrt|start\nrte|1|a\nnewrt|end", "line 2: expected host:port"),
        ("newrt|start\nmse|1|a:1\nnewrt|end", "line 2: mse needs 4 fields"),
        ("newrt|start\nrte|RIC_CONTROL_REQ|a:1\nnewrt|end", "expected an integer"),
        ("newrt|start\nrte|1|" + "a:1," * 65 + "\nnewrt|end", "more than 64 targets"),
    ],
)
def test_a_bad_seed_is_refused_with_its_cause(text, cause):
    with pytest.raises(MalformedError, match=cause):
        RouteTable(OWN_ADDRESS).load_seed(text)


def test_entry_and_section_limits_are_enforced(table):
    _, [state] = feed_table(*(f"mse|1|{n}|a:1" for n in range(MAX_TABLE_ENTRIES + 1)), table=table)
    assert "entries" in state.fault and table.resolve_targets(12050, 7, "") == [A]
    assert len(table.feed("meid_map|start\nmeid_map|end\n" * 10_000)) == MAX_SECTIONS + 1


RECORDS = st.tuples(
    st.sampled_from(["mse", "rte", "del"]),
    st.integers(1, 3),
    st.integers(-1, 1),
    st.sampled_from(["", ",me:4560", ",other:1"]),
    st.sampled_from([A, B, C]),
)


@given(st.lists(RECORDS, max_size=20), st.integers(1, 5))
def test_the_endpoints_last_record_wins_however_the_table_is_split(records, lines_per_message):
    lines, expected = ["newrt|start"], {}
    for kind, mtype, sub_id, sender, target in records:
        tail = {"mse": f"{sub_id}|{target}", "rte": f"{target}|{sub_id}", "del": sub_id}[kind]
        lines.append(f"{kind}|{mtype}{sender}|{tail}")
        if sender != ",other:1":
            expected[mtype, sub_id] = [] if kind == "del" else [target]
    lines.append(f"newrt|end|{len(records)}")
    table = RouteTable(OWN_ADDRESS)
    for start in range(0, len(lines), lines_per_message):
        assert not table.is_loaded
        table.feed("\n".join(lines[start : start + lines_per_message]))
    for mtype in (1, 2, 3):
        for sub_id in (-1, 0, 1):
            expected_targets = expected.get((mtype, sub_id)) or expected.get((mtype, -1), [])
            assert table.resolve_targets(mtype, sub_id, "") == expected_targets


@given(mutate_bytes(PUSHED.encode()) | st.binary())
def test_arbitrary_text_does_not_prevent_loading_the_next_table(damaged):
    table = RouteTable(OWN_ADDRESS)
    assert all(state.encode().endswith(b"\n\0") for state in table.feed(damaged.decode("latin-1")))
    table.feed(PUSHED)
    assert table.resolve_targets(12040, 1, "gnb1") == [C]
