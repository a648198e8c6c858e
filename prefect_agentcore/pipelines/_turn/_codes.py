"""The code of a turn's steps, as it is when the turn begins."""

from __future__ import annotations

from dataclasses import replace

from prefect_agentcore._sources import OWN_CODE, Closure, Code, CodeReader, Project
from prefect_agentcore.pipelines._declare import Definition, TaskStep
from prefect_agentcore.pipelines._step import Deps, without_left_out
from prefect_agentcore.runs import StepRecord


class StepCodes:
    """It is all read before any step runs, since a step may change the objects that others use."""

    def __init__(self, definition: Definition, project: Project) -> None:
        self._project = project
        self._named: dict[TaskStep, dict[str, str]] = {}
        self._reader = CodeReader()
        self._codes = {
            step: self._settled(self._reader.code_of(step.closure))
            for step in definition.task_steps().values()
        }
        self._factories = definition.inherited("deps")

    def of(self, step: TaskStep) -> Code:
        return self._codes[step]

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

    def deps_by_pipeline(self) -> dict[str, Deps]:
        """Pipelines that have the same factory share what it makes."""
        deps = {id(each): Deps(each, self._deps_code(each)) for each in self._factories.values()}
        return {path: deps[id(factory)] for path, factory in self._factories.items()}

    def _settled(self, code: Code) -> Code:
        """With the digests of its files taken now: a step may edit them, or run on another machine."""
        for path, read in code.read_at_import.items():
            if self._project.input_name(path):
                read.digest_then()
        return code

    def _deps_code(self, factory: object) -> Code:
        """Its source alone. The values that it holds are often addresses and keys, which change no result."""
        code = self._settled(self._reader.code_of(Closure(factory), source_only=True))
        names = {name: "deps" if name == OWN_CODE else f"{name} (in deps)" for name in code.digests}
        return replace(code, digests={names[name]: digest for name, digest in code.digests.items()})
