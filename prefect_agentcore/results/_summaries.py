"""A model's note on what a step did."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from prefect_agentcore._common import one_line
from prefect_agentcore.results._facts import Fact
from prefect_agentcore.results._render import render_fact, shorten_at_break
from prefect_agentcore.results._run_info import RunInfo

DEFAULT_SCHEMA: Mapping[str, Any] = {
    "type": "object",
    "properties": {"summary": {"type": "string"}},
    "required": ["summary"],
    "additionalProperties": False,
}
_MAX_LISTED = 200


@dataclass(frozen=True, kw_only=True)
class SummaryRequest(RunInfo):
    """What a summariser is asked. It answers with text, or with an object that fits `schema`.

    Attributes:
        step: The step's label.
        instructions: From the step's `summary` option.
        facts: The step's facts.
        files: The files that the step answers for.
        state: The pipeline's state, or a plain task's parameters.
        max_chars: A longer answer is cut.
        schema: The JSON Schema of the answer.
        run_id: The id of the pipeline's run or, for a plain task, of the outermost flow run.
        pipeline: The name of the step's pipeline, or of a plain task's flow.
        deps: What the pipeline's `deps` factory makes, as in `ctx.deps`. None for a plain task.
    """

    step: str
    instructions: str
    facts: tuple[Fact, ...]
    files: tuple[str, ...]
    state: Mapping[str, Any]
    max_chars: int
    schema: Mapping[str, Any]

    @property
    def prompt(self) -> str:
        """The instructions, facts and files as one prompt."""
        return "\n\n".join(
            [
                self.instructions.strip(),
                f"Write a note of at most {self.max_chars} characters for the steps that follow "
                f"{one_line(self.step)!r}. They already get the facts below, so add only what those "
                "leave out, and state nothing that you cannot see here.",
                _listing("Facts", [render_fact(fact) for fact in self.facts]),
                _listing("Files", [f"- {one_line(path)}" for path in self.files]),
            ]
        )


Summarizer = Callable[[SummaryRequest], Any]


def summary_text(answer: object, max_chars: int) -> str | None:
    return one_line(shorten_at_break(_flatten(answer).strip(), max_chars))[:max_chars] or None


def _listing(title: str, lines: list[str]) -> str:
    rest = [f"- ({len(lines) - _MAX_LISTED} more)"] if len(lines) > _MAX_LISTED else []
    return "\n".join([f"{title}:", *(lines[:_MAX_LISTED] or ["- (none)"]), *rest])


def _flatten(answer: Any) -> str:
    if hasattr(answer, "model_dump"):
        answer = answer.model_dump(mode="json")
    elif dataclasses.is_dataclass(answer) and not isinstance(answer, type):
        answer = dataclasses.asdict(answer)
    if isinstance(answer, Mapping):
        if len(answer) == 1:
            return _flatten(*answer.values())
        return "; ".join(f"{name}: {_flatten(answer[name])}" for name in sorted(answer, key=str))
    if isinstance(answer, list | tuple):
        return ", ".join(map(_flatten, answer))
    return "" if answer is None else str(answer)
