import copy
import dataclasses
import datetime
import enum
import json
import operator
import pickle
import random
import time
from pathlib import Path

import pydantic
import pytest
from hypothesis import given, strategies as st

from prefect_agentcore import open_run, resume, step
from prefect_agentcore._common._secrets import Secrets
from prefect_agentcore.errors import StateConflictError, StateError
from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.pipelines import State
from prefect_agentcore.pipelines._state._snapshots import Cell, Snapshot
from prefect_agentcore.pipelines._state._transaction import Transaction
from prefect_agentcore.trace import ABSENT
from prefect_agentcore.trace._values import json_equal
from prefect_agentcore.trace._verbs import next_value
from tests.support.pipelines import bundles, flow_of, statuses, views


def within_a_step(body, initial=None):
    return flow_of(step(body, name="only"), initial=initial)()


def test_four_verbs_make_one_commit_with_the_reads_before_each_write():
    def body(ctx):
        ctx.state.append("list", 2, 3)
        ctx.state["copy"] = ctx.state["word"]
        ctx.state.merge("config", {"db": {"port": 1}})
        ctx.state.append("list", 4)
        del ctx.state["old"]
        assert "old" not in ctx.state
        return {"size": len(ctx.state["list"])}

    run = within_a_step(body, {"word": "w", "list": [1], "config": {"db": {"host": "h"}}, "old": 0})
    assert run.state == {
        "word": "w",
        "list": [1, 2, 3, 4],
        "config": {"db": {"host": "h", "port": 1}},
        "copy": "w",
        "size": 4,
    }
    assert run.log.state_at().state == run.state
    _, commit = bundles(run)
    assert [(row["path"], row["verb"], row["readKeys"]) for row in commit["trace"]] == [
        ("list", "append", ["word"]),
        ("copy", "set", ["word"]),
        ("config", "merge", ["word"]),
        ("old", "delete", ["word"]),
        ("size", "set", ["word", "list"]),
    ]


def test_values_become_json_when_they_are_written():
    class Colour(enum.StrEnum):
        RED = "red"

    class Model(pydantic.BaseModel):
        day: datetime.date

    @dataclasses.dataclass
    class Pair:
        left: Path
        right: tuple

    def body(ctx):
        source = [Model(day=datetime.date(2026, 1, 2)), Pair(Path("a/b"), (Colour.RED, 2**70)), "\ud800"]
        ctx.state["values"] = source
        source.clear()
        assert ctx.state["values"] == expected

    expected = [{"day": "2026-01-02"}, {"left": "a/b", "right": ["red", 2**70]}, "\ud800"]
    assert open_run(within_a_step(body).id).state["values"] == expected


def test_what_cannot_be_json_is_refused_at_the_write_with_its_place():
    cycle = []
    cycle.append(cycle)
    refused = [
        ({"a": [0, object()]}, r"state\['key'\]\['a'\]\[1\].*type object"),
        (float("nan"), "JSON has no nan"),
        (b"raw", "artifacts"),
        ({1, 2}, "sorted"),
        ({1: "one"}, "not a string"),
        (cycle, "contains itself"),
        (10**5000, "bits"),
        (pydantic.SecretStr("hunter2"), "secret"),
        ("x" * (32 * 2**20), "32 MiB.*artifacts"),
    ]

    def body(ctx):
        for value, message in refused:
            with pytest.raises(StateError, match=message):
                ctx.state["key"] = value
        with pytest.raises(StateError, match="must be a string"):
            ctx.state[1] = 1
        with pytest.raises(StateError, match="holds a str"):
            ctx.state.append("word", 1)
        with pytest.raises(StateError, match="takes a dict"):
            ctx.state.merge("new", [1])
        with pytest.raises(KeyError):
            del ctx.state["new"]

    assert within_a_step(body, {"word": "w"}).state == {"word": "w"}


def test_a_body_that_returns_no_dict_is_told_so():
    with pytest.raises(StateError, match="'only' returned a str"):
        within_a_step(lambda ctx: "text")


def test_a_change_in_place_is_refused_with_the_verb_to_use():
    def body(ctx):
        items, config = ctx.state["items"], ctx.state["config"]
        for change, advice in [
            (lambda: items.append(1), r"state.append\('items'"),
            (lambda: operator.iadd(items, [1]), r"state.append\('items'"),
            (items.sort, r"state\['items'\] = value"),
            (lambda: items[0].update(a=1), r"state.merge\('items'"),
            (lambda: operator.setitem(config["db"], "port", 1), r"state.merge\('config'"),
            (lambda: ctx.state.setdefault("new", []).append(1), r"state.append\('new'"),
            (lambda: pickle.loads(pickle.dumps(items)).append(1), r"state.append\('items'"),
        ]:
            with pytest.raises(StateError, match=advice):
                change()
        mine = copy.deepcopy(config)
        mine["db"]["port"] = 1
        return {"mine": mine, "text": json.dumps(items)}

    run = within_a_step(body, {"items": [{"id": 1}], "config": {"db": {}}})
    assert (run.state["config"], run.state["mine"], run.state["text"]) == (
        {"db": {}},
        {"db": {"port": 1}},
        '[{"id": 1}]',
    )


def test_a_write_after_the_step_has_ended_is_refused():
    kept = []
    within_a_step(kept.append)
    with pytest.raises(StateError, match="has ended"):
        kept[0].state["late"] = 1


@pytest.mark.slow
def test_a_diamond_with_random_sleeps_gives_the_same_state_log_and_views(tmp_path):
    dice = random.Random(7)

    def branch(name):
        def body(ctx):
            time.sleep(dice.random() / 5)
            (ctx.workdir / f"{name}.py").write_text(f"class {name.title()}: ...\n")
            ctx.state.append("order", {"by": name, "saw": len(ctx.state.get("order", []))})
            ctx.state.merge("seen", {name: sorted(ctx.state)})

        return body

    def declare(name, after):
        return step(branch(name), name=name, after=after, extract=python_symbols(f"{name}.py"))

    steps = [
        declare("top", []),
        *(declare(name, ["top"]) for name in "abc"),
        declare("join", ["c", "a", "b"]),
    ]
    results = set()
    for attempt in range(5):
        (folder := tmp_path / str(attempt)).mkdir()
        run = flow_of(*steps, workdir=folder)()
        results.add(json.dumps([run.state, bundles(run), repr(views(run))]))
    assert len(results) == 1
    assert [(item["by"], item["saw"]) for item in run.state["order"]] == [
        ("top", 0),
        ("a", 1),
        ("b", 1),
        ("c", 1),
        ("join", 4),
    ]
    assert "`Top`" in run.told("b").prompt
    assert "`A`" not in run.told("b").prompt


def in_parallel(left, right):
    join = step(lambda ctx: {"joined": ctx.state.get("k")}, name="join", after=["left", "right"])
    slow_left = step(lambda ctx: time.sleep(0.1) or left(ctx.state), name="left")
    return flow_of(slow_left, step(lambda ctx: right(ctx.state), name="right"), join, initial={"k": {"n": 0}})


def sets(value):
    return lambda state: state.update(k=value)


def merges(delta):
    return lambda state: state.merge("k", delta)


def deletes(state):
    del state["k"]


@pytest.mark.parametrize(
    ("left", "right", "joined"),
    [
        (merges({"a": {"x": 1}}), merges({"a": {"y": 2}}), {"n": 0, "a": {"x": 1, "y": 2}}),
        (merges({"n": 1, "tags": ["a"]}), merges({"n": 1, "tags": ["b"]}), {"n": 1, "tags": ["a", "b"]}),
        (sets(1), sets(1), 1),
        (deletes, deletes, None),
    ],
)
def test_parallel_writes_that_agree_both_stand(left, right, joined):
    run = in_parallel(left, right)()
    assert run.state["joined"] == run.state.get("k") == joined


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (sets(1), sets(2)),
        (sets(1), sets(True)),
        (sets(1), lambda state: state.update(k=state["k"]["n"] + 1)),
        (sets(1), deletes),
        (sets({}), merges({"a": 1})),
        (merges({"a": {"x": 1}}), merges({"a": {"x": 2}})),
        (merges({"a": []}), merges({"a": [1]})),
    ],
)
def test_a_conflict_names_both_steps_and_voids_the_later_one(left, right):
    with pytest.raises(StateConflictError, match="'left' and 'right' run in parallel") as caught:
        in_parallel(left, right)()
    assert (caught.value.steps, caught.value.key) == (("left", "right"), "k")
    assert statuses(open_run("last")) == {"left": "done", "right": "pending", "join": "pending"}


def test_a_conflict_is_fixed_by_ordering_the_steps_and_resuming():
    left = step(lambda ctx: {"k": 1}, name="left")

    def right(ctx):
        return {"k": 2}

    with pytest.raises(StateConflictError):
        flow_of(left, step(right))()
    run = resume(flow_of(left, step(right, after=left)), "last")
    assert (run.state, statuses(run)) == ({"k": 2}, {"left": "restored", "right": "done"})


leaves = st.sampled_from([None, True, 1, "a", [], [1], [2, 1], [{"x": 1}]])
deltas = st.dictionaries(
    st.sampled_from("ab"), st.recursive(leaves, lambda v: st.dictionaries(st.just("c"), v))
)
operations = st.one_of(
    st.tuples(st.just("set"), leaves | deltas),
    st.tuples(st.just("append"), st.lists(leaves, max_size=2)),
    st.tuples(st.just("merge"), deltas),
    st.tuples(st.sampled_from(["delete", "read"]), st.none()),
)


@given(st.just(ABSENT) | leaves | deltas, st.lists(operations, max_size=6))
def test_the_one_row_of_a_commit_does_what_all_the_writes_did(before, script):
    transaction = Transaction(Snapshot({"k": Cell(before, name="k")}), "", Secrets())
    state = State(transaction)
    expected = before
    for verb, payload in script:
        try:
            if verb == "read":
                assert json_equal(state.get("k", ABSENT), expected)
                transaction.writes_so_far()  # As a checkpoint does. It must change nothing.
                continue
            {
                "set": lambda value: state.update(k=value),
                "append": lambda items: state.append("k", *items),
                "merge": lambda delta: state.merge("k", delta),
                "delete": lambda _: operator.delitem(state, "k"),
            }[verb](payload)
        except (StateError, KeyError):
            continue
        expected = next_value(verb, expected, json.loads(json.dumps(payload)))
    folded = before
    for write in transaction.commit():
        folded = next_value(write.verb, folded, write.value)
    assert json_equal(folded, expected)
