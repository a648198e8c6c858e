"""Every Python sample in the docs runs, and every link between them leads somewhere."""

import contextlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from prefect import get_client
from prefect.automations import Automation
from prefect.blocks.core import Block
from prefect.exceptions import ObjectNotFound

from prefect_agentcore import RunWaiting, open_run, step
from prefect_agentcore.testing import ArtifactConformance, BucketConformance
from tests.flows.repositories import commit, write
from tests.support import faults
from tests.support.buckets import ACCESS_KEY, BUCKET, SECRET_KEY, endpoint, s3_client
from tests.support.deployments import PATIENCE, deployment, form, machine, new_pool, reaches, start, worker
from tests.support.faults import faulty_proxy
from tests.support.openai_stub import OpenAIStub, Reply, tool_calls
from tests.support.pipelines import eventually, flow_of, python, write_script
from tests.support.provider_stub import ProviderStub, results_in

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    return [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]


def samples(page, info="python"):
    return [block.content for block in blocks(page) if block.info == info]


def runs(page, setup):
    """Gives a slow test, as `sample`, the block of that page that is marked `python setup=NAME`."""
    return lambda test: pytest.mark.slow(
        pytest.mark.parametrize("sample", [(page, f"python setup={setup}")], ids=[setup], indirect=True)(test)
    )


@pytest.fixture
def sample(request):
    page, info = request.param
    [source] = samples(ROOT / "docs" / page, info)
    return source


def opening(page):
    """The page's first sample, on which the later ones build."""
    return samples(ROOT / "docs" / page)[0]


def filled(source, placeholders):
    """A placeholder that is gone from the page fails the test, so no sample runs with an outside address."""
    for placeholder, value in placeholders.items():
        assert placeholder in source
        source = source.replace(placeholder, str(value))
    return source


def run_script(folder, *sources):
    done = python(write_script(folder / "sample.py", "\n".join(sources)), cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def s3(monkeypatch):
    """A client for moto, which is S3 for this process and its children."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint("moto"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    client = s3_client(endpoint("moto"))
    for name in ("acme", "my-bucket"):
        client.create_bucket(Bucket=name)
    return client


def keys(s3, bucket):
    return [found["Key"] for found in s3.list_objects_v2(Bucket=bucket).get("Contents", [])]


@pytest.fixture
def unused_names(prefect_server):
    """The samples' names are fixed, and other tests on this server use some of them."""

    def delete():
        with get_client(sync_client=True) as client:
            for name in ("release-notes/weekly", "review-repo/nightly"):
                if found := deployed(name):
                    client.delete_deployment(found.id)
        with contextlib.suppress(ValueError):
            Block.delete("s3-artifact-store/runs")

    delete()
    yield
    delete()


def deployed(name):
    with contextlib.suppress(ObjectNotFound):
        return deployment(name)


def crons(name):
    return [each.schedule.cron for each in eventually(lambda: deployed(name), PATIENCE).schedules]


def test_every_python_block_is_run_by_a_test():
    marks = [
        mark for value in globals().values() for mark in getattr(value, "__dict__", {}).get("pytestmark", ())
    ]
    tested = [mark.args[1][0] for mark in marks if mark.args[:1] == ("sample",)]
    marked = [
        (page.name, block.info)
        for page in PAGES
        for block in blocks(page)
        if block.info != "python" and re.match(r"\W*i?py", block.info, re.IGNORECASE)
    ]
    assert sorted(marked) == sorted(tested)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.name)
def test_a_pages_samples_run_as_one_script(page, prefect_server, tmp_path):
    run_script(tmp_path, *samples(page))


@runs("agents.md", "summaries")
def test_the_models_summary_reaches_the_next_step(sample, prefect_server, tmp_path, monkeypatch):
    # `openai:` names the Responses API, which the stub does not compose answers for.
    text = {"type": "output_text", "text": json.dumps({"summary": "It chose UUIDs."}), "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    answer = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5-mini", "output": [message]}
    with OpenAIStub(Reply(body=json.dumps(answer).encode())) as stub:
        stub.use(monkeypatch)
        printed = run_script(tmp_path, sample)
    [request] = stub.requests
    assert (request["model"], "Say what was decided." in json.dumps(request)) == ("gpt-5-mini", True)
    assert "Summary (unverified): It chose UUIDs." in printed


@runs("sdks.md", "plain-client")
def test_the_approved_draft_is_paid_for_once(sample, prefect_server, tmp_path, monkeypatch):
    with ProviderStub("The first draft.", "Another draft.") as stub:
        stub.use(monkeypatch)
        assert run_script(tmp_path, sample) == "1 1\n"
    assert len(stub.requests) == 1


@runs("frameworks.md", "openai-agents")
def test_the_refund_waits_for_its_approval(sample, prefect_server, tmp_path, monkeypatch):
    with ProviderStub(tool_calls(("refund", {"order": 7})), "It is refunded.") as stub:
        stub.use(monkeypatch)
        assert run_script(tmp_path, sample) == "Refunding order 7\n2 1\n"


@runs("frameworks.md", "langchain")
def test_the_allowed_refund_reaches_the_model(sample, prefect_server, tmp_path, monkeypatch):
    with ProviderStub(tool_calls(("refund", {"order": 7})), "It is refunded.") as stub:
        stub.use(monkeypatch)
        assert run_script(tmp_path, sample) == "It is refunded.\n"
    assert results_in(stub.requests[-1]) == ["Refunded."]


@runs("frameworks.md", "claude")
def test_claude_writes_the_file_that_the_policy_allows(sample, prefect_server, tmp_path, monkeypatch):
    notes = tmp_path / "NOTES.md"
    with ProviderStub(
        tool_calls(("Write", {"file_path": str(notes), "content": "Notes"})), "Written."
    ) as stub:
        stub.use(monkeypatch)
        done = python(write_script(tmp_path / "sample.py", sample), cwd=tmp_path)
    assert (done.stdout, notes.read_text()) == ("Written.\n", "Notes")
    assert "Traceback" not in done.stderr, done.stderr  # It leaves the query before its end.


@runs("ui.md", "slack")
def test_each_question_reaches_the_webhook_of_the_slack_block(sample, prefect_server, tmp_path):
    asking = step(lambda ctx: ctx.ask("go", f"Tell <!channel> of {ctx.item}?"), name="tell", for_each="news")
    with faulty_proxy(prefect_server) as webhook:
        webhook.answer = lambda request: faults.Reply()
        # The block sends to Slack only at Slack's own address. To this one, it posts the same text as JSON.
        address = webhook.url.replace("http", "json")
        run_script(tmp_path, filled(sample, {"https://hooks.slack.com/services/YOUR/WEBHOOK": address}))
        try:
            with pytest.raises(RunWaiting) as waiting:
                flow_of(asking, initial={"news": ["a", "b"]})()
            eventually(lambda: sum(bool(request.body) for request in webhook.requests) == 2)
        finally:
            Automation.read(name="Questions to Slack").delete()
    first, _ = sorted((json.loads(request.body) for request in webhook.requests), key=lambda m: m["message"])
    run = waiting.value.run
    assert first["title"] == "under-test needs an answer"
    assert first["message"].startswith("tell[a] asks: Tell <!channel\uff1e of a?")
    assert f"{prefect_server}/runs/flow-run/{run.id}" in first["message"]
    pasted = shlex.split(first["message"].partition("or with: ")[2])
    assert pasted[:3] + pasted[4:] == [
        "prefect-agentcore",
        "answer",
        "--store",
        run.id,
        "tell[a]:go",
        "ANSWER",
    ]


@runs("artifacts.md", "cloud-blocks")
def test_the_saved_cloud_blocks_load_and_keep_an_artifact(sample, prefect_server, s3, tmp_path, monkeypatch):
    from prefect_aws import AwsCredentials

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint("gcs"))
    AwsCredentials(
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        aws_client_parameters={"endpoint_url": endpoint("moto")},
    ).save("prod")
    run_script(
        tmp_path,
        filled(sample, {'GCSArtifactStore(bucket="my-bucket"': f"GCSArtifactStore(bucket={BUCKET!r}"}),
    )
    for slug in ("s3-artifact-store/prod", "gcs-artifact-store/prod"):
        box = Block.load(slug).scope(tenant="acme")
        assert box.get(box.put(slug, kind="note")).data == slug
    assert [key.split("/")[:2] for key in keys(s3, "my-bucket")] == [["agents", "acme"]]


@runs("artifacts.md", "conformance")
def test_the_conformance_sample_passes_the_whole_suite(sample, tmp_path):
    done = python("-m", "pytest", "-v", write_script(tmp_path / "test_my_bucket.py", sample), cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    suite = {
        name for name in (*dir(BucketConformance), *dir(ArtifactConformance)) if name.startswith("test_")
    }
    assert set(re.findall(r"::(test_\w+).* PASSED", done.stdout)) == suite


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


@runs("deploying.md", "shared-store")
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


@runs("deploying.md", "dask")
def test_the_steps_run_on_a_dask_cluster(sample, unused_names, s3, tmp_path):
    from distributed import LocalCluster, get_task_stream

    [save_the_store] = samples(ROOT / "docs/deploying.md", "python setup=shared-store")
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


@runs("examples.md", "serve-review")
def test_the_served_review_is_scheduled_and_reviews_its_repository(sample, unused_names, tmp_path):
    flows, repo = shutil.copytree(ROOT / "flows", tmp_path / "flows"), tmp_path / "repo"
    commit(repo, {"shop/__init__.py": "def total(): ...\n"})
    write(repo, {"shop/__init__.py": "def amount(): ...\n"})
    script = write_script(flows / "nightly.py", filled(sample, {"/srv/shop": repo}))
    with machine([script], tmp_path / "home", cwd=flows):
        assert crons("review-repo/nightly") == ["0 3 * * *"]
        done = reaches(start("review-repo/nightly", since="HEAD"), "Completed")
    run = open_run(done.id, tmp_path / "home/.prefect/agentcore")
    assert [finding["subject"] for finding in run.state["report"]["findings"]] == ["shop.total"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                target
            )
