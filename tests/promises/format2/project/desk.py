"""A pipeline on plain clients, in every shape. An edit would make its stored records stale."""

import desk_tools
from anthropic import Anthropic
from openai import OpenAI
from pydantic import BaseModel

from prefect_agentcore import Fact, PermissionPolicy, nested, pipeline, step
from prefect_agentcore.agents import http_client, permit
from prefect_agentcore.permissions import ToolCall

POLICY = PermissionPolicy(ask=["refund"])


class Plan(BaseModel):
    orders: list[int]


@step(watch="notes/*.txt")
def survey(ctx):
    ctx.results.record(facts=[Fact(kind="shelf", name=f"shelf-{number:040}") for number in range(30)])
    return {"manual": ctx.artifacts.put({"pages": 3}, kind="manual")}


@step(after=survey, for_each="tickets", max_failures=1, reuse=True)
def sort(ctx, item: str):
    if not item.strip("?"):
        raise ValueError("The ticket is empty.")
    prompt = f"{desk_tools.SORT}\n{desk_tools.rules()}\n{item}"
    client = OpenAI(http_client=http_client())
    return client.responses.create(model="gpt-4o", input=prompt).output_text


@step(after=survey, when=lambda state: len(state["tickets"]) > 100)
def escalate(ctx): ...


@step(until=lambda state: False, max_rounds=2, if_exhausted="continue")
def polish(ctx, topic: str):
    ctx.state.append("drafts", f"{topic} {ctx.round}")


@pipeline(steps=[polish])
def writing(topic: str):
    return {"topic": topic}


@step(after=[sort, escalate, "writing"])
def settle(ctx):
    if "history" not in ctx.state:
        desk_tools.note("history")
        ctx.state["history"] = "-" * 2**16  # So large that the next checkpoint is a patch.
        ctx.checkpoint()
        ctx.state["checked"] = True
        ctx.checkpoint()
    plan = ctx.ask("plan", "Which orders?", schema=Plan, default=Plan(orders=[]))
    messages = [{"role": "user", "content": " ".join(map(desk_tools.look_up, plan.orders))}]
    claude = Anthropic(http_client=http_client())
    with claude.messages.stream(model="claude-haiku-4-5", max_tokens=100, messages=messages) as stream:
        advice = stream.get_final_text()
    refunded = [
        desk_tools.refund(order)
        for order in plan.orders
        if permit(POLICY, ToolCall("refund", {"order": order}), messages).decision == "allow"
    ]
    del ctx.state["history"]
    return {"advice": advice, "refunded": refunded}


@step(after=settle, idempotent=False)
def send(ctx):
    desk_tools.note("send")
    return {"sent": ctx.artifacts.get(ctx.state["manual"]).data}


drafting = nested(writing, for_each="topics", item="topic", appends=["drafts"])


@pipeline(steps=[survey, sort, escalate, drafting, settle, send], workdir=".", max_cost=5)
def desk(tickets: list[str]):
    return {"tickets": tickets, "topics": ["sorry", "thanks"]}
