"""From the ways that people name a store or a run to the thing itself, and the settings behind them."""

from prefect_agentcore._locations._cancellations import with_cancellations as with_cancellations
from prefect_agentcore._locations._listing import list_runs as list_runs, matching_runs as matching_runs
from prefect_agentcore._locations._runs import (
    locate_run as locate_run,
    open_run as open_run,
    read_run as read_run,
    store_of_run as store_of_run,
    stores_to_search as stores_to_search,
)
from prefect_agentcore._locations._stores import (
    Store as Store,
    load_block as load_block,
    loaded as loaded,
    location_of as location_of,
    resolve_bucket as resolve_bucket,
    resolve_ledger as resolve_ledger,
    resolve_shelf as resolve_shelf,
    slug_of as slug_of,
)
from prefect_agentcore._settings import hold_seconds as hold_seconds
