import pytest

from tests.trace.logs import commit, log_of, row


def births(log, key, at=None):
    return [(birth.stage_id, birth.basis) for birth in log.provenance(key, at).births]


def test_each_element_says_how_its_birth_is_known():
    log = log_of(
        commit("first", row("set", "a", [1])),
        commit("second", row("append", "a", [2])),
        commit("third", row("set", "a", [1.0, 2, 3])),
        commit("fourth", row("set", "a", [True, 2, 3])),
    )
    assert births(log, "a", 2) == [
        ("first", "whole-value"),
        ("second", "append-verb"),
        ("third", "prefix-inference"),
    ]
    assert births(log, "a") == [("fourth", "whole-value")] * 3


def test_a_write_around_a_list_bears_only_what_it_changed():
    log = log_of(
        commit("first", row("set", "a", {"items": [1]})),
        commit("same", row("set", "a", {"items": [1], "other": 0})),
        commit("more", row("merge", "a", {"items": [2]})),
    )
    assert births(log, ["a", "items"]) == [("first", "whole-value"), ("more", "prefix-inference")]


def test_a_commit_that_puts_back_what_it_removed_is_no_writer():
    value = {"items": [1]}
    log = log_of(
        commit("first", row("set", "a", value)), commit("undo", row("delete", "a"), row("set", "a", value))
    )
    assert births(log, ["a", "items"]) == [("first", "whole-value")]


def test_a_write_inside_a_list_extends_it_or_bears_it_anew():
    log = log_of(
        commit("first", row("set", "a", [{"x": 1}])),
        commit("same", row("set", "a/0/x", 1)),
        commit("extend", row("set", "a/1", 5)),
        commit("edit", row("set", "a/0/x", 2)),
    )
    assert births(log, "a", 2) == [("first", "whole-value"), ("extend", "prefix-inference")]
    assert births(log, "a") == [("edit", "whole-value")] * 2


@pytest.mark.parametrize(
    ("bundles", "reason"),
    [
        ([], "empty-log"),
        ([commit("one", row("set", "b", []))], "never-written"),
        ([commit("one", row("set", "a", [1])), commit("two", row("delete", "a"))], "not-an-array"),
    ],
)
def test_absence_has_a_reason(bundles, reason):
    assert log_of(*bundles).provenance("a").missing == reason
    assert log_of(*bundles).element_provenance("a", 0) is None


def test_one_element_can_be_asked_for():
    log = log_of(commit("one", row("append", "a", [1, 2])), commit("two", row("append", "a", [3])))
    assert [log.element_provenance("a", index) for index in range(-1, 4)] == [
        None,
        *log.provenance("a").births,
        None,
    ]
