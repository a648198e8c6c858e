"""Setting a module's plain functions aside, unparsed. A step uses few of them, and parsing is slow."""

import re
from dataclasses import dataclass

_LANDMARK = re.compile(
    r"""\#[^\n]*"""
    r'''|"""(?:[^"\\]++|\\.|"(?!""))*+"""|"(?:[^"\\\n]++|\\.)*+"'''
    r"""|'''(?:[^'\\]++|\\.|'(?!''))*+'''|'(?:[^'\\\n]++|\\.)*+'"""
    r"|(?P<start>\n)(?=[^\s\#)\]}])",
    re.DOTALL,
)
"""Comments and strings, to be passed over, and the line breaks before a top-level statement."""
_DEFINES = re.compile(r"(?:async )?def (\w+)\(", re.ASCII)


@dataclass(frozen=True)
class FunctionText:
    """A top-level function without decorators."""

    name: str
    lines: range
    text: str


def outline(text: str) -> tuple[str, list[FunctionText]]:
    """The module with blank lines in place of its plain functions, and those functions.

    A line that continues a statement at the left margin misleads it. Then one of the two fails to parse.
    """
    starts = [0, *(match.end() for match in _LANDMARK.finditer(text) if match["start"])]
    rest: list[str] = []
    functions: list[FunctionText] = []
    line, is_decorated = 1, False
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        statement = text[start:end]
        breaks = statement.count("\n")
        if not is_decorated and (match := _DEFINES.match(statement)):
            functions.append(FunctionText(match[1], range(line, line + breaks + 1), statement))
            rest.append("\n" * breaks)
        else:
            rest.append(statement)
        is_decorated = statement.startswith("@")
        line += breaks
    return "".join(rest), functions
