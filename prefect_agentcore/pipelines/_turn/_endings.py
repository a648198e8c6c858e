"""How a turn ended, in the form that is stored."""

from __future__ import annotations

import time

from prefect_agentcore._common import RecordError
from prefect_agentcore.pipelines._step import Setup
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._outcomes import Failure, Halt, Outcome
from prefect_agentcore.runs import Cap, Ending, RunStatus, count_records, turn_bill


def unless_records_are_lost(outcome: Outcome, setup: Setup, log: TurnLog) -> Outcome:
    """A run is done only if the store still holds all that it was given."""
    journal = setup.journal
    if isinstance(outcome, Halt):
        return outcome
    if journal.outages.hold(journal.folder.count_records) >= count_records(log.trails.values()):
        return outcome
    lost = RecordError("Records of this run went missing from the store while it ran.")
    return Halt(failures=(Failure((), "", lost, fatal=True, is_outside=True),))


def chief_failure(outcome: Outcome, setup: Setup) -> Failure | None:
    """The one to raise: a step's own before any other, and then the first in log order."""
    if not isinstance(outcome, Halt):
        return None
    failures = list(outcome.failures)
    if fault := setup.journal.outages.fault:
        failures.append(Failure((), "", fault, fatal=True, is_outside=True))
    return min(failures, key=lambda failure: not _is_own(failure), default=None)


def ending_of(outcome: Outcome, failure: Failure | None, setup: Setup, log: TurnLog) -> Ending:
    status, reason = _status_and_reason(outcome, failure, setup)
    return Ending(
        status=status,
        at=time.time(),
        reason=reason,
        records=count_records(log.trails.values()),
        acted=tuple(step for step, trail in log.trails.items() if trail.may_have_acted),
        knows_all_acts=log.knows_all_acts or status == RunStatus.DONE,
        bill=turn_bill(log.trails.values(), setup.journal.turn),
    )


def cap_reached(outcome: Outcome, setup: Setup) -> Cap | None:
    """The cap that kept a step from starting or going on."""
    if isinstance(outcome, Halt) and outcome.stopped and not setup.stop.interruption():
        return setup.stop.cap()
    return None


def _status_and_reason(
    outcome: Outcome, failure: Failure | None, setup: Setup
) -> tuple[RunStatus, str | None]:
    if not isinstance(outcome, Halt):
        return RunStatus.DONE, None
    if failure and _is_own(failure):
        return RunStatus.FAILED, f"Step {failure.label!r} failed. {setup.describe(failure.error)}"
    if failure and failure.is_outside:
        cause = setup.outside_cause(failure.error) or failure.error
        reason = f"The store, the server or the machine failed. {setup.describe(cause)}"
        if cause is not failure.error:
            reason += f"\nStep {failure.label!r} then raised {setup.describe(failure.error)}"
        return RunStatus.STOPPED, reason
    if failure or outcome.stopped:
        return RunStatus.STOPPED, setup.stop.reason() or "Prefect suspended it."
    return RunStatus.WAITING, None


def _is_own(failure: Failure) -> bool:
    return isinstance(failure.error, Exception) and not failure.is_outside
