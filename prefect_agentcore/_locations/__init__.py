"""From the ways that people name a store or a run to the thing itself, and the settings behind them."""

from prefect_agentcore._locations._settings import hold_seconds as hold_seconds
from prefect_agentcore._locations._stores import (
    Store as Store,
    box_of as box_of,
    load_block as load_block,
    loaded as loaded,
    location_of as location_of,
    open_run as open_run,
    read_run as read_run,
    resolve_bucket as resolve_bucket,
    resolve_ledger as resolve_ledger,
    resolve_shelf as resolve_shelf,
    slug_of as slug_of,
)
