"""Raw calls on the JSON API of Google Cloud Storage.

gcsfs supplies the credentials. Its requests cannot stream, retry for minutes, lose the HTTP status
and log the object's name, so they are not used.
"""

import json
import os
import secrets
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar
from urllib.parse import quote

from prefect_agentcore._common import MissingExtraError

try:
    import requests
    from google.auth.exceptions import DefaultCredentialsError, TransportError

    from prefect_agentcore.storage._gcs_session import TokenError, session_for
except ImportError as error:
    raise MissingExtraError("A GCS store", "gcs") from error

from prefect_agentcore.storage._bucket import CHUNK_BYTES, Download, Limits, ObjectInfo, primed
from prefect_agentcore.storage._failures import ErrorSummary, connection_failure, system_failure
from prefect_agentcore.storage._remote import DEFAULT_TIMEOUT_SECONDS
from prefect_agentcore.storage._service import NewObject, Upload, bodiless, range_header

_GOOGLE = "https://storage.googleapis.com"
_FIELDS = "name,size,generation,timeCreated,metadata"
_SEND_BYTES = 2**16
_RESUME_INCOMPLETE = 308
_THROTTLING_REASONS = {"rateLimitExceeded", "userRateLimitExceeded"}
_ADVICE_BY_REASON = {
    "userProjectMissing": "The requester pays for this bucket. Set billing_project on the block."
}


class ObjectReplacedError(Exception):
    """The object was replaced or deleted between the requests for its description and its body."""


@dataclass(frozen=True)
class GCSService:
    """One bucket of Google Cloud Storage, or of an emulator."""

    name: ClassVar[str] = "GCS"
    limits: ClassVar[Limits] = Limits(metadata=8192)

    bucket: str
    endpoint_url: str | None = None
    service_account: str | None = field(default=None, repr=False)
    """The JSON of a key file. Without one, the application default credentials are used."""
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    billing_project: str | None = None

    def describe(self, error: Exception) -> ErrorSummary:
        name = type(error).__name__
        if isinstance(error, requests.HTTPError) and error.response is not None:
            reason = _reason(error.response)
            return ErrorSummary(
                name,
                error.response.status_code,
                _ADVICE_BY_REASON.get(reason, ""),
                throttling=reason in _THROTTLING_REASONS,
                code=reason,
            )
        if isinstance(error, TokenError):
            advice = "Google gave no access token. If that lasts, check the credentials."
            return ErrorSummary(name, error.status, advice, passing=error.passing)
        if isinstance(error, DefaultCredentialsError):
            return ErrorSummary(name, advice="Set Google credentials on the block or the machine.")
        if isinstance(error, requests.RequestException | TransportError | EOFError):
            return connection_failure(error)
        if isinstance(error, ObjectReplacedError):
            return ErrorSummary(name, passing=True)
        return system_failure(error)

    def put(self, new: NewObject, body: bytes, *, if_absent: bool) -> bool:
        if self._emulated:
            # An emulator may ignore preconditions, and cut a last carriage return from a multipart body.
            if if_absent and self._resource(new.key):
                return False
            if body.endswith(b"\r"):
                self.begin_upload(new).send(0, body)
                return True
        boundary = secrets.token_hex(24)
        opening = (
            f"--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{_description(new)}\r\n"
            f"--{boundary}\r\nContent-Type: {new.content_type}\r\n\r\n"
        )
        reply = self.request(
            "POST",
            self._url("upload/"),
            params={"uploadType": "multipart", "ifGenerationMatch": 0 if if_absent else None},
            headers={"Content-Type": f"multipart/related; boundary={boundary}"},
            data=_Body([opening.encode(), body, f"\r\n--{boundary}--".encode()]),
            also_accept=412 if if_absent else None,
        )
        return reply.status_code != 412

    def begin_upload(self, new: NewObject) -> Upload:
        reply = self.request(
            "POST",
            self._url("upload/"),
            params={"uploadType": "resumable"},
            headers={"Content-Type": "application/json", "X-Upload-Content-Length": str(new.size)},
            data=_description(new),
        )
        return _ResumableUpload(self, reply.headers["Location"], new.size)

    def head(self, key: str) -> ObjectInfo | None:
        resource = self._resource(key)
        return _info(resource) if resource else None

    def read(self, key: str) -> bytes | None:
        reply = self._on_object("GET", key, params={"alt": "media"})
        return None if reply is None else reply.content

    def get(self, key: str, start: int, end: int | None) -> Download | None:
        if not (resource := self._resource(key)):
            return None
        info = _info(resource)
        if not range(info.size)[start:end]:
            return bodiless(info)
        reply = self._on_object(
            "GET",
            key,
            params={"alt": "media", "generation": resource["generation"]},
            headers=range_header(start, end),
            stream=True,
        )
        if reply is not None:
            return Download(info, primed(_chunks(reply)))
        if self._resource(key):
            raise ObjectReplacedError
        return None

    def delete(self, key: str) -> None:
        self._on_object("DELETE", key)

    def delete_batch(self, keys: Sequence[str]) -> Sequence[str]:
        """Each object gets a request of its own."""
        return keys

    def list_page(
        self, prefix: str, token: str | None, *, recursive: bool
    ) -> tuple[list[ObjectInfo], str | None]:
        listing = self._list(prefix=prefix, pageToken=token, delimiter=None if recursive else "/")
        return [_info(resource) for resource in listing.get("items", ())], listing.get("nextPageToken")

    def request(
        self, method: str, url: str, *, also_accept: int | None = None, **options: Any
    ) -> requests.Response:
        anonymous = self._emulated and self.service_account is None
        session = session_for(self.service_account, anonymous, self.timeout_seconds, os.getpid())
        # The address of a resumable upload may name the project already.
        if self.billing_project and "userProject=" not in url:
            options["params"] = {**options.get("params", {}), "userProject": self.billing_project}
        reply = session.request(method, url, timeout=self.timeout_seconds, allow_redirects=False, **options)
        if reply.status_code >= 300 and reply.status_code != also_accept:
            with reply:
                reply.content  # noqa: B018  (A streamed reply must be read before it is closed.)
            raise requests.HTTPError(response=reply)
        return reply

    @property
    def _endpoint(self) -> str:
        host = self.endpoint_url or os.getenv("STORAGE_EMULATOR_HOST") or "default"
        if host == "default":
            return _GOOGLE
        if "://" not in host:
            host = f"http://{host}"
        return host.rstrip("/")

    @property
    def _emulated(self) -> bool:
        """Google serves only HTTPS. Nor should the machine's own credentials be sent without it."""
        return self._endpoint.startswith("http://")

    def _url(self, api: str = "") -> str:
        return f"{self._endpoint}/{api}storage/v1/b/{self.bucket}/o"

    def _list(self, **params: object) -> dict[str, Any]:
        fields = f"nextPageToken,items({_FIELDS})"
        listing: dict[str, Any] = self.request("GET", self._url(), params={**params, "fields": fields}).json()
        return listing

    def _resource(self, key: str) -> dict[str, Any] | None:
        reply = self._on_object("GET", key, params={"fields": _FIELDS})
        return None if reply is None else dict(reply.json())

    def _on_object(self, method: str, key: str, **options: Any) -> requests.Response | None:
        reply = self.request(method, f"{self._url()}/{quote(key, safe='')}", also_accept=404, **options)
        if reply.status_code != 404:
            return reply
        if b"No such object" not in reply.content:
            # This raises if it is the bucket that is missing.
            self._list(prefix=key, maxResults=1)
        return None


@dataclass(frozen=True)
class _ResumableUpload:
    service: GCSService
    url: str = field(repr=False)
    size: int

    def send(self, offset: int, part: bytes) -> None:
        start, end = offset, offset + len(part)
        while True:
            reply = self.service.request(
                "PUT",
                self.url,
                headers={"Content-Range": f"bytes {start}-{end - 1}/{self.size}"},
                data=_Body([memoryview(part)[start - offset :]]),
                also_accept=_RESUME_INCOMPLETE,
            )
            if reply.status_code != _RESUME_INCOMPLETE:
                return
            # The service may keep only some of a part, and says how much.
            kept = int(reply.headers["Range"].rpartition("-")[2]) + 1 if "Range" in reply.headers else 0
            if kept == end < self.size:
                return
            if not start < kept < end:
                raise EOFError
            start = kept

    def commit(self) -> None:
        """The last part completed the object."""

    def abort(self) -> None:
        self.service.request("DELETE", self.url, also_accept=499)


@dataclass(frozen=True)
class _Body:
    """A request's body in slices, so that the time-out applies to each and not to the whole."""

    pieces: Sequence[bytes | memoryview]

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def __iter__(self) -> Iterator[memoryview]:
        for piece in self.pieces:
            for offset in range(0, len(piece), _SEND_BYTES):
                yield memoryview(piece)[offset : offset + _SEND_BYTES]


def _reason(reply: requests.Response) -> str:
    """Google's code for an error, if the reply has one."""
    try:
        return str(reply.json()["error"]["errors"][0]["reason"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _chunks(reply: requests.Response) -> Generator[bytes, None, None]:
    with reply:
        yield b""
        yield from reply.iter_content(CHUNK_BYTES)


def _description(new: NewObject) -> str:
    return json.dumps({"name": new.key, "contentType": new.content_type, "metadata": dict(new.metadata)})


def _info(resource: dict[str, Any]) -> ObjectInfo:
    created = resource.get("timeCreated")
    stored_at = int(datetime.fromisoformat(created).timestamp() * 1000) if created else 0
    return ObjectInfo(resource["name"], int(resource["size"]), stored_at, resource.get("metadata") or {})
