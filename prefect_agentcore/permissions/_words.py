"""What the shell makes of one word: quotes, braces, `~` and globs."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field

import bracex
from wcmatch import fnmatch

from prefect_agentcore.permissions._paths import MAX_ENTRIES, TooManyEntries, aliases, entries, home_expanded

_MAX_GLOB_CHARS = 4096
_MAX_BRACES = 16
_MAX_BRACE_RESULTS = 256
_PLAIN = re.compile(r"[\w./:=@%+,^-]+")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
      | \$'(?P<ansi>(?:[^'\\]|\\.)*)'
      | "(?P<double>(?:[^"\\]|\\.)*)"
      | \\(?P<escaped>.)
      | (?P<home>\$HOME\b|\$\{HOME\})
      | (?P<bare>.)""",
    re.VERBOSE | re.DOTALL,
)
_IN_DOUBLE_QUOTES = re.compile(r"""\\([$`"\\])|(\$HOME\b|\$\{HOME\})|(`|\$(?=[\w{(\[@*#?$!-]))""")
_ANSI_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))", re.DOTALL)
_ANSI_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


@dataclass
class Expansion:
    """The arguments that a word becomes.

    Attributes:
        values: The arguments. Where `doubt` is set they are a best guess, good only for denying.
        hidden: Dot files that a glob would match too, if the shell has `dotglob` on.
        globs: How many wildcards were looked up on disk.
        doubt: Why the result cannot be known.
    """

    values: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    globs: int = 0
    doubt: str | None = None


def expand(word: str, folders: Collection[str]) -> Expansion:
    """Expand `word` as a shell would that is in one of `folders`."""
    if _PLAIN.fullmatch(word):
        return Expansion([word])
    result = Expansion()
    pattern = "".join(_piece(piece, result) for piece in _PIECE.finditer(word))
    for alternative in _alternatives(pattern, result):
        alternative = _with_home(alternative, result)
        matches = _matches(alternative, folders, result) if _is_glob(alternative) else []
        result.values += matches or [_unescaped(alternative)]
    return result


def _piece(piece: re.Match[str], result: Expansion) -> str:
    """A piece of a word as a pattern, in which a backslash protects what was quoted."""
    kind = piece.lastgroup or ""
    text = piece[kind]
    if kind == "bare":
        if text in " \t\n$`<>()|&;'\"\\":
            result.doubt = "an argument is computed when the command runs"
        return text
    if kind == "home":
        text = home_expanded("~")
    elif kind == "double":
        text = _IN_DOUBLE_QUOTES.sub(lambda match: _double_quoted(match, result), text)
    elif kind == "ansi":
        text = _ANSI_ESCAPE.sub(lambda match: _ansi_character(match, result), text)
    return _escaped(text)


def _double_quoted(match: re.Match[str], result: Expansion) -> str:
    escaped, home, computed = match.groups()
    if computed:
        result.doubt = "an argument is computed when the command runs"
    return home_expanded("~") if home else escaped or computed


def _ansi_character(match: re.Match[str], result: Expansion) -> str:
    byte, wide, octal, letter = match.groups()
    if letter in _ANSI_LETTERS:
        return _ANSI_LETTERS[letter]
    if letter:
        code = 0  # An unknown letter, which the check below doubts.
    elif octal:
        code = int(octal, 8)
    else:
        code = int(byte or wide, 16)
    if not 0 < code < 128:
        result.doubt = "an argument holds an unusual escape"
        return ""
    return chr(code)


def _alternatives(pattern: str, result: Expansion) -> list[str]:
    braces = _ESCAPED.sub("", pattern).count("{")
    if not braces:
        return [pattern]
    if braces <= _MAX_BRACES and not re.search(r"\d{5}", pattern):
        try:
            return bracex.expand(pattern, keep_escapes=True, limit=_MAX_BRACE_RESULTS)
        except bracex.ExpansionLimitException:
            pass
    result.doubt = "braces expand to too many arguments"
    return [pattern]


def _with_home(pattern: str, result: Expansion) -> str:
    if not pattern.startswith("~"):
        return pattern
    user, slash, rest = pattern.partition("/")
    home = home_expanded(user)
    if home == user:
        result.doubt = f"{_unescaped(user)} names a folder that is not known"
        return pattern
    return _escaped(home) + slash + rest


def _matches(pattern: str, folders: Collection[str], result: Expansion) -> list[str]:
    result.globs += 1
    if len(pattern) > _MAX_GLOB_CHARS:
        result.doubt = "a wildcard is too long to check"
        return []
    if re.search(r"\*\*|\[.*\[[=.]", pattern) or not all(map(os.path.isdir, folders)):
        result.doubt = "a wildcard cannot be expanded here"
    try:
        found = {match: hidden for folder in folders for match, hidden in _glob(pattern, folder)}
    except TooManyEntries:
        result.doubt = "a wildcard covers too many files to check"
        return []
    result.hidden += [match for match, hidden in found.items() if hidden]
    return sorted(match for match, hidden in found.items() if not hidden)


def _glob(pattern: str, folder: str) -> list[tuple[str, bool]]:
    """Matches, and whether each needs `dotglob`. A library's glob cannot be stopped after so many entries."""
    found, budget = [("", False)], MAX_ENTRIES
    for segment in pattern.split("/"):
        if not _is_glob(segment):
            found = [(f"{path}{_unescaped(segment)}/", hidden) for path, hidden in found]
            continue
        matcher = fnmatch.compile(segment, flags=fnmatch.DOTMATCH | fnmatch.FORCEUNIX)
        dotted = _unescaped(segment).startswith(".")
        parents, found = found, []
        for path, hidden in parents:
            if dotted and matcher.match(".."):  # As in dash, and in bash before 5.2.
                found.append((f"{path}../", True))
            for entry in entries(_real(folder, path)):
                if (budget := budget - 1) < 0:
                    raise TooManyEntries
                if matcher.match(entry.name):
                    found.append((f"{path}{entry.name}/", hidden or (entry.name[0] == "." and not dotted)))
    return [(path[:-1], hidden) for path, hidden in found if os.path.lexists(_real(folder, path))]


def _real(folder: str, path: str) -> str:
    """In `mkdir new; cat new/../*`, the path leads through a folder that is not there yet."""
    return aliases(os.path.join(folder, path))[-1]


def _is_glob(pattern: str) -> bool:
    bare = _ESCAPED.sub("", pattern)
    return "*" in bare or "?" in bare or "]" in bare.partition("[")[2]


def _escaped(text: str) -> str:
    return re.sub(r"[^\w/]", r"\\\g<0>", text)


def _unescaped(pattern: str) -> str:
    return _ESCAPED.sub(r"\1", pattern)
