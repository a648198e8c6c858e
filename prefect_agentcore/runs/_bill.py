"""Adding up what a run's calls used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from prefect_agentcore.runs._calls import decode_batch
from prefect_agentcore.runs._folder import Folder, execution_of
from prefect_agentcore.runs._identity import label_of
from prefect_agentcore.runs._records import CallTotals, StepRecord
from prefect_agentcore.runs._trails import Trail
from prefect_agentcore.runs._usage import Bill, Usage, total

_UNKNOWN_MODEL = "(unknown)"

Totals = Mapping[str, tuple[str, CallTotals]]
"""By execution: the step's label, and the sum of its calls."""


def totals_of(trails: Iterable[Trail]) -> Totals:
    """Those of the executions that made calls and ended."""
    return {
        name: (execution.finished.label, execution.finished.calls)
        for trail in trails
        for name, execution in trail.executions.items()
        if execution.finished and execution.finished.calls.batches
    }


def read_bill(folder: Folder, totals: Totals, records: Iterable[StepRecord] = ()) -> Bill:
    """What a run's calls used. `records` give the order of the steps, and what other runs paid for."""
    return bill_of(complete_totals(folder, totals), records)


def bill_of(totals: Totals, records: Iterable[StepRecord]) -> Bill:
    paid: defaultdict[str, Usage] = defaultdict(Usage)
    reused: defaultdict[str, Usage] = defaultdict(Usage)
    labels: dict[str, None] = {}
    paid_models: defaultdict[str, Usage] = defaultdict(Usage)
    reused_models: defaultdict[str, Usage] = defaultdict(Usage)
    for record in records:
        labels[record.label] = None
        if record.turn == 0:
            reused[record.label] += record.paid + record.replayed
            _add(reused_models, record.models, record.paid + record.replayed)
    for label, part in totals.values():
        labels[label] = None
        paid[label] += part.paid
        reused[label] += part.reused
        _add(paid_models, part.models, part.paid)
        _add(reused_models, part.reused_models, part.reused)
    steps = {label: Bill(paid=paid[label], reused=reused[label]) for label in labels}
    return Bill(
        paid=total(paid.values()),
        reused=total(reused.values()),
        steps={label: bill for label, bill in steps.items() if bill != Bill()},
        models={
            model: Bill(paid=paid_models[model], reused=reused_models[model])
            for model in sorted({*paid_models, *reused_models})
        },
    )


def _add(by_model: defaultdict[str, Usage], parts: Mapping[str, Usage], whole: Usage) -> None:
    """Add `whole`, split into `parts` if it is. An earlier release did not split it."""
    if not parts and whole != Usage():
        parts = {"": whole}
    for model, usage in parts.items():
        by_model[model or _UNKNOWN_MODEL] += usage


def complete_totals(folder: Folder, totals: Totals) -> Totals:
    """Those of all the stored calls. Calls are read only where no record sums them up, as after a kill."""
    by_execution: defaultdict[str, list[str]] = defaultdict(list)
    for key in folder.keys("calls"):
        by_execution[execution_of(key)].append(key)
    complete = {}
    unsummed = []
    for execution, keys in by_execution.items():
        if execution in totals and totals[execution][1].batches == len(keys):
            complete[execution] = totals[execution]
        else:
            unsummed += keys
    for key, body in folder.bodies_of(unsummed):
        batch = decode_batch(key, body)
        if batch.calls:
            execution, label = execution_of(key), label_of(batch.calls[0].step)
            _, so_far = complete.get(execution, (label, CallTotals()))
            complete[execution] = (label, batch.added_to(so_far))
    return complete
