"""Logs whose bundles say which commits they could see."""

import pytest
from hypothesis import given, strategies as st

from prefect_agentcore.errors import InvalidLogError
from prefect_agentcore.trace import CommitLog
from tests.trace.logs import commit, diamond, feeds, links, log_of, row


@pytest.fixture(params=["as built", "saved and loaded"])
def log(request, tmp_path):
    if request.param == "as built":
        return diamond()
    diamond().save(tmp_path / "log.json")
    return CommitLog.load(tmp_path / "log.json")


def test_each_element_names_its_writer(log):
    assert [birth.stage_id for birth in log.provenance("findings").births] == [
        "(input)",
        "left",
        "right",
        "right",
    ]


def test_the_join_links_to_both_branches_and_no_edge_joins_them(log):
    assert links(log.slice_backward("report")) == {
        ("join", "left", "findings"),
        ("join", "right", "findings"),
        ("join", "(input)", "findings"),
        ("left", "(input)", "findings"),
        ("left", "(input)", "topic"),
        ("right", "(input)", "findings"),
    }
    assert feeds(log.slice_forward("findings", before=1)) == {
        ("(input)", s) for s in ("left", "right", "join")
    } | {
        ("left", "join"),
        ("right", "join"),
    }


def test_a_value_built_by_appends_has_a_root_for_each_writer(log):
    for found in (log.slice_backward("findings"), log.slice_forward("findings")):
        assert [root.stage_id for root in found.roots] == ["right", "left", "(input)"]


def test_an_element_has_only_its_own_writer_as_root(log):
    assert [root.stage_id for root in log.slice_backward(["findings", 1]).roots] == ["left"]
    assert feeds(log.slice_forward(["findings", 1])) == {("left", "join")}


def test_a_step_sees_its_ancestors_and_no_sibling(log):
    assert log.seen_from(2).state_at().state["findings"] == ["seed", "r1", "r2"]
    assert log.seen_from(3).state_at() == log.state_at()


def test_a_set_ends_a_life_only_for_those_who_saw_it():
    log = log_of(
        commit("first", row("set", "a", 1, []), parents=[]),
        commit("second", row("set", "a", 2, []), parents=[0]),
        commit("sibling", row("set", "b", 1, ["a"]), parents=[0]),
        commit("child", row("set", "c", 1, ["a"]), parents=[1]),
    )
    assert feeds(log.slice_forward("a", before=1)) == {("first", "sibling")}
    assert feeds(log.slice_forward("a")) == {("second", "child")}


@pytest.mark.parametrize("parents", [[1], [-1], ["0"], [False], 0])
def test_parents_must_be_earlier_commits(parents):
    with pytest.raises(InvalidLogError, match="Commit 1: 'parents'"):
        log_of(commit("one"), commit("two", parents=parents)).seen_from(1)


def test_a_wide_fan_out_is_cut_and_says_so():
    items = [commit(f"item{n}", row("append", "out", [n], ["in"]), parents=[0]) for n in range(2000)]
    join = commit("join", row("set", "sum", 1, ["out"]), parents=list(range(1, 2001)))
    log = log_of(commit("first", row("set", "in", 1, []), parents=[]), *items, join)
    assert log.slice_backward("sum").truncated.by_nodes
    assert len(log.slice_backward("sum", max_nodes=5000).root.parent_edges) == 2000
    assert log.seen_from(1500).value_at("out") == [1499]


@st.composite
def graphs(draw):
    """For each commit: its parents, its verb on the one key, and whether it reads that key."""
    return [
        (sorted(draw(st.sets(st.integers(0, n - 1), max_size=3))) if n else [], *draw(STEPS))
        for n in range(draw(st.integers(1, 12)))
    ]


STEPS = st.tuples(st.sampled_from(["set", "append", "merge", "delete"]), st.booleans())


@given(graphs())
def test_a_read_links_to_every_visible_writer_since_the_last_set_in_both_directions(graph):
    log = log_of(
        *(
            commit(str(n), row(verb, "k", [n], ["k"] if reads else []), parents=parents)
            for n, (parents, verb, reads) in enumerate(graph)
        )
    )
    ancestors, expected = [], set()
    for n, (parents, _, reads) in enumerate(graph):
        ancestors.append({*parents}.union(*(ancestors[parent] for parent in parents)))
        last_set = max((a for a in ancestors[n] if graph[a][1] in ("set", "delete")), default=0)
        expected |= {(n, a) for a in ancestors[n] if reads and a >= last_set}

    commits = range(len(graph))
    backward = {(n, e.parent.commit_idx) for n in commits for e in log.causal_chain(str(n)).root.parent_edges}
    forward = {(r.commit_idx, n) for n in commits for r in log.slice_forward("k", before=n + 1).root.reads}
    assert backward == forward == expected
