"""A deployed run's open questions as one form in the Prefect UI."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, Literal
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Suspended
from pydantic import Field, create_model

from prefect_agentcore._text import one_line
from prefect_agentcore.runs import Question
from prefect_agentcore.runs._answers import MAX_ANSWER_CHARS, checked_answer, name_of
from prefect_agentcore.ui._markdown import code_block

# Every field starts unanswered, so that submitting the form approves only what the person chose.
_UNANSWERED = "(not yet)"


def suspend_for(questions: Sequence[Question], turn: int) -> None:
    """Free the process until someone answers. Prefect then starts the flow run again."""
    fields: dict[str, Any] = {
        f"question_{n}": _field(question, questions) for n, question in enumerate(questions)
    }
    description = "\n\n".join(code_block(f"{name_of(q, questions)}: {q.prompt}") for q in questions)
    form = create_model("Questions", __base__=RunInput, **fields).with_initial_data(description=description)
    suspend_flow_run(wait_for_input=form, key=_pause_key(turn), _sync=True)  # type: ignore[call-overload]


def submitted(
    questions: Sequence[Question], turn: int, flow_run_id: str
) -> list[tuple[Question, bool | str]]:
    """The answers in the form that a turn left."""
    key = keyset_from_paused_state(Suspended(pause_key=_pause_key(turn)))["response"]
    with get_client(sync_client=True) as client:
        try:
            form = json.loads(client.read_flow_run_input(flow_run_id=UUID(flow_run_id), key=key))
        except (ObjectNotFound, PrefectHTTPStatusError) as error:
            if isinstance(error, ObjectNotFound) or error.response.status_code == 404:
                return []
            raise
    values = ((question, form.get(name_of(question, questions))) for question in questions)
    return [(q, checked_answer(q, value)) for q, value in values if value not in (None, "", _UNANSWERED)]


def _pause_key(turn: int) -> str:
    # Prefect answers a pause key that it has seen before without asking, so each form has its own.
    return f"agentcore-{turn}"


def _field(question: Question, among: Sequence[Question]) -> tuple[Any, Any]:
    name = name_of(question, among)
    if question.kind == "text":
        return str, Field("", alias=name, title=one_line(name), max_length=MAX_ANSWER_CHARS)
    choices = (_UNANSWERED, *(question.options or ("yes", "no")))
    return Literal[choices], Field(_UNANSWERED, alias=name, title=one_line(name))
