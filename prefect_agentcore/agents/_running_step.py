"""The step that an agent runs in, as far as this package needs to know it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from prefect_agentcore.agents._activity import Activity
from prefect_agentcore.agents._call_log import CallLog
from prefect_agentcore.agents._tool_files import ToolEdit, TrackedFolder
from prefect_agentcore.artifacts import ArtifactBox, Ticket
from prefect_agentcore.results import Fact, ResultsView
from prefect_agentcore.runs import AskedCall
from prefect_agentcore.trace import Verb


@dataclass
class Effects:
    """What a tool call did to its step. A failed attempt's writes vanish, so a replay must repeat them.

    Only the writes are surely this call's own. The rest may be a sibling's, and is harmless to repeat.
    """

    writes: list[tuple[str, Verb, Any]] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    tickets: list[str] = field(default_factory=list)
    answered: bool = False
    asked: dict[str, int] = field(default_factory=dict)
    """The last repeat of each question that it asked."""
    code: str = ""
    """A digest of the tool's code."""
    opened: dict[str, str] = field(default_factory=dict)
    """The digests of the project's files that it read."""
    acted: bool = False
    """Whether it may have changed anything outside the step."""
    edit: ToolEdit | None = None
    """With `track_files`, what it did to the work folder."""


@dataclass(frozen=True)
class ToolSource:
    """A tool that is a Python function, with the `deps` that it is handed, if any."""

    name: str
    function: Callable[..., Any]
    deps: Any = None
    idempotent: bool | None = None
    """Whether its author says that it is safe to call again. None leaves that to what it is seen to do."""


class StepSources(Protocol):
    """The code and the files that an attempt uses."""

    overridden: bool
    """Whether an agent has run with another model than its own. Later runs cannot reuse such a result."""

    async def store_edits(self) -> None:
        """After a tool call: store what it did to files that steps have read."""

    def must_call_again(
        self, effects: Effects, tool: ToolSource | None, *, approved: bool, misfits: Sequence[str] = ()
    ) -> bool:
        """Whether a stored tool call must be made anew, since its code or a file that it read has changed.

        Args:
            misfits: The tracked files in which the lines that it changed are no longer as it found them.
        """


class RunningStep(Protocol):
    """One attempt of a step."""

    calls: CallLog
    activity: Activity
    view: ResultsView
    answered: bool
    """Whether it has used a person's answer, which keeps later runs from reusing its result."""

    @property
    def sources(self) -> StepSources: ...

    @property
    def is_forced(self) -> bool:
        """Whether a person has said that calls which may have had their effect may be made again."""

    @property
    def unnamed_items(self) -> str | None:
        """The label of a fan-out around it whose items go by their position, if there is one."""

    @property
    def workdir(self) -> Path: ...

    @property
    def folder(self) -> TrackedFolder | None:
        """None unless the run tracks files."""

    @property
    def artifacts(self) -> ArtifactBox: ...

    def add_ticket(self, ticket: Ticket) -> None:
        """Count an artifact that an earlier attempt stored among the step's own."""

    def confirm(self, id: str, prompt: str, call: AskedCall) -> bool:
        """A person's yes or no to a call. Raises `Unanswered` if there is none yet.

        A yes holds only for these words. A no holds for any, since they change with the policy.
        """

    def refused_ids(self) -> list[str]:
        """The ids of the step's questions to which a person has said no, also on earlier inputs."""

    def announce_verdict(self, key: str, fields: dict[str, Any]) -> None:
        """Tell whoever watches the run of a verdict. `key` names it within the step."""

    def collecting_effects(self, key: str, tool: ToolSource | None) -> AbstractContextManager[Effects]:
        """Around the tool call named `key`. Its effects are complete once the block has ended.

        Args:
            tool: None if another process runs it.
        """

    def repeat_effects(self, key: str, effects: Effects) -> None:
        """Do again what the tool call named `key` did in an earlier attempt."""


current_step: ContextVar[RunningStep | None] = ContextVar("agentcore_step", default=None)
"""Set while a step's body runs, and while its summary is made."""
