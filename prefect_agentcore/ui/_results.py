"""What a step or a plain task produced and was told."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from prefect_agentcore._common import Secrets
from prefect_agentcore.results import Contribution, Entry, ResultsView
from prefect_agentcore.runs import Told
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import MAX_ROWS, capped_table, code_block, escape, fold, page
from prefect_agentcore.ui._publish import card_key, keep_current, publish
from prefect_agentcore.ui._values import is_long

_MAX_CHARS = 100_000


def ledger_markdown(contribution: Contribution, told: Told, excerpts: Excerpts) -> list[str]:
    parts = []
    if contribution.entry and contribution.entry.full:
        parts += ["### Produced", _block(excerpts.exact(contribution.entry.full, _MAX_CHARS))]
    if contribution.revised:
        parts.append(
            f"Read again, as their files changed: {_listed([e.label for e in contribution.revised])}."
        )
    if told.prompt:
        parts += ["### Told", _block(excerpts.exact(told.prompt, _MAX_CHARS))]
    if told.omitted:
        parts.append(f"Dropped by the budget: {_listed(told.omitted)}.")
    return parts


def publish_task(
    flow_name: str, name: str, label: str, view: ResultsView, contribution: Contribution
) -> None:
    """The card of a plain task that uses the hooks. One that produced and was told nothing has none."""
    told = Told(prompt=view.prompt, omitted=tuple(view.omitted))
    if parts := ledger_markdown(contribution, told, Excerpts(Secrets())):
        publish(page(parts), description=f"Results of {escape(label)}", key=card_key(flow_name, name))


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
        return capped_table(["Task", "Facts", "Files", "Revision", "Source"], rows)

    keep_current(render, description="Results summary", key=f"{flow_name}-results", flow_run_id=flow_run_id)


def _block(text: str) -> str:
    if is_long(text):
        return fold(f"{len(text):,} characters", code_block(text))
    return code_block(text)


def _listed(labels: Sequence[str]) -> str:
    rest = f" and {len(labels) - MAX_ROWS} older" if len(labels) > MAX_ROWS else ""
    return escape(", ".join(labels[-MAX_ROWS:])) + rest
