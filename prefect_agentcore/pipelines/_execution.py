"""One turn of a run, from the flow's body: claim the run, schedule its steps, and record how it ended."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from prefect_agentcore._common import AgentcoreError, InvalidInputError
from prefect_agentcore.errors import RunStopped, RunWaiting
from prefect_agentcore.pipelines._executor import Executor
from prefect_agentcore.pipelines._forms import answered_since, store_submitted, suspend_for
from prefect_agentcore.pipelines._inputs import Initial
from prefect_agentcore.pipelines._job import describe
from prefect_agentcore.pipelines._opening import Opening, requested
from prefect_agentcore.pipelines._points import Halt, Outcome
from prefect_agentcore.pipelines._progress import Progress
from prefect_agentcore.pipelines._scheduler import Scheduler
from prefect_agentcore.pipelines._settling import settle
from prefect_agentcore.pipelines._setup import Setup
from prefect_agentcore.pipelines._stopping import Brake
from prefect_agentcore.runs import (
    Ending,
    Journal,
    Overview,
    Run,
    RunStatus,
    Turn,
    describe_questions,
    mark,
    owning,
    refuse_if_alive,
    turn_name,
)
from prefect_agentcore.ui import flush, publish_run, wait_until_recorded, warn


class Execution:
    def __init__(self, call_function: Callable[[], object]) -> None:
        context = FlowRunContext.get()
        if context is None or context.flow is None or context.flow_run is None:
            raise InvalidInputError("A pipeline runs only as a flow. Call it, and not its .fn.")
        request = requested.get()
        mine = request if request and request.function is context.flow.fn else None
        self._open = partial(Opening, context.flow, context.flow_run, context.parameters or {}, mine)
        self._runner = context.task_runner
        self._call_function = call_function
        self._brake = Brake()
        self._interruption: BaseException | None = None

    async def run_async(self) -> Run | State[object]:
        work = asyncio.ensure_future(asyncio.to_thread(self.run))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            self._stop("It was cancelled.")
            with suppress(Exception):
                await work
            raise

    def run(self) -> Run | State[object]:
        opening = self._open()
        folder, claim = opening.folder, opening.claim
        # A function that refuses its parameters must leave no run behind.
        initial = None if opening.manifest or opening.carried else opening.initial(self._call_function, {})
        last = folder.last_turn()
        if last and last.number != opening.request.dead_turn:
            refuse_if_alive(folder, last, claim.flow_run_id)
        with owning(folder, claim, last) as journal:
            try:
                run, outcome = self._take_turn(opening, journal, last, initial)
            except Exception as error:
                reason = opening.secrets.mask(f"{type(error).__name__}: {error}")
                with suppress(AgentcoreError):
                    _end(journal, Ending(status=RunStatus.FAILED, at=time.time(), reason=reason))
                raise
        flush()
        wait_until_recorded()
        waits = claim.deployed and run.status == RunStatus.WAITING and not self._brake.reason()
        if waits and answered_since(folder, run.questions):
            return self.run()
        return self._result(run, outcome, journal.turn, opening)

    def _take_turn(
        self, opening: Opening, journal: Journal, last: Turn | None, initial: Initial | None
    ) -> tuple[Run, Outcome]:
        folder, claim = opening.folder, opening.claim
        if last:
            _take_over_from(last, opening)
        trails = opening.carried.trails if opening.carried else folder.trails() if last else {}
        initial = initial or opening.initial(self._call_function, trails)
        setup = opening.setup(journal, initial, folder.answers() if last else {}, self._brake)
        if opening.carried:
            opening.carried.store(setup)
        if opening.manifest is None:
            journal.write("run.json", setup.manifest)
        mark(folder, claim)
        progress = Progress(setup, trails)
        # Prefect may retry the flow, and a person forced only this attempt.
        force, opening.request.force = opening.request.force, False
        # Files that differ after a kill may be the killed step's own work, and its view must not change.
        edited_since = bool(opening.carried or (last and last.ending))
        executor = Executor(setup, progress, self._runner, force=force, edited_since=edited_since)
        outcome = self._schedule(Scheduler(setup, progress, executor), initial)

        ending = self._ending(outcome, setup)
        run = Run(
            Overview(setup.manifest, Turn(journal.turn, claim, ending)),
            trails,
            setup.answers,
            folder,
            setup.box,
        )
        try:
            _end(journal, replace(ending, questions=run.questions))
        except AgentcoreError:
            if ending.status != RunStatus.FAILED:  # Otherwise the step's error says more.
                raise
        with suppress(AgentcoreError):  # The bill is read from the store, which may be what failed.
            publish_run(run)
        return run, outcome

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
            self._stop(
                f"It was {'interrupted' if isinstance(interruption, KeyboardInterrupt) else 'cancelled'}."
            )
        return work.result()

    def _stop(self, reason: str) -> None:
        self._brake.requested = reason
        warn("Stopping once the running steps have finished and are recorded.")

    def _ending(self, outcome: Outcome, setup: Setup) -> Ending:
        ending = partial(Ending, at=time.time())
        if not isinstance(outcome, Halt):
            return ending(status=RunStatus.DONE)
        if failure := next((f for f in outcome.failures if isinstance(f.error, Exception)), None):
            reason = f"Step {failure.label!r} failed. {describe(failure.error, setup)}"
            return ending(status=RunStatus.FAILED, reason=reason)
        if outcome.stopped or outcome.failures:
            return ending(status=RunStatus.STOPPED, reason=self._brake.reason() or "Prefect suspended it.")
        return ending(status=RunStatus.WAITING)

    def _result(self, run: Run, outcome: Outcome, turn: int, opening: Opening) -> Run | State[object]:
        """Prefect retries only a Failed run, so the states of an unfinished one are of the type Cancelled."""
        if self._interruption and not isinstance(self._interruption, KeyboardInterrupt):
            raise self._interruption  # Prefect's own signal: it sets the state.
        if not isinstance(outcome, Halt):
            return run
        advice = f"Continue with: {opening.command('resume')}"
        if outcome.failures:
            first = outcome.failures[0]
            advice += " --force" if first.needs_force else ""
            first.error.add_note(f"Run {run.name!r} failed at step {first.label!r}. {advice}")
            raise first.error
        if run.status == RunStatus.STOPPED:
            stopped = RunStopped(f"Run {run.name!r} has stopped. {run.reason}\n{advice}", run=run)
            return Cancelled(name="Stopped", message=run.reason, data=stopped)
        if opening.claim.deployed:
            suspend_for(run.questions, turn)
        return Cancelled(name="Waiting", message="It needs an answer.", data=_waiting(run, opening))


def _take_over_from(last: Turn, opening: Opening) -> None:
    claim, ending = opening.claim, last.ending
    store_submitted(opening.folder, last)
    if ending is None or last.claim.flow_run_id != claim.flow_run_id:
        settle(last.claim.flow_run_id, claim.flow_run_id, claim.flow_run_name)


def _end(journal: Journal, ending: Ending) -> None:
    journal.write(turn_name(journal.turn, "ending"), ending)


def _waiting(run: Run, opening: Opening) -> RunWaiting:
    return RunWaiting(
        f"Run {run.name!r} is waiting for:\n{describe_questions(run.questions)}\n"
        f"Answer with: {opening.command('answer')} ID VALUE",
        run=run,
    )
