"""A nightly batch on the plain OpenAI client. It pays only for the tickets that are new or have changed.

prefect-agentcore run flows/triage_tickets.py:triage_tickets --param file=TICKETS.jsonl --param model=NAME

Each line of the file is a ticket: {"id": 17, "text": "..."}.
"""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from openai import OpenAI
from pydantic import BaseModel, ValidationError

from prefect_agentcore import StepContext, pipeline, step
from prefect_agentcore.agents import http_client
from prefect_agentcore.errors import InvalidInputError
from prefect_agentcore.permissions import untrusted

INSTRUCTIONS = (Path(__file__).parent / "tickets" / "triage.md").read_text(encoding="utf-8")


class Ticket(BaseModel):
    id: int | str
    text: str


class Label(BaseModel):
    queue: Literal["billing", "delivery", "product", "other"]
    urgent: bool


class Sorted(Label):
    ticket: int | str


def connect() -> OpenAI:
    # If the step rejects an answer, its retry must not be given the same one.
    return OpenAI(http_client=http_client(fresh_on_retry=True))


@step
def load(ctx: StepContext, file: Path) -> dict[str, Any]:
    tickets = []
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            tickets += [Ticket.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise InvalidInputError(f"{file}, line {number}: {error}") from None
    return {"tickets": tickets}


@step(
    after=[load],
    for_each="tickets",
    key=lambda ticket: ticket["id"],
    reuse=True,
    max_failures=0.05,
    retries=1,
)
def classify(ctx: StepContext, item: Ticket, model: str) -> Sorted:
    ticket = untrusted(item.text, source="customer")  # To a gate, it would otherwise be the user's own words.
    answer = ctx.deps.chat.completions.create(
        model=model,
        messages=[{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": ticket}],
        response_format={"type": "json_object"},
    )
    label = Label.model_validate_json(answer.choices[0].message.content)
    return Sorted(ticket=item.id, **label.model_dump())


@step(after=[classify])
def route(ctx: StepContext, classify: list[Sorted]) -> dict[str, Any]:
    queues = defaultdict(list)
    for each in sorted(classify, key=lambda each: not each.urgent):
        queues[each.queue].append(each.ticket)
    return {"queues": queues}


@pipeline(steps=[load, classify, route], deps=connect, max_cost=5, max_tokens=5_000_000)
def triage_tickets(file: str, model: str) -> dict[str, Any]:
    """Sort tickets into queues, the urgent ones first.

    Args:
        file: The tickets, as JSON lines.
        model: The name of an OpenAI model, or of one at `OPENAI_BASE_URL`.
    """
    if not os.environ.get("OPENAI_API_KEY"):
        raise InvalidInputError("Set OPENAI_API_KEY. For a local server, set OPENAI_BASE_URL too.")
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise InvalidInputError(f"There is no file {path}.")
    return {"file": path, "model": model}
