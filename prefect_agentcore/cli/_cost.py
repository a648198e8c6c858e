"""The command that adds up what runs have cost."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from prefect_agentcore._common import RecordError
from prefect_agentcore._locations import resolve_bucket, stores_to_search
from prefect_agentcore.cli._ages import check_age, seconds_of
from prefect_agentcore.cli._options import JsonFlag, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table
from prefect_agentcore.runs import Folder, Usage, paid_since, price_text, run_folders, total
from prefect_agentcore.storage import map_requests


def cost(
    *,
    since: Annotated[str, Parameter(validator=check_age)] = "30d",
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Say what model calls have cost, by pipeline and model.

    Args:
        since: How far back to look, as in `30d` or `12h`. A call counts from when its run was started or
            resumed.
    """
    start = time.time() - seconds_of(since)
    buckets = [resolve_bucket(each) for each in stores_to_search(store)]
    paid: defaultdict[tuple[str, str], Usage] = defaultdict(Usage)
    unreadable = 0
    for result in map_requests(buckets[0], partial(_paid, since=start), run_folders(buckets, since=start)):
        if isinstance(result, RecordError):
            note(str(result))
            unreadable += 1
            continue
        for name, usage in result.items():
            paid[name] += usage

    rows = sorted(paid.items(), key=lambda row: (-row[1].known_cost, row[0]))
    whole = total(paid.values())
    if json:
        parts = [{"pipeline": pipeline, "model": model, **_json(usage)} for (pipeline, model), usage in rows]
        print_json({"total": _json(whole), "parts": parts, "unreadable_runs": unreadable})
    elif rows:
        cells = [(*name, *_cells(usage)) for name, usage in [*rows, (("(all)", ""), whole)]]
        print_table(["PIPELINE", "MODEL", "CALLS", "TOKENS IN", "TOKENS OUT", "COST"], cells)
    else:
        note(f"No run in this store made a model call in the last {since.strip()}. --store names another.")
    if unreadable:
        note(f"This leaves out {unreadable} run(s) that cannot be read.")


def _paid(folder: Folder, since: float) -> Mapping[tuple[str, str], Usage] | RecordError:
    """By pipeline and model."""
    try:
        by_model = paid_since(folder, since)
        manifest = folder.manifest()
    except RecordError as error:
        return error
    pipeline = manifest.pipeline if manifest else "(unknown)"
    return {(pipeline, model): usage for model, usage in by_model.items()}


def _cells(usage: Usage) -> tuple[str, ...]:
    return f"{usage.calls:,}", f"{usage.input_tokens:,}", f"{usage.output_tokens:,}", price_text(usage)


def _json(usage: Usage) -> dict[str, Any]:
    return {**asdict(usage), "cost": usage.cost}
