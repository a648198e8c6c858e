"""Finding a run's entries from outside the run."""

from contextlib import suppress
from uuid import UUID

from prefect_agentcore._common import AgentcoreError, InvalidInputError
from prefect_agentcore._settings import STORE_SLUG, default_store, fallback_folders
from prefect_agentcore.blocks._loading import load_saved
from prefect_agentcore.blocks._store_block import StoreBlock, bucket_of
from prefect_agentcore.results import Entry, History, Ledger, stored_entries
from prefect_agentcore.runs import Folder, standing_records
from prefect_agentcore.storage import Bucket, open_bucket


def read_entries(store: StoreBlock | None, ledger_name: str | None, run_id: str | UUID) -> tuple[Entry, ...]:
    """The newest revision of each entry, oldest entry first."""
    run_id = _checked(run_id)
    for bucket in [bucket_of(store)] if store else _default_buckets():
        entries = _recorded_entries([bucket], run_id, ledger_name)
        if entries is None:
            entries = stored_entries(Ledger(bucket=bucket, run_id=run_id, name=ledger_name))
            if entries and store:
                # A pipeline whose ledger has a store of its own most often has its record in the default one.
                with suppress(AgentcoreError):
                    entries = _recorded_entries(_default_buckets(), run_id, ledger_name) or entries
        if entries:
            return tuple(History().absorb(entries).entries.values())
    return ()


def _recorded_entries(buckets: list[Bucket], run_id: str, ledger_name: str | None) -> list[Entry] | None:
    """The entries in a pipeline's record, which also has its seeds and knows which steps were withdrawn."""
    for folder in (Folder(bucket, run_id) for bucket in buckets):
        manifest = folder.manifest()
        if manifest and (manifest.ledger_name or "default") == (ledger_name or "default"):
            records = standing_records(folder.trails().values())
            return [entry for record in records for entry in record.results.entries]
    return None


def _default_buckets() -> list[Bucket]:
    store = default_store()
    if isinstance(store, str) and STORE_SLUG.fullmatch(store):
        bucket = bucket_of(load_saved(store))
    else:
        bucket = open_bucket(store)
    return [bucket, *map(open_bucket, fallback_folders())]


def _checked(run_id: str | UUID) -> str:
    try:
        return str(UUID(str(run_id).strip()))
    except ValueError:
        raise InvalidInputError(
            f"entries() takes the whole id of a run or a flow run, not {run_id!r:.60}. "
            "For a pipeline's run, open_run(name).id gives it."
        ) from None
