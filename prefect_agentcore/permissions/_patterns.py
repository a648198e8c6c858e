"""The syntax of allow, ask and deny rules: `Tool`, `Bash(pytest *)`, `Read(./.env)`."""

import fnmatch
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from prefect_agentcore._common import InvalidPolicyError
from prefect_agentcore.permissions._paths import PathPattern
from prefect_agentcore.permissions._read_deny import ReadDeny, as_row
from prefect_agentcore.permissions._rewordings import with_home
from prefect_agentcore.permissions._tools import FAMILIES, Kind, ToolSpec

_MAX_RULE_CHARS = 4096
_RULE = re.compile(r"(?P<tool>[\w.*-]+)(?:\((?P<pattern>[^\x00-\x1f]*)\))?")
_SECOND_RULE = re.compile(r"[^(]*\)[\s,;]*[\w.*-]+\(")
_BRACES = re.compile(r"\{[^{},]*,[^{}]*\}")
_RUNS_ANYTHING = re.compile(
    r"((ba|da|z)?sh|python[\d.]*|node|perl|ruby|sudo|env|npx|uvx|(uv|poetry) run)( -[cem])?[: ]?\*|\*.*"
)
_PARAMETER = re.compile(r"(?P<name>[A-Za-z_]\w*) *: *(?P<value>.+)")
_OPERATOR = re.compile(r" *((?:(?<= )\d)?(?:&>>?|>[>|&]?)|<(?![<(])|\|\||&&|\|) *")
_ONE_NAME = re.compile(r"(?!\.\.?(/|$))[^/]+(/\*\*?)*/*")
_INVISIBLE = "it holds an invisible character, such as a no-break space; type it again"
_FILE_NAMES_IGNORE_CASE = sys.platform in ("darwin", "win32")


@dataclass(frozen=True)
class Rule:
    """A parsed rule. With no `pattern`, it is about every call of the tool.

    `Bash(timeout:*)` may be about a command or a parameter, so a rule that forbids can have both readings.
    """

    text: str
    tool: str
    kind: Kind | None
    pattern: str | None
    parameter: tuple[str, str] | None = None
    """The name of an argument, and a pattern for its value."""

    @property
    def spans_servers(self) -> bool:
        """Whether it names MCP tools without saying whose."""
        return self.tool.startswith("mcp__") and "*" in self.tool.split("__")[1]

    @property
    def is_blanket(self) -> bool:
        return self.pattern is None or (self.kind == "shell" and not self.pattern.strip("*: "))

    @property
    def runs_anything(self) -> bool:
        """Whether, as an allow rule, it lets an agent run whatever code it likes."""
        is_about_a_shell = self.kind == "shell" or self.names("Bash", "shell")
        return is_about_a_shell and (self.is_blanket or bool(_RUNS_ANYTHING.fullmatch(self.pattern or "")))

    def names(self, tool: str, kind: Kind | None) -> bool:
        """Whether the rule is about this tool: by name, by family, by wildcard or by MCP server."""
        if self.tool == tool or (kind is not None and self.tool == FAMILIES[kind]):
            return True
        if "*" in self.tool:
            return fnmatch.fnmatchcase(tool, self.tool)
        return (
            self.tool.startswith("mcp__") and self.tool.count("__") == 1 and tool.startswith(f"{self.tool}__")
        )


def parse_rule(text: str, tools: Mapping[str, ToolSpec], *, forbids: bool) -> Rule:
    """Parse a rule, or say by name what is wrong with it. Deny and ask rules are those that forbid."""

    def malformed(advice: str) -> InvalidPolicyError:
        return InvalidPolicyError(f"The rule {text[:200]!r} is malformed: {advice}.")

    if len(text) > _MAX_RULE_CHARS:
        raise malformed(f"it is longer than {_MAX_RULE_CHARS:,} characters")
    if not (match := _RULE.fullmatch(text.strip())):
        raise malformed("write `Tool` or `Tool(pattern)`, on one line")
    tool, pattern = match["tool"], match["pattern"]
    kind = tools[tool].kind if tool in tools else None
    parameter = None
    if pattern is not None:
        pattern = pattern.strip()
        if not pattern:
            raise malformed(f"its pattern is empty; write `{tool}` to mean every call")
        if _SECOND_RULE.match(pattern):
            raise malformed("it holds several rules; give each its own entry in the list")
        if not pattern.isprintable():
            raise malformed(_INVISIBLE)
        if forbids:
            parameter = _parameter(pattern, tools.get(tool))
        if pattern == "*" and kind in (None, "fetch"):
            pattern = None
        elif parameter and kind in (None, "fetch"):
            kind = None  # It has no other reading.
        elif kind is None:
            raise malformed(f"{tool} takes no pattern until `tools` says what it does")
        elif kind == "fetch" and not re.fullmatch(r"domain:[\w.*-]+", pattern):
            raise malformed(f"write `{tool}(domain:example.com)`")
        elif kind == "fetch" and not pattern.isascii():
            raise malformed("write the host in its ASCII form, which starts with `xn--`")
        elif kind != "shell" and (advice := _path_fault(pattern)):
            raise malformed(advice)
    return Rule(text.strip(), tool, kind, pattern, parameter)


def _parameter(pattern: str, spec: ToolSpec | None) -> tuple[str, str] | None:
    """`pattern` as `name:value`, if it can be read so."""
    match = _PARAMETER.fullmatch(pattern)
    if match is None or match["value"].startswith("//"):  # An address.
        return None
    name, value = match["name"], match["value"]
    if spec and spec.kind == "fetch" and name == "domain":
        return None
    if spec and name in spec.arguments and value == "*":  # `Bash(command:*)` is about the builtin.
        return None
    return name, value


def check_row(entry: str | ReadDeny) -> None:
    """Refuse a read-deny row that would not protect what its author meant."""
    row, advice = as_row(entry).pattern, None
    if len(row) > _MAX_RULE_CHARS:
        advice = f"it is longer than {_MAX_RULE_CHARS:,} characters"
    elif ".." in row.split("/"):
        advice = "name a file or a folder, without `..`"
    elif row.startswith("Read("):
        advice = "a rule such as `Read(./.env)` belongs in `deny`"
    elif isinstance(entry, str) and (slip := _likely_slip(row)):
        advice = f"{slip}. If that really is the name, write the row as a `ReadDeny`"
    if advice:
        raise InvalidPolicyError(f"The read-deny row {row[:200]!r} is malformed: {advice}.")


def _likely_slip(row: str) -> str | None:
    if not row.isprintable():
        return _INVISIBLE
    if row != row.strip():
        return "remove the space around it"
    return "give each name its own entry in the list" if ", " in row else _path_fault(row)


def _path_fault(pattern: str) -> str | None:
    if re.search(r"\*.*/\.\.(/|$)", pattern):
        return "`..` cannot follow a wildcard"
    if re.match(r"~[^/]|\$\{?HOME\b", pattern):
        return "write the home folder as `~/`"
    if _BRACES.search(pattern):
        return "braces are not expanded; give each alternative its own entry"
    return None


def unescaped(pattern: str) -> str:
    """Settings files put a backslash before each parenthesis or backslash in a pattern."""
    return re.sub(r"\\([()\\])", r"\1", pattern)


def command_matcher(pattern: str, home: str, *, forbids: bool) -> re.Pattern[str]:
    """Matches a command's words, unquoted and joined by spaces. A final ` *` or `:*` may match nothing."""
    written = {pattern, unescaped(pattern)}
    readings = {re.sub(r":\*$", " *", text) for text in written}
    if forbids:
        readings |= written  # The colon of `deploy:*` may be part of a name, as in `deploy:prod`.
        readings |= {re.sub(r": *\*", " *", text) for text in written}
        readings |= {_OPERATOR.sub(r" \1 ", text).strip() for text in readings}
    forms = {form for reading in readings for form in _command_forms(reading, home)}
    return re.compile("|".join(_stars_only(form) for form in sorted(forms)))


def _command_forms(pattern: str, home: str) -> set[str]:
    try:
        words = shlex.split(pattern)
    except ValueError:
        words = pattern.split()
    expanded = " ".join(with_home(word, home) for word in words)
    return {form for text in (pattern, expanded) for form in (text, text.removesuffix(" *"))}


def value_matcher(pattern: str) -> re.Pattern[str]:
    """Matches the value of a parameter, in any letter case."""
    return re.compile(_stars_only(pattern.strip("\"'")), re.IGNORECASE)


def _stars_only(pattern: str) -> str:
    return fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", pattern))


def host_matcher(pattern: str, *, forbids: bool) -> re.Pattern[str]:
    """In an allow rule, only a leading `*.` crosses dots: anyone can own `example.their.site`."""
    host = pattern.removeprefix("domain:").rstrip(".").lower()
    if forbids or host == "*":
        return re.compile(fnmatch.translate(host))
    labels = [re.sub(r"(\\\*)+", "[^.]*", re.escape(label)) for label in host.split(".")]
    if host.startswith("*."):
        labels[0] = ".*"
    return re.compile(r"\.".join(labels) + r"\Z")


def without_stray_spaces(path: str) -> str:
    """`** /*.key` as `**/*.key`."""
    return re.sub(r" */ *", "/", path)


def path_patterns(pattern: str, cwd: str, home: str, *, forbids: bool) -> list[PathPattern]:
    """Where the syntax is ambiguous, a rule that forbids takes every reading; an allow rule the narrowest."""
    spellings = {pattern, unescaped(pattern)}
    if forbids:
        spellings |= {re.sub(r"\\(.)", r"\1", pattern), pattern.replace("\\", "/")}
        spellings |= {without_stray_spaces(text).strip("\"'` ") or text for text in spellings}
    return [each for text in sorted(spellings) for each in _path_patterns(text, cwd, home, forbids=forbids)]


def _path_patterns(pattern: str, cwd: str, home: str, *, forbids: bool) -> list[PathPattern]:
    if pattern.startswith("//"):
        readings = [("/", pattern)]
    elif pattern == "~" or pattern.startswith("~/"):
        readings = [(home, pattern[1:])]
    else:
        readings = [(cwd, pattern)]
        if forbids and pattern.startswith("/"):
            readings.append(("/", pattern))
        elif forbids and _ONE_NAME.fullmatch(pattern):
            readings.append((cwd, f"**/{pattern}"))
    return [
        compiled
        for anchor, rest in readings
        for compiled in PathPattern.all_for(
            anchor,
            rest,
            any_case=forbids and _FILE_NAMES_IGNORE_CASE,
            stars_only=not forbids,
            # A checkout's own links must not widen an allow rule.
            follow_links=forbids or pattern.startswith(("//", "~")),
        )
    ]
