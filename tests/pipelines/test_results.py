import logging
import shutil
import uuid
from collections import Counter

import pytest

from prefect_agentcore import (
    EntryOptions,
    Fact,
    LocalArtifactStore,
    ResultsLedger,
    nested,
    open_run,
    pipeline,
    rerun,
    resume,
    step,
)
from prefect_agentcore.extractors import files, python_symbols
from prefect_agentcore.storage._local import LocalBucket
from tests.results.ledger import shown, types
from tests.support.pipelines import Switch, flow_of, published, statuses


def writes(name, source, *, body=lambda ctx: None, **options):
    def write(ctx):
        (ctx.workdir / f"{name}.py").write_text(source)
        return body(ctx)

    return step(write, name=name, extract=python_symbols(f"{name}.py"), **options)


def states(name, *facts, **options):
    return step(
        lambda ctx: ctx.results.record(facts=types(*facts, signature="(long)" * 9)), name=name, **options
    )


def reader(views, **options):
    return step(lambda ctx: views.append(ctx.results), **{"name": "reader", **options})


def test_a_step_is_told_what_its_ancestors_wrote_and_the_ui_shows_it_as_text():
    views = []
    models = writes("models", "def load(ids: 'List<String>', html='<script>```'): ...\n")
    run = flow_of(models, reader(views, after=models))()
    assert "import from `models`" in views[0].prompt
    assert open_run(run.id).told("reader").prompt == views[0].prompt
    artifacts = published(run.id)
    assert set(artifacts) == {"Results of models", "Results of reader", "Run summary"}
    assert f"````text\n{views[0].prompt}\n````" in artifacts["Results of reader"]
    assert "List<String>" in artifacts["Results of models"]


def test_the_ui_says_what_the_budget_dropped_and_its_failure_only_warns(monkeypatch, caplog):
    flow = flow_of(states("a", "A"), reader([], after="a"), results=ResultsLedger(max_chars=10))
    assert "Dropped by the budget: a." in published(flow().id)["Results of reader"]
    monkeypatch.setattr("prefect.client.orchestration.SyncPrefectClient.create_artifact", lambda *_: 1 / 0)
    with caplog.at_level(logging.WARNING):
        assert flow().status == "done"
    assert "Could not publish" in caplog.text


def test_a_failed_attempts_records_do_not_reach_its_retry_whose_view_is_the_same():
    prompts, views = [], []

    @step(after="first", retries=1)
    def flaky(ctx):
        prompts.append(ctx.results.prompt)
        ctx.results.record(facts=types(f"Attempt{len(prompts)}"))
        (ctx.workdir / "first.py").write_text("class First: ...\n")
        assert len(prompts) == 2

    flow_of(writes("first", "class Old: ...\n"), flaky, reader(views, after=flaky))()
    assert prompts[0] == prompts[1]
    assert [fact.name for fact in views[0].facts()] == ["First", "Attempt2"]


def test_a_failed_optional_step_leaves_a_partial_entry_and_a_skipped_one_is_rebuilt(tmp_path):
    views = []
    (tmp_path / "kept.py").write_text("class Kept: ...\n")
    half = writes("half", "class Half: ...\n", body=lambda ctx: 1 / 0, optional=True)
    kept = writes("kept", "", skip_when=lambda state: True)
    flow_of(half, kept, reader(views, after=[half, kept]))()
    assert [(e.label, e.partial, e.source, e.facts[0].name) for e in views[0].entries()] == [
        ("half", True, "extracted", "Half"),
        ("kept", False, "rebuilt", "Kept"),
    ]
    assert "### half (partial)" in views[0].prompt


def test_seeds_are_full_for_every_step_in_name_order_and_stay_as_they_were_on_a_resume(tmp_path):
    switch, views = Switch(), []
    (tmp_path / "old.py").write_text("class Old: ...\n")
    seeds = {
        "topic": lambda given: types(given.state["topic"], signature="(long)" * 9),
        "code": python_symbols("*.py"),
        "broken": lambda given: 1 / 0,
    }
    last = step(lambda ctx: views.append(ctx.results) or switch.check(), name="last", after="c")
    steps = [writes("a", "class New: ...\n"), states("b", "B", after="a"), states("c", "C", after="b"), last]
    flow = flow_of(*steps, seeds=seeds, initial={"topic": "Orders"})
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    resume(flow, "last")
    assert list(shown(views[0]).items())[:2] == [("code", "full"), ("topic", "full")]
    assert "### code (seeded)" in views[0].prompt
    assert views[1].prompt == views[0].prompt


def delete(ledger):
    shutil.rmtree(ledger)


def corrupt(ledger):
    for path in ledger.rglob("*.json"):
        path.write_text("{")


def block(ledger):
    shutil.rmtree(ledger)
    ledger.write_text("A file where the folder was.")


@pytest.mark.parametrize("damage", [delete, corrupt, block])
def test_a_lost_ledger_is_rebuilt_as_it_was_and_not_from_todays_files(tmp_path, damage):
    switch, views = Switch(), []
    ledger = tmp_path / "ledger"

    def record(ctx):
        ctx.results.record(facts=[Fact(kind="endpoint", name="GET /orders")])
        raise RuntimeError

    steps = [
        writes("models", "class Order: ...\n", entry=EntryOptions(summary=True)),
        writes("api", "def serve(): ...\n", body=record, optional=True, after="models"),
        step(lambda ctx: views.append(ctx.results) or switch.check(), name="last", after="api"),
    ]
    flow = flow_of(
        *steps, results=LocalArtifactStore(basepath=ledger), summarize=lambda request: "Plain classes."
    )
    with pytest.raises(RuntimeError, match="switch"):
        flow()
    damage(ledger)
    (tmp_path / "models.py").write_text("class Order: ...\nclass AddedLater: ...\n")
    switch.broken = False

    assert resume(flow, "last").status == "done"
    assert views[1].prompt == views[0].prompt
    assert all(part in views[1].prompt for part in ("Plain classes.", "(partial)", "GET /orders"))
    assert [entry.source for entry in views[1].entries()] == ["rebuilt", "rebuilt"]
    if damage is not block:
        assert sum(b'"source":"rebuilt"' in path.read_bytes() for path in ledger.rglob("*.json")) >= 2


def test_a_ledger_that_breaks_mid_run_only_warns(tmp_path, caplog):
    views, ledger = [], tmp_path / "ledger"
    steps = [
        states("a", "A"),
        step(lambda ctx: block(ledger), name="break", after="a"),
        states("b", "B", after="break"),
    ]
    flow_of(*steps, reader(views, after="b"), results=ledger)()
    assert len(views[0].facts()) == 2
    assert "Could not write to the results ledger" in caplog.text


def test_a_reopened_step_that_now_skips_keeps_no_stale_entry():
    views = []
    flow = flow_of(
        states("a", "A", skip_when=lambda s: s["skip"]), reader(views, after="a"), initial={"skip": False}
    )
    rerun(flow, flow().id, from_step="a", state={"skip": True})
    assert [len(view.facts()) for view in views] == [1, 0]


@pytest.mark.slow
def test_settings_come_from_a_saved_block_or_the_initial_state_or_switch_results_off(tmp_path):
    name = f"team-{uuid.uuid4().hex}"
    ResultsLedger(window=0, ledger_name="team", store=LocalArtifactStore(basepath=tmp_path / "kept")).save(
        name
    )
    views = []

    @pipeline(steps=[states("a", "A"), reader(views, after="a")], results=lambda state: state["results"])
    def choosing(results: str | bool):
        return {"results": results}

    first, second, _ = choosing(f"results-ledger/{name}"), choosing(f"results-ledger/{name}"), choosing(False)
    assert [shown(view) for view in views] == [{"a": "names"}, {"a": "names"}, {}]
    assert [len(view.entries()) for view in views] == [1, 1, 0]
    assert {path.name for path in (tmp_path / "kept/.agentcore/ledgers/team").iterdir()} == {
        first.id,
        second.id,
    }


def test_a_nested_pipeline_shares_the_ledger_and_can_be_named_in_audiences():
    inner, outer = [], []

    @pipeline(
        steps=[
            writes("screens", "class Screen: ...\n"),
            states("flows", "Flow", after="screens"),
            states("copy", "Copy", after="flows"),
            reader(inner, after="copy"),
        ]
    )
    def design():
        pass

    def rename(ctx):
        (ctx.workdir / "screens.py").write_text("class Page: ...\n")

    flow_of(
        states("secret", "Secret", entry=EntryOptions(omit_for=["design/reader"])),
        states("far", "Far", after="secret", entry=EntryOptions(window=0, full_for=["reader"])),
        states("near", "Near", after="far"),
        nested(design, after="near"),
        step(rename, after="design"),
        reader(outer, name="last", after="rename"),
    )()
    assert list(shown(inner[0]).items()) == [
        ("far", "full"),
        ("near", "full"),
        ("design/screens", "names"),
        ("design/flows", "full"),
        ("design/copy", "full"),
    ]
    assert (shown(outer[0])["design/screens"], shown(outer[0])["near"]) == ("full", "names")
    assert outer[0].facts(step="screens") == outer[0].facts(step="design/screens") != []
    assert outer[0].facts(step="screens")[0].name == "Page"


def test_items_with_slashes_keep_their_entries_apart_and_a_round_sees_the_one_before():
    views = []
    each = step(lambda ctx: ctx.results.record(facts=types(ctx.item)), name="each", for_each="paths")

    @step(after=each, until=lambda state: "second" in state, max_rounds=2)
    def fix(ctx):
        views.append(ctx.results)
        ctx.results.record(facts=types(f"Round{ctx.round}"))
        return {"second": True} if ctx.round == 2 else None

    run = flow_of(each, fix, initial={"paths": ["a/b", "a"]})()
    assert list(shown(views[1])) == ["each[a/b]", "each[a]", "fix#1"]
    assert [fact.name for fact in views[1].facts(step="each[a]")] == ["a"]
    assert statuses(run)["fix"] == "done"


def test_each_step_makes_the_same_few_requests_and_none_reads_the_ledger(monkeypatch):
    requests = Counter()

    def counted(method):
        def call(self, key, *body):
            requests[method.__name__, "ledgers/" in key] += 1
            return method(self, key, *body)

        return call

    for name in ("read", "write", "keys"):
        monkeypatch.setattr(LocalBucket, name, counted(getattr(LocalBucket, name)))

    def cost(length):
        requests.clear()
        steps = [step(lambda ctx: None, name="0", extract=files("*"))]
        steps += (states(str(n), f"T{n}", after=str(n - 1)) for n in range(1, length))
        flow_of(*steps, publish="none")()  # The report is updated by the clock, and not by the step.
        return requests.copy()

    short, medium, long = cost(3), cost(6), cost(9)
    assert long - medium == medium - short
    assert (long["read", True], long["keys", True], long["write", True]) == (0, 0, 8)
