import threading
import time

import pytest
from prefect import flow, runtime, task
from prefect.client.orchestration import SyncPrefectClient

from prefect_agentcore import current_results, results_hooks, step
from prefect_agentcore.ui import _publish, flush, publish, publishing_in_background
from tests.results.ledger import types
from tests.support.pipelines import flow_of, published, python, write_script

pytestmark = pytest.mark.usefixtures("prefect_server")


@task
def note(name):
    publish("text", description=name)


@task(**results_hooks())
def hooked():
    current_results().record(facts=types("Order"))


def hooks_of(a_flow):
    kinds = ("completion", "failure", "cancellation", "crashed", "running")
    return {kind: list(getattr(a_flow, f"on_{kind}_hooks")) for kind in kinds}


def before_each_send(monkeypatch, wait):
    create = SyncPrefectClient.create_artifact

    def delayed(client, artifact):
        wait()
        return create(client, artifact)

    monkeypatch.setattr(SyncPrefectClient, "create_artifact", delayed)


def test_a_run_leaves_the_hooks_of_its_flow_as_they_were():
    @flow(on_completion=[lambda flow, flow_run, state: None])
    def plain():
        note("note")
        hooked()

    @step
    def stating(ctx):
        ctx.results.record(facts=types("Order"))

    for each in (plain, flow_of(stating)):
        before = hooks_of(each)
        each()
        assert hooks_of(each) == before


@pytest.mark.parametrize("fails", [False, True])
def test_artifacts_have_reached_a_slow_server_when_the_flow_run_ends(monkeypatch, fails):
    before_each_send(monkeypatch, lambda: time.sleep(0.3))
    run_ids = []

    @flow
    def plain():
        run_ids.append(runtime.flow_run.id)
        note.submit("note").result()
        hooked()
        if fails:
            raise RuntimeError("on purpose")

    assert plain(return_state=True).is_failed() == fails
    # For a failed run, Prefect adds an artifact of its own that has no description.
    assert set(published(run_ids[0])) - {None} == {"note", "Results of hooked", "Results summary"}


@pytest.mark.slow
def test_a_script_that_exits_straight_away_loses_no_artifact(tmp_path):
    script = """
        import os
        from prefect import flow, runtime, task
        from prefect_agentcore import current_results, results_hooks
        from prefect_agentcore.results import Fact

        @task(**results_hooks())
        def hooked():
            current_results().record(facts=[Fact(kind="type", name="Order")])

        @flow
        def plain():
            hooked()
            return runtime.flow_run.id

        print(plain(), flush=True)
        os._exit(0)
    """
    done = python(write_script(tmp_path / "script.py", script), cwd=tmp_path)
    assert set(published(done.stdout.split()[-1])) == {"Results of hooked", "Results summary"}


def test_in_the_background_no_task_waits_and_leaving_does_even_on_an_error(monkeypatch):
    answering = threading.Event()
    before_each_send(monkeypatch, lambda: answering.wait(10))

    @flow
    def batched():
        with pytest.raises(RuntimeError), publishing_in_background():
            note.submit("note").result()
            assert published(runtime.flow_run.id) == {}
            threading.Timer(0.3, answering.set).start()
            raise RuntimeError("on purpose")
        return published(runtime.flow_run.id)

    assert set(batched()) == {"note"}


def test_a_server_that_does_not_answer_holds_up_only_the_first_task(monkeypatch):
    answering = threading.Event()
    before_each_send(monkeypatch, lambda: answering.wait(60))

    @flow
    def plain():
        with monkeypatch.context() as patch:
            patch.setattr(_publish, "_FLUSH_SECONDS", 0.1)
            note("first")
        started = time.monotonic()
        note("second")
        return runtime.flow_run.id, time.monotonic() - started

    run_id, seconds = plain()
    answering.set()
    flush()
    assert seconds < 15
    assert set(published(run_id)) == {"first", "second"}
