"""A step's place in the results ledger."""

from dataclasses import replace

from prefect_agentcore.pipelines._step._points import Slot
from prefect_agentcore.pipelines._step._setup import Setup
from prefect_agentcore.pipelines._step._work import Work
from prefect_agentcore.results import Contribution, Cut, Display, Posting, Producer, cut
from prefect_agentcore.runs import StepRecord, path_of, storage_name


def view_of(slot: Slot, setup: Setup) -> Cut:
    """What the step in this slot is told of earlier steps."""
    if setup.ledger is None:
        return Cut()
    names = {slot.label, path_of(slot.id), *(part.name for part in slot.id)}
    return cut(slot.start.history, slot.start.reach, names, setup.ledger.settings.max_chars)


def producer_of(step: Work, slot: Slot) -> Producer:
    return Producer(
        id=storage_name(slot.id),
        step=step.name,
        label=slot.label,
        order=slot.order,
        extractors=step.extractors,
        recipe=path_of(slot.id),
        options=step.entry,
    )


def post(setup: Setup, record: StepRecord) -> None:
    """Put a step's contribution in the ledger."""
    if setup.ledger and record.results.entries:
        setup.journal.outages.hold(setup.journal.check_owner, paid=True)
        posting = Posting(contribution=record.results, id=record.token, step=record.label)
        setup.ledger.write(setup.ledger.key(storage_name(record.step)), posting, setup.reporter.warn)


def as_declared_now(results: Contribution, step: Work, slot: Slot, setup: Setup) -> Contribution:
    """Stored entries, placed and shown as today's declaration says. That needs no step to run again."""
    if setup.ledger is None:
        return Contribution()
    entry = results.entry
    if entry:
        entry = replace(entry, order=slot.order, display=Display.of(step.entry, setup.ledger.settings))
    known = slot.start.history.entries
    revised = tuple(
        replace(revision, order=known[revision.id].order, display=known[revision.id].display)
        for revision in results.revised
        if revision.id in known
    )
    return Contribution(entry=entry, revised=revised)
