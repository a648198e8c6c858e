"""Which of a service's error codes may be repeated. A code is its text, so it could hold the key."""

import re
from urllib.parse import unquote

_SHAPE = re.compile(r"(KMS\.)?[A-Za-z][A-Za-z0-9]{2,47}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_LONG_NUMBER = re.compile(r"[0-9]{4}")
_MIN_TELLING_CHARS = 4


def is_safe_code(code: str, key: str) -> bool:
    """Whether a code that we do not know looks like one, and shares no word with the request's key."""
    if not _SHAPE.fullmatch(code) or _LONG_NUMBER.search(code):
        return False
    key = unquote(key).lower().replace("~", "")  # A scope marks its capitals with tildes.
    key_words = set(re.findall("[a-z0-9]+", key))
    code_words = {word.lower() for word in _WORD.findall(code)}
    if key_words & {code.lower(), *code_words}:
        return False
    return not (_any_is_in(key_words, code.lower()) or _any_is_in(code_words, key))


def _any_is_in(words: set[str], text: str) -> bool:
    return any(word in text for word in words if len(word) >= _MIN_TELLING_CHARS)
