"""Which HTTP requests call a model, and what each one asks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx2

from prefect_agentcore._common import Secrets
from prefect_agentcore.runs import Dialect

# The end of the path, the dialect, and the field that holds the messages.
_ENDPOINTS: tuple[tuple[re.Pattern[str], Dialect, str], ...] = (
    (re.compile(r"/chat/completions$"), "openai-chat", "messages"),
    (re.compile(r"/responses(/compact)?$"), "openai-responses", "input"),
    (re.compile(r"/embeddings$"), "openai-embeddings", "input"),
    (re.compile(r"/v1/messages$"), "anthropic", "messages"),
    (re.compile(r"/(?P<model>[^/]+):(generateContent|streamGenerateContent)$"), "gemini", "contents"),
)
_DECIDING_PARAMETERS = ("alt", "api-version")
"""Any other part of the query may be a credential."""
_MIN_CREDENTIAL_CHARS = 8


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """A request to a model, without its credentials."""

    dialect: Dialect
    address: str
    model: str
    head: dict[str, Any]
    messages: list[Any]
    credentials: Secrets
    """Those that its body held, which the answer may repeat."""


def model_request(request: httpx2.Request) -> ModelRequest | None:
    """None if the request is for anything else."""
    if request.method != "POST":
        return None
    for ending, dialect, field in _ENDPOINTS:
        if match := ending.search(request.url.path):
            return _read(request, dialect, field, match.groupdict().get("model"))
    return None


def _read(request: httpx2.Request, dialect: Dialect, field: str, model: str | None) -> ModelRequest | None:
    try:
        body = json.loads(request.content)
    except (httpx2.RequestNotRead, ValueError):  # An upload, or no JSON.
        return None
    if not isinstance(body, dict):
        return None
    # A stored prompt or an Azure deployment may stand for the model. Any other service has neither.
    if not (model or "model" in body or "prompt" in body or "/deployments/" in request.url.path):
        return None

    messages = body.pop(field, None) or []
    if not isinstance(messages, list) or isinstance(messages[0], int):  # One text, or one text's tokens.
        messages = [messages]
    credentials = Secrets(tuple(sorted(set(_credentials(body)), key=lambda text: (-len(text), text))))
    return ModelRequest(
        dialect=dialect,
        address=_address(request.url),
        model=str(model or body.get("model") or ""),
        head=credentials.mask_json(body),
        messages=messages,
        credentials=credentials,
    )


def _address(url: httpx2.URL) -> str:
    query = "&".join(f"{name}={url.params[name]}" for name in _DECIDING_PARAMETERS if name in url.params)
    return f"{url.scheme}://{url.netloc.decode()}{url.path}?{query}"


def _credentials(body: dict[str, Any]) -> Iterator[str]:
    """What the provider is given to sign in to MCP servers."""
    for listed in (body.get("tools"), body.get("mcp_servers")):
        for server in listed if isinstance(listed, list) else ():
            if not isinstance(server, dict):
                continue
            values = [server.get("authorization"), server.get("authorization_token")]
            if isinstance(server.get("headers"), dict):
                values += server["headers"].values()
            yield from (
                each for each in values if isinstance(each, str) and len(each) >= _MIN_CREDENTIAL_CHARS
            )
