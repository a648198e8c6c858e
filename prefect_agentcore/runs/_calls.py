"""The calls that steps made, as they are stored."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from prefect_agentcore._common import RecordError, decode, encode
from prefect_agentcore.runs._folder import Folder
from prefect_agentcore.runs._identity import StepId, label_of, storage_name
from prefect_agentcore.runs._records import CallTotals
from prefect_agentcore.runs._requests import RequestReader, StoredRequest
from prefect_agentcore.runs._shared_values import unpack
from prefect_agentcore.runs._usage import Usage, total

_BATCH_SUFFIX = ".batch.json"


@dataclass(frozen=True, kw_only=True)
class VerdictNote:
    """What the gate said of a tool call, for people. Its text is masked and cut."""

    decision: str
    source: str
    tool: str
    arguments: str = ""
    reason: str = ""
    call_id: str = ""
    """The call's id in its conversation, if it was made in one."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """One finished call of a model or a tool, or a replay of one."""

    step: StepId
    execution: str
    key: str | None = None
    """Names the request and which repeat of it this is. None if it cannot be replayed."""
    answer: Any = None
    """None withdraws the answer that an earlier call gave under the same key."""
    inner: tuple[str, ...] = ()
    """The keys of the calls that this one made, as a tool does through a sub-agent."""
    model: str | None = None
    dialect: str | None = None
    """The form of a model's request and answer: a `Dialect`. None is pydantic-ai's."""
    request: StoredRequest | None = None
    usage: Usage = field(default_factory=Usage)
    replayed: bool = False
    """It only notes that the answer under `key` was used again, and has no answer of its own."""
    volatile: bool = False
    """Its answer depends on more than its request, as a tool's does."""
    basis: str = ""
    """A digest of the step's ancestors, state and watched files when the call was stored."""
    series: str = ""
    """The execution that began this unbroken line of attempts. Volatile answers hold only within one."""
    verdict: VerdictNote | None = None


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The calls that one write stores. Format 1 has no batches: each call is a document."""

    calls: tuple[Call, ...] = ()
    shared: dict[str, Any] = field(default_factory=dict)
    """The values that its calls are the first of their step to refer to."""

    def added_to(self, totals: CallTotals) -> CallTotals:
        models, verdicts = dict(totals.models), dict(totals.verdicts)
        reused_models = dict(totals.reused_models)
        for call in self.calls:
            if call.usage != Usage():
                model = call.model or ""
                by_model = reused_models if call.replayed else models
                by_model[model] = by_model.get(model, Usage()) + call.usage
            if call.verdict:
                verdicts[call.verdict.decision] = verdicts.get(call.verdict.decision, 0) + 1
        return CallTotals(
            batches=totals.batches + 1,
            paid=totals.paid + total(call.usage for call in self.calls if not call.replayed),
            reused=totals.reused + total(call.usage for call in self.calls if call.replayed),
            models=models,
            reused_models=reused_models,
            verdicts=verdicts,
        )


@dataclass(frozen=True, kw_only=True)
class Format1Request:
    """A request as format 1 stores it: whole, and apart from its call."""

    body: Any


@dataclass(frozen=True)
class Exchange:
    """A request to a model, and the answer if it got one that was stored with it."""

    request: dict[str, Any]
    answer: Any = None
    verdicts: list[VerdictNote] = field(default_factory=list)
    """Those given between this answer and the next. They may be about an earlier answer's calls."""


@dataclass(frozen=True, kw_only=True)
class AllCalls:
    """All that is stored of one step's calls. Reuse stores it as one document, which no bill counts."""

    calls: tuple[Call, ...] = ()
    shared: dict[str, Any] = field(default_factory=dict)
    format1_executions: tuple[str, ...] = ()
    format1_requests: tuple[Any, ...] = ()


class StepCalls:
    """The stored calls of one step, oldest first. Their answers are packed: `answer_of` unpacks one."""

    def __init__(self, folder: Folder, step: StepId, stored: AllCalls) -> None:
        self.calls = stored.calls
        self.shared = stored.shared
        self.in_format1 = [call for call in self.calls if call.execution in stored.format1_executions]
        self._folder = folder
        self._step = step
        self._stored = stored

    @classmethod
    def stored(cls, folder: Folder, step: StepId) -> StepCalls:
        """Those that the step made in this run."""
        calls: list[Call] = []
        shared: dict[str, Any] = {}
        in_format1: set[str] = set()
        for key, body in folder.bodies(f"calls/{storage_name(step)}"):
            batch = decode_batch(key, body)
            calls += batch.calls
            shared |= batch.shared
            if not key.endswith(_BATCH_SUFFIX):
                in_format1.add(batch.calls[0].execution)
        stored = AllCalls(calls=tuple(calls), shared=shared, format1_executions=tuple(sorted(in_format1)))
        return cls(folder, step, stored)

    @classmethod
    def copied(cls, folder: Folder, step: StepId) -> StepCalls | None:
        """Those that came with a reused result."""
        copy = folder.read(AllCalls, copy_name(step))
        return cls(folder, step, copy) if copy else None

    def as_copy(self) -> bytes:
        return encode(replace(self._stored, format1_requests=self._format1_requests()))

    def answer_of(self, call: Call) -> Any:
        if call.execution in self._stored.format1_executions:
            return call.answer
        with self._needing_every_batch():
            return unpack(call.answer, self.shared)

    def exchanges(self) -> list[Exchange]:
        """Each stored request, whole, in the order of the answers."""
        exchanges = [Exchange(request) for request in self._format1_requests()]
        for call, request in self.with_requests():
            if request:
                if call.dialect:
                    request["dialect"] = call.dialect
                exchanges.append(Exchange(request, self.answer_of(call)))
            elif call.verdict and exchanges:
                exchanges[-1].verdicts.append(call.verdict)
        return exchanges

    def with_requests(self) -> list[tuple[Call, dict[str, Any] | None]]:
        """Each call, with its whole request if it has one."""
        reader = RequestReader(self.shared)
        with self._needing_every_batch():
            return [(call, reader.whole(call.request) if call.request else None) for call in self.calls]

    def verdicts(self) -> list[VerdictNote]:
        return [call.verdict for call in self.calls if call.verdict]

    def _format1_requests(self) -> tuple[Any, ...]:
        apart = self._folder.read_all(Format1Request, f"requests/{storage_name(self._step)}")
        return (*self._stored.format1_requests, *(request.body for request in apart))

    @contextmanager
    def _needing_every_batch(self) -> Iterator[None]:
        try:
            yield
        except KeyError:
            place = self._folder.key(f"calls/{storage_name(self._step)}/")
            raise RecordError(
                f"The calls of step {label_of(self._step)!r} are incomplete: a document in {place} is "
                "missing. Restore it, or delete that folder to have the calls made again."
            ) from None


def copy_name(step: StepId) -> str:
    return f"reused/{storage_name(step)}.json"


def batch_name(step: StepId, execution: str, number: int) -> str:
    return f"calls/{storage_name(step)}/{execution}.{number:07d}{_BATCH_SUFFIX}"


def decode_batch(key: str, body: bytes) -> Batch:
    if key.endswith(_BATCH_SUFFIX):
        return decode(Batch, body, key)
    return Batch(calls=(decode(Call, body, key),))
