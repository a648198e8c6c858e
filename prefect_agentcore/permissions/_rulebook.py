"""Verdicts that need no model: a call's effects, held against the policy's patterns."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from prefect_agentcore._common import one_line
from prefect_agentcore.permissions._calls import Decision, Source, Verdict
from prefect_agentcore.permissions._effects import CallEffects, Command, Sweep
from prefect_agentcore.permissions._paths import PathPattern, TooManyEntries, aliases, beneath
from prefect_agentcore.permissions._patterns import (
    Rule,
    command_matcher,
    host_matcher,
    parse_rule,
    path_patterns,
    unescaped,
    value_matcher,
)
from prefect_agentcore.permissions._read_deny import ReadDeny, row_patterns
from prefect_agentcore.permissions._rewordings import CommandShape
from prefect_agentcore.permissions._tools import Kind, ToolSpec

_Paths = list[tuple[str, PathPattern]]
_Texts = list[tuple[str, re.Pattern[str]]]
_Aliases = Callable[[str], list[str]]
_Hit = tuple[str, str]
"""A rule, and the part of the call that it matches."""

_ROUTINE_COMMANDS = "routine_commands"
_ANOTHER_PROCESS = re.compile(r"/proc/.*/(cwd|root)(/|$)")


@dataclass
class _List:
    """One list of a policy, as it applies to one tool. Each matcher comes with its rule's text."""

    whole_tool: str | None = None
    commands: _Texts = field(default_factory=list)
    lines: dict[str, str] = field(default_factory=dict)
    """Each whole shell line that a rule spells out, with that rule."""
    parameters: list[tuple[str, str, re.Pattern[str]]] = field(default_factory=list)
    shapes: dict[str, list[tuple[str, CommandShape]]] = field(default_factory=dict)
    hosts: _Texts = field(default_factory=list)
    reads: _Paths = field(default_factory=list)
    writes: _Paths = field(default_factory=list)

    def add(
        self, rule: Rule, tool_names: Sequence[str], kind: Kind | None, cwd: str, home: str, *, forbids: bool
    ) -> None:
        if rule.spans_servers and not forbids:
            return
        named = any(rule.names(name, kind) for name in tool_names)
        if named and rule.parameter:
            name, value = rule.parameter
            self.parameters.append((rule.text, name, value_matcher(value)))
        if rule.parameter and rule.kind is None:
            return
        # What is forbidden to one tool is forbidden to its like, or the agent would only have to switch.
        named = named or (forbids and not rule.is_blanket and rule.kind == kind)
        if named and rule.is_blanket:
            self.whole_tool = self.whole_tool or rule.text
        elif named and rule.pattern and rule.kind == "shell":
            self.commands.append((rule.text, command_matcher(rule.pattern, home, forbids=forbids)))
            if "*" not in rule.pattern:
                self.lines |= dict.fromkeys([rule.pattern, unescaped(rule.pattern)], rule.text)
            if forbids and (shape := CommandShape.of(rule.pattern, home)):
                self.shapes.setdefault(shape.program, []).append((rule.text, shape))
        elif named and rule.pattern and rule.kind == "fetch":
            self.hosts.append((rule.text, host_matcher(rule.pattern, forbids=forbids)))
        elif rule.kind == "edit" and (named or kind == "shell" or (forbids and rule.pattern)):
            patterns = path_patterns(rule.pattern or "//", cwd, home, forbids=forbids)
            self.writes += [(rule.text, pattern) for pattern in patterns]
        elif rule.pattern and (named or (forbids and rule.kind in ("read", "search"))):
            patterns = path_patterns(rule.pattern, cwd, home, forbids=forbids)
            self.reads += [(rule.text, pattern) for pattern in patterns]

    def first_hit(self, effects: CallEffects, names: _Aliases) -> tuple[str, str] | None:
        """A rule that matches any part of the call, and that part."""
        if self.whole_tool:
            return self.whole_tool, "this tool"
        for rule, name, matcher in self.parameters:
            if name in effects.arguments and any(map(matcher.match, _as_texts(effects.arguments[name]))):
                return rule, f"the parameter {name}"
        return (
            _text_hit(self.commands, effects.runs)
            or _text_hit(self.hosts, effects.hosts)
            or _path_hit(self.reads, (name for path in effects.reads for name in names(path)))
            or _path_hit(self.writes, (name for path in effects.writes for name in names(path)))
        )


@dataclass(frozen=True)
class Ruling:
    """A verdict, or none. `doubt` says why an allow rule that matched was not enough, if that is known."""

    verdict: Verdict | None = None
    doubt: str | None = None


class Rulebook:
    """A policy's patterns, compiled for one tool in one working folder."""

    def __init__(
        self,
        *,
        read_deny: Sequence[ReadDeny],
        deny: Sequence[str],
        ask: Sequence[str],
        allow: Sequence[str],
        routine_commands: bool,
        tools: Mapping[str, ToolSpec],
        tool: str,
        tool_aliases: Sequence[str],
        cwd: str,
        home: str,
    ) -> None:
        self._kind = tools[tool].kind if tool in tools else None

        def compiled(texts: Sequence[str], *, forbids: bool) -> _List:
            rules = _List()
            for text in texts:
                rule = parse_rule(text, tools, forbids=forbids)
                rules.add(rule, [tool, *tool_aliases], self._kind, cwd, home, forbids=forbids)
            return rules

        rows = _List(reads=[(row.pattern, p) for row in read_deny for p in row_patterns(row, home)])
        self._forbidding: list[tuple[_List, Decision, Source, str]] = [
            (rows, "deny", "read_deny", "The read-deny row `{}` covers {}."),
            (compiled(deny, forbids=True), "deny", "deny_rule", "The deny rule `{}` matches {}."),
            (compiled(ask, forbids=True), "ask", "ask_rule", "The ask rule `{}` matches {}."),
        ]
        self._allow = compiled(allow, forbids=False)
        self._routine_commands = routine_commands
        self._readable: _Paths = []
        if routine_commands and self._kind == "shell":
            self._readable = _readable(allow, [*deny, *ask], tools, cwd, home)
        self._unreadable = [path for rules, *_ in self._forbidding for path in rules.reads]
        self._unwritable = [path for rules, *_ in self._forbidding for path in rules.writes]
        self._forbids_anything = any(r.reads or r.writes or r.commands for r, *_ in self._forbidding)

    def rule_on(self, effects: CallEffects) -> Ruling:
        names = cache(aliases)
        for rules, decision, source, reason in self._forbidding:
            if hit := rules.first_hit(effects, names):
                rule, part = hit
                return Ruling(Verdict(decision, source, reason.format(rule, one_line(part)), rule))
        if effects.doubts:
            return Ruling(doubt=effects.doubts[0])
        covering = self._covering_rules(effects, names)
        if not covering:
            return Ruling()
        if doubt := self._risk(effects, names):
            return Ruling(doubt=doubt)
        listed = ", ".join(f"`{rule}`" for rule in covering)
        return Ruling(Verdict("allow", "allow_rule", f"Allowed by {listed}.", covering[0]))

    def _covering_rules(self, effects: CallEffects, names: _Aliases) -> list[str]:
        """The allow rules that together cover every part of the call; none if a part is left over."""
        allow = self._allow
        if allow.whole_tool:
            return [allow.whole_tool]
        if self._kind == "shell":
            if effects.lines and all(line in allow.lines for line in effects.lines):
                return [allow.lines[line] for line in effects.lines]
            hits = [hit for each in effects.commands for hit in self._command_hits(each, effects, names)]
            hits += [_path_hit(allow.writes, names(path)[-1:]) for path in effects.redirects]
        elif self._kind == "fetch":
            hits = [_text_hit(allow.hosts, [host]) for host in effects.hosts]
        else:
            rules = allow.writes if self._kind == "edit" else allow.reads
            hits = [_path_hit(rules, names(path)[-1:]) for path in effects.reads]
        return list(dict.fromkeys(hit[0] for hit in hits if hit)) if all(hits) else []

    def _command_hits(self, command: Command, effects: CallEffects, names: _Aliases) -> list[_Hit | None]:
        """The rule that covers a command. For a routine one, it may be a rule for each of its paths."""
        hit, use = _text_hit(self._allow.commands, command.spellings), command.file_use
        if hit or use is None or not self._routine_commands:
            return [hit]
        # A file that one command makes could reach the next, through a wildcard, as an option.
        if effects.has_globs and effects.writes and len(effects.commands) + len(effects.redirects) > 1:
            return [None]
        reads = [*use.reads, *effects.inputs]
        hits = [_path_hit(self._readable, names(path)[-1:]) for path in reads]
        hits += [_path_hit(self._allow.writes, names(path)[-1:]) for path in use.writes]
        return hits or [(_ROUTINE_COMMANDS, "a command that opens no file")]

    def _risk(self, effects: CallEffects, names: _Aliases) -> str | None:
        """Why the call might touch something forbidden, although it does not plainly do so."""
        if not self._forbids_anything:
            return None
        if effects.blind_spots:
            return effects.blind_spots[0]
        for forbidding, *_ in self._forbidding:
            for program, *arguments in effects.argvs:
                for rule, shape in forbidding.shapes.get(os.path.basename(program), ()):
                    if shape.fits(arguments):
                        return f"it may be another spelling of `{rule}`"
        if any(_ANOTHER_PROCESS.match(name) for path in effects.reads for name in names(path)):
            return "a path leads through /proc"
        for rules, paths, trees, sweeps in (
            (self._unreadable, effects.may_read, effects.read_trees, []),
            (self._unwritable, effects.may_write, effects.write_trees, effects.sweeps),
        ):
            if not rules:
                continue
            hit = _path_hit(rules, (name for path in paths for name in names(path)))
            walks = [(folder, beneath(folder)) for folder in dict.fromkeys(trees)]
            walks += [(sweep.folder, _swept(sweep, rules)) for sweep in dict.fromkeys(sweeps)]
            for folder, contents in walks:
                try:
                    hit = hit or _path_hit(rules, contents)
                except TooManyEntries:
                    return f"{names(folder)[0]} holds too many files to check"
            if hit:
                return f"it may reach {hit[1]}, which `{hit[0]}` protects"
        return None


def _readable(
    allow: Sequence[str], forbidding: Sequence[str], tools: Mapping[str, ToolSpec], cwd: str, home: str
) -> _Paths:
    """What `Read` rules open to routine commands. Nothing, if reading as a whole is denied or asked about."""
    for text in forbidding:
        rule = parse_rule(text, tools, forbids=True)
        if rule.tool == "Read" and rule.is_blanket:
            return []
    rules = [parse_rule(text, tools, forbids=False) for text in allow]
    return [
        (rule.text, pattern)
        for rule in rules
        if rule.tool == "Read"
        for pattern in path_patterns(rule.pattern or "//", cwd, home, forbids=False)
    ]


def _as_texts(value: object) -> list[str]:
    """A parameter's value as a rule would spell it. Each item of a list counts."""
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, str) else json.dumps(item) for item in items if item is not None]


def _swept(sweep: Sweep, rules: _Paths) -> Iterator[str]:
    """What a sweep may change. Only where a rule could match is looked at, so a large checkout passes."""

    def matters(path: str) -> bool:
        return os.path.basename(path) not in sweep.skipped and any(p.may_cover_within(path) for _, p in rules)

    return (path for path in beneath(sweep.folder, matters) if path.endswith(sweep.suffixes))


def _text_hit(rules: _Texts, texts: Iterable[str]) -> tuple[str, str] | None:
    hits = ((rule, text) for text in dict.fromkeys(texts) for rule, matcher in rules if matcher.match(text))
    hit = next(hits, None)
    # Only the program is quoted: its arguments may hold a secret, and reasons are shown and stored.
    return hit and (hit[0], f"a use of {hit[1].partition(' ')[0][:200]}")


def _path_hit(rules: _Paths, paths: Iterable[str]) -> tuple[str, str] | None:
    if not rules:
        return None
    return next(((rule, path[:500]) for path in paths for rule, p in rules if p.covers(path)), None)
