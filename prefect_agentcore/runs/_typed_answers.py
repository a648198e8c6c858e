"""An answer to a question with a schema. It is checked against the stored JSON Schema, without the code."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from prefect_agentcore._common import InvalidInputError, first_names, one_line, shorten
from prefect_agentcore.runs._records import Question

MAX_JSON_BYTES = 2**20
_MAX_PROBLEMS = 3
_MAX_PROBLEM_CHARS = 200
_FORMATS = ("date", "uuid")
"""Those on which JSON Schema and pydantic agree. A time without a zone is valid only for pydantic."""


def checked_json(question: Question, value: object) -> str:
    """The answer as JSON text. Text is parsed, unless the schema takes it as it is."""
    refusal = f"The answer to {question.id!r} is not valid."
    try:
        if isinstance(value, str) and any(_problems(question, value)):
            value = _parsed(value)
        plain = to_jsonable_python(value, by_alias=False, round_trip=True)
        text = json.dumps(plain, ensure_ascii=False, allow_nan=False)
        if len(text.encode()) > MAX_JSON_BYTES:
            raise ValueError(f"It has more than {MAX_JSON_BYTES:,} bytes")
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{refusal} {shorten(one_line(str(error)), _MAX_PROBLEM_CHARS)}.") from None
    if problems := list(_problems(question, plain)):
        raise InvalidInputError(f"{refusal} {first_names(problems, _MAX_PROBLEMS)}.")
    return text


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        if text.lstrip().startswith(("[", "{")):
            raise ValueError(f"It is not JSON: {error}") from None
    return text


def _problems(question: Question, value: Any) -> Iterator[str]:
    # Imported here, since it is slow to load and most commands never need it.
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # With a registry of its own, it never fetches a schema.
    validator = Draft202012Validator(
        question.schema or {}, format_checker=FormatChecker(_FORMATS), registry=Registry()
    )
    # pydantic knows patterns that Python does not. The step checks the answer again.
    with suppress(re.error):
        for error in validator.iter_errors(value):
            cause = best_match([error])
            place = question.id + "".join(f"[{part!r}]" for part in cause.absolute_path)
            problem = cause.message.replace(repr(cause.instance), shorten(repr(cause.instance), 60))
            yield shorten(one_line(f"{place}: {problem}"), _MAX_PROBLEM_CHARS)
