"""`replay`: today's code on the answers of a recorded run."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError, ReplayError, from_setting
from prefect_agentcore._exports import (
    Export,
    RunPlayback,
    copy_project,
    difference,
    fits,
    read_export,
    refuse_connections,
    write_files,
)
from prefect_agentcore._settings import work_home
from prefect_agentcore.pipelines._declare import Definition, PipelineFlow, definition_of
from prefect_agentcore.pipelines._offline._stand_ins import Replaying
from prefect_agentcore.pipelines._offline._turns import (
    NO_ANSWER,
    OfflineRun,
    finished_run,
    offline_definition,
)
from prefect_agentcore.pipelines._turn import restored_parameters
from prefect_agentcore.runs import Question, Run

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
    not idempotent does not run: its recorded result stands in for it.

    Args:
        flow: The run's pipeline.
        file: What `prefect-agentcore export RUN FILE` wrote.
        parameters: Those that the export does not hold, which are secrets and blocks.
        deps: `ctx.deps`, in place of what the pipeline would make.
        workdir: The folder that is copied for the replay to work in. By default, the pipeline's work folder.
        allow_network: Let steps connect to anything, as to a database or an MCP server of the test's.

    Raises:
        ReplayError: A step asks or would do something else than it did. The message has the difference.
    """
    export, declared = read_export(file), definition_of(flow)
    if export.pipeline != flow.name:
        raise InvalidInputError(f"{file} holds a run of pipeline {export.pipeline!r}, not of {flow.name!r}.")
    playback = RunPlayback(export, is_offline=not allow_network)
    refuse_connections()
    with ExitStack() as stack:
        stack.enter_context(_with_unused_keys())
        folder = _WorkCopy(export, declared, workdir, stack)
        run = OfflineRun(
            flow=flow,
            definition=replace(offline_definition(flow, deps=deps, workdir=None), workdir=folder.made_for),
            parameters=_parameters(flow, export, parameters or {}),
            orchestrator=Replaying(export, playback),
            answer_to=partial(_recorded_answer, export, playback),
            # As in a resume, the function is called only if it has changed: it may give the time of day.
            initial=export.initial if export.code == declared.code else None,
            playback=playback,
        )
        playback.renamed = {str(folder.path): export.workdir, run.id: export.run_id}
        if export.work_home:
            playback.renamed[str(work_home())] = export.work_home
        result = run.take_turns()
    if playback.mismatches:
        raise ReplayError(_report(playback, file))
    return finished_run(result)


class _WorkCopy:
    """The temporary work folder. Which folder it is a copy of may depend on the initial state."""

    def __init__(
        self, export: Export, declared: Definition, source: str | Path | None, stack: ExitStack
    ) -> None:
        if source is not None and not Path(source).is_dir():
            raise InvalidInputError(f"workdir must be a folder, and {source} is none.")
        parent = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-"))).resolve()
        # Private folders are named after it, and their paths may be in recorded calls.
        self.path = parent / (os.path.basename(os.path.abspath(export.workdir)) or "work")
        self._export = export
        self._declared = declared.workdir
        self._source = source
        self._stack = stack

    def made_for(self, state: Mapping[str, Any]) -> Path:
        if self.path.exists():
            return self.path
        own = Path(from_setting(self._declared, state) or ".").expanduser().resolve()
        source = Path(self._source or own).resolve()
        self.path.mkdir()
        if source.is_dir():
            copy_project(source, self.path)
        write_files(self.path, self._export.files)
        if own == Path.cwd():  # Then steps may reach it by relative paths.
            self._stack.enter_context(chdir(self.path))
        return self.path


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


def _recorded_answer(export: Export, playback: RunPlayback, question: Question) -> object:
    """What a person last said to these words. An approval's id names its call, so its words do not count."""
    asked = (question.step, question.id, question.number)
    answers = [
        each
        for each in export.answers
        if (each.question.step, each.question.id, each.question.number) == asked
    ]
    prompt = playback.as_recorded(question.prompt)
    for answer in reversed(answers):
        if question.call or fits(answer.question.prompt, prompt):
            return json.loads(str(answer.value)) if question.kind == "json" else answer.value
    if answers:
        what = f"asks {question.id!r} in other words than the recorded one"
        playback.note_mismatch(
            question.step, what, difference({"prompt": answers[-1].question.prompt}, {"prompt": prompt})
        )
    elif (question.step, question.id) not in export.open_questions:
        playback.note_mismatch(question.step, "asks what the recorded one did not", prompt)
    return NO_ANSWER


def _report(playback: RunPlayback, file: str | Path) -> str:
    mismatches = [text for _, text in sorted(playback.mismatches.items())]
    if len(mismatches) > _MAX_SHOWN:
        mismatches[_MAX_SHOWN:] = [f"And {len(mismatches) - _MAX_SHOWN:,} more steps differ."]
    advice = f"If that is meant, run the pipeline again, and replace {file} with `prefect-agentcore export`."
    return "\n\n".join([*mismatches, advice])
