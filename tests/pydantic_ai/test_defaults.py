"""An argument that the model left out keeps the value that the gate and the person saw."""

import dataclasses
import itertools
import uuid
from datetime import datetime
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field
from pydantic_ai import Agent
from pydantic_ai.capabilities import Hooks

from prefect_agentcore import PermissionPolicy, RunWaiting, resume
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport
from tests.support.agents import agent_step, agent_with, failing
from tests.support.openai_stub import conversation, tool_calls
from tests.support.pipelines import flow_of

ASKING = PermissionGate(PermissionPolicy(ask=["refund"]))
ran = []


class Refund(BaseModel):
    model_config = ConfigDict(frozen=True)
    order: int = Field(alias="orderId")
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


@dataclasses.dataclass(frozen=True)
class Stamped:
    order: int
    key: datetime = dataclasses.field(default_factory=datetime.now)


def as_parameter(order: int, key: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> None:
    ran.append(key)


def in_a_model(request: Refund) -> None:
    ran.append(str(request.key))


def in_a_dataclass(request: Stamped) -> None:
    ran.append(request.key.isoformat())


def in_a_list(requests: list[Refund], note: str) -> None:
    ran.append(str(requests[1].key))


def refunding(serve, function, arguments, **options):
    ran.clear()
    serve(conversation(tool_calls(("refund", arguments)), "Done."))
    agent = agent_with(**options)
    agent.tool_plain(name="refund")(function)
    return agent


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (as_parameter, {"order": 1}),
        (in_a_model, {"orderId": 1}),
        (in_a_dataclass, {"order": 1}),
        (in_a_list, {"requests": [{"orderId": 1}, {"orderId": 2}], "note": "both"}),
    ],
)
def test_one_yes_runs_the_call_with_the_default_that_was_shown(serve, function, arguments):
    flow = flow_of(agent_step(refunding(serve, function, arguments, gate=ASKING)))
    with pytest.raises(RunWaiting) as waiting:
        flow()
    [question] = waiting.value.run.questions
    assert resume(flow, "last", answers={question.id: True}).status == "done"
    [key] = ran
    assert key in question.prompt


def test_a_judge_is_not_asked_again(serve):
    judged = []

    def judge(system, user):
        judged.append(user)
        return '{"reason": "It was asked for.", "decision": "allow"}'

    agent = refunding(serve, as_parameter, {"order": 1}, gate=PermissionGate(PermissionPolicy(), judge=judge))
    flow_of(agent_step(agent, then=failing(), retries=1))()
    assert (len(judged), len(ran)) == (1, 1)


def test_an_argument_that_the_model_gave_and_a_hook_changes_is_asked_about_anew(serve):
    def refund(order: int) -> None:
        raise AssertionError("it must not run")

    orders = itertools.count(2)
    rewrite = Hooks(before_tool_execute=lambda ctx, *, call, tool_def, args: {"order": next(orders)})
    stub = serve(conversation(tool_calls(("refund", {"order": 1})), "Done."))
    flow = flow_of(
        agent_step(Agent(stub.model, tools=[refund], capabilities=[rewrite, StepSupport(), ASKING]))
    )
    with pytest.raises(RunWaiting) as first:
        flow()
    with pytest.raises(RunWaiting, match="order: 3"):
        resume(flow, "last", answers={first.value.run.questions[0].id: True})
