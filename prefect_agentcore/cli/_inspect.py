"""The commands that read runs."""

from dataclasses import asdict
from typing import Annotated, Any

from cyclopts import Parameter, validators

from prefect_agentcore._common import one_line
from prefect_agentcore._locations import matching_runs, open_run
from prefect_agentcore.cli._options import JsonFlag, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table, print_text
from prefect_agentcore.cli._step_rows import step_rows, summed_bill
from prefect_agentcore.runs import (
    Overview,
    Question,
    Run,
    RunStatus,
    bill_rows,
    describe_questions,
    overview_of,
    record_of,
)

_QUESTION_FIELDS = ("step", "id", "prompt", "kind", "options", "call", "schema", "default", "problem")


def runs(
    *,
    pipeline: str | None = None,
    status: RunStatus | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 20,
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """List runs, the most recently active first.

    Args:
        pipeline: Only the runs of the flow with this name.
        status: Only the runs that stand so.
        limit: The most runs to list.
    """
    # One run beyond the limit shows whether there are more.
    found = list(matching_runs(store, pipeline=pipeline, status=status, limit=limit + 1, warn=note))
    rows = [summary(overview_of(run)) for run in found[:limit]]
    if json:
        print_json(rows)
    elif rows:
        columns = ("id", "name", "pipeline", "status", "created")
        print_table([name.upper() for name in columns], ([row[name] for name in columns] for row in rows))
    if not rows:
        note(f"This store holds no {'such ' if pipeline or status else ''}runs. --store names another.")
    elif len(found) > limit:
        note("There are older ones. --limit lists more.")


def show(
    run: RunArgument,
    /,
    *,
    every_item: Annotated[bool, Parameter(name="--all", negative=())] = False,
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Show a run and its steps.

    Args:
        every_item: List each item of a large fan-out, and not only those that need a look.
    """
    print_run(open_run(run, store), json=json, every_item=every_item)


def print_run(run: Run, *, json: bool, list_questions: bool = True, every_item: bool = False) -> None:
    if json:
        print_json(run_json(run))
        return
    print_text(one_line(f"{run.name} ({run.pipeline}): {run.status}"))
    print_text(f"Run {run.id}, started {run.created:%Y-%m-%d %H:%M:%S} UTC")
    if rerun := record_of(run).overview.manifest.rerun:
        print_text(one_line(f"A rerun of {rerun.of} from {rerun.from_step}"))
    if run.reason:
        print_text(one_line(run.reason))
    print_text("")
    print_table(["STEP", "STATUS", "SECONDS", "NOTE"], step_rows(run, every_item=every_item))
    if run.bill.steps:
        print_text("")
        print_table(["BILL", "PAID", "REUSED"], bill_rows(run.bill if every_item else summed_bill(run)))
    if run.questions and list_questions:
        print_text(f"\nWaiting for:\n{describe_questions(run.questions)}")


def run_json(run: Run) -> dict[str, Any]:
    return {
        **summary(record_of(run).overview),
        "steps": [{"label": label, **asdict(step)} for label, step in run.steps.items()],
        "questions": [_question_json(question) for question in run.questions],
        "bill": asdict(run.bill),
    }


def _question_json(question: Question) -> dict[str, Any]:
    fields = asdict(question)
    return {name: fields[name] for name in _QUESTION_FIELDS}


def summary(overview: Overview) -> dict[str, Any]:
    manifest = overview.manifest
    return {
        "id": manifest.id,
        "name": manifest.name,
        "pipeline": manifest.pipeline,
        "status": overview.status,
        "reason": overview.reason,
        "created": overview.created.isoformat(timespec="seconds"),
        "rerun_of": manifest.rerun.of if manifest.rerun else None,
    }
