"""These need no key and no server: a function stands in for the model."""

import pytest
from agent import agent
from pipeline import approve, support
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import RunWaiting
from prefect_agentcore.testing import run_pipeline, run_step


def refunding_model(messages, info):
    """It asks for a refund, and then passes on what came of that."""
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        return ModelResponse([ToolCallPart("refund", {"order": 1001, "dollars": 40})])
    return ModelResponse([TextPart(f"Hello! {last.content}")])


@pytest.fixture(autouse=True)
def no_real_model():
    with agent.override(model=FunctionModel(refunding_model)):
        yield


def test_an_approved_reply_is_sent(tmp_path):
    run = run_pipeline(support, answers={"refund": True, "send": True}, workdir=tmp_path)
    assert run.state["sent"] == "Hello! Refunded $40 for order 1001."
    assert len(list(tmp_path.glob("outbox/*"))) == 1


def test_a_refund_waits_for_a_person(tmp_path):
    with pytest.raises(RunWaiting) as waiting:
        run_pipeline(support, workdir=tmp_path)
    assert waiting.value.run.questions[0].call.arguments == {"order": 1001, "dollars": 40}


def test_a_refused_reply_is_not_sent(tmp_path):
    run = run_pipeline(support, answers={"refund": False, "send": False}, workdir=tmp_path)
    assert run.steps["send"].status == "skipped"


def test_one_step_by_itself():
    assert run_step(approve, state={"reply": "Hello!"}, answers={"send": True}).state["approved"]
