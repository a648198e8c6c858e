"""S3's raw calls. s3fs's own file methods expand globs, create buckets and commit failed writes."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from prefect_agentcore._common import MissingExtraError

try:
    import aiohttp
    from botocore import exceptions
    from botocore.parsers import ResponseParserError

    from prefect_agentcore.storage._s3_client import S3Access, S3Client, client_for
except ImportError as error:
    raise MissingExtraError("An S3 store", "s3") from error

from prefect_agentcore.storage._bucket import (
    CHUNK_BYTES,
    FILE_NAME_BYTES,
    Download,
    Limits,
    ObjectInfo,
    primed,
)
from prefect_agentcore.storage._failures import ErrorSummary, connection_failure, system_failure
from prefect_agentcore.storage._service import NewObject, Upload, bodiless, range_header

__all__ = ["S3Access", "S3Service"]

# Several of these come with HTTP 400 or 403, from KMS, STS or a compatible service.
_THROTTLING_CODES = {
    "BandwidthLimitExceeded",
    "KMS.ThrottlingException",
    "LimitExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "SlowDown",
    "SlowDownRead",
    "SlowDownWrite",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequests",
    "TooManyRequestsException",
}
_PASSING_CODES = {
    "ConditionalRequestConflict",
    "IncompleteBody",
    "InternalError",
    "KMS.KMSInternalException",
    "OperationAborted",
    "PriorRequestNotComplete",
    "RequestTimeout",
    "RequestTimeoutException",
    "ServiceUnavailable",
}
_ADVICE_BY_CODE = {
    "XMinioInvalidObjectName": "If a scope is long, set shorten_long_scopes on the block.",
    "XAmzContentSHA256Mismatch": "If the service rejects checksums, set checksums=False on the block.",
}
# These are repeated even if the key happens to share a word with them.
_KNOWN_CODES = {
    *_THROTTLING_CODES,
    *_PASSING_CODES,
    *_ADVICE_BY_CODE,
    "AccessDenied",
    "EntityTooLarge",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidObjectState",
    "KeyTooLongError",
    "MetadataTooLarge",
    "NoSuchBucket",
    "PermanentRedirect",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
}
_CONNECTION_ERRORS = (
    exceptions.ConnectionError,
    exceptions.CredentialRetrievalError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    ResponseParserError,
    aiohttp.ClientError,
    TimeoutError,
    EOFError,
)


@dataclass(frozen=True)
class S3Service:
    """One bucket of S3, or of a service that speaks its protocol."""

    name: ClassVar[str] = "S3"

    bucket: str
    access: S3Access = field(default_factory=S3Access)
    short_segments: bool = False
    """Whether the service makes each part of a key a file's name, as MinIO does."""
    kms_key_id: str | None = None
    requester_pays: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(metadata=2048, segment=FILE_NAME_BYTES if self.short_segments else Limits.segment)

    def describe(self, error: Exception) -> ErrorSummary:
        name = type(error).__name__
        if isinstance(error, exceptions.ClientError):
            code = _code(error)
            return ErrorSummary(
                code if code in _KNOWN_CODES else "ClientError",
                _status(error),
                _ADVICE_BY_CODE.get(code, ""),
                passing=code in _PASSING_CODES,
                throttling=code in _THROTTLING_CODES,
                code=code,
            )
        if isinstance(error, exceptions.NoCredentialsError | exceptions.ProfileNotFound):
            return ErrorSummary(name, advice="Set AWS credentials on the block or the machine.")
        if isinstance(error, _CONNECTION_ERRORS):
            return connection_failure(error)
        return system_failure(error)

    def put(self, new: NewObject, body: bytes, *, if_absent: bool) -> bool:
        condition = {"IfNoneMatch": "*"} if if_absent else {}
        try:
            self.call("put_object", Body=body, **self._description(new), **condition)
        except exceptions.ClientError as error:
            if if_absent and _status(error) == 412:
                return False
            raise
        return True

    def begin_upload(self, new: NewObject) -> Upload:
        upload_id = self.call("create_multipart_upload", **self._description(new))["UploadId"]
        return _MultipartUpload(self, {"Key": new.key, "UploadId": upload_id})

    def head(self, key: str) -> ObjectInfo | None:
        try:
            reply = self.call("head_object", Key=key)
        except exceptions.ClientError as error:
            if _status(error) != 404:
                raise
        else:
            return _info(key, reply["ContentLength"], reply)
        # The reply to a HEAD has no body to say what is missing. This raises if it is the bucket.
        self.call("list_objects_v2", Prefix=key, MaxKeys=1)
        return None

    def read(self, key: str) -> bytes | None:
        download = self.get(key, 0, None)
        return b"".join(download.chunks) if download else None

    def get(self, key: str, start: int, end: int | None) -> Download | None:
        if start == end:
            return bodiless(self.head(key))
        client = client_for(self.access)
        try:
            reply, opening = client.open(**self._address, Key=key, **range_header(start, end))
        except exceptions.ClientError as error:
            if _code(error) == "NoSuchKey":
                return None
            if _status(error) == 416:
                return bodiless(self.head(key))
            raise
        size = int(reply["ContentRange"].rpartition("/")[2]) if "ContentRange" in reply else None
        info = _info(key, size or reply["ContentLength"], reply)
        return Download(info, primed(_chunks(client, reply["Body"], opening)))

    def delete(self, key: str) -> None:
        try:
            self.call("delete_object", Key=key)
        except exceptions.ClientError as error:
            if _code(error) != "NoSuchKey":
                raise

    def delete_batch(self, keys: Sequence[str]) -> Sequence[str]:
        batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        try:
            reply = self.call("delete_objects", Delete=batch)
        except exceptions.ClientError as error:
            if self.describe(error).transient:
                raise
            # Some services lack this call, or reject the checksum that it must carry.
            return keys
        return keys if reply.get("Errors") else ()

    def list_page(
        self, prefix: str, token: str | None, *, recursive: bool
    ) -> tuple[list[ObjectInfo], str | None]:
        options = {}
        if token:
            options["ContinuationToken"] = token
        if not recursive:
            options["Delimiter"] = "/"
        reply = self.call("list_objects_v2", Prefix=prefix, **options)
        objects = [_info(row["Key"], row["Size"], row) for row in reply.get("Contents", ())]
        # Indexed, so that a reply that is not a listing fails instead of looking empty.
        return objects, reply["NextContinuationToken"] if reply["IsTruncated"] else None

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        return client_for(self.access).call(method, **self._address, **parameters)

    @property
    def _address(self) -> dict[str, str]:
        if self.requester_pays:
            return {"Bucket": self.bucket, "RequestPayer": "requester"}
        return {"Bucket": self.bucket}

    def _description(self, new: NewObject) -> dict[str, Any]:
        description = {"Key": new.key, "ContentType": new.content_type, "Metadata": dict(new.metadata)}
        if self.kms_key_id:
            description.update(ServerSideEncryption="aws:kms", SSEKMSKeyId=self.kms_key_id)
        return description


@dataclass
class _MultipartUpload:
    service: S3Service
    address: dict[str, str]
    parts: list[dict[str, Any]] = field(default_factory=list)

    def send(self, offset: int, part: bytes) -> None:
        number = len(self.parts) + 1
        reply = self.service.call("upload_part", Body=part, PartNumber=number, **self.address)
        self.parts.append({"PartNumber": number, "ETag": reply["ETag"]})

    def commit(self) -> None:
        self.service.call("complete_multipart_upload", MultipartUpload={"Parts": self.parts}, **self.address)

    def abort(self) -> None:
        self.service.call("abort_multipart_upload", **self.address)


def _chunks(client: S3Client, body: Any, opening: bytes) -> Generator[bytes, None, None]:
    chunk = opening
    try:
        yield b""
        yield chunk
        while len(chunk) == CHUNK_BYTES:
            yield (chunk := client.read(body))
    finally:
        if len(chunk) == CHUNK_BYTES:
            client.release(body)


def _info(key: str, size: int, reply: dict[str, Any]) -> ObjectInfo:
    return ObjectInfo(key, size, round(reply["LastModified"].timestamp() * 1000), reply.get("Metadata"))


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code") or "")


def _status(error: Any) -> int | None:
    status: int | None = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status
