"""Prefect events, for automations. Their names and payloads are a promise: see docs/ui.md."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from prefect.events import emit_event
from prefect.logging import get_logger

from prefect_agentcore._common import digest
from prefect_agentcore.runs import Publish, Question, question_key
from prefect_agentcore.ui._story import Story

OUTCOMES = {"allow": "allowed", "deny": "denied", "ask": "asked"}

_MAX_TEXT_CHARS = 2000
_MAX_OPTION_CHARS = 200
_USERS_TEXT = ("arguments", "reason", "rule", "prompt", "options", "answer", "command")


@dataclass(frozen=True)
class RunEvent:
    """Something that has happened to a run."""

    name: str
    """No other event of the run has it."""
    event: str
    fields: dict[str, Any]


def emit_verdict(fields: dict[str, Any], *, name: str | None = None, level: Publish = "full") -> None:
    resource = {
        "prefect.resource.id": f"agentcore.tool.{fields['tool']}",
        "prefect.resource.name": fields["tool"],
        "agentcore.source": fields["source"],
    }
    _emit(f"agentcore.permission.{OUTCOMES[fields['decision']]}", resource, fields, name, level)


def emit_run_event(story: Story, event: RunEvent, level: Publish) -> None:
    run = story.run
    resource = {
        "prefect.resource.id": f"agentcore.run.{run.id}",
        "prefect.resource.name": run.name,
        "agentcore.pipeline": run.pipeline,
    }
    fields = {"run": run.id, "pipeline": run.pipeline, **event.fields}
    _emit(event.event, resource, fields, digest(run.id, event.name), level)


def new_events(story: Story, announced: set[str]) -> Iterator[RunEvent]:
    """The answers, the open questions and the cap that are not among the names in `announced`."""
    answered = story.record.answered
    if any(f"answered.{key}" not in announced for key in answered):
        for answer in story.stored.answers(len(answered)):
            if (name := f"answered.{question_key(answer.question)}") not in announced:
                fields = _question_fields(story, answer.question)
                if story.is_full:
                    fields["answer"] = story.excerpts().value("", answer.value, _MAX_TEXT_CHARS)
                yield RunEvent(name, "agentcore.question.answered", fields)
    for question in story.run.questions:
        if (name := f"asked.{question_key(question)}") not in announced:
            # A later question may take the same id, so the command names the step too.
            command = story.command("answer", f"{question.step}:{question.id}")
            fields = {**_question_fields(story, question), "command": command}
            yield RunEvent(name, "agentcore.question.asked", fields)
    if cap := story.cap:
        # Each turn has max_seconds anew. The others hold until they are raised.
        turn = story.overview.turn.number if cap.name == "max_seconds" else 0
        if (name := f"cap.{digest(cap.name, float(cap.limit), turn)}") not in announced:
            fields = asdict(cap)
            fields["cap"] = fields.pop("name")
            yield RunEvent(name, "agentcore.cap.reached", {**fields, "command": story.command("resume")})


def _question_fields(story: Story, question: Question) -> dict[str, Any]:
    excerpts = story.excerpts()
    return {
        "step": question.step,
        "id": question.id,
        "kind": question.kind,
        "prompt": excerpts.text(question.prompt, _MAX_TEXT_CHARS),
        "options": [excerpts.exact(option, _MAX_OPTION_CHARS) for option in question.options],
    }


def _emit(
    event: str, resource: dict[str, str], fields: dict[str, Any], name: str | None, level: Publish
) -> None:
    """Queue an event. One that a kill makes us send twice has the same id both times."""
    if level == "none":
        fields = {key: value for key, value in fields.items() if key not in _USERS_TEXT}
    try:
        emit_event(
            event=event,
            resource=resource,
            payload={"version": 1, **fields},
            id=uuid.uuid5(uuid.NAMESPACE_OID, name) if name else None,
        )
    except Exception as error:
        get_logger("agentcore").warning("Could not emit the event %s: %s.", event, type(error).__name__)
