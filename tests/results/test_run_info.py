"""What extractors and summarisers are told of their run, and a run's entries from outside it."""

import dataclasses
import threading
import uuid

import pytest
from prefect import flow, runtime, task

from prefect_agentcore import (
    EntryOptions,
    ExtractInput,
    Extractor,
    Fact,
    LocalArtifactStore,
    ResultsLedger,
    current_results,
    nested,
    pipeline,
    results_hooks,
    resume,
    step,
)
from prefect_agentcore.errors import InvalidInputError, RecordError
from prefect_agentcore.extractors import openapi_endpoints, python_symbols
from tests.results.ledger import types


@pytest.fixture(autouse=True)
def work_folder(prefect_server, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def nothing():
    return {}


def noting(seen):
    def note(given):
        seen.append((given.step, given.run_id, given.pipeline, given.deps))
        return []

    return note


def names(entries):
    return {entry.label: [fact.name for fact in entry.facts] for entry in entries}


def test_an_entry_is_always_read_with_the_name_and_deps_of_its_own_pipeline(tmp_path):
    seen, file = [], tmp_path / "work/a.txt"
    note = noting(seen)
    write = step(
        lambda ctx: file.write_text("a") and None,
        name="write",
        extract=Extractor(note, lambda given: note(given) or ["a.txt"]),
        entry=EntryOptions(summary="Say."),
    )
    inner = pipeline(steps=[write], name="inner", deps=lambda: "inner deps", summarize=note)(nothing)
    child = nested(inner, name="child")
    edit = step(lambda ctx: file.write_text("b") and None, name="edit", after=[child])
    outer = pipeline(steps=[child, edit], name="outer", deps=lambda: "outer deps", seeds={"seed": note})

    run_id = str(outer(nothing)(return_state=True).state_details.flow_run_id)
    # The scope, the facts, the summary and the refresh.
    assert seen == [
        ("seed", run_id, "outer", "outer deps"),
        *[("child/write", run_id, "inner", "inner deps")] * 4,
    ]


@pytest.mark.slow
def test_deps_are_not_made_shown_or_copied_for_those_who_do_not_read_them():
    made, shown = [], []

    def summarize(request):
        shown.append(repr(request))
        return str(sorted(dataclasses.asdict(dataclasses.replace(request, state={}, deps=threading.Lock()))))

    only = step(lambda ctx: None, name="only", extract=python_symbols(), entry=EntryOptions(summary="Say."))
    state = pipeline(steps=[only], name="lazy", deps=lambda: made.append(1), summarize=summarize)(nothing)(
        return_state=True
    )
    [entry] = ResultsLedger().entries(state.state_details.flow_run_id)
    assert "run_id" in entry.summary
    assert "deps" not in entry.summary + shown[0]
    assert made == []


def test_an_input_can_be_made_and_copied_by_hand(tmp_path):
    assert ExtractInput(workdir=tmp_path).deps is None
    assert dataclasses.replace(ExtractInput(workdir=tmp_path, deps="db"), files=["a"]).deps == "db"


def test_plain_tasks_are_told_their_flow_and_the_id_that_finds_their_entries(tmp_path):
    seen, file = [], tmp_path / "work/a.txt"
    note = noting(seen)
    hooks = results_hooks(
        extract=Extractor(note, "a.txt"), entry=EntryOptions(summary="Say."), summarize=note
    )
    write = task(name="write", **hooks)(lambda: file.write_text("a"))
    edit = task(name="edit", **results_hooks())(lambda: file.write_text("b"))

    @flow
    def outer():
        flow(lambda: write(), name="inner")()
        edit()
        return runtime.flow_run.id

    run_id = outer()
    assert seen == [("write", run_id, "inner", None)] * 3
    assert [entry.files for entry in ResultsLedger().entries(run_id)] == [("a.txt",)]


def test_the_entries_of_plain_tasks_are_those_of_the_last_attempts(tmp_path):
    ledger = ResultsLedger(store=LocalArtifactStore(basepath=str(tmp_path / "store")), ledger_name="team")
    attempts = []

    @task(**results_hooks(ledger=ledger))
    def state(name):
        current_results().record(facts=types(name))

    @flow(retries=1)
    def inner():
        attempts.append(1)
        state(f"Attempt{len(attempts)}")
        assert len(attempts) == 2

    run_id = flow(lambda: inner() or runtime.flow_run.id, name="outer")()
    assert names(ledger.entries(run_id)) == {"state": ["Attempt2"]}
    assert ResultsLedger(store=ledger.store).entries(run_id) == ledger.entries(uuid.uuid4()) == ()

    next((tmp_path / "store").rglob(f"{run_id}/*.json")).write_text("{")
    with pytest.raises(RecordError, match="corrupt"):
        ledger.entries(run_id)


@pytest.mark.parametrize("own_store", [False, True])
def test_the_entries_of_a_pipeline_are_the_newest_that_stand(tmp_path, own_store):
    work = tmp_path / "work"
    (work / "notes.txt").write_text("fine")
    ledger = ResultsLedger(store=LocalArtifactStore(basepath=str(tmp_path / "store")) if own_store else None)
    (work / "old.py").write_text("class Old: ...")
    (work / "openapi.yaml").write_text("openapi: 3\npaths: {/a: {$ref: a.yaml}}")
    (work / "a.yaml").write_text("get: {}")
    api = step(lambda ctx: None, name="api", extract=openapi_endpoints())

    @step(after=[api], watch=["notes.txt"])
    def edit(ctx):
        assert (work / "notes.txt").read_text() == "fine"
        (work / "a.yaml").write_text("put: {}")

    last = step(
        lambda ctx: ctx.results.record(facts=[Fact(kind="a", name="Last")]), name="last", after=[edit]
    )
    fail = step(lambda ctx: 1 / 0, name="fail", after=[last])
    declare = pipeline(
        steps=[api, edit, last, fail], name="shop", results=ledger, seeds={"seed": python_symbols()}
    )
    shop = declare(nothing)
    run_id = shop(return_state=True).state_details.flow_run_id
    assert names(ledger.entries(run_id)) == {"seed": ["Old"], "api": ["PUT /a"], "last": ["Last"]}

    (work / "notes.txt").write_text("edited")
    with pytest.raises(AssertionError):
        resume(shop, str(run_id))
    assert "last" not in names(ledger.entries(run_id))


@pytest.mark.parametrize("run_id", ["", "last", "../other", None])
def test_entries_need_a_whole_id(run_id):
    with pytest.raises(InvalidInputError, match="whole id"):
        ResultsLedger().entries(run_id)
