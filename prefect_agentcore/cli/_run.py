"""The command that starts a run, shows it as it goes, and asks its questions."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from json import dumps
from typing import Any

from prefect_agentcore import pipelines
from prefect_agentcore._common import first_chars
from prefect_agentcore._locations import location_of
from prefect_agentcore.cli._asking import ask_at_the_terminal
from prefect_agentcore.cli._assignments import split_assignments
from prefect_agentcore.cli._inspect import print_run, run_json
from prefect_agentcore.cli._loading import load_entrypoint, typed_parameters
from prefect_agentcore.cli._options import JsonFlag, Params, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_text
from prefect_agentcore.cli._watching import quiet_prefect, say_how_to_see, watched
from prefect_agentcore.errors import RunStopped, RunWaiting
from prefect_agentcore.runs import Run, result_keys

_MAX_VALUE_CHARS = 20_000


def run(entrypoint: str, /, *, param: Params = (), json: JsonFlag = False, store: StoreOption = None) -> None:
    """Run a pipeline, and show its progress. In a terminal, it asks the run's questions and goes on.

    Args:
        entrypoint: The pipeline as `FILE:FLOW`, as in `pipeline.py:support`.
    """
    place = location_of(store) if store else None
    with redirect_stdout(sys.stderr):
        flow = load_entrypoint(entrypoint)
    with quiet_prefect():
        parameters = typed_parameters(flow, split_assignments(param, "--param"))
        take_turn: Callable[[], Run] = partial(pipelines.start, flow, parameters, place)
        while True:
            try:
                done = watched(take_turn)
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
    say_how_to_see(done)


def _print_result(run: Run, *, json: bool) -> None:
    if json:
        print_json({**run_json(run), "state": run.state})
        return
    print_run(run, json=False)
    for key in result_keys(run):
        text = _as_text(run.state[key])
        print_text(f"\n{key}:\n{first_chars(text, _MAX_VALUE_CHARS)}")
        if len(text) > _MAX_VALUE_CHARS:
            note(f"{key!r} is cut short. `prefect-agentcore state {run.name} --json` has all of it.")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, indent=2, ensure_ascii=False)
