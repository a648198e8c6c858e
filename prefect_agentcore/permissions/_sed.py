"""Reading sed's arguments, to tell whether it touches anything but the files that it is given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


def _expression(delimiter: str) -> str:
    """A regular expression up to `delimiter`. Versions differ on one in brackets, so that is not read."""
    in_brackets = rf"(?:\[:\w+:\]|(?!{delimiter}|\[[.=:])[^\]\n])"
    return rf"(?:\\[^\n]|\[\^?+\]?+{in_brackets}*+\]|(?!{delimiter})[^\\\[\n])*+"


_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|/{_expression('/')}/I?)"
_LINES = rf"[\s;]*+(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|[+~]\d+))?)?+[ \t]*!?[ \t]*"
_SUBSTITUTION = (
    rf"s(?P<d>[/|#@,:!%~]){_expression('(?P=d)')}(?P=d)(?:\\.|(?!(?P=d))[^\\\n])*+(?P=d)[gpiImM\d]*+"
)
_END = r"(?=[ \t]*(?:[;\n}]|\Z))"
_TEXT = r"[aic](?:\\.|[^\\\n])*+"
_PLAIN_COMMAND = re.compile(
    rf"{_LINES}(?:\{{|{_TEXT}|(?:[pPdDnNgGhHxlz=}}]|[qQ]\d*|{_SUBSTITUTION}){_END})", re.DOTALL
)
_WRITES_OR_RUNS = re.compile(rf"{_LINES}(?:{_SUBSTITUTION})?[ \t]*[ewW]", re.DOTALL)
_FLAG = re.compile(r"-[nErsuz]+|--(quiet|silent|regexp-extended|separate|null-data)")
_IN_PLACE = re.compile(r"(?:-[nErsuz]*i|--in-place(?:=|$))(?P<suffix>[.\w~]*)")
_SCRIPT = re.compile(r"(?:-[nErsuz]*e|--expression(?:=|$))(?P<script>.*)", re.DOTALL)


@dataclass(frozen=True)
class Sed:
    """A use of sed.

    Attributes:
        is_plain: Its script only prints and changes the lines that it is given.
        writes_or_runs: Its script is known to write another file or to run a command.
    """

    files: list[str]
    in_place: bool
    backup_suffix: str
    is_plain: bool
    writes_or_runs: bool


def parse_sed(arguments: Sequence[str]) -> Sed | None:
    """None if there is an option that we do not know, or no script."""
    scripts, files = [], []
    in_place, suffix = False, ""
    words = iter(arguments)
    for word in words:
        if match := _SCRIPT.fullmatch(word):
            scripts.append(match["script"] or next(words, ""))
        elif match := _IN_PLACE.fullmatch(word):
            in_place, suffix = True, match["suffix"]
        elif not word.startswith("-"):
            files.append(word)
        elif not _FLAG.fullmatch(word):
            return None
    if not scripts and files:
        scripts.append(files.pop(0))
    if not scripts or not all(scripts):
        return None

    script, position = "\n".join(scripts), 0
    while command := _PLAIN_COMMAND.match(script, position):
        position = command.end()
    return Sed(
        files=files,
        in_place=in_place,
        backup_suffix=suffix,
        is_plain=not script[position:].strip("; \t\n"),
        writes_or_runs=_WRITES_OR_RUNS.match(script, position) is not None,
    )
