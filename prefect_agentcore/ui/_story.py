"""What the report and the cards of a run are made from."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import UUID

from prefect_agentcore._common import shorten
from prefect_agentcore.agents import with_environment
from prefect_agentcore.runs import (
    Bill,
    CallTotals,
    Claim,
    Progress,
    Publish,
    Question,
    StepId,
    StepRecord,
    Totals,
    bill_of,
    is_bookkeeping,
    label_of,
    record_of,
)
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import Markup, code_block, escape, link
from prefect_agentcore.ui._stored import Stored

MAX_ITEMS_WITH_CARDS = 10
_MAX_LABEL_CHARS = 200
_STILL_RUNNING = "(steps that still run)"


@dataclass
class TaskRuns:
    """The Prefect task runs of one turn."""

    ids: dict[str, UUID] = field(default_factory=dict)
    """By the step's label."""
    executions: dict[StepId, str] = field(default_factory=dict)
    """The name of the execution, for each that was given one."""

    def note_execution(self, step: StepId, execution: str, task_run: UUID) -> None:
        self.executions[step] = execution
        self.ids[label_of(step)] = task_run

    def copy(self) -> TaskRuns:
        ids = self.ids.copy()  # First, so that no task run is seen without its execution.
        return TaskRuns(ids, self.executions.copy())


class Story:
    """A run at one moment, with where each of its steps is in the UI.

    Attributes:
        cards: The artifact of each step that has a card, by label.
    """

    def __init__(self, progress: Progress, tasks: TaskRuns, stored: Stored, level: Publish) -> None:
        self.run = progress.run
        self.record = record_of(progress.run)
        self.overview = self.record.overview
        self.trails = progress.trails
        self.cap = progress.cap
        self.tasks = tasks
        self.cards: dict[str, UUID] = {}
        self.stored = stored
        self.is_full = level == "full"
        self._progress = progress

    def excerpts(self) -> Excerpts:
        return Excerpts(self._progress.secrets)

    @cached_property
    def records(self) -> dict[StepId, StepRecord]:
        """The record that stands for each of the user's steps, in log order."""
        return {
            record.step: record
            for record in self.record.steps
            if not is_bookkeeping(record.step) and (record.status != "void" or record.reason)
        }

    @cached_property
    def running(self) -> dict[StepId, str]:
        """The executions that have been handed to Prefect, and have not ended."""
        running = {}
        for step, name in self.tasks.executions.items() if self.overview.alive else ():
            execution = self.trails[step].executions.get(name) if step in self.trails else None
            if not (execution and execution.finished):
                running[step] = name
        return running

    @cached_property
    def large_fan_outs(self) -> dict[StepId, list[StepId]]:
        """Each fan-out that is shown as one table, with its items that have begun."""
        items = defaultdict(list)
        for step in dict.fromkeys([*self.records, *self.running]):
            if step[-1].item is not None:
                items[group_of(step)].append(step)
        return {
            group: begun
            for group, begun in items.items()
            if max(len(begun), self._progress.widths.get(group, 0)) > MAX_ITEMS_WITH_CARDS
        }

    @property
    def may_have_cards(self) -> list[StepId]:
        """The steps whose card, if they have one, is not about to be replaced."""
        ended = [
            step
            for step, record in self.records.items()
            if step not in self.running and (record.status == "failed" or not self.is_in_a_table(step))
        ]
        return [*ended, *self.large_fan_outs]

    def is_in_a_table(self, step: StepId) -> bool:
        return step[-1].item is not None and group_of(step) in self.large_fan_outs

    def tally(self, group: StepId) -> str:
        """How a large fan-out's items stand, as in `40 items: 38 done, 2 failed`."""
        begun = self.large_fan_outs[group]
        width = max(len(begun), self._progress.widths.get(group, 0))
        counts = Counter(map(self.status, begun)) + Counter(pending=width - len(begun))
        return f"{width:,} items: " + ", ".join(f"{count:,} {status}" for status, count in counts.items())

    def status(self, step: StepId) -> str:
        """As in `run.steps`, but that work which has begun is never called pending."""
        record, report = self.records.get(step), self.run.steps.get(label_of(step))
        if step in self.running:
            return "running"
        if report and report.status != "pending":
            return str(report.status)
        if record:
            return "withdrawn" if record.status == "void" else "stopped"
        if step in self._begun_groups:
            return "running" if self.overview.alive else "unfinished"
        return "pending"

    @cached_property
    def totals(self) -> Totals:
        totals = dict(self.stored.totals(self.record))
        for step, execution in self.running.items():
            if spent := self._progress.spent.get(execution):
                totals[execution] = (label_of(step), CallTotals(paid=spent, models={_STILL_RUNNING: spent}))
        return totals

    @cached_property
    def bill(self) -> Bill:
        return bill_of(self.totals, self.record.steps)

    @cached_property
    def verdict_counts(self) -> dict[str, Counter[str]]:
        """By the step's label, how many verdicts there were of each decision."""
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for label, totals in self.totals.values():
            if totals.verdicts:
                counts[label].update(totals.verdicts)
        return dict(counts)

    @cached_property
    def labels_with_calls(self) -> set[str]:
        return {label for label, _ in self.totals.values()}

    def flow_runs(self) -> list[Claim]:
        """A claim of each flow run that has taken a turn, oldest first."""
        turn = self.overview.turn
        claims = [*filter(None, map(self.stored.claim, range(1, turn.number))), turn.claim]
        return list({claim.flow_run_id: claim for claim in claims}.values())

    def masked(self, questions: Sequence[Question]) -> list[Question]:
        """Questions as they may be shown. An approver must see what is asked, so only known secrets go."""
        secrets = with_environment(self._progress.secrets)
        shown = []
        for question in questions:
            if call := question.call:
                said = secrets.mask(call.agent_said) if self.is_full else ""
                call = replace(call, arguments=secrets.mask_json(call.arguments), agent_said=said)
            prompt, default = secrets.mask(question.prompt), secrets.mask_json(question.default)
            question = replace(question, prompt=prompt, call=call, default=default)
            if not self.is_full:  # They hold state values.
                question = replace(question, default=None, problem="")
            shown.append(question)
        return shown

    def linked(self, label: str) -> Markup:
        """A step's label, leading to its card, or else to its task run."""
        shown = shorten(label, _MAX_LABEL_CHARS)
        if label in self.cards:
            return link(shown, f"artifacts/artifact/{self.cards[label]}")
        if label in self.tasks.ids:
            return link(shown, f"runs/task-run/{self.tasks.ids[label]}")
        return Markup(escape(shown))

    def command(self, name: str, *arguments: str, options: Sequence[str] = ()) -> str:
        """A command line for this run. It names the store, since the reader's default may be another."""
        end_of_options = ["--"] if any(argument.startswith("-") for argument in arguments) else []
        store = ["--store", self._progress.location, *options]
        return shlex.join(["prefect-agentcore", name, *store, *end_of_options, self.run.id, *arguments])

    def command_block(self, name: str, *arguments: str) -> str:
        return code_block(self.command(name, *arguments), "sh")

    def missing_note(self, excerpts: Excerpts) -> str:
        if self.stored.fault is None:
            return ""
        return f"Parts of this page are missing. {escape(excerpts.exact(str(self.stored.fault), 1000))}"

    @cached_property
    def _begun_groups(self) -> set[StepId]:
        steps = [*self.records, *self.running]
        return {group_of(step[:depth]) for step in steps for depth in range(1, len(step) + 1)}


def group_of(step: StepId) -> StepId:
    """The fan-out or the loop that an item or a round belongs to."""
    return (*step[:-1], replace(step[-1], item=None, round=None))
