"""The blocks that say where artifacts, run records and ledgers are kept."""

from pathlib import Path
from typing import Any, TypeAlias

from pydantic import Field, SecretStr, field_validator

from prefect_agentcore.blocks._store_block import StoreBlock
from prefect_agentcore.storage import Bucket
from prefect_agentcore.storage._local import LocalBucket


class LocalArtifactStore(StoreBlock):
    """Keeps artifacts, run records and ledgers as plain files in a folder."""

    _block_type_name = "Local Artifact Store"

    basepath: str = Field(pattern=r"\S", description="The folder. The first write creates it.")

    @field_validator("basepath", mode="before")
    @classmethod
    def _accept_path(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    def _open_bucket(self) -> Bucket:
        return LocalBucket(Path(self.basepath))


class S3ArtifactStore(StoreBlock):
    """Keeps artifacts, run records and ledgers in an S3 bucket."""

    _block_type_name = "S3 Artifact Store"

    bucket: str
    prefix: str | None = None
    endpoint_url: str | None = None
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None

    def _open_bucket(self) -> Bucket:
        raise NotImplementedError


class GCSArtifactStore(StoreBlock):
    """Keeps artifacts, run records and ledgers in a Google Cloud Storage bucket."""

    _block_type_name = "GCS Artifact Store"

    bucket: str
    prefix: str | None = None
    endpoint_url: str | None = None

    def _open_bucket(self) -> Bucket:
        raise NotImplementedError


ArtifactStore: TypeAlias = LocalArtifactStore | S3ArtifactStore | GCSArtifactStore
