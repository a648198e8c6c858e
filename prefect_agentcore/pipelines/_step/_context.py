"""What a step's body is given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from prefect_agentcore._common import InvalidInputError, price
from prefect_agentcore.artifacts import ArtifactBox
from prefect_agentcore.pipelines._state import State
from prefect_agentcore.pipelines._step._answer_types import AnswerType
from prefect_agentcore.pipelines._step._attempt import Attempt
from prefect_agentcore.results import ResultsView
from prefect_agentcore.runs import MAX_PROMPT_CHARS, Question

MAX_OPTIONS = 100

_Answer = TypeVar("_Answer")


class StepContext:
    """One attempt of one step."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._setup = attempt.setup

    @property
    def state(self) -> State:
        """What this step's ancestors wrote. Its own writes are committed when it returns."""
        return self._attempt.state

    @property
    def results(self) -> ResultsView:
        """What earlier steps produced."""
        return self._attempt.view

    @property
    def artifacts(self) -> ArtifactBox:
        """The run's box, for data that is too large for the state."""
        return self._attempt.artifacts

    @property
    def deps(self) -> Any:
        """What the pipeline's `deps` factory made in this process."""
        return self._attempt.sources.deps()

    @property
    def workdir(self) -> Path:
        """The work folder, or with `track_files` maybe a copy. The current folder may be another."""
        return self._setup.workdir

    @property
    def run_id(self) -> str:
        """The same after a retry or a resume."""
        return self._setup.manifest.id

    @property
    def item(self) -> Any:
        """With `for_each`, the item that this execution is for. Otherwise None."""
        return self._attempt.slot.item

    @property
    def round(self) -> int | None:
        """The round of the innermost loop around this step, from 1. Outside a loop, None."""
        return next((part.round for part in reversed(self._attempt.slot.id) if part.round), None)

    @overload
    def ask(self, id: str, prompt: str, *, kind: Literal["confirm"] = "confirm") -> bool: ...
    @overload
    def ask(
        self, id: str, prompt: str, *, kind: Literal["choice", "text"], options: Sequence[str] = ()
    ) -> str: ...
    @overload
    def ask(
        self, id: str, prompt: str, *, schema: type[_Answer], default: _Answer | None = None
    ) -> _Answer: ...
    @overload
    def ask(self, id: str, prompt: str, *, schema: object, default: object = None) -> Any: ...
    def ask(
        self,
        id: str,
        prompt: str,
        *,
        kind: Literal["confirm", "choice", "text"] = "confirm",
        options: Sequence[str] = (),
        schema: Any = None,
        default: object = None,
    ) -> Any:
        """A person's answer. If there is none yet the step ends here, and runs again once there is.

        So ask before acting, and `checkpoint()` what was costly. An answer holds for this step, these
        exact words and the step's present inputs: if one of them changes, it is asked anew. So is a
        question that the step repeats.

        Args:
            schema: In place of `kind`, the type of the answer, such as a pydantic model or `list[str]`.
            default: With `schema`, what the form is filled in with. It is never taken without a person.
        """
        _check_question(id, prompt, kind, options)
        label = self._attempt.slot.label
        question = Question(step=label, id=id, prompt=prompt, kind=kind, options=tuple(options))
        if schema is None:
            if default is not None:
                raise InvalidInputError(f"Question {id!r}: default needs a schema, such as schema=str.")
            return self._attempt.ask(question)
        if kind != "confirm":
            raise InvalidInputError(f"Question {id!r}: give it a kind or a schema, not both.")
        answer_type = AnswerType(id, schema)
        return self._attempt.ask(answer_type.describe(question, default), answer_type)

    def checkpoint(self) -> None:
        """Store the writes so far. A later attempt, in this process or after a resume, starts from them."""
        self._attempt.checkpoint()

    def add_usage(
        self,
        *,
        model: str,
        input_tokens: int,
        output_tokens: int,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        """Put a call that another SDK made on the run's bill. Without `cost`, in US dollars, it is looked up.

        `input_tokens` includes those that were read from the provider's cache, or written to it.

        If the run was already at `max_tokens` or `max_cost`, the step may keep this answer: it goes on to its
        end or its next `checkpoint()`. If it reports another call first, it ends there.
        """
        tokens = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
        }
        _check_usage(tokens, cost)
        if cost is None:
            cost = price(str(model), **tokens)
        self._attempt.reported_calls.report(str(model), input_tokens, output_tokens, cost)

    def __repr__(self) -> str:
        return f"<StepContext of {self._attempt.slot.label!r}>"


def _check_usage(tokens: dict[str, int], cost: float | None) -> None:
    amounts = (*tokens.values(), cost or 0)
    are_counts = all(isinstance(count, int) for count in tokens.values())
    if not (are_counts and all(isinstance(n, int | float) and 0 <= n < math.inf for n in amounts)):
        raise InvalidInputError("add_usage() takes whole numbers of tokens and a cost, none below zero.")
    if tokens["cache_read_tokens"] + tokens["cache_write_tokens"] > tokens["input_tokens"]:
        raise InvalidInputError(
            "add_usage() was given more cached tokens than input_tokens, which includes them. "
            "Anthropic counts them apart, so add them to its input_tokens."
        )


def _check_question(id: object, prompt: object, kind: object, options: Sequence[object]) -> None:
    has_id = isinstance(id, str) and id.strip()
    if not (has_id and isinstance(prompt, str) and len(prompt) <= MAX_PROMPT_CHARS):
        raise InvalidInputError(
            f"ask() takes an id, and a prompt of at most {MAX_PROMPT_CHARS:,} characters."
        )
    if kind not in ("confirm", "choice", "text"):
        raise InvalidInputError(f"Question {id!r}: kind must be confirm, choice or text, not {kind!r}.")
    are_texts = not isinstance(options, str) and all(isinstance(option, str) for option in options)
    if not are_texts or len(options) > MAX_OPTIONS or (kind == "choice") != bool(options):
        raise InvalidInputError(
            f"Question {id!r}: kind='choice' goes with a list of 1 to {MAX_OPTIONS} strings."
        )
