"""`run_pipeline` and `run_step`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.pipelines._declare import PipelineFlow, Step, TaskStep
from prefect_agentcore.pipelines._offline._turns import (
    NO_ANSWER,
    OfflineRun,
    finished_run,
    offline_definition,
)
from prefect_agentcore.pipelines._pipeline import pipeline
from prefect_agentcore.pipelines._step import Execution
from prefect_agentcore.pipelines._turn import InProcess
from prefect_agentcore.results import Fact
from prefect_agentcore.runs import Question, Run, StepRecord


def run_pipeline(
    flow: PipelineFlow,
    *,
    parameters: Mapping[str, Any] | None = None,
    answers: Mapping[str, object] | None = None,
    deps: object = None,
    workdir: str | Path | None = None,
) -> Run:
    """Run a pipeline in this process, with no Prefect server and with a store of its own.

    A step's `retries` follow at once. Prefect's other options, such as time-outs and hooks, do not apply.

    Args:
        flow: A flow made by `@pipeline`.
        parameters: The flow's.
        answers: By question id, by `step:id`, or for an approval by the tool's name. An answer is given
            each time that it is asked for. An iterator gives its next one.
        deps: `ctx.deps`, in place of what the pipeline would make.
        workdir: The work folder, in place of the pipeline's.

    Raises:
        RunWaiting: It asks something that `answers` does not have.
        Exception: Whatever a step raised.
    """
    run = OfflineRun(
        flow=flow,
        definition=offline_definition(flow, deps=deps, workdir=workdir),
        parameters=parameters or {},
        orchestrator=_RetryOrchestrator(),
        answer_to=partial(_given_answer, answers or {}),
    )
    return finished_run(run.take_turns())


def run_step(
    step: Step,
    *,
    state: Mapping[str, Any] | None = None,
    item: Any = None,
    answers: Mapping[str, object] | None = None,
    facts: Iterable[Fact] = (),
    deps: object = None,
    workdir: str | Path | None = None,
) -> Run:
    """Run one step by itself, as `run_pipeline` would, whatever its `when` says. Any failure is raised.

    Args:
        step: A step, or a nested pipeline.
        state: What earlier steps wrote.
        item: With `for_each`, the one item to run. By default, all those in `state`.
        answers: As for `run_pipeline`.
        facts: What it is told that earlier steps produced.
        deps: `ctx.deps`.
        workdir: The work folder. By default, the current folder.
    """
    if not isinstance(step, Step):
        raise InvalidInputError(f"run_step() takes what @step or nested() gives, not {type(step).__name__}.")
    initial, told = dict(state or {}), tuple(facts)
    if item is not None:
        if step.for_each is None:
            raise InvalidInputError(f"Step {step.name!r} has no for_each, so it takes no item.")
        initial[step.for_each] = [item]
    if strays := [each for each in told if not isinstance(each, Fact)]:
        raise InvalidInputError(f"facts takes Facts, not {type(strays[0]).__name__}.")

    alone = replace(step, after=(), when=None, optional=False, max_failures=None)
    seeds = {"earlier": lambda _: told} if told else None
    flow = pipeline(steps=[alone], seeds=seeds, name=step.name)(lambda: initial)
    return run_pipeline(flow, answers=answers, deps=deps, workdir=workdir)


class _RetryOrchestrator(InProcess):
    """Gives each step its `retries`."""

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        for _ in range(step.task_options.get("retries") or 0):
            result, task_run = await super().run(step, execution)
            if isinstance(result, StepRecord):
                return result, task_run
        return await super().run(step, execution)


def _given_answer(answers: Mapping[str, object], question: Question) -> object:
    names = [question.id, *([question.call.tool] if question.call else ())]
    for name in (*(f"{question.step}:{name}" for name in names), *names):
        if name in answers:
            given = answers[name]
            return next(given, NO_ANSWER) if isinstance(given, Iterator) else given
    return NO_ANSWER
