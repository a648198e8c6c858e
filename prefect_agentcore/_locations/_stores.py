"""From the ways that people name a store to the store. Prefect is imported only for a block's slug."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._settings import STORE_SLUG, default_store
from prefect_agentcore.results import Ledger
from prefect_agentcore.storage import Bucket, open_bucket

if TYPE_CHECKING:
    from prefect_agentcore.artifacts import Shelf
    from prefect_agentcore.blocks import ArtifactStore, ResultsLedger

Store: TypeAlias = "ArtifactStore | str | Path | None"

_UNSAVED = "unsaved-block:"
_BEYOND_A_URL = ("endpoint_url", "kms_key_id", "requester_pays", "billing_project")


def loaded(store: Store) -> ArtifactStore | str | Path:
    """A block, a folder or a URL: the default is filled in, and a slug is loaded."""
    if store is None:
        store = default_store()
    if isinstance(store, str) and store.startswith(_UNSAVED):
        raise InvalidInputError(
            f"The run used an unsaved block for {store.removeprefix(_UNSAVED)}, with settings that a URL "
            "cannot hold. Open that block yourself, and save it so that later runs can name it."
        )
    if isinstance(store, str) and STORE_SLUG.fullmatch(store):
        block: ArtifactStore = load_block(store)
        return block
    if not isinstance(store, str | Path) and not hasattr(store, "_open_bucket"):
        raise InvalidInputError(
            f"A store is a store block, its slug, a folder or a URL, not {type(store).__name__}."
        )
    return store


def resolve_bucket(store: Store) -> Bucket:
    store = loaded(store)
    if isinstance(store, str | Path):
        return open_bucket(store)
    from prefect_agentcore.blocks import bucket_of

    return bucket_of(store)


def resolve_shelf(store: Store) -> Shelf:
    from prefect_agentcore.artifacts import Shelf

    store = loaded(store)
    if isinstance(store, str | Path):
        return Shelf(open_bucket(store))
    from prefect_agentcore.blocks import shelf_of

    return shelf_of(store)


def resolve_ledger(results: ResultsLedger | Store, store: Store, run_id: str) -> tuple[Ledger, str]:
    """A run's ledger and its location, from a `ResultsLedger`, a store or a slug. `store` is the default."""
    from prefect_agentcore.blocks import ResultsLedger, settings_of

    if isinstance(results, str) and results.startswith(f"{ResultsLedger.get_block_type_slug()}/"):
        results = load_block(results)
    block = results if isinstance(results, ResultsLedger) else ResultsLedger()
    place = loaded((results.store if isinstance(results, ResultsLedger) else results) or store)
    ledger = Ledger(
        bucket=resolve_bucket(place), run_id=run_id, name=block.ledger_name, settings=settings_of(block)
    )
    return ledger, location_of(place)


def location_of(store: Store) -> str:
    """A name for the store that another process can use. It holds no credentials."""
    store = loaded(store)
    if isinstance(store, str | Path):
        return str(store) if "://" in str(store) else str(Path(store).expanduser().absolute())
    if slug := slug_of(store):
        return slug
    fields = store.model_dump(include={"basepath", "bucket", "prefix", "checksums", *_BEYOND_A_URL})
    if "basepath" in fields:
        return location_of(Path(fields["basepath"]))
    scheme = "s3" if store.get_block_type_slug().startswith("s3") else "gs"
    url = f"{scheme}://{fields.get('bucket')}/{fields.get('prefix') or ''}"
    # The bare URL would name another bucket, at the vendor, or would be used without the block's KMS key.
    if "bucket" not in fields or fields.get("checksums") is False or any(map(fields.get, _BEYOND_A_URL)):
        return _UNSAVED + url
    return url


def slug_of(value: object) -> str | None:
    """The slug of a block that has been saved. Anything else has none."""
    from prefect.blocks.core import Block, BlockNotSavedError

    if not isinstance(value, Block):
        return None
    try:
        return str(value.get_block_placeholder()).removeprefix("prefect.blocks.").replace(".", "/", 1)
    except BlockNotSavedError:
        return None


def load_block(slug: str) -> Any:
    from prefect_agentcore.blocks import load_saved

    return load_saved(slug)
