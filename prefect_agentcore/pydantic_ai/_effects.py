"""What a tool call did to its step. A failed attempt's writes vanish, so a replay must repeat them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from prefect_agentcore.pipelines import Attempt, State, write_watchers
from prefect_agentcore.results import Fact
from prefect_agentcore.trace import Verb


@dataclass
class Effects:
    """Only the writes are surely this call's own. The rest may be a sibling's, and is harmless to repeat."""

    writes: list[tuple[str, Verb, Any]] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    tickets: list[str] = field(default_factory=list)
    answered: bool = False


@contextmanager
def watching_effects(attempt: Attempt, key: str) -> Iterator[Effects]:
    """Collect the effects of the tool call named `key`. They are complete once the block has ended."""
    effects = Effects()
    reads, recorded, tickets = len(attempt.state._reads), attempt.view._recorded(), len(attempt.tickets)

    def note(state: State, write: tuple[str, Verb, Any]) -> None:
        if state is attempt.state:
            effects.writes.append(write)
            attempt.tool_writes[key] = len(effects.writes)

    token = write_watchers.set((*write_watchers.get(), note))
    try:
        yield effects
    finally:
        write_watchers.reset(token)
    now = attempt.view._recorded()
    effects.reads = list(attempt.state._reads)[reads:]
    effects.files = sorted({*now.files} - {*recorded.files})
    effects.facts = [fact for fact in now.facts if fact not in recorded.facts]
    effects.tickets = [ticket.ref for ticket in attempt.tickets[tickets:]]
    effects.answered = attempt.answered


def repeat_effects(attempt: Attempt, key: str, effects: Effects) -> None:
    for read in effects.reads:
        attempt.state._note(read)
    checkpointed = attempt.tool_writes.get(key, 0)
    for write in effects.writes[:checkpointed]:
        for watcher in write_watchers.get():  # An enclosing tool call counts these among its own.
            watcher(attempt.state, write)
    for write in effects.writes[checkpointed:]:
        attempt.state._write(*write)
    if effects.writes:
        attempt.tool_writes[key] = len(effects.writes)
    attempt.answered |= effects.answered
    attempt.view.record(files=effects.files, facts=effects.facts)
    attempt.tickets.extend(filter(None, map(attempt.context.artifacts.head, effects.tickets)))
