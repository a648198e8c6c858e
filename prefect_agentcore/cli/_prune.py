"""The command that deletes old runs."""

import re
import time
from typing import Annotated

from cyclopts import Group, Parameter, validators

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._locations import Store, box_of, loaded, resolve_bucket
from prefect_agentcore.cli._inspect import summary
from prefect_agentcore.cli._options import JsonFlag, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table
from prefect_agentcore.results import Ledger
from prefect_agentcore.runs import OldRun, delete_offers, delete_run, named_run, old_runs

_WHICH = Group("Which runs", validator=validators.LimitedChoice(1, 1))
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _seconds(age: str) -> float:
    if not (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([smhdw])\s*", age)):
        raise ValueError("Give a number and one of the units s, m, h, d and w, as in 30d.")
    return float(match[1]) * _SECONDS[match[2]]


def prune(
    run: Annotated[str | None, Parameter(group=_WHICH)] = None,
    /,
    *,
    older_than: Annotated[
        str | None, Parameter(group=_WHICH, validator=lambda _, age: age is None or _seconds(age))
    ] = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Delete one run or all the old ones, with their ledgers and artifacts.

    Args:
        run: One run, named as for `show`. It may be waiting, but not running.
        older_than: How long a run must have been idle, as in `30d` or `12h`. Waiting runs are kept.
        dry_run: Only list what would be deleted.
    """
    place = loaded(store)
    bucket = resolve_bucket(place)
    if older_than is None:
        old = [named_run(bucket, run or "")]
    else:
        old = list(old_runs(bucket, time.time() - _seconds(older_than), note))
    if not dry_run:
        delete_offers(bucket, {each.folder.run_id for each in old})
        old = [each for each in old if _delete(each, place)]
    rows = [summary(each.overview) for each in old if each.overview]
    if json:
        print_json(rows)
    elif rows:
        print_table(["ID", "NAME", "CREATED"], ((row["id"], row["name"], row["created"]) for row in rows))
    note(f"{'Would delete' if dry_run else 'Deleted'} {len(rows)} run(s).")


def _delete(run: OldRun, store: Store) -> bool:
    box = ledger = None
    if run.overview:
        manifest = run.overview.manifest
        try:
            box = box_of(manifest, store)
            ledgers = resolve_bucket(manifest.ledger or store)
        except InvalidInputError as error:
            note(f"Run {manifest.id} is kept. {error}")
            return False
        ledger = Ledger(bucket=ledgers, run_id=manifest.id, name=manifest.ledger_name)
    delete_run(run, box, ledger)
    return True
