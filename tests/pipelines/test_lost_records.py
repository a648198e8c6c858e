"""A missing record is noticed. What is lost is done again, but no effect is repeated unasked."""

import json
import shutil

import prefect
import pytest

from prefect_agentcore import open_run, pipeline, rerun, resume, step
from prefect_agentcore.errors import RecordError, RunRefusedError
from tests.support.pipelines import Switch, command, flow_of, statuses


def lose(store, name, item=None):
    files = [(path, json.loads(path.read_text())["step"][-1]) for path in store.rglob("steps/*.json")]
    lost = [path for path, part in files if (part["name"], part.get("item")) == (name, item)]
    assert lost
    for path in lost:
        path.unlink()


def lose_the_endings(store):
    for path in store.rglob("*ending*"):
        path.unlink()


def reviewing(ran):
    @step(for_each="files")
    def review(ctx):
        ran.append(ctx.item)
        return ctx.item

    @step(after=review, idempotent=False)
    def post(ctx):
        ran.append("post")

    @step(after=post)
    def total(ctx):
        ran.append("total")
        return {"count": len(ctx.state["review"])}

    return flow_of(review, post, total, initial={"files": ["a", "b", "c"]})


@pytest.mark.slow
@pytest.mark.parametrize("lost", [("review", "b"), ("total",)])
def test_a_finished_run_with_a_gap_is_damaged_and_a_resume_mends_it(lost, default_store):
    ran = []
    flow = reviewing(ran)
    whole = flow()
    lose(default_store, *lost)

    assert open_run(whole.id).status == "damaged"
    assert whole.id in command("runs", "--status", "damaged").stdout
    ran.clear()
    mended = resume(flow, whole.id, force=True)
    assert (mended.status, mended.state, open_run(whole.id).status) == ("done", whole.state, "done")
    assert ran == (["total"] if lost == ("total",) else ["b", "post", "total"])


@pytest.mark.slow
@pytest.mark.parametrize("was_killed", [False, True])
def test_a_non_idempotent_step_whose_record_is_lost_is_unknown(was_killed, default_store):
    ran = []
    flow = reviewing(ran)
    run_id = flow().id
    lose(default_store, "post")
    if was_killed:
        lose_the_endings(default_store)

    assert open_run(run_id).status == "damaged"
    with pytest.raises(RunRefusedError, match="has lost a record"):
        rerun(flow, run_id, from_step="total")
    for _ in range(2):
        with pytest.raises(RunRefusedError, match="'post' is not idempotent"):
            resume(flow, run_id)
        assert statuses(open_run(run_id))["post"] == "unknown"
    assert ran.count("post") == 1
    assert resume(flow, run_id, force=True).status == "done"


def test_a_gap_does_not_hold_up_a_non_idempotent_step_that_is_known_not_to_have_run(default_store):
    switch, ran = Switch(), []
    first = step(lambda ctx: ran.append("first"), name="first")
    second = step(lambda ctx: switch.check(), name="second", after=first)
    flow = flow_of(
        first, second, step(lambda ctx: ran.append("send"), name="send", after=second, idempotent=False)
    )
    flow(return_state=True)
    lose(default_store, "first")
    switch.broken = False
    assert (resume(flow, "last").status, ran) == ("done", ["first", "first", "send"])


def test_a_run_that_loses_a_record_while_it_runs_does_not_end_done(default_store):
    first = step(lambda ctx: {"a": 1}, name="first")
    with pytest.raises(RecordError, match="went missing"):
        flow_of(first, step(lambda ctx: lose(default_store, "first"), name="tidy", after=first))()
    assert open_run("last").status == "damaged"


def test_a_run_whose_turns_are_lost_is_not_taken_for_a_new_one(default_store):
    ran = []

    @step
    def flaky(ctx):
        ran.append(1)
        raise RuntimeError("try again")

    def before_the_retry(flow, flow_run, state):
        for turns in list(default_store.rglob("turns")):
            shutil.rmtree(turns)

    with pytest.raises(RecordError, match="turns/ is missing"):
        flow_of(flaky, retries=1, on_running=[before_the_retry])()
    assert len(ran) == 1


class TestAFlowRunWhoseRecordIsNowhere:
    @pytest.fixture
    def moving_store(self, tmp_path, monkeypatch):
        """A step that fails once, after which the setting points to another folder."""
        switch = Switch()

        def move(ctx):
            if switch.broken:
                switch.broken = False
                monkeypatch.setenv("PREFECT_INTEGRATIONS_AGENTCORE_STORE", str(tmp_path / "edited"))
                raise RuntimeError("try again")

        return move

    def test_starts_afresh_with_a_warning(self, moving_store, caplog):
        run = flow_of(step(moving_store), retries=1)()
        assert run.status == "done"
        assert "has run before, but its record is not in" in caplog.text

    def test_is_refused_if_an_effect_could_be_repeated(self, moving_store):
        sent = []
        send = step(lambda ctx: sent.append(1), name="send", idempotent=False)
        with pytest.raises(
            RunRefusedError, match=r"(?s)could repeat .*'send'.*Point the pipeline at the store"
        ):
            flow_of(send, step(moving_store, after=send), retries=2)()
        assert sent == [1]

    @pytest.mark.parametrize("retried", ["itself", "its parent"])
    def test_is_new_if_the_earlier_attempt_ended_before_it_began(self, retried, caplog):
        switch, sent = Switch(), []

        @pipeline(
            steps=[step(lambda ctx: sent.append(1), name="send", idempotent=False)],
            retries=int(retried == "itself"),
        )
        def slow_to_start():
            try:
                switch.check()
            finally:
                switch.broken = False

        parent = prefect.flow(lambda: slow_to_start(), retries=int(retried == "its parent"))
        assert (parent().status, sent) == ("done", [1])
        assert "has run before" not in caplog.text
