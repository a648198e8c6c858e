"""From a scope to the key prefix that it alone has."""

import hashlib
import re
from urllib.parse import quote

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.storage import Limits

_ABSENT = "_"
_REF_BYTES = 26
_MAX_FIELD_CHARS = 10_000
_KEPT_CHARS = 32
_HASHED_CHARS = _KEPT_CHARS + 1 + 64


def scope_prefix(tenant: str | None, principal: str | None, conversation: str | None, limits: Limits) -> str:
    """`tenant/principal/conversation/`, encoded so that no two scopes meet, even where case is ignored."""
    fields = [
        _encode("tenant", tenant),
        _encode("principal", principal),
        _encode("conversation", conversation),
    ]
    # Only a key that the back end would refuse is shortened, so no other library's key is missed.
    if max(map(len, fields)) > limits.segment or len("/".join(fields)) + 1 + _REF_BYTES > limits.key:
        fields = [_hashed(field) if len(field) > _HASHED_CHARS else field for field in fields]
    return "/".join(fields) + "/"


def _encode(name: str, value: object) -> str:
    if value is None or value == "":
        return _ABSENT
    if not isinstance(value, str):
        raise InvalidInputError(f"A scope's {name} must be a string, not {type(value).__name__}.")
    if len(value) > _MAX_FIELD_CHARS:
        raise InvalidInputError(f"A scope's {name} may have at most {_MAX_FIELD_CHARS:,} characters.")
    if re.search("[\ud800-\udfff]", value):
        raise InvalidInputError(f"A scope's {name} has a lone surrogate, which UTF-8 cannot carry.")
    caseless = re.sub("[A-Z~]", lambda match: f"~{match[0].lower()}", value)
    encoded = quote(caseless, safe="!*'()").replace(".", "%2E")
    return "%5F" if encoded == _ABSENT else encoded


def _hashed(field: str) -> str:
    # Encoding never leaves an `=`, so this cannot be the name of another scope.
    return f"{field[:_KEPT_CHARS]}={hashlib.sha256(field.encode()).hexdigest()}"
