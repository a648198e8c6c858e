"""A step's results and a run's summary, as Prefect artifacts."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from prefect_agentcore.artifacts import Ticket
from prefect_agentcore.results import Contribution, Entry, ResultsView
from prefect_agentcore.runs import Run, bill_rows, record_of
from prefect_agentcore.ui._markdown import code_block, escape, table
from prefect_agentcore.ui._publish import keep_current, publish

_MAX_ROWS = 200


def publish_step(
    label: str, view: ResultsView, contribution: Contribution, tickets: Sequence[Ticket] = ()
) -> None:
    """What a step produced and what it was told. A step with neither publishes nothing."""
    parts = []
    if contribution.entry and contribution.entry.full:
        parts += ["### Produced", code_block(contribution.entry.full)]
    if contribution.revised:
        parts.append(
            f"Read again, as their files changed: {_listed([e.label for e in contribution.revised])}."
        )
    if tickets:
        rows = [
            (ticket.ref, ticket.kind, ticket.label or "", ticket.media_type, ticket.bytes)
            for ticket in tickets
        ]
        parts += ["### Artifacts", _capped_table(["Ref", "Kind", "Label", "Media type", "Bytes"], rows)]
    if view.prompt:
        parts += ["### Told", code_block(view.prompt)]
    if view.omitted:
        parts.append(f"Dropped by the budget: {_listed(view.omitted)}.")
    if parts:
        publish("\n\n".join(parts), description=f"Results of {escape(label)}")


def publish_run(run: Run) -> None:
    entries = (record.results.entry for record in record_of(run).steps)
    facts = {entry.label: len(entry.facts) for entry in entries if entry}
    rows = [
        (label, step.status, f"{step.seconds:.1f}", facts.get(label, ""), step.reason or "")
        for label, step in run.steps.items()
    ]
    parts = [f"### {escape(run.pipeline)}: {run.status}"]
    if run.reason:
        parts.append(escape(run.reason))
    parts.append(_capped_table(["Step", "Status", "Seconds", "Facts", "Note"], rows))
    if run.bill.steps:
        parts += ["### Bill", _capped_table(["Step", "Paid", "Reused"], bill_rows(run.bill))]
    if run.questions:
        asked = [(question.step, question.id, question.prompt) for question in run.questions]
        parts += ["### Waiting for", _capped_table(["Step", "Id", "Question"], asked)]
    parts.append(code_block(f"prefect-agentcore show {run.id}"))
    publish("\n\n".join(parts), description="Run summary", key=f"{run.pipeline}-summary")


def publish_ledger(flow_name: str, flow_run_id: UUID, entries: Iterable[Entry]) -> None:
    """The summary of a flow whose plain tasks use the hooks. No hook knows which task is the last."""

    def render() -> str:
        rows = [
            (
                entry.label,
                len(entry.facts),
                len(entry.files),
                entry.revision,
                "partial" if entry.partial else entry.source,
            )
            for entry in entries
        ]
        return _capped_table(["Task", "Facts", "Files", "Revision", "Source"], rows)

    keep_current(render, description="Results summary", key=f"{flow_name}-results", flow_run_id=flow_run_id)


def _capped_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    rest = f"\n\nAnd {len(rows) - _MAX_ROWS} more." if len(rows) > _MAX_ROWS else ""
    return table(headers, rows[:_MAX_ROWS]) + rest


def _listed(labels: Sequence[str]) -> str:
    rest = f" and {len(labels) - _MAX_ROWS} older" if len(labels) > _MAX_ROWS else ""
    return escape(", ".join(labels[-_MAX_ROWS:])) + rest
