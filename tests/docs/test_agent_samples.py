"""The samples that need a model, a webhook or a bucket."""

import json
import re
import shlex

import pytest
from prefect.automations import Automation
from prefect.blocks.core import Block

from prefect_agentcore import RunWaiting, step
from prefect_agentcore.testing import ArtifactConformance, BucketConformance
from tests.support import faults
from tests.support.buckets import ACCESS_KEY, BUCKET, SECRET_KEY, endpoint
from tests.support.faults import faulty_proxy
from tests.support.manual import filled, keys, run_script, runs
from tests.support.openai_stub import OpenAIStub, Reply, tool_calls
from tests.support.pipelines import eventually, flow_of, python, write_script
from tests.support.provider_stub import ProviderStub, results_in


@runs("agents.md", "summaries")
def test_the_models_summary_reaches_the_next_step(sample, prefect_server, tmp_path, monkeypatch):
    # `openai:` names the Responses API, which the stub does not compose answers for.
    text = {"type": "output_text", "text": json.dumps({"summary": "It chose UUIDs."}), "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    answer = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-6-luna", "output": [message]}
    with OpenAIStub(Reply(body=json.dumps(answer).encode())) as stub:
        stub.use(monkeypatch)
        printed = run_script(tmp_path, sample)
    [request] = stub.requests
    assert (request["model"], "Say what was decided." in json.dumps(request)) == ("gpt-6-luna", True)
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


@runs("stores.md", "cloud-blocks")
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


@runs("stores.md", "conformance")
def test_the_conformance_sample_passes_the_whole_suite(sample, tmp_path):
    done = python("-m", "pytest", "-v", write_script(tmp_path / "test_my_bucket.py", sample), cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    suite = {
        name for name in (*dir(BucketConformance), *dir(ArtifactConformance)) if name.startswith("test_")
    }
    assert set(re.findall(r"::(test_\w+).* PASSED", done.stdout)) == suite
