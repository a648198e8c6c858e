import pickle

from prefect_agentcore.trace import CommitLog
from tests.trace.logs import commit, feeds, links, log_of, row


def codes(forward):
    return [note.code for note in forward.notes]


def test_a_write_around_a_key_counts_only_when_it_changes_the_value():
    log = log_of(
        commit("first", row("set", "db", {"host": 1, "port": 5})),
        commit("host", row("merge", "db", {"host": True})),
        commit("same", row("set", "db", {"host": True, "port": 5.0})),
    )
    assert log.slice_backward(["db", "host"]).root.stage_id == "host"
    assert log.slice_backward(["db", "port"]).root.stage_id == "first"
    assert log.slice_backward(["db", "user"]).missing == "never-written"


def test_a_write_inside_a_key_counts_even_when_it_changes_nothing():
    log = log_of(commit("first", row("set", "db", {"host": 1})), commit("again", row("set", "db/host", 1)))
    assert log.slice_backward("db").root.stage_id == "again"


def test_a_partial_write_does_not_end_a_life_and_is_noted():
    log = log_of(
        commit("first", row("set", "db", {"host": 1}, [])),
        commit("part", row("set", "db/port", 5, [])),
        commit("inside", row("set", "url", "x", ["db/host"])),
        commit("lookalike", row("set", "other", "x", ["dbx"])),
        commit("whole", row("set", "db", {}, [])),
        commit("late", row("set", "z", 1, ["db"])),
    )
    fed = log.slice_forward("db", before=1)
    assert (fed.root.next_write_idx, feeds(fed), codes(fed)) == (4, {("first", "inside")}, ["nested-rows"])
    assert codes(log.slice_forward("db")) == []


def test_a_read_around_a_key_reads_the_key():
    log = log_of(commit("first", row("set", "db/host", 1, [])), commit("user", row("set", "url", 1, ["db"])))
    assert feeds(log.slice_forward(["db", "host"])) == {("first", "user")}


def test_notes_come_in_a_fixed_order():
    bundles = [commit("part", row("set", "a/x", 1)), commit("reader", row("set", "b", 1))]
    fed = CommitLog(bundles, reads={"reader": ["a"]}).slice_forward("a", before=0, max_nodes=1)
    assert codes(fed) == ["pre-run-origin", "nested-rows", "conservative-fed-edges", "truncated"]
    assert codes(CommitLog(bundles).slice_forward("c")) == [
        "unknown-key",
        "reads-not-recorded",
        "pre-run-origin",
    ]


def test_an_unknown_key_lists_ten_known_ones():
    log = log_of(commit("one", *(row("set", f"k{n:02}", n, ["k00"]) for n in range(12))))
    assert log.slice_forward("nope").notes[0].detail.endswith("k08, k09 and 2 more.")


def test_a_repeated_execution_reads_at_its_first_bundle():
    bundles = [
        commit("old", row("set", "a", 1)),
        commit("fork", row("set", "b", 1)),
        commit("new", row("set", "a", 2)),
        commit("fork", row("set", "c", 1)),
    ]
    log = CommitLog(bundles, reads={"fork": ["a"]})
    assert links(log.slice_backward("c")) == {("fork", "old", "a")}
    assert [read.commit_idx for read in log.slice_forward("a", before=1).root.reads] == [1]
    assert log.slice_forward("a").root.reads == []


SOURCES = [commit(name, row("set", name, 1, [])) for name in "xyz"]


def test_a_backward_link_unites_the_reads_of_all_the_rows_for_its_key():
    log = log_of(
        *SOURCES, commit("w", row("set", "a", 1, ["x"]), row("set", "a", 1, ["y"]), row("set", "b", 1, ["z"]))
    )
    assert links(log.slice_backward("a")) == {("w", "x", "x"), ("w", "y", "y")}
    assert len(links(log.slice_backward("a", edge_attribution="stage"))) == 3
    assert links(log.causal_chain("w")) == links(log.slice_backward("a", edge_attribution="stage"))


def test_a_row_without_read_keys_falls_back_to_the_executions_reads_and_says_so():
    log = log_of(
        *SOURCES, commit("w", row("set", "a", 1, ["x"]), row("set", "a", 1), row("set", "b", 1, ["z"]))
    )
    assert [(edge.key, edge.basis) for edge in log.slice_backward("a").root.parent_edges] == [
        ("x", "stage"),
        ("z", "stage"),
    ]


def test_a_node_says_what_it_wrote_and_how_it_was_reached():
    log = log_of(
        commit("one", row("set", "a", 1, []), row("set", "b", 1, [])),
        commit("two", row("set", "c", 1, ["b"])),
    )
    causes = log.slice_backward("c", before=99)
    assert [(node.keys_written, node.linked_by) for node in causes.nodes] == [(("a", "b"), "b"), (("c",), "")]


def test_an_execution_that_is_not_in_the_log_has_no_chain():
    assert log_of(*SOURCES).causal_chain("nobody").missing == "never-written"


def test_reads_come_from_a_mapping_a_function_or_a_tree():
    bundles = [commit("one", row("set", "a", 1)), commit("two", row("set", "b", 1))]
    tree = {"runtimeStageId": "one", "children": [{"runtimeStageId": "two", "stageReads": {"a": 1}}]}
    sources = {"map": {"two": [["a"]]}, "custom-fn": {"two": ["a"]}.__getitem__, "execution-tree": tree}
    for kind, reads in sources.items():
        fed = CommitLog(bundles, reads=reads).slice_forward("a")
        assert (fed.keys_read_kind, feeds(fed)) == (kind, {("one", "two")})


def test_a_chain_far_longer_than_the_recursion_limit_can_be_walked_printed_and_pickled():
    log = log_of(*(commit(f"s{n}", row("set", f"k{n}", n, [f"k{n - 1}"])) for n in range(3000)))
    for found in (log.slice_backward("k2999", None, 3000, 3000), log.slice_forward("k0", None, 3000, 3000)):
        assert len(pickle.loads(pickle.dumps(found)).nodes) == 3000
        assert "s2999" in repr(found)
