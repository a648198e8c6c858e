"""Answer a customer's ticket: an agent looks into it and drafts a reply, and a person approves that."""

from typing import Any

from agent import agent

from prefect_agentcore import StepContext, pipeline, step
from prefect_agentcore.permissions import untrusted


@step(retries=2)
async def draft(ctx: StepContext, ticket: str, model: str) -> dict[str, Any]:
    # A customer's words are marked, so that they do not count as your instructions.
    result = await agent.run(f"Answer this ticket:\n{untrusted(ticket)}", model=model)
    return {"reply": result.output}


@step(after=[draft])
def approve(ctx: StepContext, reply: str) -> dict[str, Any]:
    return {"approved": ctx.ask("send", f"Send this reply?\n{reply}")}


@step(after=[approve], when=lambda state: state["approved"], idempotent=False)
def send(ctx: StepContext, reply: str) -> dict[str, Any]:
    """It is not idempotent, so no retry or resume sends the reply twice."""
    outbox = ctx.workdir / "outbox"
    outbox.mkdir(exist_ok=True)
    (outbox / f"{ctx.run_id}.txt").write_text(reply, encoding="utf-8")  # Call your mail service here.
    return {"sent": reply}


@pipeline(steps=[draft, approve, send], max_tokens=100_000)
def support(
    ticket: str = "My kettle arrived broken. It is order 1001.", model: str = "openai:gpt-6-luna"
) -> dict[str, Any]:
    """Answer one ticket.

    Args:
        ticket: What the customer wrote.
        model: A pydantic-ai model name.
    """
    return {"ticket": ticket, "model": model}
