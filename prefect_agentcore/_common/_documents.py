"""The one way that run records and ledger entries become versioned JSON, and come back."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from prefect_agentcore._common._errors import RecordError

FORMAT = 2
ROOT = ".agentcore/"
"""Where documents live in a bucket. Artifact keys escape dots, so no tenant can reach it."""

Document = TypeVar("Document")


def encode(document: object) -> bytes:
    """A dataclass as JSON. Fields that have their default value are left out."""
    return json.dumps(
        {"format": FORMAT, **stored_fields(document)}, default=stored_fields, separators=(",", ":")
    ).encode()


def decode(kind: type[Document], body: bytes, key: str) -> Document:
    """Read what `encode` wrote. `key` names the object in errors."""
    try:
        fields = json.loads(body)
        version = fields["format"]
        if version > FORMAT:
            raise RecordError(
                f"{key} is in format {version}, and this version reads up to format {FORMAT}. "
                "Upgrade prefect-agentcore."
            )
        document: Document = _adapter(cast(type, kind)).validate_python(fields)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = "its fields are wrong" if isinstance(error, ValidationError) else "it is not our JSON"
        raise RecordError(f"{key} is corrupt: {cause}. Restore it from a backup, or delete it.") from None
    return document


def is_newer_format(body: bytes) -> bool:
    """Whether `decode` refuses a document because a later version wrote it, and not as corrupt."""
    try:
        return bool(json.loads(body)["format"] > FORMAT)
    except (ValueError, TypeError, KeyError, RecursionError):
        return False


def digest(*parts: object) -> str:
    """A short name for JSON values and dataclasses. Stored keys use it, so it must never change."""
    return digest_text(json.dumps(parts, default=_fields_by_name))


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def stored_fields(value: Any) -> dict[str, Any]:
    """The fields of a dataclass that do not have their default value, or the items of a mapping."""
    if isinstance(value, Mapping):
        return dict(value)
    kind: type = type(value)
    return {name: held for name, default in _defaults(kind) if (held := getattr(value, name)) != default}


def _fields_by_name(value: Any) -> dict[str, Any]:
    """The order in which a class declares its fields is no part of the format."""
    return dict(value) if isinstance(value, Mapping) else dict(sorted(stored_fields(value).items()))


@cache
def _defaults(kind: type) -> list[tuple[str, object]]:
    return [
        (field.name, field.default_factory() if callable(field.default_factory) else field.default)
        for field in dataclasses.fields(kind)
    ]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
