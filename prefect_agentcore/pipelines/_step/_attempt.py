"""One call of a step's body."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from prefect_agentcore._common import digest
from prefect_agentcore._sources import Code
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
from prefect_agentcore.pipelines._state import Row, State, Transaction, name_changes
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._step_files import StepFiles
from prefect_agentcore.pipelines._step._tool_codes import digest_of, may_act
from prefect_agentcore.pipelines._step._work import Assignment
from prefect_agentcore.results import Cut, Recorder, ResultsView
from prefect_agentcore.runs import AskedCall, Checkpoint, Question, question_key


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
        start: Checkpoint,
        store_checkpoint: Callable[[Checkpoint], None],
    ) -> None:
        slot = assignment.slot
        self.setup = setup
        self.slot = slot
        self.transaction = Transaction(slot.start.snapshot, slot.namespace, setup.secrets, start.reads)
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
        self.overridden = start.overridden or assignment.sources.is_overridden
        self.uses = {**start.uses, **assignment.sources.digests}
        self.recording = files.new_recording(assignment.sources)
        self.recording.note_files(start.opened)
        self._files = files
        self._assignment = assignment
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

    def deps(self) -> Any:
        """What the pipeline's factory made. Its code and its files are now the step's too."""
        deps = self.setup.deps[self.slot.pipeline]
        if deps.code not in self.recording.codes:
            self.recording.codes.append(deps.code)
            self.uses |= deps.code.digests
            self.overridden |= deps.code.is_overridden
        made = deps.get(self.setup.files.project)
        self.recording.add(deps.opened)
        return made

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

    def ask(self, question: Question) -> bool | str:
        """A person's answer. If there is none, this raises `Unanswered` and the step will end as waiting."""
        mask = self.setup.secrets.mask
        question = replace(
            question,
            prompt=mask(question.prompt),
            options=tuple(map(mask, question.options)),
            series=self._series,
        )
        answer = self.setup.answers.get(question_key(question))
        if answer is None:
            self.unanswered[question] = None
            raise Unanswered
        self.answered = True
        return answer

    def confirm(self, id: str, prompt: str, call: AskedCall) -> bool:
        if (id, self._series) in self.setup.answers.refusals(self.slot.label):
            self.answered = True
            return False
        masked = AskedCall(**{name: self.setup.secrets.mask_json(part) for name, part in vars(call).items()})
        return bool(self.ask(Question(step=self.slot.label, id=id, prompt=prompt, call=masked)))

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
                overridden=self.overridden,
                uses=dict(self.uses),
                requests=requests,
                last_request=last_request,
                written_last=tuple(sorted(self.transaction.key_use.written.copy())),
            )
            with self.calls.halting_on_faults():
                self._store_checkpoint(progress)
        self.reported_calls.checkpoint_stored()

    @contextmanager
    def collecting_effects(self, key: str, tool: ToolSource | None) -> Iterator[Effects]:
        codes = self._codes_of(tool)
        effects = Effects(code=digest_of(*codes))
        recording = self._files.tool_recording(codes[0])
        if tool is None:  # It is a server's, which may edit files as a process of the step's own could.
            self._files.note_process()
        first_read, first_ticket = len(self.transaction.reads), len(self.tickets)
        first_recorded = self.recorder.position()

        def note(row: Row) -> None:
            effects.writes.append(row)
            self._tool_writes[key] = len(effects.writes)

        with self.transaction.watching(note), recording.listening():
            yield effects
        effects.opened = recording.files()
        effects.acted = recording.has_acted or may_act(codes[0])
        recorded = self.recorder.in_order(since=first_recorded)
        effects.reads = list(self.transaction.reads)[first_read:]
        effects.files, effects.facts = list(recorded.files), list(recorded.facts)
        effects.tickets = [ticket.ref for ticket in self.tickets[first_ticket:]]
        effects.answered = self.answered

    async def store_edits(self) -> None:
        if self._files.has_edited:
            await asyncio.to_thread(self._files.store_edits)

    def must_call_again(self, effects: Effects, tool: ToolSource | None, *, approved: bool) -> bool:
        changed = self._files.edited_from_outside(effects.opened)
        if effects.code not in ("", digest_of(*self._codes_of(tool))):
            changed.insert(0, "its code")
        if tool is None or not changed:
            return False
        # A stale step is done anew as a whole. In unfinished work, an effect is never repeated unasked.
        is_guarded = approved or effects.answered or not self._assignment.is_idempotent
        if is_guarded or (effects.acted and not self._assignment.was_stale):
            self.setup.reporter.warn(
                f"{self.slot.label} is given the earlier result of {tool.name}, although "
                f"{name_changes(changed)}: that call may have had an effect. Rerun the step to make it again."
            )
            return False
        self.setup.reporter.log(f"{self.slot.label} calls {tool.name} again: {name_changes(changed)}")
        return True

    def _codes_of(self, tool: ToolSource | None) -> list[Code]:
        """Its own, and that of the `deps` factory if it may have been handed what that made."""
        deps = self.setup.deps[self.slot.pipeline].code
        has_deps = tool is not None and tool.deps is not None and deps in self.recording.codes
        return [self.setup.tools.code_of(tool), *([deps] if has_deps else [])]

    def repeat_effects(self, key: str, effects: Effects) -> None:
        self.recording.add(effects.opened)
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
        self.recorder.add(effects.files, effects.facts)
        for ref in effects.tickets:
            if ticket := self.calls.hold(partial(self.artifacts.head, ref)):
                self.add_ticket(ticket)
