"""A store error at each store operation in turn: nothing is lost, and only calls in flight are paid again."""

import random
import uuid
from collections import Counter
from contextlib import suppress

import pytest
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import nested, open_run, pipeline, resume, step
from prefect_agentcore.errors import RunNotFoundError, StorageError
from prefect_agentcore.pipelines._turn import Invocation, Turn
from prefect_agentcore.pipelines._turn._in_process import InProcess
from prefect_agentcore.pydantic_ai import StepSupport
from tests.support.outages import HOLD_SECONDS, Outage

MOST_AT_ONCE = 3  # Two items, and the nested step.
paid = []


async def answer(messages, info):
    subject = next(part.content for part in reversed(messages[0].parts) if part.part_kind == "user-prompt")
    paid.append((str(subject), len(messages)))
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("measure", {"subject": str(subject)})])
    return ModelResponse([TextPart(f"it measures {messages[-1].parts[0].content}")])


agent = Agent(FunctionModel(answer), capabilities=[StepSupport(tell=False)])


@agent.tool_plain
def measure(subject: str) -> int:
    paid.append((subject, "tool"))
    return len(subject)


@step
def plan(ctx):
    return {"files": ["a.py", "bb.py", "ccc.py"], "notes": ctx.artifacts.put("notes", kind="text") and "kept"}


@step(after=plan, for_each="files", optional=True, concurrency=2)
async def review(ctx):
    return (await agent.run(ctx.item)).output


@step(after=plan, optional=True)
def lint(ctx):
    raise ValueError("the linter is broken")


@step(optional=True)
def judge(ctx):
    ctx.state["opinion"] = agent.run_sync("the design").output
    ctx.checkpoint()


@pipeline(steps=[judge])
def audit():
    pass


audited = nested(audit, after=plan, outputs=["opinion"], optional=True)


@step(after=[review, lint, audited])
async def report(ctx):
    return {"report": (await agent.run(f"{ctx.state['review']} {ctx.state['opinion']}")).output}


@pipeline(steps=[plan, review, lint, audited, report])
def swept():
    pass


class WithoutPrefect:
    """The engine alone, which is quick enough to meet every operation."""

    def __init__(self):
        self.run_id = str(uuid.uuid4())

    def start(self):
        invocation = Invocation(
            flow=swept,
            parameters={},
            call_function=dict,
            run_id=self.run_id,
            flow_run_id=self.run_id,
            flow_run_name="swept",
        )
        return Turn(invocation, None, InProcess()).take().run

    resume = start


class OnPrefect:
    def start(self):
        return swept()

    def resume(self):
        try:
            return resume(swept, "last")
        except RunNotFoundError:  # The error came before there was a run.
            return swept()


def outline(run):
    finished = {label: str(step.status).replace("restored", "done") for label, step in run.steps.items()}
    return str(run.status), run.state, finished


@pytest.mark.slow
@pytest.mark.parametrize("lasting", [False, True], ids=["passing", "lasting"])
@pytest.mark.parametrize(("engine", "sample"), [(WithoutPrefect, None), (OnPrefect, 5)])
def test_a_store_error_at_any_operation_loses_nothing(engine, sample, lasting, monkeypatch, tmp_path):
    monkeypatch.setenv(HOLD_SECONDS, "0" if lasting else "10")
    monkeypatch.chdir(tmp_path)
    outage, chance = Outage(monkeypatch), random.Random(13)
    paid.clear()
    run = engine().start()
    numbers = range(1, outage.operations + 1)
    clean, clean_calls = outline(run), Counter(paid)
    assert (clean[0], len(clean_calls), len(numbers) > 60) == ("done", 15, True)

    for number in chance.sample(numbers, sample) if sample else numbers:
        monkeypatch.setenv("PREFECT_INTEGRATIONS_AGENTCORE_STORE", str(tmp_path / str(number)))
        paid.clear()
        attempt = engine()
        outage.at_operation(number, lasting=lasting, takes_effect=chance.random() < 0.5)
        with suppress(StorageError):
            attempt.start()
        outage.end()
        run = attempt.resume()

        assert outline(run) == outline(open_run(run.id)) == clean, number
        assert set(paid) == set(clean_calls), number
        assert (Counter(paid) - clean_calls).total() <= (MOST_AT_ONCE if lasting else 0), number
