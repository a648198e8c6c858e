"""What the three store blocks share: retention settings, scopes and Prefect's result storage."""

import asyncio
from abc import ABC, abstractmethod
from typing import Any, Self

from prefect.filesystems import WritableFileSystem
from pydantic import ConfigDict, Field, field_validator, model_validator

from prefect_agentcore._common import loop_is_running
from prefect_agentcore.artifacts import ArtifactBox, Retention, Shelf
from prefect_agentcore.blocks._forms import DefaultsWhenCleared, is_masked
from prefect_agentcore.blocks._loading import ExplainsBadDocuments
from prefect_agentcore.storage import Bucket

# A scope never starts with a dot, so no result key can name an artifact.
_RESULTS = ".agentcore/results/"


# Prefect leaves a class out of its catalogue only if ABC is a direct base.
class StoreBlock(DefaultsWhenCleared, ExplainsBadDocuments, WritableFileSystem, ABC):
    """A place for artifacts, run records, ledgers and Prefect's results.

    For another back end, subclass it, add your fields and implement `_open_bucket`.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    ttl_seconds: float | None = Field(
        default=None,
        gt=0,
        le=1e10,
        title="Time to Live",
        description="Each new artifact expires after this many seconds, unless it asks for less.",
    )
    max_bytes_per_scope: int | None = Field(
        default=None, gt=0, description="A put evicts a scope's oldest artifacts to stay within this size."
    )
    max_count_per_scope: int | None = Field(
        default=None, gt=0, description="A put evicts a scope's oldest artifacts to stay within this count."
    )
    digest: bool = Field(
        default=True, description="Record each new artifact's SHA-256, which every get then verifies."
    )

    @field_validator("*")
    @classmethod
    def _refuse_masked_secrets(cls, value: Any) -> Any:
        if is_masked(value):
            raise ValueError(
                "The secret is only asterisks, which the UI shows in place of one. "
                "Enter it again or, in a ledger, choose the store again."
            )
        return value

    @model_validator(mode="after")
    def _refuse_unknown_fields(self) -> Self:
        # Prefect keeps them. A misspelt endpoint would then mean the real service, and a secret plain text.
        unknown = [name for name in self.model_extra or () if not name.startswith(("_", "block_type_slug"))]
        if unknown:
            known = ", ".join(type(self).model_fields)
            raise ValueError(f"There is no field {unknown[0]!r}. The fields are {known}.")
        return self

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Orders the UI's form: where the store is comes before the optional fields that it inherits."""
        schema = super().model_json_schema(*args, **kwargs)
        for name in StoreBlock.model_fields:
            schema["properties"][name]["position"] += len(cls.model_fields)
        return schema

    def scope(
        self, *, tenant: str | None = None, principal: str | None = None, conversation: str | None = None
    ) -> ArtifactBox:
        """The box for one scope. No other scope can read, list or delete what it holds."""
        return shelf_of(self).scope(tenant=tenant, principal=principal, conversation=conversation)

    def read_path(self, path: str, _sync: bool | None = None) -> Any:
        """Read a result that Prefect stored. In async code it gives an awaitable, as Prefect's blocks do."""
        return self._read_result(path) if _should_block(_sync) else self.aread_path(path)

    def write_path(self, path: str, content: bytes, _sync: bool | None = None) -> Any:
        """Store a result for Prefect. In async code it gives an awaitable, as Prefect's blocks do."""
        return self._write_result(path, content) if _should_block(_sync) else self.awrite_path(path, content)

    async def aread_path(self, path: str) -> bytes:
        """Read a result that Prefect stored."""
        return await asyncio.to_thread(self._read_result, path)

    async def awrite_path(self, path: str, content: bytes) -> None:
        """Store a result for Prefect."""
        await asyncio.to_thread(self._write_result, path, content)

    @abstractmethod
    def _open_bucket(self) -> Bucket:
        """The bucket that this block's fields describe. It is called often, so cache any client."""

    def _read_result(self, path: str) -> bytes:
        content = self._open_bucket().read(_RESULTS + path)
        if content is None:
            raise FileNotFoundError("The store has no result under this key.")
        return content

    def _write_result(self, path: str, content: bytes) -> None:
        self._open_bucket().write(_RESULTS + path, content)


def bucket_of(store: StoreBlock) -> Bucket:
    """The bucket behind a store block, as for checking a service that claims to speak S3 or GCS."""
    return store._open_bucket()  # noqa: SLF001  (The promised seam that subclasses implement.)


def shelf_of(store: StoreBlock) -> Shelf:
    """A store block's bucket, with its settings for artifacts."""
    retention = Retention(store.ttl_seconds, store.max_bytes_per_scope, store.max_count_per_scope)
    return Shelf(bucket_of(store), retention, digest=store.digest)


def _should_block(sync: bool | None) -> bool:
    """Whether a call should block. Prefect says so with `_sync`; other callers by running no event loop."""
    if sync is not None:
        return sync
    return not loop_is_running()
