"""The calls that a step makes: stored as each one ends, so that no later attempt pays for it again."""

from __future__ import annotations

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from prefect_agentcore._secrets import Secrets
from prefect_agentcore.runs._identity import StepId, label_of, storage_name
from prefect_agentcore.runs._journal import Folder, Journal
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
        self._repeats.clear()

    def key(self, request_digest: str) -> str:
        """The key of a call that is about to be made. The same request twice in one attempt is two calls."""
        with self._lock:
            self._repeats[request_digest] += 1
            return f"{request_digest}.{self._repeats[request_digest]}"

    def replay(self, key: str) -> Call | None:
        """The call that an earlier attempt made under `key`. It is billed as reused."""
        call = self._earlier.get(key)
        if call and call.usage.calls:
            if call.execution != self._blank.execution:
                self.replayed += call.usage
            self._store(replace(self._blank, model=call.model, usage=call.usage, replayed=True))
        return call

    def record(
        self,
        key: str | None,
        answer: Any = None,
        *,
        model: str | None = None,
        usage: Usage | None = None,
        volatile: bool = False,
    ) -> None:
        """Store a finished call. `answer` is JSON. One that holds a secret is billed, but not kept to replay."""
        usage = usage or Usage()
        if key is not None and self.secrets.occur_in(answer):
            self._warn(
                "A call's answer holds a secret parameter, so it is not stored, and a retry repeats it."
            )
            key = answer = None
        if usage.unpriced_calls and not self.paid.unpriced_calls and self._meter.max_cost is not None:
            self._warn(f"The price of {model!r} is unknown, so max_cost does not count it. Use max_tokens.")
        call = replace(self._blank, key=key, answer=answer, model=model, usage=usage, volatile=volatile)
        with self._lock:
            self.paid += usage
            self._meter.by_execution[call.execution] = self.paid
            if key is not None:
                self._earlier[key] = call
        self._store(replace(call, basis=self._basis()))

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

    def _store(self, call: Call) -> None:
        self._journal.write(self._name("calls"), call)

    def _name(self, folder: str) -> str:
        return f"{folder}/{storage_name(self._blank.step)}/{self._blank.execution}.{next(self._numbers):07d}.json"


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
