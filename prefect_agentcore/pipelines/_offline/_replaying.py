"""`replay`: today's code on the answers of a recorded run."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from prefect_agentcore._common import MASK, InvalidInputError, ReplayError, printable
from prefect_agentcore._exports import (
    Export,
    RunPlayback,
    difference,
    fits,
    read_export,
    without_network,
)
from prefect_agentcore.pipelines._declare import PipelineFlow, definition_of
from prefect_agentcore.pipelines._offline._stand_ins import ReplayOrchestrator
from prefect_agentcore.pipelines._offline._turns import (
    NO_ANSWER,
    OfflineRun,
    finished_run,
    offline_definition,
)
from prefect_agentcore.pipelines._offline._work_copy import WorkCopy
from prefect_agentcore.pipelines._turn import TurnResult, restored_parameters
from prefect_agentcore.runs import Question, Run, RunStatus, label_of

_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")
_MAX_SHOWN = 3


def replay(
    flow: PipelineFlow,
    file: str | Path,
    *,
    parameters: Mapping[str, Any] | None = None,
    deps: object = None,
    workdir: str | Path | None = None,
    allow_network: bool = False,
) -> Run:
    """Run today's code on the answers of a recorded run, as `run_pipeline` would, in a temporary folder.

    Models, tools, durable functions and people answer as they did then, and none is called. A step that is
    not idempotent does not run: its recorded result stands in for it. The replay of an unfinished run gives
    the run as it stands when a step needs a call that was never made.

    Args:
        flow: The run's pipeline.
        file: What `prefect-agentcore export RUN FILE` wrote.
        parameters: Those that the export does not hold, which are secrets and blocks, or that should change.
        deps: `ctx.deps`, in place of what the pipeline would make.
        workdir: The folder that is copied for the replay to work in. By default, the pipeline's work folder.
        allow_network: Let steps connect to anything, as to a database or an MCP server of the test's.

    Raises:
        ReplayError: A step asks or would do something else than it did. The message has the difference.
    """
    export, declared = read_export(file), definition_of(flow)
    if export.pipeline != flow.name:
        raise InvalidInputError(f"{file} holds a run of pipeline {export.pipeline!r}, not of {flow.name!r}.")
    playback = RunPlayback(export)
    with (
        _with_unused_keys(),
        nullcontext() if allow_network else without_network(playback),
        ExitStack() as stack,
    ):
        folder = WorkCopy(declared, playback, workdir, stack)
        result = OfflineRun(
            flow=flow,
            definition=replace(offline_definition(flow, deps=deps, workdir=None), workdir=folder.path),
            parameters=_parameters(flow, export, parameters or {}),
            orchestrator=ReplayOrchestrator(playback),
            answer_to=partial(_recorded_answer, playback),
            on_initial=folder.enter,
            playback=playback,
            id=playback.run_id,
        ).take_turns()
    return _checked_run(result, playback, file)


def _checked_run(result: TurnResult, playback: RunPlayback, file: str | Path) -> Run:
    export = playback.export
    if result.ending.status == RunStatus.DONE:
        playback.note_what_was_left_out()
    reached = {"", *(label_of(step) for step in playback.steps)}
    if playback.mismatches and (export.is_done or not reached.isdisjoint(playback.mismatches)):
        raise ReplayError(_report(playback, file))
    if playback.mismatches and not result.failure:  # It has gone as far as the unfinished run did.
        return result.run
    if result.failure and isinstance(result.failure.error, FileNotFoundError) and not export.work_home:
        result.failure.error.add_note(
            "A replay has the files that recorded tools and non-idempotent steps wrote only with track_files."
        )
    return finished_run(result)


@contextmanager
def _with_unused_keys() -> Iterator[None]:
    """An SDK's client cannot be made without a key, although nothing will be sent."""
    missing = [name for name in _KEY_VARIABLES if name not in os.environ]
    os.environ.update(dict.fromkeys(missing, "unused"))
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)


def _parameters(flow: PipelineFlow, export: Export, given: Mapping[str, Any]) -> dict[str, Any]:
    if needed := [
        name for name, each in export.parameters.items() if each.kind != "value" and name not in given
    ]:
        raise InvalidInputError(
            f"An export holds no secret and no block, so pass {', '.join(map(repr, needed))} in parameters=."
        )
    return restored_parameters(flow, export.parameters, given)


def _recorded_answer(playback: RunPlayback, question: Question) -> object:
    """What a person last said to these words. An approval's id names its call, so its words do not count."""
    step, prompt = question.step, playback.as_recorded(question.prompt)
    playback.used.add((step, question.id))
    answers = [each for each in playback.export.answers if _place(each.question) == _place(question)]
    for answer in reversed(answers):
        if question.call or fits(answer.question.prompt, prompt):
            return json.loads(str(answer.value)) if question.kind == "json" else answer.value
    if answers:
        diff = difference({"prompt": answers[-1].question.prompt}, {"prompt": prompt})
        playback.note_mismatch(step, f"asks {question.id!r} in other words than the recorded one", diff)
    elif (step, question.id) not in playback.export.open_questions:
        what = "asks what the recorded one did not"
        if question.call and MASK in prompt:
            what += ", or a secret that the export has masked keeps its answer from being found"
        playback.note_mismatch(step, what, printable(prompt))
    return NO_ANSWER


def _place(question: Question) -> tuple[str, str, int]:
    return question.step, question.id, question.number


def _report(playback: RunPlayback, file: str | Path) -> str:
    mismatches = [text for _, text in sorted(playback.mismatches.items())]
    if len(mismatches) > _MAX_SHOWN:
        mismatches[_MAX_SHOWN:] = [f"And {len(mismatches) - _MAX_SHOWN:,} more steps differ."]
    advice = f"If that is meant, run the pipeline again, and replace {file} with `prefect-agentcore export`."
    return "\n\n".join([*mismatches, advice])
