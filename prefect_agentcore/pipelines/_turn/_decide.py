"""The one decision on a step: restore it, wait, refuse, or run it. A turn and a dry run both ask here.

It is a pure function of the step's records, its declaration and its inputs.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._turn._staleness import Inputs, changed_inputs, why_stale
from prefect_agentcore.runs import Checkpoint, StepRecord, Trail, question_key


@dataclass(frozen=True)
class Restore:
    """Its record still holds."""

    record: StepRecord


@dataclass(frozen=True)
class Wait:
    """It asked a person, who has not answered."""


@dataclass(frozen=True)
class KeepFailure:
    """It failed, and the optional group around it has been excused for that."""

    record: StepRecord


@dataclass(frozen=True, kw_only=True)
class RunAnew:
    """It runs, unless its guard skips it or it is reused."""

    reason: str
    outdates: StepRecord | None = None
    """The finished record that no longer holds."""
    continues: StepRecord | None = None
    """Unfinished work on the same inputs. It keeps its view and its answers, even if the code was fixed."""
    checkpoint: Checkpoint | None = None

    @property
    def unchanged_files(self) -> list[dict[str, str]]:
        """Its watched files as unfinished work left them. Only the run itself has edited them since."""
        files = [self.checkpoint.watched] if self.checkpoint else []
        if self.continues and self.continues.status != "started":
            files.append(self.continues.watched)
        return files


@dataclass(frozen=True)
class Refuse:
    """Running it could repeat an effect. Only `--force`, or a guard that skips it, lets the run go on."""

    message: str
    refused: RunAnew


Decision = Restore | Wait | KeepFailure | Refuse | RunAnew


def decide(
    step: TaskStep,
    trail: Trail,
    inputs: Inputs,
    *,
    answered: Container[str] = (),
    force: bool = False,
    keep_failure: bool = False,
) -> Decision:
    """What to do with one step, or with one item or round of it.

    Args:
        answered: The keys of the questions that have an answer.
        force: Whether a person has said that a non-idempotent step may run again.
        keep_failure: Whether an optional group around it has failed before, and been excused.
    """
    record = trail.current
    if record is None or record.status == "void":
        return _run(step, trail, inputs, force, "it has not finished")
    if record.parents != inputs.parents:
        return _run(step, trail, inputs, force, "a step before it has changed")
    if record.status == "started":
        return _run(step, trail, inputs, force, "it was interrupted", continues=record)

    stale = why_stale(record, inputs)
    if record.complete:
        if stale:
            return _run(step, trail, inputs, force, stale, outdates=record)
        if record.tolerated and not step.optional:
            return _run(step, trail, inputs, force, "it failed, and is no longer optional", outdates=record)
        return Restore(record)

    if not stale:
        if record.questions and not any(question_key(each) in answered for each in record.questions):
            return Wait()
        if record.status == "failed" and keep_failure:
            return KeepFailure(record)
    continues = None if changed_inputs(record, inputs) else record
    return _run(step, trail, inputs, force, "it has not finished", continues=continues)


def needs_force(step: TaskStep, trail: Trail) -> bool:
    """Whether running the step again could repeat an effect."""
    return not step.idempotent and trail.may_have_acted


def _run(
    step: TaskStep,
    trail: Trail,
    inputs: Inputs,
    force: bool,
    reason: str,
    *,
    outdates: StepRecord | None = None,
    continues: StepRecord | None = None,
) -> RunAnew | Refuse:
    checkpoint = trail.checkpoint
    if checkpoint and (checkpoint.parents != inputs.parents or why_stale(checkpoint, inputs)):
        checkpoint = None
    run = RunAnew(reason=reason, outdates=outdates, continues=continues, checkpoint=checkpoint)
    if force or not needs_force(step, trail):
        return run
    return Refuse(_refusal(step, trail, inputs.label, run), run)


def _refusal(step: TaskStep, trail: Trail, label: str, run: RunAnew) -> str:
    problem = f"Step {label!r} is not idempotent, and "
    if trail.current and trail.current.status in ("started", "stopped"):
        problem += "was interrupted, so nobody knows what it did."
    else:
        problem += "has run."
    if run.outdates:
        problem += f" It was stale: {run.reason}."
    advice = "Check its effect. Then pass --force to run it again"
    if step.is_group:
        return f"{problem}\n{advice}."
    return f"{problem}\n{advice}, or give it a skip_when that can tell."
