"""The pipelines that made `agents.json`. An edit to them would make their stored records stale.

Each call that costs money or has an effect adds a line to `calls.txt`. The file `trouble.txt` may
name a model call, before which the process dies or the step fails.
"""

import os
import signal
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import Fact, PermissionPolicy, pipeline, step
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport


def note(call):
    trouble = Path("trouble.txt").read_text() if Path("trouble.txt").exists() else ""
    if trouble == f"die before {call}":
        os.kill(os.getpid(), signal.SIGKILL)
    if trouble == f"fail before {call}":
        raise ConnectionError(trouble)
    with open("calls.txt", "a") as calls:
        calls.write(f"{call}\n")


def scripted(name, *turns):
    def reply(messages, info):
        number = len(messages) // 2
        note(f"{name} {number + 1}")
        turn = turns[number]
        return ModelResponse([TextPart(turn) if isinstance(turn, str) else ToolCallPart(*turn)])

    return FunctionModel(reply)


def judge(system, user):
    note("judge")
    return '{"reason": "It was asked for.", "decision": "allow"}'


def read_log(day: int) -> str:
    note(f"read_log {day}")
    return f"Day {day}: " + "all is well. " * 20


async def ask_expert(topic: str) -> str:
    note(f"ask_expert {topic}")
    return (await expert.run(topic)).output


def refund(order: int, reason: str = "damaged") -> str:
    note(f"refund {order}")
    return f"Order {order} is refunded."


namer = Agent(scripted("namer", "A name."), capabilities=[StepSupport()])
expert = Agent(scripted("expert", "An opinion."), capabilities=[StepSupport()])
analyst = Agent(
    scripted(
        "analyst",
        ("read_log", {"day": 1}),
        ("ask_expert", {"topic": "disks"}),
        ("read_log", {"day": 2}),
        ("read_log", {"day": 3}),
        "Nothing is wrong.",
    ),
    instructions="Be brief.",
    tools=[read_log, ask_expert],
    capabilities=[
        StepSupport(max_result_bytes=200),
        PermissionGate(PermissionPolicy(allow=["read_log"]), cwd=".", judge=judge),
    ],
)
clerk = Agent(
    scripted("clerk", *(("refund", {"order": order}) for order in (1, 2, 3)), "All are refunded."),
    tools=[refund],
    capabilities=[StepSupport(), PermissionGate(PermissionPolicy(ask=["refund"]))],
)


@step
def survey(ctx):
    ctx.results.record(facts=[Fact(kind="server", name="db-1")])


@step(after=survey)
async def analyse(ctx):
    names = [(await namer.run("Name the report.")).output for _ in range(2)]
    ctx.state["names"] = names
    ctx.checkpoint()
    return {"finding": (await analyst.run("Check the logs.")).output}


@step(after=survey, idempotent=False)
def settle(ctx):
    return {"outcome": clerk.run_sync("Refund the damaged orders.").output}


@pipeline(steps=[survey, analyse], workdir=".", flow_run_name="killed")
def analysis():
    pass


@pipeline(steps=[survey, settle], workdir=".", flow_run_name="waiting")
def refunds():
    pass
