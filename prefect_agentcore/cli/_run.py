"""The command that starts a run, shows it as it goes, and asks its questions."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from json import dumps
from typing import Any

from prefect.settings import get_current_settings, temporary_settings

import prefect_agentcore
from prefect_agentcore import pipelines
from prefect_agentcore._common import AgentcoreError, StepFailedError, first_chars
from prefect_agentcore._locations import location_of
from prefect_agentcore.cli._asking import ask_at_the_terminal
from prefect_agentcore.cli._assignments import split_assignments
from prefect_agentcore.cli._inspect import print_run, run_json
from prefect_agentcore.cli._loading import load_entrypoint, typed_parameters
from prefect_agentcore.cli._options import JsonFlag, Params, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_text
from prefect_agentcore.cli._progress import showing_progress, without_chatter
from prefect_agentcore.errors import RunStopped, RunWaiting
from prefect_agentcore.runs import Run, result_keys

_MAX_VALUE_CHARS = 20_000
_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    os.path.dirname(prefect_agentcore.__file__) + os.sep,
    "<",
)


def run(entrypoint: str, /, *, param: Params = (), json: JsonFlag = False, store: StoreOption = None) -> None:
    """Run a pipeline, and show its progress. In a terminal, it asks the run's questions and goes on.

    Args:
        entrypoint: The pipeline as `FILE:FLOW`, as in `pipeline.py:support`.
    """
    place = location_of(store) if store else None
    with redirect_stdout(sys.stderr):
        flow = load_entrypoint(entrypoint)
    with without_chatter(), temporary_settings(set_defaults={"server.ephemeral.enabled": True}):
        parameters = typed_parameters(flow, split_assignments(param, "--param"))
        take_turn: Callable[[], Run] = partial(pipelines.start, flow, parameters, place)
        while True:
            try:
                done = _watched(take_turn)
                break
            except RunWaiting as waiting:
                answers = ask_at_the_terminal(waiting.run.questions)
                if not answers:
                    print_run(waiting.run, json=json, list_questions=False)
                    raise
                take_turn = partial(
                    pipelines.resume,
                    flow,
                    waiting.run.id,
                    answers=answers,
                    parameters=parameters,
                    store=place,
                )
            except RunStopped as stopped:
                print_run(stopped.run, json=json)
                raise
    _print_result(done, json=json)


def _watched(take_turn: Callable[[], Run]) -> Run:
    try:
        with showing_progress(), redirect_stdout(sys.stderr):  # What steps print is no part of our result.
            return take_turn()
    except AgentcoreError:
        raise
    except Exception as error:
        raise StepFailedError(_described(error)) from error


def _described(error: Exception) -> str:
    """An error, with the lines of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = traceback.format_list([frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)])
    return "".join([*own, *traceback.format_exception_only(error)]).rstrip()


def _print_result(run: Run, *, json: bool) -> None:
    if json:
        print_json({**run_json(run), "state": run.state})
        return
    print_run(run, json=False)
    for key in result_keys(run):
        print_text(f"\n{key}:\n{first_chars(_as_text(run.state[key]), _MAX_VALUE_CHARS)}")
    note(f"\n{_how_to_see(run)}")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, indent=2, ensure_ascii=False)


def _how_to_see(run: Run) -> str:
    settings, page = get_current_settings(), f"runs/flow-run/{run.id}"
    if settings.api.url:
        return f"See it in the Prefect UI: {settings.ui_url}/{page}"
    address = f"http://{settings.server.api.host}:{settings.server.api.port}"
    return f"To see it in the Prefect UI, run `prefect server start`, and open {address}/{page}"
