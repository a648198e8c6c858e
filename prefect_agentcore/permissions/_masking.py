"""Masking secrets in what we show or store. It goes by names and shapes, so it can miss an unusual one."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prefect_agentcore._common import MASK

_MIN_REPEATED_CHARS = 6  # Masking a shorter secret wherever it occurs would shred ordinary words.

_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token(?!s|iz)|credential|cookie|authorization"
    r"|(?:api|access|private|secret|signing|account)[-_]?key)"
)
_VALUE = r"""(?:\\?"(?P<a>[^"\n]+?)\\?"|'(?P<b>[^'\n]+)'|(?P<c>[^\s"'&;]+))"""
_SECRET_KEY = re.compile(rf"{_NAME}|^(?:auth|pwd|pass)$", re.IGNORECASE)
# In each, the one group that takes part is the secret.
_CREDENTIALS = [
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z))", re.DOTALL),
    re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,500})@"),
    re.compile(r"hooks\.slack\.com/services/([\w/]+)"),
    re.compile(
        r"(?<![\w-])((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|pn[ub]_|pypi-|AIza)"
        r"[\w-]{16,}|(?:hf|npm)_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    ),
]
_FIELD = r"(?:api_?key|(?:access|refresh|id)_?token|client_?secret|password)"
_CREDENTIAL_FIELD = re.compile(_FIELD, re.IGNORECASE)
_NAMED_CREDENTIAL = re.compile(
    rf"""(?:\bBearer +|(?:SECRET|PASSWORD|TOKEN|_KEY)[A-Z_]{{0,30}}=["']?|"{_FIELD}": ?")([^\s"']+)"""
)
_OPAQUE = re.compile(r"(?=\D*\d)[^\s(){}<>\[\]$]{8,}")
"""Text with a digit, that is no call or template."""
_PLACEHOLDER = re.compile(r"(?i)pass(?:word)?|pwd|[${<].*")
_SHAPES = [
    *_CREDENTIALS,
    re.compile(r"(?i)\b(?:bearer|authorization: *(?:basic|token)) +([\w.~+/=-]{4,})"),
    re.compile(r"(?i)\bcookie: *([^\n\"']+)"),
    re.compile(rf"""(?i)(?:{_NAME}(?!s: )[\w-]{{0,30}}|_pwd|_pass)\\?["']? {{0,4}}[=:] {{0,4}}{_VALUE}"""),
    re.compile(rf"(?i)(?:--[\w-]{{0,30}}{_NAME}|_{_NAME}) +(?!-){_VALUE}"),
    re.compile(r"""(?:\s-u|--user)[ =]?["']?[^\s:"']{1,200}:([^\s"']+)"""),
    re.compile(
        rf"\b(?:mysql\w{{0,10}}\b[^\n|;]{{0,200}}? -p|(?:sshpass|login\b[^\n|;]{{0,200}}?) -p ?){_VALUE}"
    ),
    re.compile(r"(?i)[?&](?:key|sig|[\w-]{0,20}signature)=([^\s&\"']+)"),
]


def mask_secrets(value: Any, known: Iterable[str] = ()) -> Any:
    """Copy a JSON value with its secrets masked.

    A secret that is recognised in one place, or given in `known`, is masked wherever else it occurs.
    """
    found = find_secrets(value)
    return _masked(value, sorted(found.union(filter(None, known)), key=len, reverse=True))


def find_credentials(value: Any) -> set[str]:
    """What can only be a secret in a JSON value. It leaves `password = x`, which is common in code."""
    if isinstance(value, list):
        return {found for item in value for found in find_credentials(item)}
    if isinstance(value, dict):
        named = (item for name, item in value.items() if _CREDENTIAL_FIELD.fullmatch(name))
        found = {item for item in named if isinstance(item, str) and _OPAQUE.fullmatch(item)}
        return found | find_credentials([*value, *value.values()])
    if not isinstance(value, str):
        return set()
    found = {match[1] for shape in _CREDENTIALS for match in shape.finditer(value)}
    found |= {match[1] for match in _NAMED_CREDENTIAL.finditer(value) if _OPAQUE.fullmatch(match[1])}
    found = {each for each in found if not _PLACEHOLDER.fullmatch(each)}
    # A URL's password may be a plain word, which is no secret where it stands elsewhere.
    words = {each for each in found if len(each) < _MIN_REPEATED_CHARS or re.fullmatch("[a-z]+", each)}
    return (found - words) | {f":{word}@" for word in words}


def find_secrets(value: Any) -> set[str]:
    """The secrets in a JSON value that are long enough to be masked in other text too."""
    return {secret for secret in _secrets_in(value) if len(secret) >= _MIN_REPEATED_CHARS}


def _secrets_in(value: object, *, named: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        if named:
            yield value
        yield from (value[start:end] for start, end in _spans(value))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_in(item, named=named or _names_a_secret(key))
    elif isinstance(value, list | tuple):
        for before, item in zip([None, *value], value, strict=False):
            yield from _secrets_in(item, named=named or _is_secret_option(before))


def _masked(value: object, secrets: list[str]) -> object:
    if isinstance(value, str):
        return _masked_text(value, secrets)
    if isinstance(value, Mapping):
        return {
            _masked(key, secrets): MASK if item and _names_a_secret(key) else _masked(item, secrets)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [
            MASK if _is_secret_option(before) else _masked(item, secrets)
            for before, item in zip([None, *value], value, strict=False)
        ]
    return value


def _masked_text(text: str, secrets: list[str]) -> str:
    pieces, position = [], 0
    for start, end in sorted(_spans(text)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    text = "".join(pieces) + text[position:]
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for shape in _SHAPES:
        yield from (match.span(match.lastindex or 0) for match in shape.finditer(text))


def _names_a_secret(key: object) -> bool:
    return isinstance(key, str) and _SECRET_KEY.search(key) is not None


def _is_secret_option(word: object) -> bool:
    return isinstance(word, str) and word.startswith("--") and "=" not in word and _names_a_secret(word)
