"""A run's report: how it stands and why, then its steps, bill, verdicts, answers and artifacts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from prefect_agentcore._common import first_names
from prefect_agentcore.runs import (
    Part,
    RunStatus,
    StepId,
    Usage,
    VerdictNote,
    bill_rows,
    by_group,
    label_of,
    names_of,
    result_keys,
    written_keys,
)
from prefect_agentcore.ui._cards import tickets_table
from prefect_agentcore.ui._events import OUTCOMES
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import MAX_ROWS, Markup, capped_table, escape, fold, link, page, quote
from prefect_agentcore.ui._questions import questions_markdown
from prefect_agentcore.ui._story import Story, group_of
from prefect_agentcore.ui._values import values_markdown
from prefect_agentcore.ui._verdicts import verdicts_table

_MAX_REASON_CHARS = 5000
_MAX_CELL_CHARS = 300
_MAX_TICKETS = 50
_MAX_FLOW_RUNS = 20
_UNFOLDED_ROWS = 25
_PAID = "Paid: calls, tokens and cost"
_IF_CRASHED = "If its process has gone, this is how far it came. To continue it then, "
_FINISHED = ("done", "restored", "skipped")


def report_markdown(story: Story, unsent_cards: int = 0) -> str:
    """The report. `unsent_cards` is how many cards there was no room or time for."""
    excerpts = story.excerpts()
    parts = [
        *_lead(story, excerpts),
        *_input(story, excerpts),
        *_steps(story, excerpts, unsent_cards),
        *_bill(story, excerpts),
        *_verdicts(story, excerpts),
        *_answers(story, excerpts),
        *_artifacts(story, excerpts),
        *_flow_runs(story),
        story.missing_note(excerpts),
    ]
    ending = ["### In a terminal", story.command_block("show")]
    if story.run.status == RunStatus.DONE and (excerpts.has_cut or not story.is_full):
        ending += ["The whole state:", story.command_block("state")]
    return page(parts, ending=ending)


def as_killed(report: str) -> str | None:
    """A running run's report, amended to say that its process has gone. None for any other report."""
    title, _, rest = report.partition("\n\n")
    if not title.endswith(f": {RunStatus.RUNNING}"):
        return None
    rest = rest.replace(_IF_CRASHED, "To continue it, ", 1).replace("| running |", "| unknown |")
    reason = quote("Its process ended before the run did. This is how it stood a little earlier.")
    return f"{title.removesuffix(RunStatus.RUNNING)}{RunStatus.FAILED}\n\n{reason}\n\n{rest}"


def _lead(story: Story, excerpts: Excerpts) -> Iterator[str]:
    run = story.run
    yield f"## {escape(run.pipeline)}: {run.status}"
    sentences = [
        f"Run {link(run.name, f'runs/flow-run/{run.id}')}, started {_time(run.created.timestamp())}."
    ]
    if rerun := story.overview.manifest.rerun:
        source = link(rerun.of, f"runs/flow-run/{rerun.of}")
        sentences.append(f"It is a rerun of {source} from {escape(rerun.from_step)}.")
    if story.bill.paid.calls:
        sentences.append(f"Paid: {story.bill.paid}.")
    yield " ".join(sentences)

    if run.reason:
        yield quote(excerpts.exact(run.reason, _MAX_REASON_CHARS))
    failed = [
        story.linked(record.label)
        for record in story.records.values()
        if record.status == "failed" and record.label in story.cards and not record.tolerated
    ]
    if failed and run.status == RunStatus.FAILED:
        yield f"See what led to it: {first_names(failed, 5)}."
    if run.status == RunStatus.DONE:
        yield from _result(story, excerpts)
        return
    if run.questions:
        yield "### Waiting for"
        yield questions_markdown(story.masked(run.questions))
    yield from _next_move(story)


def _next_move(story: Story) -> Iterator[str]:
    run, claim = story.run, story.overview.turn.claim
    if run.status == RunStatus.WAITING and run.questions:
        first = run.questions[0]
        value = {"text": "TEXT", "json": "@answer.json"}.get(first.kind) or (first.options or ("yes",))[0]
        form = "choose Resume in the flow run's menu, or " if claim.deployed else ""
        yield f"To answer, {form}use a command like this one, which answers {escape(value)} to the first:"
        yield story.command_block("answer", names_of(run.questions)[0], value)
    else:
        lead = _IF_CRASHED if run.status == RunStatus.RUNNING else "To continue it, "
        retry = "choose Retry in the flow run's menu, or " if claim.deployed else ""
        yield f"{lead}{retry}run:"
        yield story.command_block("resume")
    if withheld := [name for name, parameter in claim.parameters.items() if parameter.kind == "withheld"]:
        options = " ".join(f"--param {name}=VALUE" for name in withheld)
        yield f"The record holds no secrets, so add: {escape(options)}"


def _result(story: Story, excerpts: Excerpts) -> Iterator[str]:
    """What the last steps wrote. The rest of what the steps wrote is folded."""
    every = written_keys(story.run)
    if not every:
        return
    yield "### Result"
    if not story.is_full:
        yield f"Its steps wrote {escape(excerpts.exact(first_names(every, 30), 3000))}."
        return
    state = story.run.state
    result = {key: state[key] for key in result_keys(story.run)}
    yield from values_markdown(result, excerpts)
    if rest := {key: state[key] for key in every if key in state and key not in result}:
        yield fold("What earlier steps wrote", page(values_markdown(rest, excerpts)))


def _input(story: Story, excerpts: Excerpts) -> Iterator[str]:
    if not story.is_full:
        return
    values: dict[str, Any] = {}
    for record in story.record.commits[:1]:
        values = {write.key: write.value for write in record.writes}
    if not values:
        parameters = story.overview.turn.claim.parameters
        values = {name: each.value for name, each in parameters.items() if each.kind != "withheld"}
    if values:
        yield "### Input"
        yield from values_markdown(values, excerpts)


def _steps(story: Story, excerpts: Excerpts, unsent_cards: int) -> Iterator[str]:
    declared = [(Part(name),) for name in story.overview.turn.claim.steps]
    every = [*story.records, *story.running, *declared]
    steps = list(dict.fromkeys(group_of(step) if story.is_in_a_table(step) else step for step in every))
    total = len(steps)
    if total > MAX_ROWS:  # Those that need a look must not be among the ones left out.
        steps.sort(key=lambda step: (story.status(step) == "pending", story.status(step) in _FINISHED))
    rows = [_step_row(story, step, excerpts) for step in steps[:MAX_ROWS]]
    yield "### Steps"
    yield capped_table(["Step", "Status", "Seconds", "Facts", "Note"], rows, total)
    if unsent_cards:
        yield f"Cards are missing for {unsent_cards:,} of the steps: the server could be sent no more."


def _step_row(story: Story, step: StepId, excerpts: Excerpts) -> list[object]:
    label, status = label_of(step), story.status(step)
    record = None if status == "running" else story.records.get(step)
    notes = []
    if step in story.large_fan_outs:
        notes.append(f"{story.tally(step)}.")
    if record and record.reused_from:
        notes.append(f"Reused from run {record.reused_from}.")
    is_tallied = step in story.large_fan_outs and record is not None and record.status == "done"
    if record and record.reason and not is_tallied:
        notes.append(excerpts.exact(record.reason, _MAX_CELL_CHARS))
    seconds = f"{record.seconds:.1f}" if record and not record.structural else ""
    entry = record.results.entry if record else None
    shown = Markup("**failed**") if status == "failed" else status
    return [story.linked(label), shown, seconds, len(entry.facts) if entry else "", " ".join(notes)]


def _bill(story: Story, excerpts: Excerpts) -> Iterator[str]:
    if not story.bill.steps:
        return
    groups = {
        label_of(item): label_of(group) for group, items in story.large_fan_outs.items() for item in items
    }
    bill = by_group(story.bill, groups)
    rows = [(excerpts.exact(label, _MAX_CELL_CHARS), *usage) for label, *usage in bill_rows(bill)]
    yield "### Bill"
    yield capped_table(["Step", _PAID, "Reused"], rows)

    models = [
        (excerpts.exact(model, _MAX_CELL_CHARS), own.paid)
        for model, own in story.bill.models.items()
        if own.paid != Usage()
    ]
    if models:
        yield capped_table(["Model", _PAID], models)


def _verdicts(story: Story, excerpts: Excerpts) -> Iterator[str]:
    counts = story.verdict_counts
    total = sum(counts.values(), Counter[str]())
    if not total:
        return
    steps = [step for step in dict.fromkeys([*story.records, *story.trails]) if label_of(step) in counts]
    # If not all fit, the calls that were allowed give way.
    passes = [tuple(OUTCOMES)] if total.total() <= MAX_ROWS else [("deny", "ask"), ("allow",)]
    rows: list[tuple[str, VerdictNote]] = []
    for decisions in passes:
        for step in steps:
            own = counts[label_of(step)]
            if len(rows) < MAX_ROWS and any(own[decision] for decision in decisions):
                notes = story.stored.verdicts(step, own.total())
                rows += [(story.linked(label_of(step)), note) for note in notes if note.decision in decisions]
    summary = ", ".join(
        f"{total[decision]:,} {word}" for decision, word in OUTCOMES.items() if total[decision]
    )
    table = verdicts_table(rows[:MAX_ROWS], total.total(), excerpts)
    yield "### Verdicts"
    yield f"{summary}.\n\n{table}" if len(rows) <= _UNFOLDED_ROWS else fold(summary, table)


def _answers(story: Story, excerpts: Excerpts) -> Iterator[str]:
    answers = story.stored.answers(len(story.record.answered)) if story.record.answered else []
    if not answers:
        return
    rows = []
    for answer in answers[:MAX_ROWS]:
        value = answer.value
        if isinstance(value, bool):
            value = "yes" if value else "no"
        row = [story.linked(answer.question.step), excerpts.text(answer.question.prompt, _MAX_CELL_CHARS)]
        given = excerpts.text(value, _MAX_CELL_CHARS) if story.is_full else "(not published)"
        rows.append([*row, given, _time(answer.at)])
    yield "### Answers"
    yield capped_table(["Step", "Question", "Answer", "Given"], rows, len(answers))


def _artifacts(story: Story, excerpts: Excerpts) -> Iterator[str]:
    refs = [(record.label, ref) for record in story.records.values() for ref in record.tickets]
    tickets = [
        (story.linked(label), ticket)
        for label, ref in refs[:_MAX_TICKETS]
        if (ticket := story.stored.ticket(ref))
    ]
    if tickets:
        yield "### Stored artifacts"
        yield tickets_table(tickets, len(tickets) + len(refs[_MAX_TICKETS:]), excerpts)


def _flow_runs(story: Story) -> Iterator[str]:
    """The flow runs that have continued it, unless there is only the first."""
    later = [claim for claim in story.flow_runs() if claim.flow_run_id != story.run.id]
    links = [link(claim.flow_run_name, f"runs/flow-run/{claim.flow_run_id}") for claim in later]
    if links:
        yield "### Continued by"
        yield f"Flow run {', then '.join(links[-_MAX_FLOW_RUNS:])}."


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
