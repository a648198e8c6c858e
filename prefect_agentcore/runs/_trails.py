"""All that is stored of one step, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from prefect_agentcore.runs._checkpoints import Checkpoint
from prefect_agentcore.runs._records import StepRecord


@dataclass
class ExecutionRecords:
    """What one execution of a step left."""

    started: StepRecord | None = None
    """Only a step that is not idempotent records its start."""
    checkpoint: Checkpoint | None = None
    finished: StepRecord | None = None

    @property
    def may_have_acted(self) -> bool:
        """Whether a non-idempotent step ran, other than to ask a question."""
        only_asked = self.finished is not None and self.finished.status == "waiting"
        return self.started is not None and not only_asked


@dataclass
class Trail:
    """The records of one step, by the name of the execution."""

    executions: dict[str, ExecutionRecords] = field(default_factory=dict)

    def of(self, execution: str) -> ExecutionRecords:
        return self.executions.setdefault(execution, ExecutionRecords())

    def add(self, execution: str, record: StepRecord) -> None:
        if record.status == "started":
            self.of(execution).started = record
        else:
            self.of(execution).finished = record

    def newest_first(self) -> list[ExecutionRecords]:
        return [self.executions[execution] for execution in sorted(self.executions, reverse=True)]

    def records(self) -> Iterator[StepRecord]:
        for execution in self.executions.values():
            yield from filter(None, (execution.started, execution.finished))

    @property
    def current(self) -> StepRecord | None:
        """How its newest execution ended, or only that it started."""
        for execution in self.newest_first():
            if record := execution.finished or execution.started:
                return record
        return None

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The progress that its next attempt may start from."""
        for execution in self.newest_first():
            if execution.finished and execution.finished.status not in ("failed", "waiting", "stopped"):
                return None
            if execution.checkpoint:
                return execution.checkpoint
        return None

    @property
    def has_had_effects(self) -> bool:
        """As a step that is not idempotent, or through such a call."""
        return self.may_have_acted or any(record.effects for record in self.records())

    @property
    def may_have_acted(self) -> bool:
        return any(execution.may_have_acted for execution in self.executions.values())
