"""The code of a turn's steps, as it is when the turn begins."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from prefect_agentcore._common import digest, first_names
from prefect_agentcore._sources import (
    Closure,
    Code,
    CodeReader,
    Project,
    deps_label,
    edited_since_import,
    shown,
)
from prefect_agentcore.pipelines._declare import Definition, Step, TaskStep
from prefect_agentcore.pipelines._step import Deps, without_left_out
from prefect_agentcore.runs import StepRecord


class StepCodes:
    """It is all read before any step runs, since a step may change the objects that others use."""

    def __init__(self, definition: Definition, project: Project, warn: Callable[[str], None]) -> None:
        self._outdated: set[str] = set()
        self._checked: set[str] = set()
        self._project = project
        self._named: dict[TaskStep, dict[str, str]] = {}
        self._reader = CodeReader()
        self._codes = {
            step: self._settled(self._reader.code_of(step.closure))
            for step in definition.task_steps().values()
        }
        steps = (step for _, pipeline in definition.walk() for step in pipeline.steps if step.when)
        self._whens = {step: digest(self._reader.code_of(Closure(step.when)).digests) for step in steps}
        factories = definition.inherited("deps")
        # Pipelines that have the same factory share what it makes.
        deps = {id(each): Deps(each, self._deps_code(each)) for each in factories.values()}
        self.deps_by_pipeline = {path: deps[id(factory)] for path, factory in factories.items()}
        if self._outdated:
            warn(
                f"{first_names(sorted(self._outdated), 3)} changed after this process imported it, so steps "
                "get the earlier version. Restart the process, or reload the module."
            )

    def of(self, step: TaskStep) -> Code:
        return self._codes[step]

    def of_when(self, step: Step) -> str:
        return self._whens[step]

    def completed(self, step: TaskStep, record: StepRecord) -> StepRecord:
        """A record of format 1 with today's code and the files that this names, so that later edits count.

        Any other is given back as it is.
        """
        code = self._codes[step]
        if record.uses or record.tables or not code.digests:
            return record
        if step not in self._named:
            paths = {*code.read_at_import, *self._reader.files_named_by(step.closure)}
            names = filter(None, map(self._project.input_name, sorted(paths)))
            named = {name: self._project.digest_of(name) for name in names}
            self._named[step] = without_left_out(named, step.watch, self._project)
        return replace(record, uses=dict(code.digests), opened=self._named[step])

    def _settled(self, code: Code) -> Code:
        """With the digests of its files taken now: a step may edit them, or run on another machine."""
        for path, read in code.read_at_import.items():
            name = self._project.input_name(path)
            if name and read.digest_then() != self._project.digest_of(name):
                self._outdated.add(shown(name))
        self._outdated.update(
            os.path.basename(file) for file in code.files - self._checked if edited_since_import(file)
        )
        self._checked |= code.files
        return code

    def _deps_code(self, factory: object) -> Code:
        """Its source alone. The values that it holds are often addresses and keys, which change no result."""
        code = self._settled(self._reader.source_of(Closure(factory)))
        return replace(code, digests={deps_label(label): each for label, each in code.digests.items()})
