"""A deployed run's open questions as one form in the Prefect UI."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Literal
from uuid import UUID

from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Suspended
from pydantic import Field, create_model

from prefect_agentcore._common import InvalidInputError, RunRefusedError
from prefect_agentcore.pipelines._prefect._form_schemas import self_contained
from prefect_agentcore.runs import (
    MAX_ANSWER_CHARS,
    Folder,
    Question,
    ShownQuestion,
    TurnRecord,
    checked_answer,
    exact_line,
    names_of,
    show_questions,
)
from prefect_agentcore.ui import question_markdown, warn

# The UI's dialog is this wide, and does not wrap a code block.
_DIALOG_COLUMNS = 64
_MAX_ROWS = 10_000
_MIN_ROWS_EACH = 20


def suspend_for(questions: Sequence[Question], turn: int) -> None:
    """Free the process until someone answers. Prefect then starts the flow run again."""
    suspend_flow_run(wait_for_input=form_for(questions), key=_pause_key(turn), _sync=True)  # type: ignore[call-overload]


def form_for(questions: Sequence[Question]) -> type[RunInput]:
    """A field holds one line of plain text, so what is longer stands above the fields, under its number."""
    max_rows = max(_MAX_ROWS // max(len(questions), 1), _MIN_ROWS_EACH)
    shown = show_questions(questions, columns=_DIALOG_COLUMNS, max_rows=max_rows, with_schemas=False)
    names = {each.name for each in shown}
    fields: dict[str, Any] = {}
    for each in shown:
        fields[f"question_{each.number}"] = _field(each, position=len(fields))
        if each.question.kind == "text":
            fields[f"empty_{each.number}"] = _empty_switch(each, names, position=len(fields))
        if each.question.kind == "json":
            fields[f"send_{each.number}"] = _send_switch(each, names, len(fields), is_on=len(shown) == 1)
    in_full = [question_markdown(each) for each in shown if each.rows]
    description = "\n\n".join(["Answer what you can. The rest will be asked again.", *in_full])
    return create_model("Questions", __base__=RunInput, **fields).with_initial_data(description=description)


def store_submitted(folder: Folder, turn: TurnRecord) -> None:
    """Store the answers in the form that a turn left, if it left one and someone has sent it."""
    if not (turn.claim.deployed and turn.ending and (questions := turn.ending.questions)):
        return
    form = _submitted(turn)
    named = dict(zip(names_of(questions), questions, strict=True))
    for name, question in named.items():
        value = form.get(name)
        if question.kind == "json":
            is_edited = value not in (None, question.default)
            if not is_edited and form.get(_switch_name(f"{name}:send", named)) is not True:
                continue
            value = form.get(name, question.default)
        elif value in (None, _unanswered(question)):
            if question.kind != "text" or form.get(_switch_name(f"{name}:empty", named)) is not True:
                continue
            value = ""
        try:
            folder.store_answers([(question, checked_answer(question, value))])
        except RunRefusedError as refusal:
            warn(f"{refusal} The form's answer came too late.")
        except InvalidInputError as invalid:
            warn(f"{invalid} It is asked again.")


def store_submitted_if_reachable(folder: Folder, turn: TurnRecord) -> None:
    """An answer can be given while the server is down."""
    with suppress(HTTPError):
        store_submitted(folder, turn)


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


def _field(shown: ShownQuestion, position: int) -> tuple[Any, Any]:
    question, blank = shown.question, _unanswered(shown.question)
    extra: dict[str, Any] = {"position": position}
    options: dict[str, Any] = {
        "alias": shown.name,
        "title": f"{shown.title} {shown.gist}".rstrip(),
        "description": f"Question {shown.number} is in full above." if shown.rows else None,
    }
    if question.schema is not None:
        return Any, Field(question.default, json_schema_extra=_value_schema(question) | extra, **options)
    if question.kind == "text":
        return str, Field(blank, max_length=MAX_ANSWER_CHARS, json_schema_extra=extra, **options)
    choices = tuple(dict.fromkeys([blank, *(question.options or ("yes", "no"))]))
    extra["x-enum-varnames"] = [exact_line(choice) for choice in choices]  # What the UI shows for each.
    return Literal[choices], Field(blank, json_schema_extra=extra, **options)


def _value_schema(question: Question) -> dict[str, Any]:
    schema = self_contained(question.schema or {})
    schema.pop("title", None)
    if question.default is None:  # It must be possible to leave it for later.
        return {"anyOf": [schema | {"title": "Answer"}, {"type": "null", "title": "Later"}]}
    return schema


def _send_switch(
    shown: ShownQuestion, names: Collection[str], position: int, *, is_on: bool
) -> tuple[Any, Any]:
    """Someone who sends the form for another question has not approved what this one is filled with."""
    return bool, Field(
        default=is_on,
        alias=_switch_name(f"{shown.name}:send", names),
        title=f"{shown.number}. Take this as the answer, even if unchanged",
        json_schema_extra={"position": position},
    )


def _empty_switch(shown: ShownQuestion, names: Collection[str], position: int) -> tuple[Any, Any]:
    """The UI sends the same for a box that was left alone as for one that is meant to be empty."""
    return bool, Field(
        default=False,
        alias=_switch_name(f"{shown.name}:empty", names),
        title=f"{shown.number}. Take an empty box as the answer",
        json_schema_extra={"position": position},
    )


def _switch_name(name: str, names: Collection[str]) -> str:
    while name in names:
        name += "_"
    return name


def _unanswered(question: Question) -> str:
    """What a field starts with, so that sending the form approves only what the person chose."""
    blank = "" if question.kind == "text" else "(not yet)"
    while blank in question.options:
        blank = f"({blank})"
    return blank
