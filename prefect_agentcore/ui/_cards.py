"""A step's card: what it wrote, read, produced, was told and said. A large fan-out's is a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from prefect_agentcore._common import digest, first_names
from prefect_agentcore.agents import conversations_of
from prefect_agentcore.artifacts import Ticket
from prefect_agentcore.runs import (
    EVERY_KEY,
    INPUT,
    Bill,
    StepId,
    StepRecord,
    label_of,
    namespace_of,
)
from prefect_agentcore.ui._conversations import conversations_markdown
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._files import files_markdown
from prefect_agentcore.ui._markdown import (
    MAX_ROWS,
    Markup,
    capped_table,
    code_block,
    escape,
    fold,
    link,
    page,
    quote,
)
from prefect_agentcore.ui._questions import questions_markdown
from prefect_agentcore.ui._results import ledger_markdown
from prefect_agentcore.ui._story import Story
from prefect_agentcore.ui._values import titled, values_markdown
from prefect_agentcore.ui._verdicts import verdicts_table

MAX_FAILURES_OF_A_TABLE = 20
_MAX_TICKETS = 50
_MAX_PREVIEWS = 5
_MAX_PREVIEW_BYTES = 8000
_MAX_REASON_CHARS = 3000
_MAX_CELL_CHARS = 120
_MAX_LABEL_CHARS = 200
_MAX_WRITERS = 5
_ENDINGS = {
    "done": "",
    "failed": ", which failed",
    "waiting": ", until it asked",
    "stopped": ", until it stopped",
}
_VERBS = {"set": "", "append": " (appended)", "merge": " (merged)"}
_TEXT_TYPES = ("text/", "application/json", "application/yaml", "application/xml")


@dataclass(frozen=True, kw_only=True)
class Card:
    """A card that a run should have. Its Markdown is made only when it is about to be sent."""

    step: StepId
    version: str
    """Differs whenever the card would."""
    description: str
    kind: Literal["failure", "table", "step"]

    @property
    def label(self) -> str:
        return label_of(self.step)


def due_cards(story: Story) -> list[Card]:
    """The cards of the steps that have a task run in this turn and have ended. Failures come first."""
    cards = []
    failures_in_tables = 0
    for step, record in story.records.items():
        has_ended = record.status in _ENDINGS and step not in story.running
        if record.structural or not has_ended or record.label not in story.tasks.ids:
            continue
        if story.is_in_a_table(step):
            failures_in_tables += record.status == "failed"
            if record.status != "failed" or failures_in_tables > MAX_FAILURES_OF_A_TABLE:
                continue
        if _has_something_to_show(story, record):
            cards.append(_card(step, (record.token, record.status), record.status))
    for group, items in story.large_fan_outs.items():
        if story.status(group) != "running":
            tokens = [story.records[step].token for step in (*items, group) if step in story.records]
            cards.append(Card(step=group, version=digest(tokens), description=_title(group), kind="table"))
    return sorted(cards, key=lambda card: ("failure", "table", "step").index(card.kind))


def card_markdown(story: Story, card: Card) -> str:
    if card.kind == "table":
        return _fan_out(story, card.step)
    record, excerpts = story.records[card.step], story.excerpts()
    # Conversations are made first, since their calls show which words are secrets.
    said = _conversations(story, record, excerpts)
    parts = [
        *_lead(story, record, excerpts),
        *_wrote(story, record, excerpts),
        *files_markdown(record.files, excerpts, with_content=story.is_full),
        *_read(story, record, excerpts),
        *_artifacts(story, record, excerpts),
        *ledger_markdown(record.results, record.told, excerpts),
        *said,
        story.missing_note(excerpts),
    ]
    commands = []
    if said or record.told.prompt:
        commands.append(story.command("told", record.label))
    if record.writes:
        commands.append(story.command("state", options=[f"--at={record.label}"]))
    if record.files and record.files.count:
        commands.append(story.command("files", options=[f"--at={record.label}", "--patch"]))
    if not (commands and (excerpts.has_cut or not story.is_full)):
        return page(parts)
    return page(parts, ending=["### The rest", code_block("\n".join(commands), "sh")])


def tickets_table(tickets: Sequence[tuple[str, Ticket]], total: int, excerpts: Excerpts) -> str:
    """Stored artifacts, each with the cell for its step."""
    rows = [
        (
            step,
            ticket.ref,
            excerpts.exact(ticket.kind, _MAX_CELL_CHARS),
            excerpts.exact(ticket.label or "", _MAX_CELL_CHARS),
            excerpts.exact(ticket.media_type, _MAX_CELL_CHARS),
            f"{ticket.bytes:,}",
        )
        for step, ticket in tickets
    ]
    headers = ["Step", "Ref", "Kind", "Label", "Media type", "Bytes"]
    if not any(step for step, _ in tickets):
        return capped_table(headers[1:], [row[1:] for row in rows], total)
    return capped_table(headers, rows, total)


def _card(step: StepId, version: object, status: str) -> Card:
    kind: Literal["failure", "step"] = "failure" if status == "failed" else "step"
    return Card(step=step, version=digest(version), description=_title(step) + _ENDINGS[status], kind=kind)


def _title(step: StepId) -> str:
    return f"Results of {escape(label_of(step)[:_MAX_LABEL_CHARS])}"


def _has_something_to_show(story: Story, record: StepRecord) -> bool:
    entry = record.results.entry
    return bool(
        record.status == "failed"
        or record.questions
        or record.writes
        or (record.files and record.files.count)
        or record.tickets
        or record.reused_from
        or (entry and entry.full)
        or record.results.revised
        or record.told.prompt
        or record.told.omitted
        or record.label in story.labels_with_calls
    )


def _lead(story: Story, record: StepRecord, excerpts: Excerpts) -> Iterator[str]:
    yield f"## {escape(record.label[:_MAX_LABEL_CHARS])}: {record.status}"
    sentences = [f"A step of {link(story.run.name, f'runs/flow-run/{story.run.id}')}."]
    rerun = story.overview.manifest.rerun
    if record.turn == 0 and (source := record.reused_from or (rerun and rerun.of)):
        sentences.append(f"It did not run: it is reused from run {link(source, f'runs/flow-run/{source}')}.")
    else:
        logs = link("its task run", f"runs/task-run/{story.tasks.ids[record.label]}")
        sentences.append(f"It took {record.seconds:.1f} s. Its log is on {logs}.")
    yield " ".join(sentences)
    if record.reason:
        yield quote(excerpts.exact(record.reason, _MAX_REASON_CHARS))
    if record.tolerated:
        yield "It is optional, so the run went on without its writes."
    bill = story.bill.steps.get(record.label, Bill())
    if bill.paid.calls:
        yield f"Paid: {bill.paid}."
    if bill.reused.calls:
        yield f"Reused: {bill.reused}."
    if record.questions:
        yield "### Asked"
        yield questions_markdown(story.masked(record.questions))


def _wrote(story: Story, record: StepRecord, excerpts: Excerpts) -> Iterator[str]:
    if not record.writes:
        return
    yield "### Wrote"
    namespace = namespace_of(record.step[:-1])
    values, deleted = {}, []
    for write in record.writes:
        key = write.key.removeprefix(namespace)
        if write.verb == "delete":
            deleted.append(key)
        else:
            values[key + _VERBS[write.verb]] = write.value
    if story.is_full:
        yield from values_markdown(values, excerpts)
    elif values:
        yield f"Keys: {escape(excerpts.exact(first_names(values, 30), 3000))}."
    if deleted:
        yield f"Deleted: {escape(excerpts.exact(first_names(deleted, 30), 3000))}."


def _read(story: Story, record: StepRecord, excerpts: Excerpts) -> Iterator[str]:
    keys = [key for key in record.reads if not key.endswith(EVERY_KEY)]
    if not keys:
        return
    writers, namespace = _writers(story, record, keys[:MAX_ROWS]), namespace_of(record.step[:-1])
    rows = []
    for key, labels in writers.items():
        cells = [
            "the input" if label.endswith(INPUT) else story.linked(label) for label in labels[:_MAX_WRITERS]
        ]
        written_by = first_names([*cells, *labels[_MAX_WRITERS:]], _MAX_WRITERS) or "no step: it was not set"
        rows.append((excerpts.exact(key.removeprefix(namespace), _MAX_CELL_CHARS), Markup(written_by)))
    yield "### Read"
    yield capped_table(["Key", "Written by"], rows, len(keys))


def _writers(story: Story, record: StepRecord, keys: Sequence[str]) -> dict[str, list[str]]:
    """For each key, the ancestors whose writes made the value that the step saw, in log order."""
    writers: dict[str, list[str]] = {key: [] for key in keys}
    unsettled, ancestors = set(keys), set(record.parents)
    for commit in reversed(story.record.commits):
        if not unsettled:
            break
        if commit.token not in ancestors:
            continue
        ancestors.update(commit.parents)
        for write in commit.writes:
            if write.key not in unsettled:
                continue
            if commit.step[-1].phase != "start":  # That one only makes a fan-out's empty list.
                writers[write.key].append(commit.label)
            if write.verb in ("set", "delete"):
                unsettled.remove(write.key)
    return {key: labels[::-1] for key, labels in writers.items()}


def _conversations(story: Story, record: StepRecord, excerpts: Excerpts) -> list[str]:
    """Its agents' conversations, and the verdicts that those do not show."""
    if not (record.label in story.labels_with_calls or record.paid.calls or record.replayed.calls):
        return []
    found = story.stored.calls(
        record, lambda calls: (calls.exchanges() if story.is_full else [], calls.verdicts())
    )
    exchanges, verdicts = found or ([], [])
    conversations = conversations_of(exchanges, record.told.prompt)
    parts = conversations_markdown(conversations, excerpts)
    if record.status == "failed" and conversations and conversations[-1][-1].kind == "call":
        parts.append(
            "The step failed before a result of that call reached the model. Its error is at the top."
        )
    placed = {verdict for each in conversations for said in each for verdict in said.verdicts}
    if rest := [("", verdict) for verdict in verdicts if verdict not in placed]:
        parts += ["### Verdicts", verdicts_table(rest, len(rest), excerpts)]
    return parts


def _artifacts(story: Story, record: StepRecord, excerpts: Excerpts) -> Iterator[str]:
    tickets = list(filter(None, map(story.stored.ticket, record.tickets[:_MAX_TICKETS])))
    if not tickets:
        return
    yield "### Artifacts"
    total = len(tickets) + len(record.tickets[_MAX_TICKETS:])
    yield tickets_table([("", ticket) for ticket in tickets], total, excerpts)
    small = [
        ticket
        for ticket in tickets
        if ticket.media_type.startswith(_TEXT_TYPES) and 0 < ticket.bytes <= _MAX_PREVIEW_BYTES
    ]
    for ticket in small[:_MAX_PREVIEWS] if story.is_full else ():
        if body := story.stored.body(ticket):
            text = excerpts.text(body.decode(errors="replace"), _MAX_PREVIEW_BYTES)
            yield titled(excerpts.exact(ticket.label or ticket.ref, _MAX_CELL_CHARS), text, code_block(text))


def _fan_out(story: Story, group: StepId) -> str:
    excerpts, label = story.excerpts(), label_of(group)
    records = [story.records[item] for item in story.large_fan_outs[group] if item in story.records]
    records.sort(key=lambda record: (record.status != "failed", record.status == "done"))
    rows = []
    for record in records[:MAX_ROWS]:
        paid = story.bill.steps.get(record.label, Bill()).paid
        row = [story.linked(record.label), story.status(record.step), f"{record.seconds:.1f}"]
        rows.append([*row, paid if paid.calls else "", _outcome(story, record, excerpts)])
    parts = [
        f"## {escape(label)}: {story.status(group)}",
        f"A step of {link(story.run.name, f'runs/flow-run/{story.run.id}')}, with {story.tally(group)}.",
        capped_table(["Item", "Status", "Seconds", "Paid", "Result"], rows, len(records)),
    ]
    if records and (told := records[0].told.prompt):
        parts.append(fold("What the first item was told", code_block(excerpts.exact(told, 50_000))))
    commands = [story.command("show"), story.command("state")]
    commands += [story.command("told", record.label) for record in records[:1]]
    return page(parts, ending=["### The rest", code_block("\n".join(commands), "sh")])


def _outcome(story: Story, record: StepRecord, excerpts: Excerpts) -> str:
    if record.status != "done":
        return excerpts.exact(record.reason or "", _MAX_CELL_CHARS)
    source = f"Reused from run {record.reused_from}. " if record.reused_from else ""
    own_key = namespace_of(record.step[:-1]) + record.step[-1].name
    for write in record.writes:
        if story.is_full and write.key == own_key and write.verb == "append" and write.value:
            return source + excerpts.line(write.key, write.value[-1], _MAX_CELL_CHARS)
    return source
