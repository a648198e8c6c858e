"""Reading text as people save it, and showing text that is long or that nobody has vetted."""

import difflib
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from prefect_agentcore._common._errors import InvalidInputError

# For these, `json.detect_encoding` found no mark and guessed from where the zero bytes are.
_GUESSED_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decode_text(data: bytes, source: str) -> str:
    """Decode UTF-8, or UTF-16 or UTF-32 that has a byte order mark. Line ends become LF."""
    encoding = json.detect_encoding(data)
    unmarked = f"{source}, line 1: this looks like UTF-16 without a byte order mark. Save the file as UTF-8."
    if encoding in _GUESSED_ENCODINGS:
        raise InvalidInputError(unmarked)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding)
        line = _with_line_feeds(before).count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise InvalidInputError(
            f"{source}, line {line}: this is not {name}. Save the file as UTF-8."
        ) from None
    # UTF-16 that starts with a letter beyond Latin-1 can be valid UTF-8, but no text starts like this.
    if "\0" in text[:4]:
        raise InvalidInputError(unmarked)
    return _with_line_feeds(text)


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: str | Path, *, max_bytes: int, source: str) -> bytes:
    """Read a file, refusing one larger than `max_bytes`. Errors call it `source`."""
    try:
        with open(path, "rb") as file:
            too_large = Path(path).stat().st_size > max_bytes
            # A pipe has no size, so the read is bounded too.
            data = b"" if too_large else file.read(max_bytes + 1)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {source}: {error.strerror}.") from None
    if too_large or len(data) > max_bytes:
        raise InvalidInputError(f"{source} is larger than the limit of {max_bytes:,} bytes.")
    return data


def read_text(path: str | Path, *, max_bytes: int) -> str:
    """Read a text file that the user named, refusing one larger than `max_bytes`."""
    source = str(path)
    return decode_text(read_bytes(path, max_bytes=max_bytes, source=source), source)


def printable(text: str) -> str:
    """Spell out the characters that could drive a terminal or reorder a line. LF and tab stay."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Printable text with each run of white space reduced to one space."""
    return printable(" ".join(text.split()))


def shorten(text: str, max_chars: int) -> str:
    """At most `max_chars` characters. The last is an ellipsis if any were cut."""
    if len(text) <= max_chars:
        return text
    return text[: max_chars - 1] + "…"


def first_chars(text: str, count: int) -> str:
    """The first `count` characters, and how many more there are."""
    if len(text) <= count:
        return text
    return f"{text[:count]}… ({len(text) - count:,} more characters)"


def first_names(names: Iterable[str], count: int) -> str:
    """The first `count` names, and how many more there are: `a, b and 3 more`."""
    every = list(names)
    listed = ", ".join(every[:count])
    if len(every) <= count:
        return listed
    return f"{listed} and {len(every) - count:,} more"


def near_names(name: str, known: Collection[str]) -> str:
    """What to suggest for a name that is not known: the closest ones, or else the first few."""
    return ", ".join(difflib.get_close_matches(name, known, n=3) or list(known)[:10])


def backtick_fence(text: str, min_length: int = 1) -> str:
    """A run of backticks longer than any in `text`, so that the text cannot close it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest + 1)
