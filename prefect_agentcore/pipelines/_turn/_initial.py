"""Commit 0 of a run or a nested pipeline: the initial state, and the seeds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from prefect_agentcore._common import Secrets, digest
from prefect_agentcore.pipelines._declare import Definition, NestedStep, seed_recipe
from prefect_agentcore.pipelines._state import Snapshot, Transaction, as_values
from prefect_agentcore.pipelines._step import Setup, Slot
from prefect_agentcore.results import Contribution, Display, EntryOptions, Producer
from prefect_agentcore.runs import StepRecord


@dataclass(frozen=True)
class Initial:
    """A pipeline's initial state."""

    definition: Definition
    given: str
    """A digest of the parameters."""
    state: Transaction

    @classmethod
    def of(
        cls,
        definition: Definition,
        call: Callable[[], object],
        *,
        given: str,
        stored: StepRecord | None,
        namespace: str,
        secrets: Secrets,
        overrides: Mapping[str, Any] | None = None,
    ) -> Initial:
        """The function is called again only if it or its parameters changed: it may give the time of day."""
        nested = {step.name for step in definition.steps if isinstance(step, NestedStep)}
        state = Transaction(Snapshot(), namespace, secrets, nested=nested)
        if stored and (stored.code, stored.given) == (definition.code, given):
            state.restore(stored.writes)
        elif (returned := call()) is not None:
            state.set_all(as_values(returned, f"The function of pipeline {definition.function.__name__!r}"))
            state.misreadings.check_returned(returned)
        state.set_all(overrides or {})
        return cls(definition, given, state)

    def record(
        self, slot: Slot, reads: dict[str, str], stored: StepRecord | None, setup: Setup
    ) -> StepRecord:
        """The commit. `reads` are what a nested pipeline's inputs read of the state around it."""
        for warning in self.state.misreadings.warnings.values():
            setup.warn_once(warning)
        record = slot.record(
            "done",
            setup.journal.turn,
            code=self.definition.code,
            given=self.given,
            reads=reads,
            writes=tuple(replace(write, reads_before=len(reads)) for write in self.state.commit()),
        )
        extraction = setup.extraction(slot, self.state)
        if extraction is None:
            return record
        if stored and stored.results.seeds and (stored.code, stored.writes) == (record.code, record.writes):
            # Read again now, a seed would claim what the steps have made since, and views would change.
            display = Display.of(EntryOptions(), extraction.settings)
            seeds = [replace(seed, order=slot.order, display=display) for seed in stored.results.seeds]
        else:
            seeds = [extraction.seed(self._producer(name, slot)) for name in self.definition.seeds]
        return replace(record, results=Contribution(seeds=tuple(seeds)))

    def _producer(self, name: str, slot: Slot) -> Producer:
        return Producer(
            id=digest(slot.id, name),
            step=name,
            label=slot.namespace + name,
            order=slot.order,
            extractors=self.definition.seeds[name],
            recipe=seed_recipe(slot.pipeline, name),
        )
