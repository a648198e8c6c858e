"""The blocks that say where artifacts, run records and ledgers are kept."""

import json
from pathlib import Path
from typing import Any, Self, TypeAlias

from prefect.blocks.fields import SecretDict
from pydantic import Field, SecretStr, field_validator, model_validator

from prefect_agentcore._common import read_text
from prefect_agentcore.blocks._forms import is_blank, show_as
from prefect_agentcore.blocks._store_block import StoreBlock
from prefect_agentcore.blocks._store_remote import RemoteStoreBlock
from prefect_agentcore.storage import Bucket, LocalBucket, Service, gcs_service, s3_service

_MAX_KEY_FILE_BYTES = 2**20


class LocalArtifactStore(StoreBlock):
    """Keeps artifacts, run records and ledgers as plain files in a folder.

    Example:
        ```python
        from prefect_agentcore import LocalArtifactStore

        box = LocalArtifactStore.load("BLOCK_NAME").scope(tenant="acme", conversation="c1")
        ```
    """

    _block_type_name = "Local Artifact Store"

    basepath: str = Field(description="The folder. The first write creates it.")

    @field_validator("basepath", mode="before")
    @classmethod
    def _check_basepath(cls, value: Any) -> Any:
        if isinstance(value, str) and (not value.strip() or "://" in value):
            raise ValueError("basepath must be a folder. For a bucket, use the S3 or GCS store.")
        return str(value) if isinstance(value, Path) else value

    def _open_bucket(self) -> Bucket:
        return LocalBucket(Path(self.basepath))


class S3ArtifactStore(RemoteStoreBlock):
    """Keeps artifacts, run records and ledgers in S3, or in a compatible service such as MinIO.

    With no keys and no credentials block, it uses the AWS SDK's default chain.

    Example:
        ```python
        from prefect_agentcore import S3ArtifactStore

        box = S3ArtifactStore.load("BLOCK_NAME").scope(tenant="acme", conversation="c1")
        ```
    """

    _block_type_name = "S3 Artifact Store"
    _credentials_types = ("aws-credentials", "minio-credentials")
    _credentials_package = "prefect-aws"

    region: str | None = Field(default=None, description="The bucket's region, such as `eu-west-1`.")
    access_key_id: str | None = Field(default=None, title="Access Key ID", description="An AWS access key.")
    secret_access_key: SecretStr | None = Field(default=None, description="The secret of the access key.")
    session_token: SecretStr | None = Field(default=None, description="Only for a temporary access key.")
    shorten_long_scopes: bool = Field(
        default=False,
        description="Hash a tenant, principal or conversation that is over 255 bytes once encoded. "
        "MinIO refuses such names otherwise.",
    )
    kms_key_id: str | None = Field(
        default=None,
        title="KMS Key ID",
        description="Encrypt each new object with this KMS key (SSE-KMS): its id, ARN or `alias/NAME`.",
    )
    requester_pays: bool = Field(
        default=False, description="Accept the charges of a bucket whose requester pays."
    )
    checksums: bool = Field(
        default=True,
        description="Send the AWS SDK's optional checksums. Turn it off for a service that rejects them.",
    )

    @model_validator(mode="after")
    def _check_key_pair(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("Give both access_key_id and secret_access_key, or neither.")
        return self

    def _service(self) -> Service:
        block = self._credentials_block()
        access = _aws_access(block) if block else {}
        if self.access_key_id:
            access["access_key_id"] = self.access_key_id
            access["secret_access_key"] = _revealed(self.secret_access_key)
            access["session_token"] = _revealed(self.session_token)
        access["endpoint_url"] = self.endpoint_url or access.get("endpoint_url")
        access["region"] = self.region or access.get("region")
        access["timeout_seconds"] = self.timeout_seconds
        access["checksums"] = self.checksums
        return s3_service(
            self.bucket,
            short_segments=self.shorten_long_scopes,
            kms_key_id=self.kms_key_id,
            requester_pays=self.requester_pays,
            **access,
        )


class GCSArtifactStore(RemoteStoreBlock):
    """Keeps artifacts, run records and ledgers in Google Cloud Storage.

    With no key and no credentials block, it uses the application default credentials.

    Example:
        ```python
        from prefect_agentcore import GCSArtifactStore

        box = GCSArtifactStore.load("BLOCK_NAME").scope(tenant="acme", conversation="c1")
        ```
    """

    _block_type_name = "GCS Artifact Store"
    _credentials_types = ("gcp-credentials",)
    _credentials_package = "prefect-gcp"

    service_account_info: SecretDict | None = Field(
        default=None, description="The contents of a service account's key file."
    )
    billing_project: str | None = Field(
        default=None, description="The id of the project to charge, for a bucket whose requester pays."
    )

    @field_validator("service_account_info", mode="before")
    @classmethod
    def _blank_is_no_key(cls, value: Any) -> Any:
        return None if is_blank(value) else value

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The V2 form has no box for a mapping that may be None, so no key could be entered."""
        schema = super().model_json_schema(*args, **kwargs)
        show_as(schema["properties"]["service_account_info"], "object")
        return schema

    def _service(self) -> Service:
        return gcs_service(
            self.bucket,
            endpoint_url=self.endpoint_url,
            service_account=self._service_account(),
            timeout_seconds=self.timeout_seconds,
            billing_project=self.billing_project,
        )

    def _service_account(self) -> str | None:
        if self.service_account_info:
            return json.dumps(self.service_account_info.get_secret_value())
        block = self._credentials_block()
        if block and block.service_account_info:
            return json.dumps(block.service_account_info.get_secret_value())
        if block and block.service_account_file:
            return read_text(block.service_account_file, max_bytes=_MAX_KEY_FILE_BYTES)
        return None


ArtifactStore: TypeAlias = LocalArtifactStore | S3ArtifactStore | GCSArtifactStore


def _aws_access(block: Any) -> dict[str, Any]:
    """The fields of `S3Access` that one of prefect-aws's credentials blocks gives."""
    client = block.aws_client_parameters
    verify = client.verify_cert_path or client.verify
    access = {
        "endpoint_url": client.endpoint_url,
        "region": block.region_name,
        "verify": str(verify) if isinstance(verify, Path) else verify,
        "config": json.dumps(client.config or {}),
    }
    if block.get_block_type_slug() == "minio-credentials":
        return access | {
            "access_key_id": block.minio_root_user,
            "secret_access_key": _revealed(block.minio_root_password),
        }
    access |= {
        "profile": block.profile_name,
        "access_key_id": block.aws_access_key_id,
        "secret_access_key": _revealed(block.aws_secret_access_key),
        "session_token": _revealed(block.aws_session_token),
    }
    # Early versions of prefect-aws have no roles.
    if role_arn := getattr(block, "assume_role_arn", None):
        access |= {
            "role_arn": role_arn,
            "role_options": json.dumps(block.assume_role_kwargs.get_params_override()),
        }
    return access


def _revealed(secret: SecretStr | str | None) -> str | None:
    return secret.get_secret_value() if isinstance(secret, SecretStr) else secret
