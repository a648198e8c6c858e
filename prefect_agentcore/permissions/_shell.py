"""Reading a shell line with tree-sitter, without running any of it.

Only syntax that is listed here is understood; anything else is a doubt. The grammar also misreads some
valid lines without reporting an error, so its account of a line is checked against the text.
"""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from prefect_agentcore.permissions._builtins import is_harmless, record_assignment, record_builtin
from prefect_agentcore.permissions._effects import CallEffects, Command, located
from prefect_agentcore.permissions._programs import reads_contents, record_effects, spellings
from prefect_agentcore.permissions._routine import file_use
from prefect_agentcore.permissions._words import expand
from prefect_agentcore.permissions._wrappers import ASSIGNMENT, unwrap

_BASH = Language(tree_sitter_bash.language())
_MAX_DEPTH = 100
_MAX_COMMANDS = 2000
_MAX_ARGUMENTS = 10_000
_MAX_GLOBS = 100
_MAX_FOLDERS = 16
_MISREAD = "the command cannot be parsed with certainty"

_GROUPS = frozenset(
    {"program", "pipeline", "subshell", "compound_statement", "negated_command", "if_statement"}
    | {"elif_clause", "else_clause", "variable_assignments", "command_substitution", "process_substitution"}
)
_COMMANDS = frozenset({"command", "declaration_command", "unset_command", "variable_assignment"})
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_STREAMS = frozenset({"/dev/null", "/dev/stdout", "/dev/stderr"})
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_SPLIT_WORD = re.compile(r"(?<=\S)\\\n")
_GAP_IN_COMMAND = re.compile(rb"(?:[ \t]|\\\n)*")
_GAP = re.compile(rb"(?:[ \t\n]|\\\n)*")

Folders = frozenset[str]


class _After(NamedTuple):
    """Where the shell may be after a statement."""

    success: Folders
    always: Folders


def read_shell(line: str, folders: Iterable[str], effects: CallEffects) -> None:
    """Add to `effects` what `line` would do, if started in one of `folders`."""
    try:
        _Reader(effects).script(line, frozenset(folders), depth=0)
    except _TooComplex:
        effects.doubts.append("the command is too complex to analyse")
    if not set(map(os.path.normpath, effects.writes)).isdisjoint(map(os.path.normpath, effects.executed)):
        effects.blind_spots.append("the command writes a script and runs it")


class _TooComplex(Exception):
    pass


class _Reader:
    def __init__(self, effects: CallEffects) -> None:
        self._effects = effects
        self._source = b""
        self._commands = self._arguments = self._globs = 0
        self._redirect_spellings: list[str] = []
        self._last_command = slice(0)
        """Where `effects.argvs` has the command that was read last, with what it wraps."""

    def script(self, text: str, folders: Folders, depth: int) -> None:
        cleaned = _CONTROL_CHARACTER.sub(" ", text)
        if _splits_a_word(cleaned):
            cleaned = _SPLIT_WORD.sub("", cleaned)
        outer, self._source = self._source, cleaned.encode()
        root = Parser(_BASH).parse(self._source).root_node
        margins = self._source[: root.start_byte] + self._source[root.end_byte :]
        if root.has_error or cleaned != text or not _GAP.fullmatch(margins):
            self._effects.doubts.append(_MISREAD)
        self._statement(root, folders, depth + 1)
        self._source = outer

    def _statement(self, node: Node, folders: Folders, depth: int, extra: Sequence[Node] = ()) -> _After:
        """`extra` are arguments of the last command that the grammar filed under a redirect."""
        if depth > _MAX_DEPTH or len(folders) > _MAX_FOLDERS:
            raise _TooComplex
        if node.type in _COMMANDS:
            return self._command(node, folders, depth, extra)
        if node.type == "list":
            return self._list(node, folders, depth, extra)
        if node.type == "redirected_statement":
            return self._redirected(node, folders, depth)
        if node.type in _REDIRECTS:
            self._redirect(node, folders, depth)
        elif node.type == "comment":
            if re.search(rb"(?:[^\s;]|\\\s)\Z", self._source[max(node.start_byte - 2, 0) : node.start_byte]):
                self._effects.doubts.append(_MISREAD)
        else:
            folders = self._group(node, folders, depth, extra)
        return _After(folders, folders)

    def _group(self, node: Node, folders: Folders, depth: int, extra: Sequence[Node]) -> Folders:
        if node.type in _GROUPS:
            self._check_gaps(node.children, _GAP)
        else:
            self._effects.doubts.append(f"the command holds a {node.type.replace('_', ' ')}")
            if not node.named_child_count:
                self._effects.mention(self._text(node), folders)
        if node.type == "pipeline":  # For a rule such as `Bash(curl * | sh)`.
            self._effects.runs.append(" | ".join(self._text(stage) for stage in node.named_children))
        inside, children = folders, node.named_children
        for child in children:
            inside = self._statement(child, inside, depth + 1, extra if child == children[-1] else ()).always
        return inside

    def _list(self, node: Node, folders: Folders, depth: int, extra: Sequence[Node]) -> _After:
        steps: list[Node] = []
        while node.type == "list":  # A chain nests to the left, one level for each link.
            self._check_gaps(node.children, _GAP)
            node, *rest = node.children
            steps += reversed(rest)
        after, operator = self._statement(node, folders, depth + 1), ""
        for step in reversed(steps):
            if not step.is_named:
                operator = step.type
                continue
            start = after.success if operator == "&&" else after.always
            then = self._statement(step, start, depth + 1, extra if step == steps[0] else ())
            success = then.success if operator == "&&" else after.success | then.success
            after = _After(success, after.always | then.always)
        return after

    def _redirected(self, node: Node, folders: Folders, depth: int) -> _After:
        self._check_gaps(node.children, _GAP_IN_COMMAND)
        body = node.child_by_field_name("body")
        redirects = [child for child in node.named_children if child != body]
        extra = [word for redirect in redirects for word in self._misfiled(redirect)]
        first_argv = len(self._effects.argvs)
        after = self._statement(body, folders, depth + 1, extra) if body else _After(folders, folders)
        redirected = self._effects.argvs[first_argv:]
        if body and body.type in ("list", "pipeline"):  # The grammar gives the redirect to the whole chain.
            redirected = self._effects.argvs[self._last_command]
        first_redirect = len(self._redirect_spellings)
        if extra and not body:
            self._effects.doubts.append(_MISREAD)
        for redirect in redirects:
            moved = self._redirect(redirect, after.always, depth + 1)
            after = after if redirect.type == "file_redirect" else _After(moved, moved)
        self._spell_with_redirects(redirected, first_redirect)
        return after

    def _spell_with_redirects(self, argvs: Sequence[Sequence[str]], first_redirect: int) -> None:
        """For a rule such as `Bash(echo * > notes.txt)`, wherever in a line the command stands."""
        redirects = self._redirect_spellings[first_redirect:]
        del self._redirect_spellings[first_redirect:]
        if len(argvs) * len(redirects) > _MAX_ARGUMENTS:
            raise _TooComplex
        for redirect in redirects:
            self._effects.runs.append(redirect)
            self._effects.runs += [f"{command} {redirect}" for argv in argvs for command in spellings(argv)]

    def _misfiled(self, redirect: Node) -> list[Node]:
        """In `cat > out .env`, the grammar takes `.env` for a second destination."""
        nested = [w for child in redirect.children_by_field_name("redirect") for w in self._misfiled(child)]
        words = _words(redirect.children_by_field_name("destination"))
        closes = any(child.type in (">&-", "<&-") for child in redirect.children)
        surplus = [node for word in words[0 if closes else 1 :] for node in word]
        return [*redirect.children_by_field_name("argument"), *surplus, *nested]

    def _redirect(self, node: Node, folders: Folders, depth: int) -> Folders:
        self._effects.has_redirects = True
        if node.type == "heredoc_redirect":
            return self._heredoc(node, folders, depth)
        self._check_gaps(node.children, _GAP_IN_COMMAND)
        operator = next((child.type for child in node.children if not child.is_named), "")
        words = _words([child for child in node.named_children if child.type != "file_descriptor"])
        if operator == "<<<":
            self._effects.mention(" ".join(self._expand(words, folders, depth)[0]), folders)
            return folders
        targets, hidden = self._expand(words[:1], folders, depth)
        self._effects.may_read += located(hidden, folders)
        descriptor = "".join(map(self._text, node.children_by_field_name("descriptor")))
        for target in targets:
            self._redirect_spellings += _redirect_spellings(descriptor, operator, target)
            if target in _STREAMS or (operator.endswith("&") and re.fullmatch(r"\d+-?|-", target)):
                continue
            if target.startswith(("/dev/tcp/", "/dev/udp/")):
                self._effects.doubts.append("a redirect opens a network connection")
            paths = located([target], folders)
            self._effects.reads += paths
            if ">" in operator:
                self._effects.writes += paths
                self._effects.redirects += paths
            else:
                self._effects.inputs += paths
        return folders

    def _heredoc(self, node: Node, folders: Folders, depth: int) -> Folders:
        parts = {child.type: child for child in node.children}
        start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
        if start is None or end is None:
            self._effects.doubts.append(_MISREAD)
            return folders
        marker = re.sub(r"""['"\\]""", "", self._text(start))
        to_end_of_line = self._source[start.end_byte : end.end_byte + 1].decode(errors="replace")
        opening, *lines = to_end_of_line.removesuffix("\n").split("\n")
        lines = [line.lstrip("\t") for line in lines] if "<<-" in parts else lines
        body = "\n".join(lines[:-1])
        simple = re.fullmatch(r"""(['"]?)\w+\1|\\\w+""", self._text(start)) and not opening.endswith("\\")
        if not simple or lines[-1:] != [marker] or marker in lines[:-1]:
            self._effects.doubts.append(_MISREAD)
        if marker == self._text(start) and re.search("[$`]", body):
            self._effects.doubts.append("a here-document is computed when the command runs")
        self._effects.mention(body, folders)
        arguments = node.children_by_field_name("argument")
        for child in node.named_children:
            if child.type == "heredoc_body":
                self._substitutions(child, folders, depth)
            elif child not in (start, end, *arguments) and child.type != "file_descriptor":
                folders = self._statement(child, folders, depth + 1).always
        return folders

    def _command(self, node: Node, folders: Folders, depth: int, extra: Sequence[Node]) -> _After:
        children = [node] if node.type == "variable_assignment" else node.children
        self._check_gaps(children, _GAP_IN_COMMAND)
        first_redirect = len(self._redirect_spellings)
        pieces = []
        for child in children:
            if child.type in _REDIRECTS:
                self._redirect(child, folders, depth + 1)
                pieces += self._misfiled(child)
            else:
                pieces.append(child)
        argv, hidden = self._expand(_words([*pieces, *extra]), folders, depth)
        if not argv:
            return _After(folders, folders)
        if hidden and reads_contents(argv):
            self._effects.may_read += located(hidden, folders)
            self._effects.read_trees += located(hidden, folders)
        first_argv = len(self._effects.argvs)
        moved = self._run(argv, folders, depth, allowed_as=())
        self._last_command = slice(first_argv, len(self._effects.argvs))
        self._spell_with_redirects(self._effects.argvs[self._last_command], first_redirect)
        # In a pipeline or after `!`, that `cd` succeeded does not say where the shell is.
        certain = argv[0] == "cd" and not re.search(rb"[|!]", self._source[: node.start_byte])
        return _After(moved if certain and moved else folders | moved, folders | moved)

    def _run(
        self, argv: Sequence[str], folders: Folders, depth: int, allowed_as: tuple[str, ...] | None
    ) -> Folders:
        """Record one command, and return the folders that it may move to.

        `allowed_as` holds the wrappers' spellings that also cover it; None means that it needs no rule.
        """
        self._commands += 1
        if self._commands > _MAX_COMMANDS or depth > _MAX_DEPTH:
            raise _TooComplex
        effects = self._effects
        names = None if allowed_as is None else (*allowed_as, " ".join(argv))
        effects.runs += spellings(argv)
        effects.argvs.append(argv)
        if ASSIGNMENT.match(argv[0]):
            record_assignment(argv[0], folders, effects)
            inner, script = [argv[1:]], None
            transparent = len(argv) > 1 and is_harmless(argv[0])
        elif wrapped := unwrap(argv):
            effects.doubts += filter(None, [wrapped.doubt])
            own = argv[: len(argv) - max(map(len, wrapped.commands), default=0)]
            effects.may_read += located(own[1:] if wrapped.script is None else (), folders)
            inner, script = wrapped.commands, wrapped.script
            transparent = wrapped.transparent and "/" not in argv[0]
        else:
            if names:
                effects.commands.append(Command(names, file_use(argv, folders)))
            if re.search(r"\s", argv[0]) or argv[0] in ("!", "{", "["):
                effects.doubts.append(_MISREAD)
            record_effects(argv, folders, effects)
            return record_builtin(argv, folders, effects)
        if names and not transparent:
            effects.commands.append(Command(names, file_use(argv, folders)))
        if script is not None:
            self.script(script, folders, depth)
        covered = names if transparent else None
        moves = [self._run(command, folders, depth + 1, covered) for command in inner if command]
        return frozenset().union(*moves)

    def _expand(self, words: list[list[Node]], folders: Folders, depth: int) -> tuple[list[str], list[str]]:
        values, hidden = [], []
        for word in words:
            expansion = expand("".join(map(self._text, word)), folders)
            values += expansion.values
            hidden += expansion.hidden
            self._arguments += len(expansion.values)
            self._globs += expansion.globs
            self._effects.has_globs |= expansion.globs > 0
            if self._arguments > _MAX_ARGUMENTS or self._globs > _MAX_GLOBS:
                raise _TooComplex
            if expansion.doubt:
                self._effects.doubts.append(expansion.doubt)
                for node in word:
                    self._substitutions(node, folders, depth)
        return values, hidden

    def _substitutions(self, node: Node, folders: Folders, depth: int) -> None:
        pending = [node]
        while pending:
            if (node := pending.pop()).type in ("command_substitution", "process_substitution"):
                self._statement(node, folders, depth + 1)
            else:
                pending += node.named_children

    def _check_gaps(self, nodes: Sequence[Node], gap: re.Pattern[bytes]) -> None:
        """The grammar skips text that is not white space to a shell, such as an escaped space."""
        if not all(gap.fullmatch(self._source, a.end_byte, b.start_byte) for a, b in pairwise(nodes)):
            self._effects.doubts.append(_MISREAD)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _splits_a_word(text: str) -> bool:
    """Whether a backslash joins two lines of a word. In single quotes or a quoted document it is text."""
    if not _SPLIT_WORD.search(text):
        return False
    source = text.encode()
    root = Parser(_BASH).parse(source).root_node
    for join in re.finditer(_SPLIT_WORD.pattern.encode(), source):
        node = root.descendant_for_byte_range(join.start(), join.start() + 1)
        if node is None or not _is_literal(node):
            return True
    return False


def _is_literal(node: Node) -> bool:
    if node.type == "heredoc_body" and node.parent:
        markers = [child.text or b"" for child in node.parent.children if child.type == "heredoc_start"]
        return any(marker.startswith((b"'", b'"')) for marker in markers)
    return node.type == "raw_string"


def _redirect_spellings(descriptor: str, operator: str, target: str) -> list[str]:
    """The ways in which a deny rule may know a redirect: `2>>./log` is also `> log`."""
    operators = [descriptor + operator, operator]
    if ">" in operator and not re.fullmatch(r"\d+-?|-", target):
        operators.append(">")
    targets = [target, os.path.normpath(target)]
    return list(dict.fromkeys(f"{operator} {target}" for operator in operators for target in targets))


def _words(nodes: Sequence[Node]) -> list[list[Node]]:
    """Join nodes that touch: the grammar splits some words, such as `"a"\\.b`."""
    words: list[list[Node]] = []
    for node in nodes:
        if words and words[-1][-1].end_byte == node.start_byte:
            words[-1].append(node)
        else:
            words.append([node])
    return words
