"""The results Block."""

import inspect
from typing import Any, get_args
from uuid import UUID

from prefect.blocks.core import Block
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import BlockDocument
from pydantic import ConfigDict, Field, field_validator

from prefect_agentcore.blocks._forms import DefaultsWhenCleared, is_blank, show_as
from prefect_agentcore.blocks._ledger_entries import read_entries
from prefect_agentcore.blocks._loading import ExplainsBadDocuments, load_saved
from prefect_agentcore.blocks._store_block import StoreBlock
from prefect_agentcore.blocks._stores import (
    ArtifactStore,
    GCSArtifactStore,
    LocalArtifactStore,
    S3ArtifactStore,
)
from prefect_agentcore.results import MIN_ENTRY_CHARS, Entry, Settings

_STORE_TYPES: dict[str, type[ArtifactStore]] = {
    kind.get_block_type_slug(): kind for kind in get_args(ArtifactStore)
}
_ONLY_S3 = S3ArtifactStore.model_fields.keys() - GCSArtifactStore.model_fields.keys()
_ONLY_GCS = GCSArtifactStore.model_fields.keys() - S3ArtifactStore.model_fields.keys()


class ResultsLedger(DefaultsWhenCleared, ExplainsBadDocuments, Block):
    """Says where cumulative results are kept, and how much of them each step is told.

    It holds settings only. The entries are in its store, since concurrent saves of a block lose updates.

    Example:
        ```python
        from prefect_agentcore import ResultsLedger

        ledger = ResultsLedger.load("BLOCK_NAME")  # For pipeline(results=ledger).
        ```
    """

    _block_type_name = "Results Ledger"

    model_config = ConfigDict(hide_input_in_errors=True)

    store: ArtifactStore | None = Field(
        default=None,
        description="Where entries are kept. By default, the pipeline's store or the default store.",
    )
    ledger_name: str | None = Field(
        default=None, max_length=200, description="The folder in the store that holds these runs' entries."
    )
    window: int = Field(
        default=Settings.window,
        ge=0,
        description="Steps at most this many edges away are shown in full, and the rest by names only.",
    )
    max_chars: int = Field(
        default=Settings.max_chars, ge=0, description="The most characters in a step's whole prompt."
    )
    max_entry_chars: int = Field(
        default=Settings.max_entry_chars,
        ge=MIN_ENTRY_CHARS,
        description="The most characters in one full entry.",
    )
    max_compact_chars: int = Field(
        default=Settings.max_compact_chars,
        ge=MIN_ENTRY_CHARS,
        description="The most characters in one names-only entry.",
    )
    refresh: bool = Field(
        default=Settings.refresh, description="Read an entry's files again when a later step changes them."
    )

    @field_validator("store", mode="before")
    @classmethod
    def _check_store(cls, store: Any) -> Any:
        if isinstance(store, StoreBlock) and type(store) not in get_args(ArtifactStore):
            raise ValueError(
                f"A ledger's store is a local, S3 or GCS store, not {type(store).__name__}. "
                "Use pipeline(results=my_store), or with settings, "
                "pipeline(store=my_store, results=ResultsLedger(window=3))."
            )
        if is_blank(store):
            return None
        if isinstance(store, str):
            return _store_named(store.strip())
        if isinstance(store, dict):
            return _store_type(store).model_validate(store)
        return store

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The form names the store by its slug. It would replace a nested block by a copy without secrets."""
        schema = super().model_json_schema(*args, **kwargs)
        store = show_as(schema["properties"]["store"], "string")
        store["title"] = "Store"
        store["description"] += " Give a saved store block's slug, such as: s3-artifact-store/team"
        schema["block_schema_references"] = {}
        del schema["definitions"]
        return schema

    def _to_block_document(self, *args: Any, **kwargs: Any) -> BlockDocument:
        """Holds the store as `model_json_schema` says."""
        document = super()._to_block_document(*args, **kwargs)
        if self.store and (name := self.store._block_document_name):  # noqa: SLF001  (Prefect's own record.)
            document.data["store"] = f"{self.store.get_block_type_slug()}/{name}"
        return document

    def entries(self, run_id: str | UUID) -> tuple[Entry, ...]:
        """A run's entries as they stand now, oldest first. There are none for a run that it does not hold.

        Args:
            run_id: The id of a pipeline's run or, for plain tasks, of their outermost flow run.

        Raises:
            InvalidInputError: `run_id` is not a whole id.
            RecordError: An entry is corrupt, or in a newer format.
        """
        return read_entries(self.store, self.ledger_name, run_id)

    def save(
        self,
        name: str | None = None,
        overwrite: bool = False,
        client: PrefectClient | None = None,
        _sync: bool | None = None,
    ) -> Any:
        """Save the block. A store that has no name yet is saved first, as `results-ledger-NAME`."""
        dispatch: dict[str, Any] = {"_sync": _sync}
        if unsaved := self._unsaved_store(name):
            store, store_name = unsaved
            if inspect.iscoroutine(saving := store.save(store_name, overwrite, client, **dispatch)):
                saving.close()
                return self.asave(name, overwrite, client)
            self.store = store
        return super().save(name, overwrite, client, **dispatch)

    async def asave(
        self, name: str | None = None, overwrite: bool = False, client: PrefectClient | None = None
    ) -> UUID:
        """The async form of `save`."""
        if unsaved := self._unsaved_store(name):
            store, store_name = unsaved
            await store.asave(store_name, overwrite, client=client)
            self.store = store
        return await super().asave(name, overwrite, client=client)

    def _unsaved_store(self, name: str | None) -> tuple[ArtifactStore, str] | None:
        """A copy of the store, and a name by which the ledger's document can refer to it."""
        name = name or self._block_document_name
        if not name or not self.store:
            return None
        if self.store._block_document_id:  # noqa: SLF001  (Prefect's own record that a block is saved.)
            return None
        return self.store.model_copy(), f"results-ledger-{name}"


def settings_of(ledger: ResultsLedger) -> Settings:
    """How much a ledger block lets each step be told."""
    return Settings(
        window=ledger.window,
        max_chars=ledger.max_chars,
        max_entry_chars=ledger.max_entry_chars,
        max_compact_chars=ledger.max_compact_chars,
        refresh=ledger.refresh,
    )


def _store_named(slug: str) -> ArtifactStore:
    kind, _, name = slug.partition("/")
    if kind not in _STORE_TYPES or not name:
        expected = ", ".join(f"{known}/NAME" for known in _STORE_TYPES)
        raise ValueError(f"{slug!r:.100} is not the slug of a store block. Write one of: {expected}.")
    store: ArtifactStore = load_saved(slug)
    return store


def _store_type(fields: dict[str, Any]) -> type[ArtifactStore]:
    """Prefect hands over a nested store's fields without its type, and a bare bucket fits S3 and GCS."""
    if named := _STORE_TYPES.get(str(fields.get("block_type_slug"))):
        return named
    if "bucket" not in fields:
        return LocalArtifactStore
    if fields.keys() & _ONLY_S3:
        return S3ArtifactStore
    # Python and both UIs store every switch, so with `digest` an S3 store has `shorten_long_scopes` too.
    if fields.keys() & {"digest", *_ONLY_GCS}:
        return GCSArtifactStore
    raise ValueError(
        "The store's fields do not say whether it is on S3 or GCS. "
        "Load that store and save it again, which writes all of them."
    )
