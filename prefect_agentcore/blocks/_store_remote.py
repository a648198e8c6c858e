"""What the S3 and GCS store blocks share."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from prefect.blocks.core import Block
from pydantic import Field, PrivateAttr, field_validator

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.blocks._store_block import StoreBlock
from prefect_agentcore.storage import (
    DEFAULT_RETRIES,
    DEFAULT_TIMEOUT_SECONDS,
    Bucket,
    RemoteBucket,
    Service,
    checked_bucket_name,
    checked_prefix,
)


class RemoteStoreBlock(StoreBlock, ABC):
    """A store in a bucket of an object service."""

    _credentials_types: ClassVar[tuple[str, ...]]
    _credentials_package: ClassVar[str]

    bucket: str = Field(description="The name of a bucket that already exists.")
    prefix: str | None = Field(default=None, description="The path within the bucket, such as `team/agents`.")
    endpoint_url: str | None = Field(
        default=None, title="Endpoint URL", description="The address of a compatible service or an emulator."
    )
    # A slug, because a nested block would make every pipeline import, and so install, its package.
    credentials: str | None = Field(
        default=None,
        description="The slug of a credentials block: `aws-credentials/NAME` or `minio-credentials/NAME` "
        "for S3, `gcp-credentials/NAME` for GCS. The store's own fields override it.",
    )
    timeout_seconds: float = Field(
        default=DEFAULT_TIMEOUT_SECONDS,
        gt=0,
        le=3600,
        description="How long a request may make no progress before it fails.",
    )
    retries: int = Field(
        default=DEFAULT_RETRIES,
        ge=0,
        le=20,
        description="How often to repeat a request that timed out, was throttled or met a server error.",
    )

    _loaded_credentials: dict[str, Block] = PrivateAttr(default_factory=dict)

    @field_validator("bucket")
    @classmethod
    def _check_bucket(cls, name: str) -> str:
        return checked_bucket_name(name)

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, prefix: str | None) -> str | None:
        return None if prefix is None else checked_prefix(prefix)

    @field_validator("endpoint_url")
    @classmethod
    def _check_endpoint(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s/]\S*", url):
            raise ValueError("The endpoint must start with http:// or https://.")
        return url or None

    @field_validator("credentials", mode="before")
    @classmethod
    def _name_credentials(cls, value: Any) -> Any:
        if isinstance(value, Block):
            saved_as = value._block_document_name  # noqa: SLF001  (Prefect's own record of the name.)
            if not saved_as:
                raise ValueError("Save the credentials block first: the store refers to it by name.")
            value = f"{value.get_block_type_slug()}/{saved_as}"
        if isinstance(value, str) and value:
            kind, _, name = value.partition("/")
            if kind not in cls._credentials_types or not name:
                expected = " or ".join(f"'{known}/NAME'" for known in cls._credentials_types)
                raise ValueError(f"credentials must be a saved block, or a slug such as {expected}.")
        return value or None

    @abstractmethod
    def _service(self) -> Service: ...

    def _open_bucket(self) -> Bucket:
        return RemoteBucket(self._service(), self.prefix, self.retries)

    def _credentials_block(self) -> Any:
        """The block that `credentials` names, loaded once. None if it names none."""
        slug = self.credentials
        if slug and slug not in self._loaded_credentials:
            try:
                self._loaded_credentials[slug] = Block.load(slug, _sync=True)  # type: ignore[call-arg,assignment]
            except (ValueError, LookupError) as error:
                raise InvalidInputError(
                    f"Cannot load the credentials block {slug!r}. "
                    f"Check that it is saved, and that {self._credentials_package} is installed."
                ) from error
        return self._loaded_credentials[slug] if slug else None
