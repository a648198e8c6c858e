"""Open questions as a person reads them. The terminal, the form and the report all show these rows."""

import json
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from prefect_agentcore._common import digest, one_line
from prefect_agentcore.runs._answers import names_of
from prefect_agentcore.runs._call_differences import argument_name, differences, most_alike
from prefect_agentcore.runs._exact_text import (
    characters_beyond_ascii,
    exact_line,
    exact_rows,
    width,
    wrapped_rows,
)
from prefect_agentcore.runs._records import AskedCall, Question

_MAX_HEADLINE_CHARS = 200
_MAX_DIFFERENCES = 3
_MIN_COLUMNS = 24
_INDENT = "  "


@dataclass(frozen=True, kw_only=True)
class ShownQuestion:
    """One question among those that are open.

    Attributes:
        number: Its place in the list, from 1. It changes as questions are answered, so no answer goes by it.
        name: What an answer calls it.
        headline: The question on one line.
        gist: For a tool call, the arguments that set it apart, on one line.
        rows: The question in full, for a fixed-width font. There are none if the headline says it all.
    """

    question: Question
    number: int
    name: str
    headline: str
    gist: str = ""
    rows: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{self.number}. {exact_line(self.question.step)}: {self.headline}"

    @property
    def accepts(self) -> str:
        """The answers that it takes."""
        if self.question.kind == "text":
            return "text"
        if self.question.kind == "json":
            return "JSON"
        return ", ".join(exact_line(option) or '""' for option in self.question.options or ("yes", "no"))


def show_questions(
    questions: Sequence[Question],
    *,
    columns: int,
    max_rows: int | None = None,
    count: int | None = None,
    with_schemas: bool = True,
) -> list[ShownQuestion]:
    """Lay out questions.

    Args:
        columns: Longer lines are wrapped.
        max_rows: About how many rows one question may take. What is cut is counted, and named by a digest.
        count: Lay out only the first so many.
        with_schemas: False where a form's own fields show what a typed answer looks like.
    """
    names, alike = names_of(questions), most_alike(questions)
    shown = []
    for position, question in enumerate(questions[:count]):
        if call := question.call:
            headline = f"Allow {exact_line(call.tool)}?"
            rows = _argument_rows(call, columns, max_rows)
            twin = questions[alike[position]].call if position in alike else None
            if twin and (gist := _gist(call.arguments, twin.arguments)):
                rows += [
                    "",
                    f"Differs from question {alike[position] + 1} in:",
                    *_note(_INDENT + gist, columns),
                ]
            else:
                gist = _gist(call.arguments, {})
            rows += _reason_rows(call, columns, max_rows)
        else:
            headline, rows = _prompt(question.prompt, columns)
            if question.number > 1:
                headline += f" (repeat {question.number})"
            if question.problem:
                rows += _note(f"The last answer was not valid. {exact_line(question.problem)}.", columns)
            if question.schema is not None and with_schemas:
                rows += _schema_rows(question, columns)
            gist, rows = "", _cut(rows, max_rows)
        shown.append(
            ShownQuestion(
                question=question,
                number=position + 1,
                name=names[position],
                headline=headline,
                gist=gist,
                rows=rows,
            )
        )
    return shown


def describe_questions(questions: Sequence[Question]) -> str:
    """The questions for a terminal. Nothing is cut."""
    margin = " " * 5
    # A line that the terminal wrapped would start at its edge, and could pass for another question.
    columns = shutil.get_terminal_size(fallback=(120, 24)).columns - len(margin)
    lines = []
    for shown in show_questions(questions, columns=columns):
        line = f"  {shown.number}. {exact_line(shown.name)}: {shown.headline} ({shown.accepts})"
        if not shown.name.startswith(f"{shown.question.step}:"):
            line += f", asked by {exact_line(shown.question.step)}"
        lines.append(line)
        if shown.rows:
            lines += [*((margin + row).rstrip() for row in shown.rows), ""]
    return "\n".join(lines).rstrip("\n")


def _prompt(prompt: str, columns: int) -> tuple[str, list[str]]:
    """A step's own question, as a headline and rows."""
    prompt = prompt.strip("\n")
    first, _, rest = prompt.partition("\n")
    if not rest and len(first) <= _MAX_HEADLINE_CHARS:
        return exact_line(first.strip(" ")), []
    headline = exact_line(first.strip(" ")[:_MAX_HEADLINE_CHARS])
    return f"{headline} …", exact_rows(prompt, max(columns, _MIN_COLUMNS))


def _schema_rows(question: Question, columns: int) -> list[str]:
    """What a typed answer starts from, or else the schema that it must fit."""
    title, value = "Filled in:", question.default
    if value is None:
        title, value = "Schema:", question.schema
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return [title, *exact_rows(text, max(columns, _MIN_COLUMNS))]


def _gist(arguments: dict[str, Any], others: dict[str, Any]) -> str:
    found = list(islice(differences(arguments, others), _MAX_DIFFERENCES + 1))
    if len(found) > _MAX_DIFFERENCES:
        found[-1] = "and more"
    return "; ".join(found)


def _argument_rows(call: AskedCall, columns: int, max_rows: int | None) -> list[str]:
    arguments = [
        list(_value_rows(argument_name(name), value, columns)) for name, value in call.arguments.items()
    ]
    rows = [row for argument in arguments for row in argument]
    if max_rows is None or len(rows) <= max_rows:
        return rows or ["(no arguments)"]
    # Each is cut by itself, so that a long one cannot push the others out of sight.
    share = max(max_rows // len(arguments), 2)
    return _cut([row for argument in arguments for row in _cut(argument, share)], max_rows * 2)


def _value_rows(name: str, value: Any, columns: int) -> Iterator[str]:
    """A value under its name. Text is in quotes or behind a bar, so it cannot pass for another argument."""
    inner_columns = max(columns - len(_INDENT), _MIN_COLUMNS)
    inner: list[str] = []
    if isinstance(value, str):
        row = f'{name}: "{exact_line(value)}"'
        if "\n" in value or width(row) > columns:
            row, inner = f"{name}:", exact_rows(value, inner_columns)
        if characters := characters_beyond_ascii(value):
            inner += _note(f"(not ASCII: {characters})", inner_columns)
    elif isinstance(value, dict) and value:
        row = f"{name}:"
        for key, part in value.items():
            inner += _value_rows(argument_name(key), part, inner_columns)
    elif isinstance(value, list) and value:
        row = f"{name}:"
        for index, part in enumerate(value):
            inner += _value_rows(f"[{index}]", part, inner_columns)
    else:
        row = f"{name}: {json.dumps(value)}"
    yield from wrapped_rows(row, max(columns, _MIN_COLUMNS))
    yield from (_INDENT + each for each in inner)


def _reason_rows(call: AskedCall, columns: int, max_rows: int | None) -> list[str]:
    rows = ["", "The agent gave no reason."]
    if call.agent_said:
        said = exact_rows(call.agent_said, max(columns - len(_INDENT), _MIN_COLUMNS))
        rows = ["", "The agent said:", *(_INDENT + row for row in _cut(said, max_rows))]
    return [*rows, *_note(f"Why you are asked: {one_line(call.reason)}", columns)]


def _note(text: str, columns: int) -> list[str]:
    return textwrap.wrap(text, max(columns, _MIN_COLUMNS), subsequent_indent=_INDENT, break_on_hyphens=False)


def _cut(rows: list[str], max_rows: int | None) -> list[str]:
    if max_rows is None or len(rows) <= max_rows:
        return rows
    rest = rows[max_rows:]
    return [
        *rows[:max_rows],
        f"… NOT SHOWN: {len(rest):,} more rows, with the digest {digest(rest)[:12]}.",
        "  `prefect-agentcore show` prints them all.",
    ]
