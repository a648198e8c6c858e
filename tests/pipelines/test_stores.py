import errno
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from prefect_agentcore import Fact, LocalArtifactStore, open_run, pipeline, rerun, resume, step
from prefect_agentcore.errors import InvalidInputError, StorageError
from tests.support.buckets import BACK_ENDS, new_store
from tests.support.pipelines import Switch, flow_of, published, statuses
from tests.ui.reading import MARKDOWN


@step
def write(ctx):
    ctx.results.record(facts=[Fact(kind="report", name="Q3")])
    return {"report": ctx.artifacts.put("# Q3", kind="report", label="<b>Q3</b>")}


def reading(switch):
    def read(ctx):
        switch.check()
        return {"text": ctx.artifacts.get(ctx.state["report"]).data, "told": ctx.results.facts()[0].name}

    return step(read, after=write)


@pytest.mark.slow
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_records_the_ledger_and_artifacts_work_on_each_store(back_end, tmp_path):
    store, switch = new_store(back_end, tmp_path), Switch()
    store.save(name := f"store-{uuid.uuid4().hex}")
    slug = f"{store.get_block_type_slug()}/{name}"
    flow = flow_of(write, reading(switch), store=slug, scope={"tenant": "acme", "principal": "ann"})
    with pytest.raises(RuntimeError):
        flow()
    switch.broken = False
    run = resume(flow, "last")

    assert (run.state["text"], run.state["told"], run.steps["write"].status) == ("# Q3", "Q3", "restored")
    assert len(list(store._open_bucket().keys(".agentcore/ledgers/"))) == 1
    (ticket,) = store.scope(tenant="acme", principal="ann", conversation=run.id).list().tickets
    assert ticket.origin.run_id == run.id
    assert open_run(run.id, slug).artifacts.head(run.state["report"]) == ticket
    shown = MARKDOWN.render(published(run.id)["Results of write"])
    assert (ticket.ref.removeprefix("art_") in shown, "<b>" in shown) == (True, False)
    assert rerun(flow, run.id, from_step="read").state["text"] == "# Q3"


def test_artifacts_can_be_kept_apart_from_the_record(tmp_path, default_store):
    run = flow_of(write, artifacts=LocalArtifactStore(basepath=tmp_path / "big"))()
    assert open_run(run.id).artifacts.get(run.state["report"]).data == "# Q3"
    assert (len(list(tmp_path.rglob("art_*"))), len(list(default_store.rglob("art_*")))) == (1, 0)


def test_an_unsaved_block_with_its_own_endpoint_is_never_taken_for_the_vendors_bucket():
    run = flow_of(write, artifacts=new_store("moto"))()
    with pytest.raises(InvalidInputError, match="unsaved block"):
        open_run(run.id).artifacts  # noqa: B018


def test_a_persisted_run_holds_no_credentials():

    assert b"testing-secret" not in pickle.dumps(flow_of(write, store=new_store("moto"))())


@pytest.mark.slow
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_fills_or_turns_read_only_gives_a_clear_resumable_failure(code):
    calls = []
    with pytest.MonkeyPatch.context() as disk:

        def refuse(descriptor):
            raise OSError(code, os.strerror(code))

        def second(ctx):
            calls.append(1)
            if len(calls) == 1:
                disk.setattr(os, "fsync", refuse)

        flow = flow_of(write, step(second, after=write, retries=1, optional=True))
        with pytest.raises(StorageError, match=os.strerror(code)):
            flow()
    assert calls == [1]  # The retry repeated the write, and not the body.
    assert statuses(resume(flow, "last")) == {"write": "restored", "second": "done"}


def test_a_store_that_cannot_be_written_is_refused_before_any_step(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError):
        flow_of(step(lambda ctx: pytest.fail("it ran"), name="a"), store=tmp_path / "file")()


@pytest.mark.slow
def test_a_store_that_goes_away_mid_run_loses_nothing_that_was_recorded(tmp_path):
    store, away = tmp_path / "mount", tmp_path / "unmounted"

    def unplug(ctx):
        if not away.exists():
            store.rename(away)
            store.touch()

    flow = flow_of(write, step(unplug, after=write), store=store)
    with pytest.raises(StorageError):
        flow()
    store.unlink()
    store.symlink_to(away)
    assert statuses(resume(flow, "last")) == {"write": "restored", "unplug": "done"}


@pytest.mark.slow
def test_twenty_runs_at_once_share_one_store():
    @pipeline(
        steps=[write, step(lambda ctx: {"twice": ctx.state["n"] * 2}, name="twice", after=write, reuse=True)]
    )
    def numbered(n: int):
        return {"n": n}

    with ThreadPoolExecutor(20) as pool:
        runs = list(pool.map(numbered, range(20)))
    assert [open_run(run.id).state["twice"] for run in runs] == [*range(0, 40, 2)]
