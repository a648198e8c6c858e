"""What an export holds. Its fields are a stored format: see docs/formats.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from prefect_agentcore._common import InvalidInputError, RecordError, decode, is_newer_format, read_text
from prefect_agentcore.artifacts import Envelope
from prefect_agentcore.results import Contribution
from prefect_agentcore.runs import Answer, Parameter, RaisedCall, StepId, Usage, Write

MAX_EXPORT_BYTES = 200 * 2**20


@dataclass(frozen=True, kw_only=True)
class ExportedFile:
    """A file or a link in a tracked work folder."""

    content: Any
    """Text: see `as_text`."""
    kind: Literal["file", "executable", "link"] = "file"


Files = dict[str, ExportedFile | None]
"""By path. None where there is no file."""


@dataclass(frozen=True, kw_only=True)
class ExportedArtifact:
    """An artifact that a recorded call or result refers to."""

    envelope: Envelope
    content: Any
    """Text: see `as_text`."""


@dataclass(frozen=True, kw_only=True)
class ExportedRequest:
    """What a model was asked."""

    continues: str = ""
    """The key of an earlier call, whose messages come before these."""
    head: dict[str, Any] | None = None
    """The model, its settings and the tools. None if they are those of that call."""
    messages: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExportedCall:
    """A finished call of a model, a tool or the gate."""

    key: str
    model: str | None = None
    request: ExportedRequest | None = None
    answer: Any
    answer_id: str = ""
    """If a secret is masked in a model's answer: the digest that it had, which names its tool calls."""
    usage: Usage = field(default_factory=Usage)
    inner: tuple[str, ...] = ()
    files: Files = field(default_factory=dict)
    """What a tool did to a tracked work folder."""
    is_needed: bool = False
    """Whether the step's result surely rests on it, so that a replay which does not make it differs."""


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What a step did, and on what."""

    given: str = ""
    reads: dict[str, str] = field(default_factory=dict)
    """By key, the digest of what it read. `Export.values` has the values."""
    opened: dict[str, str] = field(default_factory=dict)
    """The digests of the project's files that it read and left alone."""
    writes: tuple[Write, ...] = ()
    files: Files = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ExportedStep:
    """One step, item or round."""

    step: StepId
    asked: tuple[str, ...] = ()
    """The ids of the questions that its own code asked, if it finished."""
    calls: tuple[ExportedCall, ...] = ()
    raised: tuple[RaisedCall, ...] = ()
    """The tries of durable calls that raised in its last attempt, in order."""
    raised_earlier: tuple[RaisedCall, ...] = ()
    """Those of other calls, which its last attempt may have skipped from a checkpoint."""
    has_unseen_calls: bool = False
    """Whether it made a call in a way that cannot be played back."""
    failure: str | None = None
    """Why it failed, if the run went on without it."""
    result: StepResult | None = None
    """Only for a finished step that a replay must not run."""
    results: Contribution | None = None
    """What later steps were told of it, where a replay could not find that out again."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """All that a replay needs of one run."""

    pipeline: str
    run_id: str
    workdir: str
    is_done: bool = True
    work_home: str = ""
    """With `track_files`, where the run had its private folders."""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    answers: tuple[Answer, ...] = ()
    open_questions: tuple[tuple[str, str], ...] = ()
    """The step and the id of each question that was still unanswered."""
    steps: tuple[ExportedStep, ...] = ()
    values: dict[str, Any] = field(default_factory=dict)
    """State values, by digest."""
    files: Files = field(default_factory=dict)
    """With `track_files`, the files that the run changed, as it first found them."""
    artifacts: tuple[ExportedArtifact, ...] = ()


def read_export(path: str | Path) -> Export:
    body = read_text(path, max_bytes=MAX_EXPORT_BYTES).encode()
    try:
        return decode(Export, body, str(path))
    except RecordError:
        if is_newer_format(body):
            raise
        raise InvalidInputError(
            f"{path} is not a whole export. Make one with `prefect-agentcore export RUN FILE`."
        ) from None


def effects_of(answer: Any) -> dict[str, Any] | None:
    """Those of a tool's outcome. None for any other answer."""
    is_outcome = isinstance(answer, dict) and answer.get("kind") in ("returned", "retry", "failed")
    return answer.get("effects", {}) if is_outcome else None


def check_size(size: int) -> None:
    if size > MAX_EXPORT_BYTES:
        raise InvalidInputError(
            f"The export would be over {MAX_EXPORT_BYTES // 2**20} MiB. Record a run on a smaller input."
        )


def whole_requests(calls: Sequence[ExportedCall]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The key of each call that has a request, and all of that request."""
    earlier: dict[str, dict[str, Any]] = {"": {"messages": []}}
    for call in calls:
        if request := call.request:
            start = earlier[request.continues]
            earlier[call.key] = {
                **(request.head or start),
                "messages": [*start["messages"], *request.messages],
            }
            yield call.key, earlier[call.key]


def as_text(content: bytes) -> str:
    """Any bytes as text for JSON, in which a secret can be found and a reviewer can read along."""
    return content.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
