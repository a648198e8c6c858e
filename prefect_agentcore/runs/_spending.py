"""What runs paid for in a period of time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from prefect_agentcore.runs._bill import bill_of, complete_totals, totals_of
from prefect_agentcore.runs._folder import Folder, execution_of, turn_name, turn_of
from prefect_agentcore.runs._records import Claim, Ending, TurnBill
from prefect_agentcore.runs._trails import Trail
from prefect_agentcore.runs._usage import Bill, Usage


def turn_bill(trails: Iterable[Trail], turn: int) -> TurnBill:
    """What the records of one turn say that it paid for."""
    totals = {name: each for name, each in totals_of(trails).items() if turn_of(name) == turn}
    batches = sum(calls.batches for _, calls in totals.values())
    return TurnBill(batches=batches, models=_paid_by_model(bill_of(totals, ())))


def paid_since(folder: Folder, since: float) -> Mapping[str, Usage]:
    """By model, what was paid for in the turns of a run that began at `since` or later.

    A turn's ending has its sum. Steps and calls are read only for a turn that has none, as after a kill.
    """
    batches: defaultdict[int, int] = defaultdict(int)
    for key in folder.keys("calls"):
        batches[turn_of(execution_of(key))] += 1

    parts: list[Mapping[str, Usage]] = []
    unsummed = set()
    for turn, count in batches.items():
        claim = folder.read(Claim, turn_name(turn, "claim"))
        if claim and claim.at < since:
            continue
        ending = folder.read(Ending, turn_name(turn, "ending"))
        if ending and ending.bill.batches == count:
            parts.append(ending.bill.models)
        else:
            unsummed.add(turn)
    if unsummed:
        totals = complete_totals(folder, totals_of(folder.trails().values()))
        wanted = {name: each for name, each in totals.items() if turn_of(name) in unsummed}
        parts.append(_paid_by_model(bill_of(wanted, ())))

    paid: defaultdict[str, Usage] = defaultdict(Usage)
    for part in parts:
        for model, usage in part.items():
            paid[model] += usage
    return paid


def _paid_by_model(bill: Bill) -> dict[str, Usage]:
    return {model: part.paid for model, part in bill.models.items() if part.paid != Usage()}
