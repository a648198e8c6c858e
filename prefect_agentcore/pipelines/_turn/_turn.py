"""One turn of a run: claim the run, schedule its steps, and record how it ended."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace

from prefect_agentcore._common import AgentcoreError, encode
from prefect_agentcore._locations import hold_seconds
from prefect_agentcore.pipelines._step import Setup, StopSignal, outside_cause
from prefect_agentcore.pipelines._turn._dispatcher import Dispatcher
from prefect_agentcore.pipelines._turn._endings import (
    cap_reached,
    chief_failure,
    ending_of,
    unless_records_are_lost,
)
from prefect_agentcore.pipelines._turn._entering import enter
from prefect_agentcore.pipelines._turn._initial import Initial
from prefect_agentcore.pipelines._turn._log import TurnLog
from prefect_agentcore.pipelines._turn._opening import Flags, Opening, TurnRequest, requested
from prefect_agentcore.pipelines._turn._outcomes import Failure, Outcome
from prefect_agentcore.pipelines._turn._port import Invocation, Orchestrator
from prefect_agentcore.pipelines._turn._scheduler import Scheduler
from prefect_agentcore.pipelines._turn._tracking import workspace_of
from prefect_agentcore.pipelines._turn._watching import TurnWatch, watcher
from prefect_agentcore.runs import (
    Answers,
    Ending,
    Journal,
    Outages,
    Overview,
    Run,
    RunRecord,
    RunStatus,
    RunStore,
    TurnBill,
    TurnRecord,
    mark,
    owning,
    question_key,
    turn_name,
)


@dataclass(frozen=True, kw_only=True)
class TurnResult:
    """How a turn ended."""

    run: Run
    number: int
    ending: Ending
    failure: Failure | None
    interruption: BaseException | None = None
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
        timeout = invocation.timeout_seconds
        self._stop = StopSignal(deadline=time.time() + timeout if timeout else None)
        self._has_claimed = False
        self._watcher = watcher.get()

    def take(self) -> TurnResult:
        """Run until nothing more can run. A failed step is a result. Only a fault of the run is raised."""
        try:
            result = self._take_once()
        finally:
            if not self._has_claimed:
                self._orchestrator.note_not_begun()
        while self._was_answered_meanwhile(result):
            result = self._take_once()
        return result

    def stop(self, reason: str) -> None:
        """Start no more steps. It may be called from any thread."""
        self._stop.requested = reason
        self._orchestrator.reporter.warn("Stopping once the running steps have finished and are recorded.")

    def _take_once(self) -> TurnResult:
        outages = Outages(hold_seconds(), self._orchestrator.reporter.warn)
        opening, last = enter(self._invocation, self._request, self._orchestrator, self._stop)
        opening.settle_caps(last)
        for path, step in opening.definition.task_steps().items():
            if step.rate_limit:
                self._orchestrator.check_rate_limit(step.rate_limit, path)
        # A function that refuses its parameters must leave no run behind.
        initial = None if opening.manifest or opening.source else opening.initial({})
        with ExitStack() as stack:
            journal = stack.enter_context(owning(opening.folder, opening.claim, last))
            journal.outages = outages
            self._has_claimed = True
            stack.enter_context(self._ending_at_an_error(journal, opening, last))
            work = self._prepare(opening, journal, last, initial, stack)
            # The run is owned for as long as its steps run, even if this thread is interrupted twice.
            ownership = stack.pop_all()
        return self._in_background(work, ownership)

    def _prepare(
        self,
        opening: Opening,
        journal: Journal,
        last: TurnRecord | None,
        initial: Initial | None,
        ownership: ExitStack,
    ) -> Callable[[], TurnResult]:
        """Read what is there, and put the run on record. Gives the rest of the turn."""
        folder, claim, source, hold = opening.folder, opening.claim, opening.source, journal.outages.hold

        trails, answers = {}, Answers()
        if last:
            hold(lambda: self._orchestrator.take_over(folder, last, claim))
            answers = hold(folder.answers)
        if source:
            trails = source.trails
        elif last:
            trails = hold(folder.trails)
        initial = initial or opening.initial(trails)
        reporter = self._orchestrator.reporter
        setup, codes = opening.setup(
            journal, initial, trails, answers=answers, stop=self._stop, reporter=reporter
        )

        flags = self._spend_flags()
        tracking = ownership.enter_context(ExitStack())
        workspace = tracking.enter_context(
            workspace_of(opening, setup, trails.values(), keep_all=flags.keep_files)
        )

        # The manifest makes it a run, so what a rerun takes over goes first.
        if source:
            source.store(setup)
        if opening.manifest is None:
            journal.put("run.json", encode(setup.manifest))
        hold(lambda: mark(folder, claim))

        log = TurnLog(setup, trails)
        if last and not source:
            log.admit_losses(last)
        # After a kill, files that differ may be the killed step's own work and no edits.
        edited_since = bool(source or (last and last.ending))
        dispatcher = Dispatcher(
            setup, log, self._orchestrator, codes, workspace, flags=flags, edited_since=edited_since
        )
        scheduler = Scheduler(setup, log, dispatcher, self._orchestrator)
        watch = TurnWatch(opening, setup, log, scheduler.widths)

        def work() -> TurnResult:
            watching = self._watcher(watch.progress) if self._watcher else nullcontext()
            with self._orchestrator.showing(watch.progress), watching:
                try:
                    with tracking:  # The folder is free before the run says that it has ended.
                        outcome = asyncio.run(scheduler.run(initial))
                    return self._conclude(outcome, opening, setup, log, watch)
                finally:
                    watch.leave()

        return work

    def _conclude(
        self, outcome: Outcome, opening: Opening, setup: Setup, log: TurnLog, watch: TurnWatch
    ) -> TurnResult:
        journal = setup.journal
        outcome = unless_records_are_lost(outcome, setup, log)
        failure = chief_failure(outcome, setup)
        ending = ending_of(outcome, failure, setup, log)
        overview = Overview(setup.manifest, TurnRecord(journal.turn, opening.claim, ending))
        run = Run(RunRecord(overview, log.trails, setup.answers, RunStore(opening.folder, setup.box)))
        try:
            _end(journal, replace(ending, questions=run.questions))
        except AgentcoreError:
            if failure is None:  # Otherwise that says more.
                raise
        watch.end(ending, cap_reached(outcome, setup))
        return TurnResult(run=run, number=journal.turn, ending=ending, failure=failure, opening=opening)

    @contextmanager
    def _ending_at_an_error(
        self, journal: Journal, opening: Opening, last: TurnRecord | None
    ) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_outside = outside_cause(error, self._orchestrator.reporter.is_server_fault)
            status = RunStatus.STOPPED if is_outside else RunStatus.FAILED
            reason = opening.secrets.mask(f"{type(error).__name__}: {error}")
            ending = Ending(status=status, at=time.time(), reason=reason)
            if last and last.ending:  # What that knew of the run's records still holds.
                ending = replace(
                    last.ending, status=status, at=ending.at, reason=reason, questions=(), bill=TurnBill()
                )
            with suppress(AgentcoreError):
                _end(journal, ending)
            raise

    def _spend_flags(self) -> Flags:
        """Prefect may retry the flow, and a person gave them only for this attempt."""
        if self._request is None:
            return Flags()
        flags, self._request.flags = self._request.flags, Flags()
        return flags

    def _in_background(self, work: Callable[[], TurnResult], ownership: ExitStack) -> TurnResult:
        """Work in another thread, so that a signal lands here and never halfway through a commit."""

        def as_owner() -> TurnResult:
            # A step may call another pipeline, which is a run of its own.
            requested.set(None)
            watcher.set(None)
            with ownership:
                return work()

        thread = ThreadPoolExecutor(1, thread_name_prefix="agentcore-scheduler")
        result = thread.submit(contextvars.copy_context().run, as_owner)
        thread.shutdown(wait=False)
        interruption = None
        try:
            while not result.done():
                # A time-out that Prefect raises in this thread could not end a longer wait.
                wait([result], timeout=0.5)
                if self._request and self._request.cancelled and not self._stop.requested:
                    self.stop("It was cancelled.")
        except BaseException as raised:
            interruption = raised
            self.stop("It was interrupted." if isinstance(raised, KeyboardInterrupt) else "It was cancelled.")
        return replace(result.result(), interruption=interruption)

    def _was_answered_meanwhile(self, result: TurnResult) -> bool:
        """Whether a deployed run got an answer while other steps still ran. Nothing else would wake it."""
        if not self._invocation.deployed or result.ending.status != RunStatus.WAITING or self._stop.reason():
            return False
        answers = result.opening.folder.answers()
        return any(question_key(question) in answers for question in result.run.questions)


def _end(journal: Journal, ending: Ending) -> None:
    journal.put(turn_name(journal.turn, "ending"), encode(ending))
