"""Taking a run's turns in this process, until it needs an answer that nobody has."""

from __future__ import annotations

import inspect
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from prefect_agentcore._common import InvalidInputError, settled
from prefect_agentcore._exports import RunPlayback
from prefect_agentcore._settings import work_home
from prefect_agentcore.blocks import ResultsLedger
from prefect_agentcore.errors import RunStopped, RunWaiting
from prefect_agentcore.pipelines._declare import Definition, PipelineFlow, definition_of
from prefect_agentcore.pipelines._prefect import bound_arguments, checked_parameters, without_run_logger
from prefect_agentcore.pipelines._turn import InProcess, Invocation, Turn, TurnRequest, TurnResult
from prefect_agentcore.runs import Question, Run, RunStatus, checked_answer, describe_questions

NO_ANSWER = object()
_MAX_TURNS = 1000


@dataclass(kw_only=True)
class OfflineRun:
    """One run of a pipeline.

    Attributes:
        definition: Takes the place of the flow's own: see `offline_definition`.
        answer_to: Gives the answer to a question, or `NO_ANSWER`.
        on_initial: Is given what the pipeline's function returned, and gives the initial state.
    """

    flow: PipelineFlow
    definition: Definition
    parameters: Mapping[str, Any]
    orchestrator: InProcess
    answer_to: Callable[[Question], object]
    on_initial: Callable[[object], object] = lambda returned: returned
    playback: RunPlayback | None = None
    id: str = field(default_factory=lambda: str(uuid4()))

    def take_turns(self) -> TurnResult:
        arguments = self._arguments()
        store = tempfile.mkdtemp(dir=_stores().name)
        try:
            for previous in (None, *range(1, _MAX_TURNS)):
                with without_run_logger():
                    result = self._turn(arguments, store, previous).take()
                if result.interruption:
                    raise result.interruption
                if result.ending.status != RunStatus.WAITING or not self._answer(result):
                    return result
        finally:
            shutil.rmtree(work_home() / self.id, ignore_errors=True)
        raise InvalidInputError(
            f"The run still asks after {_MAX_TURNS:,} answers. Give an iterator of answers, as in "
            "iter([False, True]), so that its loop ends."
        )

    def _arguments(self) -> inspect.BoundArguments:
        bound = bound_arguments(self.flow, self.parameters)
        bound.apply_defaults()
        bound.arguments.update(checked_parameters(self.flow, bound.arguments))
        return bound

    def _turn(self, arguments: inspect.BoundArguments, store: str, previous: int | None) -> Turn:
        def call_function() -> object:
            return self.on_initial(settled(self.definition.function(*arguments.args, **arguments.kwargs)))

        invocation = Invocation(
            flow=self.flow,
            parameters=arguments.arguments,
            call_function=call_function,
            run_id=self.id,
            flow_run_id=self.id,
            flow_run_name="test",
        )
        request = TurnRequest(
            function=self.flow.fn,
            store=store,
            run_id=self.id if previous else None,
            dead_turn=previous,
            definition=self.definition,
            playback=self.playback.of_step if self.playback else None,
        )
        return Turn(invocation, request, self.orchestrator)

    def _answer(self, result: TurnResult) -> bool:
        """Whether any open question got an answer."""
        given = ((question, self.answer_to(question)) for question in result.run.questions)
        answers = [
            (question, checked_answer(question, value)) for question, value in given if value is not NO_ANSWER
        ]
        result.opening.folder.store_answers(answers)
        return bool(answers)


def offline_definition(flow: PipelineFlow, *, deps: object, workdir: str | Path | None) -> Definition:
    """The flow's own, with all that it stores going to the run's store."""
    declared = definition_of(flow)

    def results(state: Mapping[str, Any]) -> object:
        ledger = declared.results
        if callable(ledger):
            ledger = settled(ledger(state)) or False
        if isinstance(ledger, ResultsLedger):
            return ledger.model_copy(update={"store": None})
        return ledger is not False

    return replace(
        declared,
        store=None,
        artifacts=None,
        results=results,
        workdir=workdir or declared.workdir,
        deps=declared.deps if deps is None else lambda: deps,
    )


def finished_run(result: TurnResult) -> Run:
    """The run if it is done. Otherwise this raises what a call of the flow would."""
    run = result.run
    if result.failure:
        result.failure.error.add_note(f"The run failed at step {result.failure.label!r}.")
        raise result.failure.error
    if result.ending.status == RunStatus.WAITING:
        raise RunWaiting(f"The run has no answer to:\n{describe_questions(run.questions)}", run=run)
    if result.ending.status != RunStatus.DONE:
        raise RunStopped(f"The run has stopped. {result.ending.reason}", run=run)
    return run


@cache
def _stores() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the process, since a `Run` reads its bill and its artifacts when it is asked."""
    return tempfile.TemporaryDirectory(prefix="agentcore-", ignore_cleanup_errors=True)
