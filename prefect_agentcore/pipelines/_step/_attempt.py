"""One call of a step's body."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from prefect_agentcore._common import digest
from prefect_agentcore.agents import (
    Activity,
    CallLog,
    Effects,
    Repeats,
    ReportedCalls,
    ToolSource,
    Unanswered,
    current_step,
)
from prefect_agentcore.artifacts import ArtifactBox, Ticket
from prefect_agentcore.pipelines._state import Row, State
from prefect_agentcore.pipelines._step._answer_types import AnswerType, InvalidAnswer
from prefect_agentcore.pipelines._step._attempt_sources import AttemptSources
from prefect_agentcore.pipelines._step._call_sites import CallSite
from prefect_agentcore.pipelines._step._question_repeats import QuestionRepeats
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._step_files import StepFiles
from prefect_agentcore.pipelines._step._step_folder import StepFolder
from prefect_agentcore.pipelines._step._work import Assignment
from prefect_agentcore.results import Cut, Recorder, ResultsView
from prefect_agentcore.runs import AskedCall, Checkpoint, Question


class Attempt:
    """What one call of the body has done. Nothing of a failed one reaches the next, except its checkpoint.

    It is the `RunningStep` that agents see.

    Args:
        start: The checkpoint that it starts from.
        store_checkpoint: Stores a new one, once it has added the step's files.
    """

    def __init__(
        self,
        setup: Setup,
        assignment: Assignment,
        view: Cut,
        calls: CallLog,
        files: StepFiles,
        folder: StepFolder | None,
        start: Checkpoint,
        store_checkpoint: Callable[[Checkpoint], None],
    ) -> None:
        slot = assignment.slot
        self.setup = setup
        self.slot = slot
        self.folder = folder
        self.unnamed_items = assignment.unnamed_items
        self.transaction = setup.transaction(slot, start.reads)
        self.transaction.restore(start.writes, start.written_last)
        self.state = State(self.transaction)
        self.recorder = Recorder()
        self.recorder.add(start.recorded.files, start.recorded.facts)
        self.view = ResultsView(slot.start.history, view, self.recorder)
        self.calls = calls
        self.repeats = Repeats(start, self.transaction.key_use)
        self.reported_calls = ReportedCalls(calls)
        self.activity = Activity()
        self.tickets: list[Ticket] = []
        self.unanswered: dict[Question, None] = {}
        self.answered = start.answered
        self.sources = AttemptSources(setup, assignment, files, start)
        self.is_forced = assignment.is_forced
        self._questions = QuestionRepeats(start, setup.answers, self.transaction.key_use)
        self._series = assignment.series
        self._start = start
        self._tool_writes = dict(start.tool_writes)
        self._store_checkpoint = store_checkpoint
        self._checkpoint_lock = threading.Lock()

    @property
    def workdir(self) -> Path:
        return self.setup.workdir

    @property
    def artifacts(self) -> ArtifactBox:
        return self.setup.box(on_put=self.add_ticket)

    def add_ticket(self, ticket: Ticket) -> None:
        self.tickets.append(ticket)

    def ticket_refs(self) -> tuple[str, ...]:
        """The artifacts that it has stored, with those of the checkpoint that it started from."""
        return tuple(dict.fromkeys([*self._start.tickets, *(ticket.ref for ticket in self.tickets)]))

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Let agents and `current_results()` find this attempt."""
        token = current_step.set(self)
        try:
            yield
        finally:
            current_step.reset(token)

    def ask(self, question: Question, answer_type: AnswerType | None = None) -> Any:
        """A person's answer. If there is none, this raises `Unanswered` and the step will end as waiting."""
        question = self._questions.take(self._as_stored(question), CallSite.here())
        answer = self.setup.answers.latest(question)
        if answer is None:
            self._wait_for(question)
        value = answer.value
        if answer_type:
            try:
                value = answer_type.read(str(answer.value))
            except InvalidAnswer as invalid:
                # The form is filled in with what the person wrote, so that their work is not lost.
                again = replace(
                    question,
                    revision=answer.question.revision + 1,
                    problem=self.setup.secrets.mask(str(invalid)),
                    default=json.loads(str(answer.value)),
                )
                self._wait_for(again)
        self.answered = True
        self._questions.note_answered(question)
        return value

    def _as_stored(self, question: Question) -> Question:
        secrets = self.setup.secrets
        return replace(
            question,
            prompt=secrets.mask(question.prompt),
            options=tuple(map(secrets.mask, question.options)),
            default=secrets.mask_json(question.default),
            series=self._series,
        )

    def _wait_for(self, question: Question) -> NoReturn:
        self.unanswered[question] = None
        raise self.activity.stop(Unanswered)

    def confirm(self, id: str, prompt: str, call: AskedCall) -> bool:
        if (id, self._series) in self.setup.answers.refusals(self.slot.label):
            self.answered = True
            return False
        masked = AskedCall(**{name: self.setup.secrets.mask_json(part) for name, part in vars(call).items()})
        # An approval's id says which repeat it is.
        question = self._as_stored(Question(step=self.slot.label, id=id, prompt=prompt, call=masked))
        answer = self.setup.answers.latest(question)
        if answer is None:
            self._wait_for(question)
        self.answered = True
        return bool(answer.value)

    def refused_ids(self) -> list[str]:
        return [id for id, _ in self.setup.answers.refusals(self.slot.label)]

    def announce_verdict(self, key: str, fields: dict[str, Any]) -> None:
        self.setup.reporter.verdict(digest(self.setup.manifest.id, self.slot.id, key), fields)

    def checkpoint(self) -> None:
        with self._checkpoint_lock:  # Tools may take checkpoints at once, and the newest must be stored last.
            requests, last_request = self.repeats.for_checkpoint()
            progress = replace(
                self._start,
                writes=self.transaction.writes_so_far(),
                tool_writes=dict(self._tool_writes),
                reads=dict(self.transaction.reads),
                recorded=self.recorder.in_order(),
                tickets=self.ticket_refs(),
                answered=self.answered,
                overridden=self.sources.overridden,
                uses=dict(self.sources.uses),
                requests=requests,
                last_request=last_request,
                written_last=tuple(sorted(self.transaction.key_use.written.copy())),
                asked=self._questions.for_checkpoint(),
            )
            with self.calls.halting_on_faults():
                self._store_checkpoint(progress)
        self.reported_calls.checkpoint_stored()

    @contextmanager
    def collecting_effects(self, key: str, tool: ToolSource | None) -> Iterator[Effects]:
        effects = Effects()
        first_read, first_ticket = len(self.transaction.reads), len(self.tickets)
        first_recorded = self.recorder.position()

        def note(row: Row) -> None:
            effects.writes.append(row)
            self._tool_writes[key] = len(effects.writes)

        with (
            self.transaction.watching(note),
            self._questions.noting(effects.asked),
            self.sources.of_tool_call(tool, effects),
        ):
            yield effects
        recorded = self.recorder.in_order(since=first_recorded)
        effects.reads = list(self.transaction.reads)[first_read:]
        effects.files, effects.facts = list(recorded.files), list(recorded.facts)
        effects.tickets = [ticket.ref for ticket in self.tickets[first_ticket:]]
        effects.answered = self.answered

    def repeat_effects(self, key: str, effects: Effects) -> None:
        self.sources.recording.add(effects.opened)
        for read in effects.reads:
            self.transaction.note_read(read)
        in_checkpoint = self._tool_writes.get(key, 0)
        for row in effects.writes[:in_checkpoint]:
            self.transaction.announce(row)  # An enclosing tool call counts these among its own.
        for row in effects.writes[in_checkpoint:]:
            self.transaction.write(*row)
        if effects.writes:
            self._tool_writes[key] = len(effects.writes)
        self.answered |= effects.answered
        self._questions.skip(effects.asked)
        self.recorder.add(effects.files, effects.facts)
        for ref in effects.tickets:
            if ticket := self.calls.hold(partial(self.artifacts.head, ref)):
                self.add_ticket(ticket)
