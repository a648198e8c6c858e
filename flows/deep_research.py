"""Research a topic in a folder of documents: a person edits the plan, and researchers work on it at once.

prefect-agentcore run flows/deep_research.py:deep_research \\
    --param topic=TOPIC --param folder=FOLDER --param model=NAME
"""

from pathlib import Path
from typing import Any

from model_names import usable_model
from research import Finding, Plan, condenser, planner, reviewer, searcher, writer

from prefect_agentcore import StepContext, nested, pipeline, step
from prefect_agentcore.errors import InvalidInputError


def listed(findings: list[Finding]) -> str:
    return "\n".join(f"- {finding.claim} ({finding.source})" for finding in findings)


# One researcher, in two stages.


@step(retries=2)
async def search(ctx: StepContext, question: str, model: str) -> dict[str, Any]:
    return {"notes": (await searcher.run(question, model=model, deps=ctx.workdir)).output}


@step(after=[search], retries=2)
async def condense(ctx: StepContext, question: str, notes: str, model: str) -> dict[str, Any]:
    return {"findings": (await condenser.run(f"{question}\n\n{notes}", model=model)).output}


@pipeline(steps=[search, condense])
def researcher(question: str, model: str) -> dict[str, Any]:
    return {"question": question, "model": model}


# One round: a researcher for each open question, and then a look at what is still missing.

researchers = nested(
    researcher, for_each="questions", item="question", inputs=["model"], appends=["findings"], concurrency=5
)


@step(after=[researchers], retries=2)
async def review(ctx: StepContext, topic: str, findings: list[Finding], model: str) -> dict[str, Any]:
    questions = (await reviewer.run(f"{topic}\n\n{listed(findings)}", model=model)).output
    return {"questions": list(dict.fromkeys(questions))}


@pipeline(steps=[researchers, review])
def investigate(topic: str, questions: list[str], findings: list[Finding], model: str) -> dict[str, Any]:
    return {"topic": topic, "questions": questions, "findings": findings, "model": model}


# The whole.


@step(retries=2)
async def plan(ctx: StepContext, topic: str, model: str) -> dict[str, Any]:
    proposal = (await planner.run(topic, model=model)).output
    approved = ctx.ask("plan", "Edit the plan, or send it as it is.", schema=Plan, default=proposal)
    return {"questions": list(dict.fromkeys(approved.questions))}


rounds = nested(
    investigate,
    after=[plan],
    inputs=["topic", "questions", "findings", "model"],
    outputs=["questions", "findings"],
    until=lambda state: not state["questions"],
    max_rounds=3,
    if_exhausted="continue",
)


@step(after=[rounds], when=lambda state: state["findings"], retries=2)
async def write(
    ctx: StepContext, topic: str, findings: list[Finding], questions: list[str], model: str
) -> dict[str, Any]:
    prompt = f"{topic}\n\n{listed(findings)}\n\nStill open: {'; '.join(questions) or 'nothing'}"
    return {"draft": (await writer.run(prompt, model=model)).output}


@step(after=[rounds], when=lambda state: not state["findings"])
def give_up(ctx: StepContext, topic: str) -> dict[str, Any]:
    return {"draft": f"The researchers found nothing on {topic!r} in these documents."}


@step(after=[write, give_up])
def keep(ctx: StepContext, draft: str) -> dict[str, Any]:
    return {"ticket": ctx.artifacts.put(draft, kind="report", media_type="text/markdown"), "report": draft}


@pipeline(
    steps=[plan, rounds, write, give_up, keep], workdir=lambda state: state["folder"], max_tokens=2_000_000
)
def deep_research(topic: str, folder: str, model: str | None = None) -> dict[str, Any]:
    """Research a topic in a folder of documents.

    Args:
        topic: What to find out.
        folder: Where the `.md`, `.txt` and `.rst` files are.
        model: A pydantic-ai model.
    """
    library = Path(folder).expanduser().absolute()
    if not library.is_dir():
        raise InvalidInputError(f"There is no folder {library}.")
    return {"topic": topic, "folder": library, "model": usable_model(model), "findings": []}
