"""The one decision on a step: restore it, wait, refuse, or run it. A turn and a dry run both ask here.

It is a pure function of the step's records, its declaration and its inputs.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Container
from dataclasses import dataclass, replace

from prefect_agentcore._common import first_names
from prefect_agentcore.pipelines._declare import TaskStep
from prefect_agentcore.pipelines._turn._staleness import Inputs, has_same_inputs, why_stale
from prefect_agentcore.runs import Checkpoint, StepRecord, Trail, path_of, question_key, standing_records

_SPARED = "It was kept, although "


@dataclass(frozen=True)
class Restore:
    """Its record still holds, or must do."""

    record: StepRecord
    warning: str | None = None


@dataclass(frozen=True)
class Wait:
    """It asked a person, who has not answered."""


@dataclass(frozen=True)
class KeepFailure:
    """It failed, and the group around it has gone on without it."""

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
    retry_failed: bool = False,
    led_to_effects: Container[str] = (),
) -> Decision:
    """What to do with one step, or with one item or round of it.

    Args:
        answered: The keys of the questions that have an answer.
        force: Whether a person has said that a non-idempotent step may run again.
        keep_failure: Whether a group around it has gone on without it, if it failed.
        retry_failed: Whether a person has said that failures which were excused are to be tried again.
        led_to_effects: The tokens of the finished non-idempotent steps, and of their ancestors.
    """
    record = trail.current
    if record is None or record.status == "void" or record.structural:
        return _run(step, trail, inputs, force, "it has not finished")
    if record.parents != inputs.parents:
        has_acted = record.status == "done" and not step.idempotent
        if retry_failed and has_acted and not why_stale(record, inputs):
            # All that it read is as it was, and the person has asked only for what failed.
            return Restore(replace(record, parents=inputs.parents))
        return _run(step, trail, inputs, force, "a step before it has changed")
    if record.status == "started":
        return _run(step, trail, inputs, force, "it was interrupted", continues=record)

    stale = why_stale(record, inputs)
    if record.complete and not (record.tolerated and retry_failed):
        is_spared = stale is not None and stale.is_indirect and record.token in led_to_effects
        if stale and not is_spared:
            return _run(step, trail, inputs, force, stale.reason, outdates=record)
        if record.tolerated and not step.optional:
            return _run(step, trail, inputs, force, "it failed, and is no longer optional", outdates=record)
        if stale:
            return _spared(step, record, inputs, stale.reason)
        if record.reason and record.reason.startswith(_SPARED):  # The edit has been taken back.
            record = replace(record, reason=None)
        return Restore(record, _lacking(record, inputs))

    if not stale:
        if record.questions and not any(question_key(each) in answered for each in record.questions):
            return Wait()
        if record.status == "failed" and keep_failure and not retry_failed:
            return KeepFailure(record)
    continues = record if has_same_inputs(record, inputs) else None
    return _run(step, trail, inputs, force, "it has not finished", continues=continues)


def needs_force(step: TaskStep, trail: Trail) -> bool:
    """Whether running the step again could repeat an effect."""
    return bool(_inherited_effects(trail)) or (not step.idempotent and trail.may_have_acted)


def _inherited_effects(trail: Trail) -> list[str]:
    """The non-idempotent calls that it made in the source of a rerun. This run cannot replay those."""
    records = [record for record in trail.records() if record.status != "void" or record.effects]
    if any(record.turn for record in records):
        return []
    return [name for record in records for name in record.effects]


def tokens_behind_effects(trails: Collection[Trail]) -> set[str]:
    """Of the finished non-idempotent steps and their ancestors. To run one again would lead to a refusal."""
    acted = {trail.current.token for trail in trails if trail.current and trail.may_have_acted}
    tokens: set[str] = set()
    for record in reversed(standing_records(trails) if acted else ()):
        if record.token in tokens or (record.token in acted and record.status == "done"):
            tokens.update((record.token, *record.parents))
    return tokens


def _spared(step: TaskStep, record: StepRecord, inputs: Inputs, reason: str) -> Restore:
    path = path_of(record.step)
    why = (
        "a step that is not idempotent has acted on its result" if step.idempotent else "it is not idempotent"
    )
    command = shlex.join(["prefect-agentcore", "rerun", inputs.run_id, "--from", path, "--force"])
    note = f"{_SPARED}{reason}."
    noted = record if record.reason == note else replace(record, reason=note)
    return Restore(noted, f"{path} is kept, although {reason}: {why}. To run it again: {command}")


def _lacking(record: StepRecord, inputs: Inputs) -> str | None:
    missing = inputs.folder.missing_opened(record, inputs.watch)
    if not missing:
        return None
    path = path_of(record.step)
    return f"{path} is kept, but what it read is not here to be checked: {first_names(missing, 3)}."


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
    if effects := _inherited_effects(trail):
        return (
            f"Step {label!r} has called {effects[0]}(), which is not idempotent. Pass --force to repeat it."
        )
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
