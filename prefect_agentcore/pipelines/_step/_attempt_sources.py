"""The code and the files that one attempt uses, and that each of its tool calls does."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from prefect_agentcore._sources import OWN_CODE, Code, Recording
from prefect_agentcore.agents import Effects, ToolSource
from prefect_agentcore.pipelines._state import name_changes
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._step_files import StepFiles
from prefect_agentcore.pipelines._step._tool_codes import digest_of, may_act
from prefect_agentcore.pipelines._step._work import Assignment
from prefect_agentcore.runs import Checkpoint


class AttemptSources:
    """It is the `StepSources` that agents see. `uses` and `overridden` are as in a `StepRecord`."""

    def __init__(self, setup: Setup, assignment: Assignment, files: StepFiles, start: Checkpoint) -> None:
        self.overridden = start.overridden or assignment.sources.is_overridden
        self.uses = {**start.uses, **assignment.sources.digests}
        self.recording = files.new_recording(assignment.sources)
        self.recording.note_files(start.opened)
        self._setup = setup
        self._assignment = assignment
        self._files = files
        self._deps = setup.deps[assignment.slot.pipeline]
        self._has_used_deps = False

    def deps(self) -> Any:
        """What the pipeline's factory made. Its code and its files are now the step's too."""
        if not self._has_used_deps:
            self._has_used_deps = True
            self.recording.codes.append(self._deps.code)
            self.uses |= self._deps.code.digests
            self.overridden |= self._deps.code.is_overridden
        made = self._deps.get(self._setup.files.project)
        self.recording.add(self._deps.opened)
        return made

    @contextmanager
    def of_tool_call(self, tool: ToolSource | None, effects: Effects) -> Iterator[None]:
        """Around a tool call. It notes in `effects` what the call was made from."""
        codes = self._codes_of(tool)
        recording = Recording(self._setup.files.project, codes[0])
        if tool is None:  # It is a server's, which may edit files as a process of the step's own could.
            self._files.note_process()
        with recording.listening():
            yield
        effects.code, effects.opened = digest_of(*codes), recording.files()
        effects.acted = recording.has_acted or may_act(codes[0])

    async def store_edits(self) -> None:
        if self._files.has_edited:
            await asyncio.to_thread(self._files.store_edits)

    def must_call_again(
        self, effects: Effects, tool: ToolSource | None, *, approved: bool, misfits: Sequence[str] = ()
    ) -> bool:
        changed = list(dict.fromkeys([*self._files.edited_from_outside(effects.opened), *misfits]))
        if effects.code not in ("", digest_of(*self._codes_of(tool))):
            changed.insert(0, OWN_CODE)
        if tool is None or not changed:
            return False

        # A stale step is done anew as a whole. In unfinished work, an effect is never repeated unasked.
        assignment, reporter = self._assignment, self._setup.reporter
        label, reason = assignment.slot.label, name_changes(changed)
        is_guarded = approved or effects.answered or not assignment.is_idempotent
        is_kept = is_guarded or (effects.acted and not assignment.was_stale)
        if tool.idempotent is not None:  # Its author knows better.
            is_kept = approved or not tool.idempotent
        if is_kept:
            reporter.warn(
                f"{label} is given the earlier result of {tool.name}, although {reason}: "
                "that call may have had an effect. Rerun the step to make it again."
            )
            return False
        reporter.log(f"{label} calls {tool.name} again: {reason}")
        return True

    def _codes_of(self, tool: ToolSource | None) -> list[Code]:
        """Its own, and that of the `deps` factory if it may have been handed what that made."""
        codes = [self._setup.tools.code_of(tool)]
        if tool and tool.deps is not None and self._has_used_deps:
            codes.append(self._deps.code)
        return codes
