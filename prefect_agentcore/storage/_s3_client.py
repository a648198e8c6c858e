"""Blocking calls on s3fs's async client, which each process makes once for each set of credentials."""

import asyncio
import functools
import io
import json
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from aiobotocore.credentials import (
    AioAssumeRoleCredentialFetcher,
    AioCredentialResolver,
    AioDeferredRefreshableCredentials,
)
from aiobotocore.session import AioSession
from botocore.exceptions import NoCredentialsError
from botocore.utils import parse_timestamp
from s3fs import S3FileSystem

from prefect_agentcore.storage._bucket import CHUNK_BYTES
from prefect_agentcore.storage._remote import DEFAULT_TIMEOUT_SECONDS

T = TypeVar("T")

# A client reads these once, so a change to one needs a new client.
_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_ACCESS_KEY_ID")
# Each open stream holds a connection, and waiting for a free one has no time-out.
_MAX_CONNECTIONS = 4096
_NO_CHECKSUMS = {
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}


@dataclass(frozen=True)
class S3Access:
    """How to reach S3. What is unset comes from the AWS SDK's default chain."""

    endpoint_url: str | None = None
    region: str | None = None
    profile: str | None = None
    access_key_id: str | None = None
    secret_access_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    role_arn: str | None = None
    role_options: str = field(default="{}", repr=False)
    """Further parameters of AssumeRole, as JSON so that they can be hashed."""
    config: str = field(default="{}", repr=False)
    """Options of botocore's `Config`, as JSON."""
    verify: bool | str | None = None
    checksums: bool = True
    """Whether the SDK may send and ask for the checksums that S3 does not require."""
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS


class S3Client:
    """Runs requests on fsspec's own event loop, so it works whether or not the caller is running one."""

    def __init__(self, access: S3Access) -> None:
        self._timeout_seconds = access.timeout_seconds
        session = _session(access)
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
        self._files = S3FileSystem(
            session=session,
            endpoint_url=access.endpoint_url,
            client_kwargs={"region_name": access.region, "verify": access.verify},
            config_kwargs={
                **json.loads(access.config),
                **({} if access.checksums else _NO_CHECKSUMS),
                "connect_timeout": access.timeout_seconds,
                "read_timeout": access.timeout_seconds,
                "retries": {"total_max_attempts": 1},
                "max_pool_connections": _MAX_CONNECTIONS,
            },
            skip_instance_cache=True,
        )
        self._client = self._run(self._files.set_session())

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        body = None
        if "Body" in parameters:
            parameters["Body"] = body = _WatchedBody(parameters["Body"])
        reply: dict[str, Any] = self._run(getattr(self._client, method)(**parameters), body)
        return reply

    def open(self, **parameters: Any) -> tuple[dict[str, Any], bytes]:
        """The reply to a GetObject, with the first chunk of its body."""

        async def request() -> tuple[dict[str, Any], bytes]:
            reply = await self._client.get_object(**parameters)
            return reply, await _read_chunk(reply["Body"])

        return self._run(request())

    def read(self, body: Any) -> bytes:
        """The next chunk of a reply's body. Only the last is shorter than `CHUNK_BYTES`."""
        return self._run(_read_chunk(body))

    def release(self, body: Any) -> None:
        self._files.loop.call_soon_threadsafe(body.close)

    def _run(self, coroutine: Coroutine[Any, Any, T], sending: "_WatchedBody | None" = None) -> T:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._files.loop)
        try:
            # aiohttp's own time-out starts only once the body is sent, which a silent server never allows.
            while sending and not future.done():
                idle = time.monotonic() - sending.last_read
                if idle >= self._timeout_seconds:
                    raise TimeoutError
                with suppress(TimeoutError):
                    future.exception(self._timeout_seconds - idle)
            return future.result()
        finally:
            future.cancel()


def client_for(access: S3Access) -> S3Client:
    return _cached_client(access, os.getpid(), *map(os.getenv, _VARIABLES))


@functools.lru_cache(maxsize=64)
def _cached_client(access: S3Access, *environment: object) -> S3Client:
    return S3Client(access)


class _WatchedBody(io.BytesIO):
    """A request's body that remembers when the transport last took some of it."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.last_read = time.monotonic()

    def read(self, size: int | None = -1, /) -> bytes:
        self.last_read = time.monotonic()
        return super().read(size)


async def _read_chunk(body: Any) -> bytes:
    pieces, room = [], CHUNK_BYTES
    try:
        while room and (piece := await body.read(room)):
            pieces.append(piece)
            room -= len(piece)
    except BaseException:
        body.close()
        raise
    return b"".join(pieces)


def _parse_time(value: Any) -> datetime:
    """A listing has a time in each row, and botocore's general parser spends most of its CPU on them."""
    if isinstance(value, str) and value.endswith("Z"):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    parsed: datetime = parse_timestamp(value)
    return parsed


def _session(access: S3Access) -> AioSession:
    session = AioSession(profile=access.profile)
    if access.access_key_id and access.secret_access_key:
        session.set_credentials(access.access_key_id, access.secret_access_key, access.session_token)
    if access.role_arn is None:
        return session
    assumed = AioSession(profile=access.profile)
    assumed.register_component("credential_provider", AioCredentialResolver([_Role(session, access)]))
    return assumed


@dataclass
class _Role:
    """Provides a role's credentials, and renews them: a run may outlast one set."""

    METHOD = "assume-role"

    source: AioSession
    access: S3Access

    async def load(self) -> AioDeferredRefreshableCredentials:
        if (credentials := await self.source.get_credentials()) is None:
            raise NoCredentialsError
        fetcher = AioAssumeRoleCredentialFetcher(
            functools.partial(self.source.create_client, region_name=self.access.region),
            credentials,
            self.access.role_arn,
            extra_args=json.loads(self.access.role_options),
        )
        return AioDeferredRefreshableCredentials(fetcher.fetch_credentials, self.METHOD)
