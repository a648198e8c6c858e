"""A deployed run's open questions as one form in the Prefect UI."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from typing import Any, Literal
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Suspended
from pydantic import Field, create_model

from prefect_agentcore._common import RunRefusedError, one_line
from prefect_agentcore.runs import (
    MAX_ANSWER_CHARS,
    Folder,
    Question,
    TurnRecord,
    checked_answer,
    name_of,
)
from prefect_agentcore.ui import code_block, warn

_MAX_TITLE_CHARS = 200
# The UI's dialog is this wide, and does not wrap a code block.
_DIALOG_COLUMNS = 64


def suspend_for(questions: Sequence[Question], turn: int) -> None:
    """Free the process until someone answers. Prefect then starts the flow run again."""
    fields: dict[str, Any] = {
        f"question_{n}": _field(question, questions) for n, question in enumerate(questions)
    }
    in_full = [_in_full(question) for question in questions if _gist(question) != question.prompt.strip()]
    description = "\n\n".join(["Answer what you can. The rest will be asked again.", *in_full])
    form = create_model("Questions", __base__=RunInput, **fields).with_initial_data(description=description)
    suspend_flow_run(wait_for_input=form, key=_pause_key(turn), _sync=True)  # type: ignore[call-overload]


def store_submitted(folder: Folder, turn: TurnRecord) -> None:
    """Store the answers in the form that a turn left, if it left one and someone has sent it."""
    if not (turn.claim.deployed and turn.ending and (questions := turn.ending.questions)):
        return
    form = _submitted(turn)
    for question in questions:
        if (value := form.get(name_of(question, questions))) not in (None, _unanswered(question)):
            try:
                folder.store_answers([(question, checked_answer(question, value))])
            except RunRefusedError as refusal:
                warn(f"{refusal} The form's answer came too late.")


def _submitted(turn: TurnRecord) -> dict[str, Any]:
    key = keyset_from_paused_state(Suspended(pause_key=_pause_key(turn.number)))["response"]
    with get_client(sync_client=True) as client:
        try:
            return dict(json.loads(client.read_flow_run_input(UUID(turn.claim.flow_run_id), key)))
        except (ObjectNotFound, PrefectHTTPStatusError) as error:
            if isinstance(error, ObjectNotFound) or error.response.status_code == 404:
                return {}
            raise


def _pause_key(turn: int) -> str:
    # Prefect answers a pause key that it has seen before without asking, so each form has its own.
    return f"agentcore-{turn}"


def _field(question: Question, among: Sequence[Question]) -> tuple[Any, Any]:
    blank, name = _unanswered(question), name_of(question, among)
    title = f"{one_line(question.step)}: {_gist(question)}"
    if question.kind == "text":
        return str, Field(blank, alias=name, title=title, max_length=MAX_ANSWER_CHARS)
    choices = (blank, *(question.options or ("yes", "no")))
    return Literal[choices], Field(blank, alias=name, title=title)


def _unanswered(question: Question) -> str:
    """What a field starts with, so that sending the form approves only what the person chose."""
    blank = "" if question.kind == "text" else "(not yet)"
    while blank in question.options:
        blank = f"({blank})"
    return blank


def _gist(question: Question) -> str:
    first, _, rest = question.prompt.strip().partition("\n")
    line = one_line(first)
    return f"{line[:_MAX_TITLE_CHARS]} …" if rest or len(line) > _MAX_TITLE_CHARS else line


def _in_full(question: Question) -> str:
    lines = f"{question.step}: {question.prompt.strip()}".split("\n")
    return code_block("\n".join(textwrap.fill(line, _DIALOG_COLUMNS) for line in lines))
