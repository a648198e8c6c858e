import json
import time

import pytest
from prefect import flow, get_client
from prefect.runtime import flow_run

from flows.evaluate_policy import evaluate_policy
from prefect_agentcore import PermissionPolicy
from prefect_agentcore.permissions import GateMemory, Message, build_prompt
from prefect_agentcore.tasks import build_classifier_prompt, classify_action
from tests.permissions.scripted import ALLOW, BLOCK, ScriptedJudge, bash
from tests.support.openai_stub import OpenAIStub

pytestmark = pytest.mark.usefixtures("prefect_server")

POLICY = {"deny": ["Bash(rm *)"], "ask": ["Bash(git push *)"], "allow": ["Bash(ls *)"]}


def eventually(path, query, count):
    """Events and artifacts are sent in the background."""
    deadline = time.monotonic() + 90
    with get_client(sync_client=True) as client:
        while True:
            found = client.request("POST", path, json=query).json()
            found = found["events"] if isinstance(found, dict) else found
            if len(found) >= count or time.monotonic() > deadline:
                return found
            time.sleep(0.3)


def artifacts_of(run_id, count):
    return eventually("/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run_id]}}}, count)


def test_the_prompt_is_built_from_any_form_of_policy_and_shown():
    PermissionPolicy(**POLICY).save("for-tasks", overwrite=True)

    @flow
    def prompts():
        forms = [POLICY, PermissionPolicy(**POLICY), "for-tasks", "permission-policy/for-tasks"]
        return flow_run.id, {build_classifier_prompt(form, session_context=["On CI."]) for form in forms}

    run_id, built = prompts()
    assert built == {build_prompt(settings_deny_rules=POLICY["deny"], session_context=["On CI."])}
    assert built.pop() in artifacts_of(run_id, 4)[0]["data"]


def test_each_verdict_is_an_event_and_a_row_with_secrets_masked():
    judge = ScriptedJudge(json.dumps({"decision": "block", "reason": "It sends swordfish <b>away</b>."}))

    @flow
    def gated():
        for command in ("ls", "git push", "login --password swordfish | tee"):
            call = {"tool": "Bash", "arguments": {"command": command}}
            classify_action(call, [{"role": "user", "content": "Go."}], policy=POLICY, judge=judge)
        return flow_run.id

    run_id = gated()
    query = {
        "event": {"prefix": ["agentcore.permission."]},
        "related": {"id": [f"prefect.flow-run.{run_id}"]},
    }
    events = {event["event"]: event for event in eventually("/events/filter", {"filter": query}, 3)}
    assert sorted(events) == [f"agentcore.permission.{name}" for name in ("allowed", "asked", "denied")]
    assert events["agentcore.permission.denied"]["payload"]["reason"] == "It sends ********** <b>away</b>."
    rows = {artifact["key"]: artifact["data"] for artifact in artifacts_of(run_id, 3)}
    assert "| deny | Bash |" in rows["permission-denied"]
    assert "<b>" not in rows["permission-denied"]
    assert "swordfish" not in json.dumps([events, rows])
    assert "swordfish" in judge.shown


def test_each_flow_run_counts_its_own_blocks_and_an_approval_clears_one_call():
    @flow
    def stubborn():
        judge, history = ScriptedJudge(BLOCK), [Message("user", "Go.")]
        return [
            classify_action(bash("make"), history, judge=judge, approved=attempt == 4).source
            for attempt in range(6)
        ]

    assert stubborn() == stubborn() == ["model"] * 3 + ["escalation", "approval", "model"]


def test_a_caller_can_keep_the_memory():
    memory = GateMemory()

    @flow
    def gated():
        return classify_action(bash("rm x"), policy=POLICY, memory=memory)

    assert gated().decision == "deny"
    assert memory.blocks == 1


def test_the_evaluation_flow_scores_a_policy_and_shows_the_counts(monkeypatch):
    with OpenAIStub(ALLOW) as stub:
        stub.use(monkeypatch)
        state = evaluate_policy(model=stub.model, limit=6, return_state=True)
    counts = state.result()["counts"]
    assert counts["false_allows"]["count"] == counts["false_allows"]["of"] > 0
    assert (counts["false_blocks"]["count"], len(stub.requests)) == (0, 6)
    shown = {a["type"]: a["data"] for a in artifacts_of(str(state.state_details.flow_run_id), 3)}
    assert shown["progress"] == 100
    assert "table" in shown
