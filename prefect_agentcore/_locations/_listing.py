"""The runs in a store."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from prefect_agentcore._common import InvalidInputError, RecordError
from prefect_agentcore._locations._cancellations import with_cancellations
from prefect_agentcore._locations._runs import current_record, stores_to_search
from prefect_agentcore._locations._stores import Store, resolve_bucket
from prefect_agentcore.runs import Folder, ListedRun, Overview, Run, RunStatus, run_folders
from prefect_agentcore.storage import MAX_IN_FLIGHT, map_requests

_logger = logging.getLogger("prefect_agentcore")


def list_runs(
    store: Store = None, pipeline: str | None = None, status: RunStatus | str | None = None, limit: int = 20
) -> list[Run]:
    """The runs in a store, the one that was last started or continued first.

    A run's steps, state and questions are read when you first use one of them. A run whose record cannot
    be read is left out, with a warning in the log.

    Args:
        store: A store block, its slug, a folder, `s3://…` or `gs://…`. By default, the default store.
        pipeline: Only the runs of the flow with this name.
        status: Only the runs that stand so, as in `"waiting"`.
        limit: The most runs to give.
    """
    if not isinstance(pipeline, str | None):
        raise InvalidInputError("pipeline is the name of a flow, as in `pipeline=my_flow.name`.")
    if status not in (None, *RunStatus):
        raise InvalidInputError(f"A run's status is one of {', '.join(RunStatus)}, not {status!r}.")
    if not isinstance(limit, int) or limit < 1:
        raise InvalidInputError(f"limit is a whole number from 1, not {limit!r}.")
    warn = partial(_logger.warning, "%s")
    return list(matching_runs(store, pipeline=pipeline, status=status, limit=limit, warn=warn))


def matching_runs(
    store: Store, *, pipeline: str | None, status: str | None, limit: int, warn: Callable[[str], None]
) -> Iterator[ListedRun]:
    """As `list_runs`. Runs are read a batch at a time, until there are enough."""
    first_batch = MAX_IN_FLIGHT if pipeline or status else min(limit, MAX_IN_FLIGHT)
    matching = (
        run
        for run in _all_runs(store, first_batch, warn)
        if pipeline in (None, run.pipeline) and status in (None, run.status)
    )
    return islice(matching, limit)


def _all_runs(store: Store, first_batch: int, warn: Callable[[str], None]) -> Iterator[ListedRun]:
    stores = stores_to_search(store)
    buckets = [resolve_bucket(each) for each in stores]
    folders = iter(run_folders(buckets))
    size = first_batch
    while batch := list(islice(folders, size)):
        readable: list[tuple[Folder, Overview]] = []
        for folder, result in zip(batch, map_requests(buckets[0], _overview_or_error, batch), strict=True):
            if isinstance(result, RecordError):
                warn(str(result))
            else:
                readable.append((folder, result))
        overviews = with_cancellations([overview for _, overview in readable])
        for (folder, _), overview in zip(readable, overviews, strict=True):
            yield ListedRun(overview, partial(current_record, folder, stores[buckets.index(folder.bucket)]))
        size = MAX_IN_FLIGHT


def _overview_or_error(folder: Folder) -> Overview | RecordError:
    try:
        return Overview.load(folder).counted(folder)
    except RecordError as error:
        return error
