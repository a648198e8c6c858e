"""The command that shows what a step was told, and its agents' conversations."""

from prefect_agentcore._locations import open_run
from prefect_agentcore.agents import transcript
from prefect_agentcore.cli._options import JsonFlag, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_text
from prefect_agentcore.runs import StepCalls, record_of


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
    step_id = next(record.step for record in stored.steps if record.label == step)
    for line in transcript(StepCalls(stored.store.folder, step_id).exchanges(), view.prompt):
        print_text(line)
    if not (view.prompt or view.requests):
        note(f"Step {step!r} was told nothing.")
