"""Reading text as people save it, and showing text that is long or that nobody has vetted."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from prefect_agentcore._common._errors import InvalidInputError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decode_text(data: bytes, source: str) -> str:
    """Decode UTF-8, or UTF-16 or UTF-32 that has a byte order mark. Line ends become LF."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:4]:
        raise InvalidInputError(f"{source} looks like UTF-16 without a byte order mark. Save it as UTF-8.")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(
            f"{source}, line {line}: this is not UTF-8. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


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


def backtick_fence(text: str, min_length: int = 1) -> str:
    """A run of backticks longer than any in `text`, so that the text cannot close it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest + 1)
