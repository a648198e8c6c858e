"""The results Block."""

from prefect.blocks.core import Block
from pydantic import Field

from prefect_agentcore.blocks._stores import GCSArtifactStore, LocalArtifactStore, S3ArtifactStore
from prefect_agentcore.results._options import MIN_ENTRY_CHARS, Settings


class ResultsLedger(Block):
    """Says where cumulative results are kept, and how much of them each step is told.

    It holds settings only. The entries are in its store, since concurrent saves of a block lose updates.
    """

    _block_type_name = "Results Ledger"

    store: LocalArtifactStore | S3ArtifactStore | GCSArtifactStore | None = Field(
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

    def _settings(self) -> Settings:
        return Settings(
            window=self.window,
            max_chars=self.max_chars,
            max_entry_chars=self.max_entry_chars,
            max_compact_chars=self.max_compact_chars,
            refresh=self.refresh,
        )
