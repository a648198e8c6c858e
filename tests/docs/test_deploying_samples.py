"""The samples that need a worker, a cluster or a project of several files."""

from prefect.blocks.core import Block

from prefect_agentcore import open_run
from tests.support.deployments import form, machine, new_pool, reaches, start, worker
from tests.support.manual import ROOT, crons, filled, keys, opening, run_script, runs, samples
from tests.support.pipelines import command, write_script


@runs("deploying.md", "serve")
def test_the_served_pipeline_is_scheduled_and_runs_to_its_question(sample, unused_names, tmp_path):
    script = write_script(tmp_path / "notes.py", opening("deploying.md") + sample)
    with machine([script], tmp_path / "home", cwd=tmp_path):
        assert crons("release-notes/weekly") == ["0 9 * * 1"]
        assert list(form(start("release-notes/weekly"))) == ["go"]


@runs("deploying.md", "worker")
def test_a_worker_fetches_the_deployed_pipeline_from_a_bucket(sample, unused_names, s3, tmp_path):
    s3.put_object(Bucket="acme", Key="code/notes.py", Body=opening("deploying.md").encode())
    with worker(new_pool("agents"), tmp_path / "home"):
        run_script(tmp_path, sample)
        assert crons("release-notes/weekly") == ["0 9 * * 1"]
        waiting = reaches(start("release-notes/weekly", product="till"), "Suspended")
    run = open_run(waiting.id, tmp_path / "home/.prefect/agentcore")
    assert run.state["notes"] == "What is new in till"


@runs("machines.md", "shared-store")
def test_the_shared_store_loads_by_the_name_that_the_page_gives(sample, unused_names, s3, tmp_path):
    run_script(tmp_path, sample)
    ticket = Block.load("s3-artifact-store/runs").scope(tenant="t").put("x", kind="note")
    assert any(key.startswith("agents/t/") and key.endswith(ticket.ref) for key in keys(s3, "acme"))


ANSWER_THE_QUESTION = """
import contextlib

from prefect_agentcore import RunWaiting, resume

with contextlib.suppress(RunWaiting):
    release_notes()
resume(release_notes, "last", answers={"go": True})
"""


@runs("machines.md", "dask")
def test_the_steps_run_on_a_dask_cluster(sample, unused_names, s3, tmp_path):
    from distributed import LocalCluster, get_task_stream

    [save_the_store] = samples(ROOT / "docs/machines.md", "python setup=shared-store")
    (shared := tmp_path / "shared").mkdir()
    with (
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        cluster.get_client() as client,
        get_task_stream(client) as tasks,
    ):
        sample = filled(
            sample, {"tcp://scheduler:8786": cluster.scheduler_address, "/mnt/shared/notes": shared}
        )
        run_script(tmp_path, opening("deploying.md"), save_the_store, sample, ANSWER_THE_QUESTION)
    run = open_run("last", "s3-artifact-store/runs")
    assert (str(run.status), run.state["published"]) == ("done", True)
    assert {task["key"].partition("-")[0] for task in tasks.data} == {"draft", "publish"}


@runs("projects.md", "package")
def test_a_package_runs_from_another_folder_and_finds_its_prompt(sample, prefect_server, tmp_path):
    package = tmp_path / "project/shop"
    (package / "prompts").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "prompts/reply.md").write_text("Answer this: {ticket}")
    write_script(package / "steps.py", opening("projects.md"))
    write_script(package / "pipeline.py", sample)
    done = command("run", "project/shop/pipeline.py:support", "--param", "ticket=It broke.", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert open_run("last").state["prompt"] == "Answer this: It broke."
