"""The commands that run steps."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Annotated, Any

from cyclopts import Parameter

from prefect_agentcore import pipelines
from prefect_agentcore._locations import Store, locate_run, location_of, open_run
from prefect_agentcore.cli._assignments import answer_text, split_assignments, typed_value
from prefect_agentcore.cli._inspect import print_run
from prefect_agentcore.cli._loading import load_pipeline, typed_parameters
from prefect_agentcore.cli._options import JsonFlag, Params, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table
from prefect_agentcore.cli._watching import quiet_prefect, say_how_to_see, watched
from prefect_agentcore.errors import RunStopped, RunWaiting
from prefect_agentcore.pipelines import Planned, plan_rerun, store_answers, wake_deployment
from prefect_agentcore.runs import Run, RunStatus, has_failures, questions_named, record_of

Entrypoint = Annotated[
    str | None, Parameter(help="The pipeline as `FILE:FLOW`, in place of the recorded one.")
]
Force = Annotated[bool, Parameter(negative=(), help="Run non-idempotent steps and calls again.")]


def resume(
    run: RunArgument,
    /,
    *,
    force: Force = False,
    keep_files: Annotated[
        bool, Parameter(negative=(), help="Keep what an unfinished attempt left in a tracked work folder.")
    ] = False,
    retry_failed: Annotated[
        bool,
        Parameter(negative=(), help="Try failed items and optional steps again, with what follows them."),
    ] = False,
    max_tokens: Annotated[int | None, Parameter(help="A new cap on the whole run's tokens.")] = None,
    max_cost: Annotated[float | None, Parameter(help="A new cap on its cost, in US dollars.")] = None,
    entrypoint: Entrypoint = None,
    param: Params = (),
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Continue an unfinished run: restore the steps that still hold, and run the rest."""
    source, place = _open(run, store)
    if source.status == RunStatus.DONE and not (retry_failed and has_failures(source)):
        retry = " --retry-failed tries its failed steps again." if has_failures(source) else ""
        note(f"The run is done already. `rerun` makes a new one from it.{retry}")
        print_run(source, json=json)
        return
    flow, parameters = _load(source, entrypoint, param)
    options: dict[str, Any] = {"force": force, "keep_files": keep_files, "retry_failed": retry_failed}
    options |= {"max_tokens": max_tokens, "max_cost": max_cost, "parameters": parameters}
    _report(lambda: pipelines.resume(flow, source.id, store=place, **options), json=json)


def answer(
    run: RunArgument,
    id: str,
    value: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    entrypoint: Entrypoint = None,
    param: Params = (),
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Answer a run's question, and continue the run. A deployed run is left to its deployment.

    Args:
        id: The question's id, or `STEP:ID` where several steps ask under one id.
        value: `yes` or `no`, one of the options, text, or for a schema JSON or `@FILE`.
    """
    source, place = _open(run, store)
    [question] = questions_named(source, [id])
    store_answers(source, {id: answer_text(question, value)})
    note("The answer is stored.")
    source = open_run(source.id, place)  # It may have begun to wait since, without seeing the answer.
    if wake_deployment(source):
        note("The run's deployment will continue it in a moment. Until then, `show` says that it waits.")
    elif source.status == RunStatus.RUNNING:
        note("Other steps are still running. When they have finished, continue with `resume`.")
    else:
        return resume(source.id, entrypoint=entrypoint, param=param, json=json, store=store)
    return print_run(source, json=json)


def rerun(
    run: RunArgument,
    /,
    *,
    from_step: Annotated[str, Parameter(name="--from", help="The step to repeat, with all that follows it.")],
    values: Annotated[
        Sequence[str],
        Parameter(
            name="--set",
            negative=(),
            json_list=False,
            help="State as `KEY=VALUE` or `KEY=@FILE`. Repeatable.",
        ),
    ] = (),
    dry_run: Annotated[bool, Parameter(negative=(), help="Only list what would run, and why.")] = False,
    force: Force = False,
    entrypoint: Entrypoint = None,
    param: Params = (),
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Make a new run that repeats one step and its descendants, and reuses the rest."""
    source, place = _open(run, store)
    state = {key: _state_value(source, key, text) for key, text in split_assignments(values, "--set").items()}
    flow, parameters = _load(source, entrypoint, param)
    options: dict[str, Any] = {
        "from_step": from_step,
        "state": state,
        "parameters": parameters,
        "store": place,
    }
    if not dry_run:
        _report(lambda: pipelines.rerun(flow, source.id, force=force, **options), json=json)
        return
    _print_plan(plan_rerun(flow, source.id, **options), force=force, json=json)


def _print_plan(plan: Sequence[Planned], *, force: bool, json: bool) -> None:
    if json:
        print_json([{**asdict(row), "runs": row.reason is not None} for row in plan])
    else:
        rows = ((row.step, "run" if row.reason else "be restored", row.reason or "") for row in plan)
        print_table(["STEP", "WOULD", "WHY"], rows)
        if files := [(path, row.step) for row in plan for path in row.files]:
            print()
            print_table(["FILE THAT WOULD CHANGE", "FOR STEP"], files)
    if not force and (guarded := [repr(row.step) for row in plan if row.needs_force]):
        note(f"The rerun needs --force, as it repeats work that is not idempotent: {', '.join(guarded)}.")


def _open(run: str, store: str | None) -> tuple[Run, Store]:
    folder, place = locate_run(run, store)
    # Loading the pipeline changes the current folder, which a relative path must survive.
    place = location_of(place) if isinstance(place, str) else place
    return open_run(folder.run_id, place), place


def _load(source: Run, entrypoint: str | None, params: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    texts = split_assignments(params, "--param")
    with redirect_stdout(sys.stderr):
        flow = load_pipeline(record_of(source).overview.turn.claim, entrypoint)
    return flow, typed_parameters(flow, texts)


def _state_value(source: Run, key: str, text: str) -> Any:
    if key not in source.state:
        note(f"The run's state has no key {key!r}, so this adds one.")
    was_text = isinstance(source.state.get(key), str) and not text.startswith('"')
    return text if was_text else typed_value(key, text)


def _report(take_turn: Callable[[], Run], *, json: bool) -> None:
    try:
        with quiet_prefect():
            run = watched(take_turn)
    except (RunWaiting, RunStopped) as unfinished:
        print_run(unfinished.run, json=json, list_questions=not isinstance(unfinished, RunWaiting))
        raise
    print_run(run, json=json)
    say_how_to_see(run)
