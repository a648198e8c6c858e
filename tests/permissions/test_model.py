import asyncio
import sys

import pytest

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.errors import MissingExtraError
from tests.permissions.scripted import ALLOW, BLOCK, bash
from tests.support.openai_stub import OpenAIStub, Reply

CALL = bash("make deploy")


@pytest.fixture
def stub(monkeypatch):
    with OpenAIStub() as server:
        server.use(monkeypatch)
        yield server


def test_a_model_name_becomes_a_judge_with_structured_output(stub):
    stub.script = [BLOCK, ALLOW]
    policy = PermissionPolicy(model=stub.model)
    assert policy.check(CALL).decision == asyncio.run(policy.acheck(CALL)).decision == "allow"
    assert len(stub.requests) == 3
    request = stub.requests[0]
    assert request["messages"][0]["content"] == policy.system_prompt()
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["reason", "decision", "consequential"]
    assert schema["properties"]["decision"]["enum"] == ["allow", "ask", "block"]


@pytest.mark.parametrize(
    ("reply", "failure", "words"),
    [
        (Reply(status=500), "outage", "unavailable (HTTP 500)"),
        (Reply(status=429), "outage", "unavailable (HTTP 429)"),
        (Reply(ALLOW[:20], finish_reason="length"), "cut_off", "cut off"),
        (Reply(ALLOW, finish_reason="length"), "cut_off", "cut off"),
        (Reply("Sure, allow it!"), "malformed", "malformed"),
        (Reply(body=b'{"choices": 7}'), "malformed", "malformed"),
        (Reply(body=b"<html>"), "malformed", "malformed"),
    ],
)
def test_a_failing_model_never_allows_has_its_own_reason_and_is_retried_within_bounds(
    stub, reply, failure, words
):
    stub.script = [reply]
    verdict = PermissionPolicy(model=stub.model, retries=1).check(CALL)
    assert (verdict.decision, verdict.failure, len(stub.requests)) == ("deny", failure, 2)
    assert words in verdict.reason


def test_silence_times_out(stub):
    stub.script = [Reply(silent=True)]
    verdict = PermissionPolicy(model=stub.model, timeout_seconds=1, retries=0).check(CALL)
    assert (verdict.decision, verdict.failure) == ("deny", "timeout")
    assert "no reply in 1 s" in verdict.reason


def test_a_model_that_recovers_is_heard(stub):
    stub.script = [Reply(status=500), ALLOW]
    assert PermissionPolicy(model=stub.model).check(CALL).decision == "allow"


def test_a_refused_key_is_not_retried(stub):
    stub.script = [Reply(status=401)]
    assert (PermissionPolicy(model=stub.model).check(CALL).failure, len(stub.requests)) == ("setup", 1)


def test_an_unknown_model_denies_and_says_why():
    verdict = PermissionPolicy(model="nonesuch").check(CALL)
    assert (verdict.decision, verdict.failure) == ("deny", "setup")
    assert "nonesuch" in verdict.reason


def test_the_extra_is_needed_only_once_the_model_is(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    policy = PermissionPolicy(model="nonesuch", allow=["Bash(ls)"])
    assert policy.check(bash("ls")).decision == "allow"
    with pytest.raises(MissingExtraError, match=r"prefect-agentcore\[ai\]"):
        policy.check(CALL)
