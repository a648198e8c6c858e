"""Read-deny rows: what each one covers, and how it is stated to the model as a rule."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass as validated

from prefect_agentcore._common import InvalidPolicyError
from prefect_agentcore.permissions._paths import PathPattern

_MAX_STATED_CHARS = 200
_NOT_STATED = re.compile(r"[^\w./~@+=,%-]+")


@validated(frozen=True, config=ConfigDict(extra="forbid"))
class ReadDeny:
    """A path that must not be read.

    Attributes:
        pattern: Segments that match anywhere in a path, or from the home folder after `~/`. The row
            covers all beneath them. Stars never cross a `/`.
        case_sensitive: Whether the case of ASCII letters matters.
    """

    pattern: str
    case_sensitive: bool = False


@dataclass(frozen=True)
class DerivedDenyRule:
    """A read-deny row in rule syntax.

    Attributes:
        rule: For example `Read(//**/.ssh)`.
        any_case: Whether it ignores the case of ASCII letters, which the syntax cannot say.
    """

    rule: str
    any_case: bool = False


def read_deny_rules(
    entries: Iterable[str | ReadDeny], rules: Iterable[tuple[str, str]] = ()
) -> list[DerivedDenyRule]:
    """State read-deny rows as rules that are safe to put in a prompt.

    A stated rule may be wider than its row, and is never narrower.

    Args:
        entries: The rows. One that names no segment is left out.
        rules: Further rows as `(tool, pattern)`, whose patterns are in rule syntax already.
    """
    if isinstance(entries, str):
        raise InvalidPolicyError(f"Read-deny rows come as a list. Write [{entries!r}].")
    any_case: dict[str, bool] = {}
    for row in map(as_row, entries):
        if pattern := _in_rule_syntax(row.pattern):
            anchor = "~/" if pattern.startswith("~/") else "//**/"
            stated = _stated(pattern.removeprefix(anchor))
            folds = not row.case_sensitive and re.search("[A-Za-z]", stated) is not None
            rule = f"Read({anchor}{stated})"
            any_case[rule] = any_case.get(rule, False) or folds
    for tool, pattern in rules:
        if not re.fullmatch(r"[\w.-]{1,128}", tool):
            raise InvalidPolicyError(f"{tool!r} is not a tool's name.")
        if pattern:
            without_classes = re.sub(r"\[[^/]{0,200}\]", "?", pattern)
            any_case.setdefault(f"{tool}({_stated(without_classes)})", False)
    return [DerivedDenyRule(rule, folds) for rule, folds in any_case.items()]


def as_row(entry: str | ReadDeny) -> ReadDeny:
    return entry if isinstance(entry, ReadDeny) else ReadDeny(entry)


def row_patterns(row: ReadDeny, home: str) -> list[PathPattern]:
    """What the gate enforces: the row itself, not its wider statement."""
    pattern = _in_rule_syntax(row.pattern)
    if not pattern:
        return []
    anchor, rest = (home, pattern[2:]) if pattern.startswith("~/") else ("/", pattern)
    return PathPattern.all_for(
        anchor, rest, any_case=not row.case_sensitive, stars_only=True, follow_links=True
    )


def _in_rule_syntax(row: str) -> str:
    at_home = row.startswith("~/")
    written = re.sub(r"\*+", "*", row.removeprefix("~/")).split("/")
    segments = ["*" if segment == ".." else segment for segment in written if segment not in ("", ".")]
    if at_home:
        return "~/" + "/".join(segments or ["**"])
    return "//**/" + "/".join(segments) if segments else ""


def _stated(pattern: str) -> str:
    stated = "/".join(s if s == "**" else _NOT_STATED.sub("*", s) for s in pattern.split("/"))
    return stated if len(stated) <= _MAX_STATED_CHARS else stated[:_MAX_STATED_CHARS].rstrip("*") + "*"
