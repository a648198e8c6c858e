"""One turn of a run: claim the run, schedule its steps, and record how it ended."""

from __future__ import annotations

import asyncio
import contextvars
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace

from prefect_agentcore._common import AgentcoreError, RunRefusedError
from prefect_agentcore.pipelines._step import Setup, StopSignal
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._initial import Initial
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._opening import Opening, TurnRequest, requested
from prefect_agentcore.pipelines._turn._outcomes import Failure, Halt, Outcome
from prefect_agentcore.pipelines._turn._port import Invocation, Orchestrator
from prefect_agentcore.pipelines._turn._scheduler import Scheduler
from prefect_agentcore.runs import (
    Ending,
    Journal,
    Overview,
    Run,
    RunRecord,
    RunStatus,
    RunStore,
    TurnRecord,
    mark,
    owning,
    question_key,
    turn_name,
    turn_to_follow,
)


@dataclass(frozen=True, kw_only=True)
class TurnResult:
    """How a turn ended."""

    run: Run
    number: int
    failure: Failure | None
    """The first in log order."""
    interruption: BaseException | None
    """What was raised in the flow's thread to stop it."""
    opening: Opening


class Turn:
    """Takes a turn for one invocation of a pipeline."""

    def __init__(
        self, invocation: Invocation, request: TurnRequest | None, orchestrator: Orchestrator
    ) -> None:
        self._invocation = invocation
        self._request = request
        self._orchestrator = orchestrator
        self._stop = StopSignal()
        self._has_waited = False
        self._interruption: BaseException | None = None

    def take(self) -> TurnResult:
        """Run until nothing more can run. A failed step is a result. Only a fault of the run is raised."""
        result = self._take_once()
        while self._was_answered_meanwhile(result):
            result = self._take_once()
        return result

    def stop(self, reason: str) -> None:
        """Start no more steps. It may be called from any thread."""
        self._stop.requested = reason
        self._orchestrator.reporter.warn("Stopping once the running steps have finished and are recorded.")

    def _open(self) -> tuple[Opening, TurnRecord | None]:
        """The run and its last turn, once that turn is over."""
        request = self._request
        opening = Opening(self._invocation, request)
        # A subflow's later attempts are new flow runs, and the run has the id of the first.
        attempts = {opening.claim.flow_run_id, self._invocation.run_id}
        dead_turn = request.dead_turn if request else None
        last = turn_to_follow(opening.folder, attempts=attempts, dead_turn=dead_turn, waiting=self._waiting)
        if last is None and request and request.run_id:
            raise RunRefusedError(f"Run {request.run_id} has just been pruned.")
        if last or opening.manifest:
            # Meanwhile the last owner may have written the manifest, or a prune deleted it.
            opening = Opening(self._invocation, request)
        return opening, last

    def _waiting(self) -> None:
        if reason := self._stop.reason():
            raise RunRefusedError(f"The run's earlier process still runs, and this one has stopped. {reason}")
        if not self._has_waited:
            self._has_waited = True
            self._orchestrator.reporter.warn("Waiting for this run's earlier process to end.")

    def _take_once(self) -> TurnResult:
        opening, last = self._open()
        folder, claim = opening.folder, opening.claim
        # A function that refuses its parameters must leave no run behind.
        initial = None if opening.manifest or opening.source else opening.initial({})
        with owning(folder, claim, last) as journal:
            try:
                return self._as_owner(opening, journal, last, initial)
            except Exception as error:
                reason = opening.secrets.mask(f"{type(error).__name__}: {error}")
                with suppress(AgentcoreError):
                    _end(journal, Ending(status=RunStatus.FAILED, at=time.time(), reason=reason))
                raise

    def _as_owner(
        self, opening: Opening, journal: Journal, last: TurnRecord | None, initial: Initial | None
    ) -> TurnResult:
        folder, claim, source = opening.folder, opening.claim, opening.source

        # Read what is there.
        trails, answers = {}, {}
        if last:
            self._orchestrator.take_over(folder, last, claim)
            answers = folder.answers()
        if source:
            trails = source.trails
        elif last:
            trails = folder.trails()
        initial = initial or opening.initial(trails)
        reporter = self._orchestrator.reporter
        setup = opening.setup(journal, initial, trails, answers=answers, stop=self._stop, reporter=reporter)

        # Put the run on record. The manifest makes it one, so what a rerun takes over goes first.
        if source:
            source.store(setup)
        if opening.manifest is None:
            journal.write("run.json", setup.manifest)
        mark(folder, claim)

        # Run the steps. After a kill, files that differ may be the killed step's own work and no edits.
        log = TurnLog(setup, trails)
        edited_since = bool(source or (last and last.ending))
        dispatcher = Dispatcher(
            setup, log, self._orchestrator, force=self._spend_force(), edited_since=edited_since
        )
        outcome = self._schedule(Scheduler(setup, log, dispatcher, self._orchestrator), initial)

        # Record the end.
        ending = self._ending(outcome, setup)
        overview = Overview(setup.manifest, TurnRecord(journal.turn, claim, ending))
        run = Run(RunRecord(overview, trails, answers, RunStore(folder, setup.box)))
        try:
            _end(journal, replace(ending, questions=run.questions))
        except AgentcoreError:
            if ending.status != RunStatus.FAILED:  # Otherwise the step's error says more.
                raise
        with suppress(AgentcoreError):  # The bill is read from the store, which may be what failed.
            self._orchestrator.show_run(run)
        failure = outcome.failures[0] if isinstance(outcome, Halt) and outcome.failures else None
        return TurnResult(
            run=run, number=journal.turn, failure=failure, interruption=self._interruption, opening=opening
        )

    def _spend_force(self) -> bool:
        """Prefect may retry the flow, and a person forced only this attempt."""
        if self._request is None:
            return False
        force, self._request.force = self._request.force, False
        return force

    def _schedule(self, scheduler: Scheduler, initial: Initial) -> Outcome:
        """Schedule in another thread, so that a signal lands here and never halfway through a commit."""
        context = contextvars.copy_context()
        context.run(requested.set, None)
        thread = ThreadPoolExecutor(1, thread_name_prefix="agentcore-scheduler")
        work = thread.submit(context.run, asyncio.run, scheduler.run(initial))
        thread.shutdown(wait=False)
        try:
            while not work.done():
                # A time-out that Prefect raises in this thread could not end a longer wait.
                wait([work], timeout=0.5)
        except BaseException as interruption:
            self._interruption = interruption
            self.stop(
                "It was interrupted." if isinstance(interruption, KeyboardInterrupt) else "It was cancelled."
            )
        return work.result()

    def _ending(self, outcome: Outcome, setup: Setup) -> Ending:
        now = time.time()
        if not isinstance(outcome, Halt):
            return Ending(status=RunStatus.DONE, at=now)
        for failure in outcome.failures:
            if isinstance(failure.error, Exception):
                reason = f"Step {failure.label!r} failed. {setup.describe(failure.error)}"
                return Ending(status=RunStatus.FAILED, at=now, reason=reason)
        if outcome.stopped or outcome.failures:
            return Ending(
                status=RunStatus.STOPPED, at=now, reason=self._stop.reason() or "Prefect suspended it."
            )
        return Ending(status=RunStatus.WAITING, at=now)

    def _was_answered_meanwhile(self, result: TurnResult) -> bool:
        """Whether a deployed run got an answer while other steps still ran. Nothing else would wake it."""
        if not self._invocation.deployed or result.run.status != RunStatus.WAITING or self._stop.reason():
            return False
        answers = result.opening.folder.answers()
        return any(question_key(question) in answers for question in result.run.questions)


def _end(journal: Journal, ending: Ending) -> None:
    journal.write(turn_name(journal.turn, "ending"), ending)
