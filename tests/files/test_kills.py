"""A real process is killed, and the resume must leave the files of a run that never was."""

import itertools
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections import Counter

import pytest

from prefect_agentcore import open_run, resume
from prefect_agentcore._settings import work_home
from prefect_agentcore.errors import RunNotFoundError
from prefect_agentcore.files._leftovers import MARGIN_SECONDS
from prefect_agentcore.runs import Batch, StepCalls, _lease, record_of
from tests.support.buckets import new_store
from tests.support.editors import editors, new_project, script
from tests.support.folders import contents, texts, write

pytestmark = pytest.mark.slow

SHARDS = 4


@pytest.fixture
def stub(repo, serve):
    return serve(script)


@pytest.fixture
def clean(stub, tmp_path):
    """The files of a run that nothing interrupts."""
    editors(str(folder := new_project(tmp_path / "clean")))
    return contents(folder / "repo")


@pytest.fixture
def kill(stub, request, tmp_path):
    """Runs the pipeline until its nth moment. Gives its folder, or None if it got to its end."""
    driver = [sys.executable, "-c", "from tests.support.editors import serve_kills; serve_kills()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(driver, cwd=request.config.rootpath, **pipes) as dying:

        def at(moment, store=None):
            folder = new_project(tmp_path / uuid.uuid4().hex)
            print(moment, folder, store or folder / "store", file=dying.stdin)
            exit_code = int(dying.stdout.readline())
            assert exit_code in (0, -signal.SIGKILL)
            return folder if exit_code else None

        yield at


def stored_calls(store):
    """The functions whose tool calls are on record, and how many of the model's answers are."""
    folder = record_of(open_run("last", store)).store.folder
    names, answers = [], 0
    for step in {call.step for batch in folder.read_all(Batch, "calls") for call in batch.calls}:
        stored = StepCalls.stored(folder, step)
        results = [stored.answer_of(call) for call in stored.calls if call.volatile]
        names += (re.search(r"Defined (\w+)", str(result))[1] for result in results)
        answers += sum(call.usage.calls for call in stored.calls)
    return names, answers


def check_resume(folder, store, stub, clean):
    recorded, answers = stored_calls(store)
    stub.requests.clear()
    assert resume(editors, "last", store=store).status == "done"
    assert contents(folder / "repo") == clean
    called = Counter((folder / "called").read_text().split())
    assert [name for name in recorded if called[name] > 1] == []
    assert len(stub.requests) == 9 - answers


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_kill_at_every_write_and_within_each_edit(kill, stub, clean, shard):
    for moment in itertools.count(shard + 1, SHARDS):
        if (folder := kill(moment)) is None:
            break
        try:
            open_run("last", folder / "store")
        except RunNotFoundError:
            assert texts(folder / "repo") == texts(new_project(folder / "new") / "repo")
            continue
        check_resume(folder, folder / "store", stub, clean)
    assert moment > 70


@pytest.mark.parametrize("moment", [5, 8, 16])
def test_another_machine_with_only_the_bucket_goes_on(kill, stub, clean, moment, monkeypatch):
    monkeypatch.setattr(_lease, "SILENCE_SECONDS", 1)
    store = new_store("moto")
    store.save(name := uuid.uuid4().hex)
    folder = kill(moment, f"s3-artifact-store/{name}")
    shutil.rmtree(folder / "repo")
    shutil.rmtree(work_home() / open_run("last", store).id)
    check_resume(folder, store, stub, clean)


def test_what_a_person_changes_after_a_kill_stays(kill, stub, clean, said, get_back):
    halfway = "def planned():\n"
    killed = (kill(moment) for moment in itertools.count(5))
    folder = next(each for each in killed if texts(each / "repo")["app.py"].endswith(halfway))
    time.sleep(MARGIN_SECONDS + 1.5)
    write(folder / "repo", {"notes.md": "Mine."})

    resume(editors, "last", store=folder / "store")
    assert contents(folder / "repo") == {**clean, "notes.md": (b"Mine.", False)}
    assert said("Changed outside the run").endswith(": notes.md.")
    assert "attempt did to app.py, new.py, old.py." in said("Rolled back")
    assert texts(get_back(said("Rolled back")))["app.py"].endswith(halfway)
