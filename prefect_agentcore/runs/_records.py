"""The documents of a run record. Their fields are the stored format: see docs/formats.md."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from prefect_agentcore._common import digest
from prefect_agentcore.files import FileChange
from prefect_agentcore.results import Contribution, Entry
from prefect_agentcore.runs._identity import StepId, label_of
from prefect_agentcore.runs._usage import Usage
from prefect_agentcore.trace import Verb


class RunStatus(StrEnum):
    """How a run stands."""

    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    WAITING = "waiting"
    DAMAGED = "damaged"


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """A flow parameter: its value, the slug of its block, or only a digest if it cannot be stored."""

    kind: Literal["value", "block", "withheld"]
    value: Any = None


@dataclass(frozen=True, kw_only=True)
class Rerun:
    """How a run differs from the one that it was made from."""

    of: str
    from_step: str
    initial: dict[str, Any] = field(default_factory=dict)
    """Values that replace those of the initial state."""
    patches: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By step: values that are set just before it, since an earlier step would overwrite initial ones."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a run is. It is written once."""

    id: str
    name: str
    pipeline: str
    version: str | None = None
    created_at: float
    workdir: str
    home: str = ""
    """The folder of the file that declared the pipeline, by which a move of the project is noticed."""
    tenant: str | None = None
    principal: str | None = None
    artifacts: str | None = None
    """Where its artifacts are, if not beside the record."""
    ledger: str | None = None
    ledger_name: str | None = None
    rerun: Rerun | None = None


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One executor's turn at a run. Turns are numbered from 1, and only the newest may write."""

    flow_run_id: str
    flow_run_name: str
    at: float
    release: str = ""
    """The version of this package that took the turn."""
    deployed: bool = False
    entrypoint: str | None = None
    cwd: str
    parameters: dict[str, Parameter] = field(default_factory=dict)
    steps: tuple[str, ...] = ()
    after: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each of those steps, the ones that come first."""
    max_tokens: int | None = None
    max_cost: float | None = None
    """The caps that a resume has given the run, in place of the pipeline's."""
    lock: str | None = None
    """A file that stays locked while the executor lives. Without one, it writes heartbeats."""


@dataclass(frozen=True, kw_only=True)
class TurnBill:
    """What one turn paid for, so that `cost` need not read its steps."""

    batches: int = 0
    """How many documents of calls it sums up. If the store holds more, it is not whole."""
    models: dict[str, Usage] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How a turn ended. A turn that was killed has none."""

    status: RunStatus
    at: float
    reason: str | None = None
    questions: tuple[Question, ...] = ()
    records: int = 0
    """How many finished records the run had, so that a missing one is noticed. 0 if that is not known."""
    acted: tuple[StepId, ...] = ()
    """The non-idempotent steps that had run."""
    knows_all_acts: bool = True
    """False if records had been lost before, and with them the knowledge of which steps had run."""
    bill: TurnBill = field(default_factory=TurnBill)


@dataclass(frozen=True, kw_only=True)
class Write:
    """All that a step did to one key."""

    key: str
    verb: Verb
    value: Any = None
    digest: str
    reads_before: int = 0
    """How many of the step's reads came before it."""


@dataclass(frozen=True, kw_only=True)
class Told:
    """What a step was told of earlier steps.

    Attributes:
        prompt: The step's `ctx.results.prompt`.
        omitted: The labels of the entries that the budget dropped.
        requests: What its agents sent to their models, as JSON, in all its attempts. One that is not
            pydantic-ai's names its `dialect`.
    """

    prompt: str = ""
    omitted: tuple[str, ...] = ()
    requests: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return self.prompt


@dataclass(frozen=True, kw_only=True)
class AskedCall:
    """A tool call that a person is asked to approve.

    Attributes:
        tool: The tool's name.
        arguments: What the tool would be given, whole. Only secret parameters are masked.
        reason: Why the gate asks.
        agent_said: What the model wrote along with the call. Nothing has checked it.
    """

    tool: str
    arguments: dict[str, Any]
    reason: str
    agent_said: str = ""


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a step asks of a person.

    Attributes:
        step: The label of the step that asks.
        id: The id that the step gave it.
        prompt: The question.
        kind: `confirm`, `choice`, `text`, or `json` if it has a schema.
        options: What a `choice` offers.
        call: The tool call, if a gate asks. Show this to an approver: `prompt` has it on one line, and cut.
        schema: The JSON Schema that the answer must fit.
        default: The JSON that a form is filled in with, or None.
        problem: What was wrong with the last answer, if it is asked again for that.
    """

    step: str
    id: str
    prompt: str
    kind: Literal["confirm", "choice", "text", "json"] = "confirm"
    options: tuple[str, ...] = ()
    series: str = field(default="", repr=False)
    """That of the record whose step asks it."""
    call: AskedCall | None = field(default=None, repr=False, compare=False)
    schema: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    default: Any = field(default=None, repr=False, compare=False)
    problem: str = field(default="", repr=False, compare=False)
    number: int = field(default=1, repr=False)
    """Which repeat of these words it is within its step."""
    revision: int = field(default=1, repr=False)
    """An answer is never overwritten. One that replaces another is given to the next revision."""
    site: str = field(default="", repr=False, compare=False)
    """Names the lines of code that asked it."""


def question_key(question: Question) -> str:
    """An answer holds for these words about these inputs, so an approval covers nothing else."""
    # The id has the call's fingerprint already, and stored answers are keyed without the call.
    # A typed answer is a whole value, which is validated when it is used, so its form is left out too.
    return digest(replace(question, call=None, schema=None, default=None, problem="", site=""))


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a person said to a question."""

    question: Question
    value: bool | str
    """For a question with a schema, JSON text."""
    at: float


Status = Literal["started", "done", "skipped", "failed", "waiting", "stopped", "void"]

EVERY_KEY = "\x1f"
"""Stands in `StepRecord.reads` for the set of keys, which a step reads when it iterates over the state."""
UNCHECKED = "*"
"""The digest of a read that counts for lineage but cannot make the step stale."""


UNFINISHED_EDIT = "?"
"""In `Edits`, the digest that a file has after a write which has only just begun."""


@dataclass(frozen=True, kw_only=True)
class Edits:
    """What a running step has done to files that steps have read. A kill would leave no record of it."""

    execution: str
    number: int
    touched: dict[str, tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class CallTotals:
    """The sum of an execution's stored calls, so that a bill need not read them."""

    batches: int = 0
    paid: Usage = field(default_factory=Usage)
    reused: Usage = field(default_factory=Usage)
    models: dict[str, Usage] = field(default_factory=dict)
    """`paid`, by model."""
    reused_models: dict[str, Usage] = field(default_factory=dict)
    """`reused`, by model."""
    verdicts: dict[str, int] = field(default_factory=dict)
    """How many there were of each decision."""


@dataclass(frozen=True, kw_only=True)
class RaisedCall:
    """A try of a durable call that raised. It is kept for an export, and a resume takes no notice of it."""

    key: str
    function: str
    error: str
    """The qualified name of the error's class."""
    module: str = ""
    """The module of that class, unless it is the function's."""
    data: dict[str, Any] | None = None
    """The error's `args` and `attributes`. None if a replay could not do with them what the call did."""


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """One execution of one step, or one of the commits that open and close a group of steps."""

    step: StepId
    status: Status
    order: tuple[int, ...] = ()
    token: str = ""
    """Names this outcome. A record holds only while its parents' tokens are the current ones."""
    parents: tuple[str, ...] = ()
    turn: int = 0
    """The turn that did the work, or 0 if another run did."""
    structural: bool = False
    tolerated: bool = False
    """It failed, and the run went on because it is optional."""
    reason: str | None = None
    width: int = 0
    """In the commit that opens a fan-out, how many items it has."""

    writes: tuple[Write, ...] = ()
    reads: dict[str, str] = field(default_factory=dict)
    """The digest of each key that it read, in the order of reading."""
    led_by: dict[str, str] = field(default_factory=dict)
    """The same for the guard or the loop's condition that led to it."""
    series: str = ""
    """Shared by the executions that go on with one piece of work, on unchanged inputs."""
    refreshed: tuple[Entry, ...] = ()
    """Its ancestors' entries, where their files had been edited since the last turn."""
    code: str = ""
    given: str = ""
    """A digest of its item, or of the pipeline's parameters."""
    watched: dict[str, str] = field(default_factory=dict)
    """The digests of its `watch` files as it found them, with its own edits."""
    touched: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The digests, before and after, of the project's files that it edited."""
    uses: dict[str, str] = field(default_factory=dict)
    """The digests of the definitions, values and models that it used. Format 1 has only `code`."""
    opened: dict[str, str] = field(default_factory=dict)
    """The digests of the project's files that it or its code read."""
    tables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Only as it is stored: names the parts of `watched`, `uses` and `opened`, where those are long."""
    overridden: bool = False
    """Whether an agent ran with another model than its own, as in a test."""
    files: FileChange | None = None
    """With `track_files`, what it did to its folder."""

    told: Told = field(default_factory=Told)
    view: str = ""
    """Only as it is stored: names the part of `told` that it shares with other records."""
    results: Contribution = field(default_factory=Contribution)
    questions: tuple[Question, ...] = ()
    answered: bool = False
    """Whether it used a person's answer."""
    effects: tuple[str, ...] = ()
    """The names of the non-idempotent durable functions that it called."""
    raised: tuple[RaisedCall, ...] = ()
    """Those of its last attempt, in order."""
    tickets: tuple[str, ...] = ()
    reused_from: str | None = None
    seconds: float = 0
    paid: Usage = field(default_factory=Usage)
    """What this execution's calls used."""
    replayed: Usage = field(default_factory=Usage)
    """What the calls that it took over from earlier executions had used."""
    models: dict[str, Usage] = field(default_factory=dict)
    """`paid` and `replayed` together, by model."""
    calls: CallTotals = field(default_factory=CallTotals)

    @property
    def label(self) -> str:
        return label_of(self.step)

    @property
    def complete(self) -> bool:
        """Whether later steps may follow it."""
        return self.status in ("done", "skipped") or self.tolerated
