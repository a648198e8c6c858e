"""An HTTP session that signs its requests for Google, which each process makes once for each key."""

import functools
import json
import threading
from typing import Any

import requests
from gcsfs.credentials import GoogleCredentials
from google.auth.exceptions import RefreshError
from google.auth.transport.requests import Request

from prefect_agentcore.storage._bucket import MAX_IN_FLIGHT


class TokenError(Exception):
    """Google gave no access token."""

    def __init__(self, status: int | None, *, passing: bool) -> None:
        self.status = status
        self.passing = passing


@functools.lru_cache(maxsize=64)
def session_for(
    service_account: str | None, anonymous: bool, timeout_seconds: float, process_id: int
) -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=MAX_IN_FLIGHT))
    credentials = None
    if not anonymous:
        # Named, because gcsfs would otherwise fall back to anonymous access without a word.
        token = json.loads(service_account) if service_account else "google_default"
        credentials = GoogleCredentials(None, "read_write", token).credentials
    session.auth = _Signer(credentials, timeout_seconds)
    return session


class _Signer:
    """Puts an access token on each request. gcsfs would renew it with no time-out, and lose the status."""

    def __init__(self, credentials: Any, timeout_seconds: float) -> None:
        self._credentials = credentials
        self._timeout_seconds = timeout_seconds
        self._lock = threading.Lock()

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._credentials is None:
            return request
        if not self._credentials.valid:
            self._renew_once()
        self._credentials.apply(request.headers)
        return request

    def _renew_once(self) -> None:
        # Without a limit, each thread would wait for the time-outs of all those before it.
        if not self._lock.acquire(timeout=self._timeout_seconds):
            raise TokenError(None, passing=True)
        try:
            if not self._credentials.valid:
                self._renew()
        finally:
            self._lock.release()

    def _renew(self) -> None:
        status: int | None = None
        unanswered = False

        def send(*arguments: Any, **options: Any) -> Any:
            nonlocal status, unanswered
            status, unanswered = None, True
            reply = transport(*arguments, **{**options, "timeout": self._timeout_seconds})
            status, unanswered = reply.status, False
            return reply

        with requests.Session() as session:
            transport: Any = Request(session)
            try:
                self._credentials.refresh(send)
            except RefreshError as error:
                raise TokenError(status, passing=unanswered or error.retryable) from error
