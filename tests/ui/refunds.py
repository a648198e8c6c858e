"""An agent's run that fails, as a user would write it. Its model is scripted."""

from pydantic_ai import Agent

from prefect_agentcore import Fact, PermissionPolicy, pipeline, step
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport
from tests.support.openai_stub import Reply, conversation

TICKET = "Order 1042 arrived with a cracked lid. I would like my money back, please."
SCRIPT = conversation(
    Reply("I will look at the order first.", (("read_order", {"order": 1042}),), input_tokens=820),
    Reply(calls=(("delete_order", {"order": 1042}),), input_tokens=910),
    Reply(calls=(("refund", {"order": 1042, "amount": 59.0}),), input_tokens=990),
)


def read_order(order: int) -> dict:
    return {"order": order, "item": "Teapot", "paid": 49.0}


def delete_order(order: int) -> str:
    return "Deleted."


def refund(order: int, amount: float) -> str:
    raise ValueError(f"A refund of {amount:.2f} is more than the 49.00 paid for order {order}.")


@step
def triage(ctx):
    ctx.results.record(facts=[Fact(kind="rule", name="Refund damaged goods in full")])
    ctx.artifacts.put("Damaged in transit.\nPhoto seen.", kind="note", media_type="text/plain", label="Notes")
    return {"kind": "refund" if "money back" in ctx.state["ticket"] else "other"}


@step(after=[triage])
def resolve(ctx):
    policy = PermissionPolicy(allow=["read_order", "refund"], deny=["delete_order"])
    agent = Agent(
        "openai-chat:gpt-4o-mini",
        instructions="You settle support tickets.",
        tools=[read_order, delete_order, refund],
        capabilities=[StepSupport(), PermissionGate(policy)],
    )
    return {"outcome": agent.run_sync(f"Settle this {ctx.state['kind']}: {ctx.state['ticket']}").output}


@step(after=[resolve])
def reply(ctx):
    return {"reply": f"Dear customer, {ctx.state['outcome']}"}


@pipeline(steps=[triage, resolve, reply])
def support(ticket: str):
    return {"ticket": ticket}
