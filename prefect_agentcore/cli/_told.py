"""The command that shows what a step was told, and its agents' conversations."""

from prefect_agentcore._locations import open_run
from prefect_agentcore.agents import transcript
from prefect_agentcore.cli._options import JsonFlag, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_text
from prefect_agentcore.runs import calls_behind, record_of


def told(run: RunArgument, step: str, /, *, json: JsonFlag = False, store: StoreOption = None) -> None:
    """Show what a step was told of earlier steps, and its agents' conversations.

    Args:
        step: Its label, as `show` gives it.
    """
    opened = open_run(run, store)
    view = opened.told(step)
    if json:
        print_json({"step": step, **vars(view)})
        return
    if view.prompt:
        print_text(view.prompt)
    stored = record_of(opened)
    record = next(record for record in stored.steps if record.label == step)
    if record.reused_from:
        note(f"It was reused from run {record.reused_from}.")
    for line in transcript(calls_behind(stored.store.folder, record).exchanges(), view.prompt):
        print_text(line)
    if not (view.prompt or view.requests):
        note(f"Step {step!r} was told nothing.")
