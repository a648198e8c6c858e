"""Text that a person approves, shown so that every character of it can be seen.

A tab is `⇥`, a space that would be missed is `␣`, and any other invisible character is spelt as `<U+200B>`.
Text that holds one of these marks itself has it spelt, so two texts are never shown the same.
"""

import re
import unicodedata

from prefect_agentcore._common import first_names

_TAB = "⇥"
_SPACE = "␣"
_LINE = "│ "
_SAME_LINE = "↳ "
_MAX_NAMED_CHARACTERS = 5

# Unicode counts these as letters, marks or symbols, yet they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_MAY_NEED_SPELLING = re.compile(r"[^ -~]|<(?=U\+)")
_SPACES_THAT_COLLAPSE = re.compile("^ +| +$| {2,}")
_CELL = re.compile(r"<U\+[0-9A-F]+>|.")


def exact_line(text: str) -> str:
    """The text on one line, for a place that collapses white space, such as a label."""
    return _SPACES_THAT_COLLAPSE.sub(lambda match: _SPACE * len(match[0]), _spelt(text))


def exact_rows(text: str, columns: int) -> list[str]:
    """The text behind a bar, with its own indentation. An arrow continues a line that was too long."""
    rows = []
    for line in text.split("\n"):
        bar = _LINE
        for piece in _wrapped(_spelt(line).replace(_TAB, _TAB + "   "), columns - len(bar)):
            visible = piece.rstrip(" ")
            rows.append((bar + visible + _SPACE * (len(piece) - len(visible))).rstrip(" "))
            bar = _SAME_LINE
    return rows


def wrapped_rows(row: str, columns: int) -> list[str]:
    """A row that is exact already, continued behind an arrow if it is too long."""
    if width(row) <= columns:
        return [row]
    first, *rest = _wrapped(row, columns - len(_SAME_LINE))
    return [first, *(_SAME_LINE + piece for piece in rest)]


def characters_beyond_ascii(text: str) -> str:
    """Names the visible characters that could pass for others, as a Cyrillic letter does for a Latin one."""
    found = [char for char in dict.fromkeys(text) if not char.isascii() and not _is_spelt(char)]
    # In an address or a path, a letter is the likeliest disguise.
    found.sort(key=lambda char: not char.isalpha())
    names = (f"U+{ord(char):04X} {unicodedata.name(char, '').lower()}".rstrip() for char in found)
    return first_names(names, _MAX_NAMED_CHARACTERS)


def code_point(char: str) -> str:
    return f"<U+{ord(char):04X}>"


def width(text: str) -> int:
    """How many columns the text takes."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _spelt(text: str) -> str:
    def spell(match: re.Match[str]) -> str:
        char = match[0]
        if char == "\t":
            return _TAB
        if char == "<" or _is_spelt(char):
            return code_point(char)
        return char

    return _MAY_NEED_SPELLING.sub(spell, text)


def _is_spelt(char: str) -> bool:
    return char in (_TAB, _SPACE) or not char.isprintable() or bool(_BLANK.match(char))


def _wrapped(line: str, columns: int) -> list[str]:
    """Pieces that join to give the line. A break comes before a space, where the space can be seen."""
    if width(line) <= columns:
        return [line]
    pieces = []
    piece, used = "", 0
    for cell in _CELL.findall(line):
        if piece and used + width(cell) > columns:
            end = len((piece + cell).rpartition(" ")[0].rstrip(" "))
            if end < len(piece) // 2:
                end = len(piece)
            pieces.append(piece[:end])
            piece = piece[end:]
            used = width(piece)
        piece += cell
        used += width(cell)
    return [*pieces, piece]
