import pickle

import pytest

from prefect_agentcore.errors import InvalidInputError, InvalidLogError, UnknownVerbError
from prefect_agentcore.trace import ABSENT, CommitLog, apply_bundle
from tests.trace.logs import canonical, commit, diamond, log_of, row


@pytest.mark.parametrize(
    ("before", "write", "after"),
    [
        ({"a": [1]}, row("append", "a", [1]), {"a": [1, 1]}),
        ({"a": [1]}, row("append", "a", "REDACTED"), {"a": "REDACTED"}),
        ({"a": 1}, row("merge", "a", None), {"a": None}),
        ({"a": [1]}, row("merge", "a", []), {"a": []}),
        ({}, row("merge", "a", [1, 1]), {"a": [1, 1]}),
        ({"a": [1, 1, 0]}, row("merge", "a", [True, 1.0, -0.0, False, "1"]), {"a": [1, 0, True, False, "1"]}),
        ({"a": [{"x": 1}]}, row("merge", "a", [{"x": 1}]), {"a": [{"x": 1}, {"x": 1}]}),
        ({"a": ["p"]}, row("merge", "a", {"x": 1}), {"a": {"0": "p", "x": 1}}),
        ({"a": 7}, row("set", "a/0/b", 1), {"a": {"0": {"b": 1}}}),
        ({"a": []}, row("set", "a/2", 1), {"a": [None, None, 1]}),
        ({"a": [5]}, row("set", "a/length", 0), {"a": [5]}),
        ({"a": [5, 6]}, row("set", "a/01", 0), {"a": [5, 6]}),
        ({"a": [5, 6]}, row("delete", "a/0"), {"a": [None, 6]}),
        ({}, row("delete", "a/b"), {}),
        ({}, row("set", "a/b"), {"a": {}}),
        ({}, row("set", "a.b", 1), {"a.b": 1}),
        (
            {},
            row("set", "__proto__/constructor/prototype", 1),
            {"__proto__": {"constructor": {"prototype": 1}}},
        ),
    ],
)
def test_a_row_changes_the_state_by_its_verb(before, write, after):
    bundle = commit("step", write)
    assert canonical(apply_bundle(before, bundle)) == canonical(after)
    assert canonical(CommitLog([bundle], before).state_at().state) == canonical(after)


@pytest.mark.parametrize("key", [["a", "01"], ["a", "-1"], ["a", "length"], ["a", 0, 0], ["a", "9" * 5000]])
def test_only_objects_and_list_indexes_can_be_read_into(key):
    assert log_of(commit("one", row("set", "a", ["text", 2]))).value_at(key) is ABSENT


def test_a_padded_slot_reads_and_merges_as_null():
    log = log_of(
        commit("one", row("set", "a", [])),
        commit("two", row("set", "a/2", 1)),
        commit("3", row("merge", "a", [2])),
    )
    assert log.value_at(["a", 0], 1) is None
    assert log.value_at("a") == [None, 1, 2]


def test_two_merge_rows_of_one_bundle_add_a_container_once():
    twice = commit("two", row("merge", "a", [{"x": 1}]), row("merge", "a", [{"x": 1}]))
    log = log_of(commit("one", row("set", "a", [0])), twice)
    assert log.value_at("a") == apply_bundle({"a": [0]}, twice)["a"] == [0, {"x": 1}]
    assert [birth.commit_idx for birth in log.provenance("a").births] == [0, 1]


def test_a_write_between_two_merge_rows_leaves_their_delta_alone():
    delta = {"inner": {"x": 1}}
    bundle = commit("one", row("merge", "a", delta), row("set", "a/inner/x", 2), row("merge", "a", delta))
    assert log_of(bundle).value_at("a") == apply_bundle({}, bundle)["a"] == {"inner": {"x": 1}}


def test_an_object_that_python_shares_folds_as_json_would_have_it():
    shared = {"x": 1}
    merges = [commit(name, row("merge", "a", [shared])) for name in "bc"]
    log = log_of(commit("a", row("set", "a", [shared, shared])), *merges, commit("d", row("set", "a/0/x", 2)))
    assert log.value_at("a") == [{"x": 2}, {"x": 1}, {"x": 1}, {"x": 1}]


def test_disciplines_differ_only_in_what_they_share():
    state, bundle = {"kept": [1]}, commit("one", row("set", "new", [2]))
    results = [apply_bundle(state, bundle, discipline=d) for d in ("private", "path_copy", "by_reference")]
    shared = [(r["kept"] is state["kept"], r["new"] is bundle["overwrite"]["new"]) for r in results]
    assert shared == [(False, False), (True, False), (True, True)]


def test_a_set_that_the_next_row_repeats_is_not_copied():
    copies = []

    class Counted(list):
        def __iter__(self):
            copies.append(1)
            return super().__iter__()

    assert apply_bundle({}, commit("one", *[row("set", "a", Counted([1]))] * 50)) == {"a": [1]}
    assert len(copies) == 1


def test_frozen_subclasses_go_in_and_plain_containers_come_out():
    class FrozenDict(dict):
        __setitem__ = pop = None

    class FrozenList(list):
        __setitem__ = extend = None

    items = FrozenList([FrozenDict(n=n) for n in range(20)])
    log = log_of(
        commit("one", row("set", "a", FrozenDict(items=items))),
        commit("two", row("append", "a/items", items), row("merge", "a", FrozenDict(items=items))),
    )
    value = log.value_at("a")
    assert len(value["items"]) == 60
    assert {type(value), type(value["items"]), *map(type, value["items"])} == {dict, list}


def test_a_long_list_of_nested_objects_is_copied_all_the_way_down():
    log = log_of(commit("one", row("set", "a", [{"n": 1}] * 20 + [{"inner": {}}])))
    for item in log.value_at("a"):
        item.get("inner", item)["changed"] = True
    assert log.value_at("a") == [{"n": 1}] * 20 + [{"inner": {}}]


@pytest.mark.parametrize(
    "ask",
    [
        lambda log: log.state_at(),
        lambda log: log.value_at(["a", "other"]),
        lambda log: log.provenance("a"),
        lambda log: log.slice_forward("a", before=1),
        lambda log: log.slice_backward("a"),
    ],
)
def test_an_unknown_verb_is_refused_with_its_place_even_before_a_later_set(ask):
    broken = commit("two", row("set", "b", 1), row("upsert", "a/x", 2))
    with pytest.raises(UnknownVerbError, match=r"Commit 1, row 1 .* 'upsert'") as caught:
        ask(log_of(commit("one", row("set", "a", 1)), broken, commit("three", row("set", "a", 3))))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.verb, error.path, error.row, error.commit) == ("upsert", "a\x1fx", 1, 1)


def test_an_unknown_verb_spares_other_keys_and_earlier_commits():
    log = log_of(commit("one", row("set", "a", [1])), commit("two", row("set", "b", 2), row(["odd"], "a")))
    assert log.value_at("b") == 2
    assert log.state_at(0).state == {"a": [1]}
    assert log.provenance("a", 0).length == 1
    assert log.slice_backward("a", before=1).root.stage_id == "one"


def test_apply_bundle_names_the_row_of_an_unknown_verb():
    with pytest.raises(UnknownVerbError, match=r"Row 0 \(path 'a'\)"):
        apply_bundle({}, commit("one", row("upsert", "a", 1)))


def test_a_malformed_entry_keeps_its_position_and_is_reported():
    folded = CommitLog(
        [None, commit("one", row("set", "a", 1), updates=None), commit("2", row("set", "b", 2))]
    )
    assert folded.state_at().state == {"b": 2}
    assert [entry.index for entry in folded.state_at().skipped] == [0, 1]
    assert folded.slice_backward("b").root.commit_idx == 2


def test_a_far_list_index_is_refused_instead_of_filling_memory():
    log = log_of(commit("one", row("set", "a", [])), commit("two", row("set", "a/1000000000", 1)))
    with pytest.raises(InvalidLogError, match=r"Commit 1, row 0 .* 1,000,000"):
        log.state_at()


def test_the_limit_on_padding_holds_for_the_whole_log_and_counts_a_replay_once():
    bundles = [commit(k, row("set", f"{k}/400000", 1)) for k in "abc"]
    log = log_of(commit("lists", *(row("set", k, []) for k in "abc")), *bundles)
    assert [log.value_at([k, 400_000]) for k in "abab"] == [1] * 4
    with pytest.raises(InvalidLogError, match="Commit 3"):
        log.value_at("c")


@pytest.mark.parametrize("verb", ["set", "merge"])
def test_a_value_that_is_too_deep_or_circular_is_refused(verb):
    circular = {}
    circular.update(left=circular, right=circular)
    with pytest.raises(InvalidLogError, match="limit of 256"):
        log_of(commit("one", row(verb, "a", circular))).value_at("a")


@pytest.mark.parametrize(
    "ask",
    [
        lambda: CommitLog("log.json"),
        lambda: CommitLog([], initial_state=[]),
        lambda: CommitLog([], reads=["a"]),
        lambda: CommitLog([commit("one", row("set", "a", 1))], reads={"one": "a"}).slice_forward("a"),
        lambda: diamond().value_at([]),
        lambda: diamond().value_at(["findings", True]),
        lambda: diamond().state_at("1"),
        lambda: diamond().slice_forward("topic", max_nodes=0),
        lambda: diamond().slice_backward("topic", edge_attribution="exact"),
        lambda: apply_bundle({}, {"trace": None}),
        lambda: apply_bundle({}, {"trace": []}, discipline="shared"),
    ],
)
def test_a_wrong_argument_gets_our_own_error(ask):
    with pytest.raises(InvalidInputError):
        ask()


def test_absent_and_logs_survive_pickling():
    assert pickle.loads(pickle.dumps(diamond())).state_at() == diamond().state_at()
    assert pickle.loads(pickle.dumps(ABSENT)) is ABSENT
