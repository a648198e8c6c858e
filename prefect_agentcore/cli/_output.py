"""Results go to stdout and all else to stderr. No text is read as markup or as terminal codes."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence

from prefect_agentcore._common import one_line, printable


def print_text(text: str) -> None:
    print(printable(text))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for line in table_lines(headers, rows):
        print(line)


def table_lines(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = [[one_line(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)
