import asyncio
import json
import logging
import uuid

import pytest
from prefect import flow, runtime, task
from prefect.cache_policies import INPUTS
from prefect.task_runners import ProcessPoolTaskRunner

from prefect_agentcore import EntryOptions, LocalArtifactStore, ResultsLedger, current_results, results_hooks
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.extractors import python_symbols
from prefect_agentcore.ui._publish import flush
from tests.results.ledger import shown, types
from tests.support.buckets import new_store
from tests.support.pipelines import published, python


@pytest.fixture(autouse=True)
def work_folder(prefect_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stating(name, options=None, **hooks):
    @task(name=name, **results_hooks(**hooks), **(options or {}))
    def state(fact=None):
        current_results().record(facts=types(fact or name.title(), signature="(long)" * 9))

    return state


def looking(**hooks):
    return task(name="look", **results_hooks(**hooks))(lambda: current_results())


def names(view):
    return [fact.name for fact in view.facts()]


def run(body, **options):
    return flow(body, name="plain", **options)()


def told_with(ledger):
    return run(lambda: stating("a", ledger=ledger)() or looking(ledger=ledger)())


def test_a_task_sees_those_that_finished_before_it_and_renames_do_not_linger(tmp_path, caplog):
    @task(**results_hooks(extract=python_symbols("models.py")))
    def models():
        (tmp_path / "models.py").write_text("class Order: ...\n")

    @task(**results_hooks())
    def rename():
        assert "`Order`" in current_results().prompt
        (tmp_path / "models.py").write_text("class Sale: ...\n")

    def body():
        models()
        rename.submit().result()
        return looking()(), runtime.flow_run.id

    with caplog.at_level(logging.INFO):
        view, run_id = run(body)
    assert (names(view), view.entries()[0].revision) == (["Sale"], 2)
    assert not [line for line in caplog.messages if "ook '" in line]
    flush()
    artifacts = published(run_id)
    assert set(artifacts) == {"Results of models", "Results of rename", "Results of look", "Results summary"}
    assert "| models | 1 | 1 | 2 | extracted |" in artifacts["Results summary"]


def test_after_gives_the_named_tasks_and_their_ancestors_with_windows_by_edges(caplog):
    a, b, c = stating("a"), stating("b", after="a"), stating("c", after=["b"])

    def body():
        a(), stating("aside", after=[])(), b(), c()
        return looking(after=[c, "missing"])()

    assert shown(run(body)) == {"a": "names", "b": "full", "c": "full"}
    assert "after= names 'missing'" in caplog.text


def test_mapped_tasks_give_the_same_bytes_in_any_order():
    each = stating("each", after=[])

    def body(order):
        each.map(order).wait()
        return looking(after="each")().prompt

    first, second = (flow(body)(order) for order in (["A", "B", "C"], ["C", "A", "B"]))
    assert first == second
    assert first.count("### each") == 3


def test_async_tasks_on_one_loop_keep_their_records_apart():
    @task(task_run_name="state-{name}", **results_hooks(after=[]))
    async def state(name):
        current_results().record(facts=types(name))
        await asyncio.sleep(0.1)
        current_results().record(facts=types(name * 2))

    @task(**results_hooks())
    async def look():
        return current_results()

    @flow
    async def gathering():
        await asyncio.gather(state("a"), state("b"))
        return await look()

    entries = asyncio.run(gathering()).entries()
    assert {e.label: [fact.name for fact in e.facts] for e in entries} == {
        "state-a": ["a", "aa"],
        "state-b": ["b", "bb"],
    }


def test_a_retry_starts_clean_a_failure_is_partial_and_the_users_hooks_run():
    attempts, seen = [], []

    def note(task, task_run, state):
        seen.append(state.name)

    @task(retries=1, **results_hooks(on_running=[note], on_failure=[note]))
    def failing():
        attempts.append(1)
        current_results().record(facts=types(f"Attempt{len(attempts)}"))
        raise RuntimeError

    def body():
        failing(return_state=True)
        return looking()()

    (entry,) = run(body).entries()
    assert (entry.partial, entry.facts[0].name, len(entry.facts)) == (True, "Attempt2", 1)
    assert seen == ["Running", "Retrying", "Failed"]


def test_a_cached_task_keeps_what_it_recorded_and_its_summary():
    summaries = []
    cached = stating(
        "cached",
        {"cache_policy": INPUTS},
        entry=EntryOptions(summary=True),
        summarize=lambda request: summaries.append(1) or "A note.",
    )
    fact = f"T{uuid.uuid4().hex}"

    def body():
        state = cached(fact, return_state=True)
        return [state.name], looking()()

    (first_state, first), (second_state, second) = run(body), run(body)
    assert (first_state, second_state, summaries) == (["Completed"], ["Cached"], [1])
    assert second.prompt == first.prompt
    assert fact in second.prompt


def test_a_flow_retry_starts_from_a_cleared_ledger(default_store):
    views = []

    def body():
        views.append(looking()())
        stating("a")(f"Attempt{len(views)}")
        views.append(looking()())
        assert len(views) > 2

    run(body, retries=1)
    assert [names(view) for view in views] == [[], ["Attempt1"], [], ["Attempt3"]]
    assert len(list(default_store.rglob("*.json"))) == 3


@pytest.mark.slow
def test_subflows_share_the_ledger_and_a_retried_one_leaves_only_its_last_attempt():
    views = []

    @flow(retries=1)
    def child():
        views.append(looking()())
        stating("inner")(f"Inner{len(views)}")
        assert len(views) > 1

    def body():
        stating("outer")()
        child()
        return looking()()

    assert names(run(body)) == ["Outer", "Inner2"]
    assert [names(view) for view in views] == [["Outer"], ["Outer"]]


@pytest.mark.slow
def test_tasks_in_other_processes_see_and_refresh_each_other(tmp_path):
    @task(**results_hooks(extract=python_symbols("models.py"), workdir=tmp_path))
    def models():
        (tmp_path / "models.py").write_text("class Order: ...\n")

    @task(**results_hooks(workdir=tmp_path))
    def rename():
        (tmp_path / "models.py").write_text("class Sale: ...\n")

    @task(**results_hooks(workdir=tmp_path))
    def look():
        return sorted(fact.name for fact in current_results().facts())

    def body():
        models()
        rename.submit().result()
        stating("each", workdir=tmp_path).map(["A", "B", "C", "D"]).wait()
        return look.submit().result(), look()

    assert run(body, task_runner=ProcessPoolTaskRunner(max_workers=2)) == (["A", "B", "C", "D", "Sale"],) * 2


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["local", "moto", "gcs"])
def test_a_saved_ledger_block_is_loaded_by_slug_on_each_store(back_end, tmp_path):
    store = new_store(back_end, tmp_path)
    ResultsLedger(store=store, window=0).save(name := f"team-{uuid.uuid4().hex}")
    assert shown(told_with(f"results-ledger/{name}")) == {"a": "names"}
    bucket = store._open_bucket()
    assert [json.loads(bucket.read(key))["format"] for key in bucket.keys(".agentcore/ledgers/")] == [2, 2]


@pytest.mark.filterwarnings("ignore:.*without a flow run id")
def test_a_broken_store_a_missing_block_and_no_ledger_never_fail_a_task(tmp_path, caplog):
    (tmp_path / "file").touch()
    broken = LocalArtifactStore(basepath=tmp_path / "file")
    assert names(told_with(broken)) == ["A"]
    for ledger in ("results-ledger/missing", False, lambda parameters: False):
        assert told_with(ledger).prompt == ""
    assert "there is no such block" in caplog.text
    assert looking()().prompt == ""


def test_outside_a_hooked_task_current_results_says_what_to_add():
    with pytest.raises(InvalidInputError, match=r"outside any task.*@task\(\*\*results_hooks\(\)\)"):
        run(lambda: looking()() and current_results())
    with pytest.raises(InvalidInputError, match="'bare' has no results hooks"):
        run(lambda: task(current_results, name="bare")())


@pytest.mark.slow
def test_the_example_and_the_block_script_run(request):
    saved = python(request.config.rootpath / "blocks/save_results_ledger.py", "example", "--window", "3")
    assert saved.returncode == 0, saved.stderr
    assert ResultsLedger.load("example").window == 3
    example = python(request.config.rootpath / "flows/plain_tasks.py")
    assert "`Invoice`" in example.stdout, example.stderr
    assert "`Bill`" not in example.stdout
