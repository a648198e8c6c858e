"""The calls that a step makes: stored as each one ends, so that no later attempt pays for it again."""

from __future__ import annotations

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from prefect_agentcore._common import Secrets, digest
from prefect_agentcore.runs._identity import StepId, label_of, storage_name
from prefect_agentcore.runs._journal import Folder, Journal, record_name
from prefect_agentcore.runs._records import StepRecord
from prefect_agentcore.runs._usage import Bill, Meter, Usage, total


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
    usage: Usage = field(default_factory=Usage)
    replayed: bool = False
    volatile: bool = False
    """Its answer depends on more than its request, as a tool's does."""
    basis: str = ""
    """A digest of the step's ancestors and watched files when the call ended."""
    series: str = ""
    """The execution that began this unbroken line of attempts. Volatile answers hold only within one."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What was sent to a model. It is kept apart from the call, since it is large and seldom read."""

    body: Any


class OverBudget(BaseException):
    """Ends an attempt when the run reaches a cap. It is no `Exception`, so a body's handlers let it pass."""


@dataclass(frozen=True)
class _Enclosing:
    key: str = ""
    inner: list[str] = field(default_factory=list)


_enclosing: ContextVar[_Enclosing | None] = ContextVar("agentcore_enclosing_call", default=None)


class CallLog:
    """The calls of one execution of a step, through all its attempts."""

    def __init__(
        self,
        journal: Journal,
        step: StepId,
        execution: str,
        *,
        continued: bool,
        basis: Callable[[], str],
        meter: Meter,
        secrets: Secrets,
        warn: Callable[[str], None],
    ) -> None:
        self.secrets = secrets
        self.attempt = 0
        self.paid = Usage()
        self.replayed = Usage()
        self.over_budget = False
        self.follows_failure = False
        """Whether the last attempt raised, as opposed to being killed, stopped or made to wait."""
        self._journal = journal
        self._blank = Call(step=step, execution=execution, series=execution)
        self._basis = basis
        self._meter = meter
        self._warn = warn
        self._numbers = itertools.count(1)
        self._repeats: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._earlier: dict[str, Call] = {}
        if continued:
            self._load_earlier()

    def start_attempt(self) -> None:
        self.attempt += 1
        self.follows_failure |= self.attempt > 1
        self._repeats.clear()

    def key(self, request_digest: str) -> str:
        """The key of a call that is about to be made. The same request twice in one attempt is two calls."""
        if outer := _enclosing.get():  # Replaying an outer call skips its inner ones, so each counts its own.
            request_digest = digest(outer.key, request_digest)
        with self._lock:
            self._repeats[request_digest] += 1
            return f"{request_digest}.{self._repeats[request_digest]}"

    @contextmanager
    def enclosing(self, key: str) -> Iterator[list[str]]:
        """Around a call that may make others. Gives their keys, for `record`."""
        token = _enclosing.set(outer := _Enclosing(key))
        try:
            yield outer.inner
        finally:
            _enclosing.reset(token)

    def find(self, key: str) -> Call | None:
        """The call whose answer stands under `key`."""
        call = self._earlier.get(key)
        return call if call and call.answer is not None else None

    def replay(self, key: str) -> Call | None:
        """As `find`, and the call is billed as reused."""
        if call := self.find(key):
            _note_in_enclosing(key)
            self._bill_as_reused(call)
        return call

    def record(
        self,
        key: str | None,
        answer: Any = None,
        *,
        model: str | None = None,
        usage: Usage | None = None,
        volatile: bool = False,
        inner: Iterable[str] = (),
    ) -> None:
        """Store a finished call. `answer` is JSON. One that holds a secret is billed, but not replayed."""
        usage = usage or Usage()
        if key is not None and self.secrets.occur_in(answer):
            self._warn(
                "A call's answer holds a secret parameter, so it is not stored, and a retry repeats it."
            )
            key = answer = None
        if usage.unpriced_calls and not self.paid.unpriced_calls and self._meter.max_cost is not None:
            self._warn(f"The price of {model!r} is unknown, so max_cost does not count it. Use max_tokens.")
        call = replace(self._blank, key=key, answer=answer, model=model, usage=usage, volatile=volatile)
        with self._lock:  # The call with the highest number must hold the newest basis.
            self.paid += usage
            self._meter.by_execution[call.execution] = self.paid
            call, name = replace(call, inner=tuple(inner), basis=self._basis()), self._name("calls")
        self._journal.write(name, call)
        if key is not None:
            self._earlier[key] = call
            _note_in_enclosing(key)

    def withdraw(self, key: str) -> None:
        """Have the next attempt make this call anew."""
        self.record(key)

    def record_request(self, body: Any) -> None:
        """Store what is being sent, as JSON, with known secrets masked."""
        self._journal.write(self._name("requests"), Request(body=self.secrets.mask_json(body)))

    def check_budget(self) -> None:
        """Call this before paying for anything."""
        if self._meter.exceeded():
            self.over_budget = True
            raise OverBudget

    def _load_earlier(self) -> None:
        """Volatile answers hold only while the step's basis is as its last call left it."""
        stored = self._journal.folder.read_all(Call, f"calls/{storage_name(self._blank.step)}")
        calls = [call for _, call in stored if not call.replayed]
        if calls and calls[-1].basis == self._basis():
            self._blank = replace(self._blank, series=calls[-1].series)
        valid = (call for call in calls if not call.volatile or call.series == self._blank.series)
        self._earlier = {call.key: call for call in valid if call.key}
        if calls:
            name = record_name(self._blank.step, calls[-1].execution, "finished")
            ending = self._journal.folder.read(StepRecord, name)
            self.follows_failure = ending is not None and ending.status == "failed"

    def _bill_as_reused(self, call: Call) -> None:
        if call.usage.calls:
            if call.execution != self._blank.execution:
                with self._lock:
                    self.replayed += call.usage
            replay = replace(self._blank, model=call.model, usage=call.usage, replayed=True)
            self._journal.write(self._name("calls"), replay)
        for inner in filter(None, map(self.find, call.inner)):
            self._bill_as_reused(inner)

    def _name(self, folder: str) -> str:
        step, execution = storage_name(self._blank.step), self._blank.execution
        return f"{folder}/{step}/{execution}.{next(self._numbers):07d}.json"


def _note_in_enclosing(key: str) -> None:
    if outer := _enclosing.get():
        outer.inner.append(key)


current_calls: ContextVar[CallLog | None] = ContextVar("agentcore_calls", default=None)
"""The call log of the step that is running, also while its summary is made."""


def read_calls(folder: Folder) -> list[Call]:
    return [call for _, call in folder.read_all(Call, "calls")]


def read_requests(folder: Folder, step: StepId) -> tuple[Any, ...]:
    return tuple(request.body for _, request in folder.read_all(Request, f"requests/{storage_name(step)}"))


def bill_of(calls: Iterable[Call], records: Iterable[StepRecord]) -> Bill:
    paid: defaultdict[str, Usage] = defaultdict(Usage)
    reused: defaultdict[str, Usage] = defaultdict(Usage)
    labels = []
    for record in records:
        labels.append(record.label)
        if record.turn == 0:
            reused[record.label] += record.paid + record.replayed
    for call in calls:
        labels.append(label := label_of(call.step))
        (reused if call.replayed else paid)[label] += call.usage
    steps = {label: Bill(paid=paid[label], reused=reused[label]) for label in labels}
    return Bill(
        paid=total(paid.values()),
        reused=total(reused.values()),
        steps={label: bill for label, bill in steps.items() if bill != Bill()},
    )
