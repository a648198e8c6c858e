"""Routine commands, of which rules about paths can say enough: readers, plain edits, tests and linters.

Only the options that are listed are understood. One that names a file, writes one, follows links out of
a folder or starts a program is never listed, so a command that has it is not routine.
"""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from prefect_agentcore.permissions._effects import FileUse, located
from prefect_agentcore.permissions._sed import parse_sed
from prefect_agentcore.permissions._sweeps import checkouts


@dataclass(frozen=True, kw_only=True)
class _Usage:
    """How a program is used. The strings are regular expressions for one argument.

    Attributes:
        flags: Options that are whole in one argument.
        valued: Options whose value, which is no path, is the next argument.
        pattern: Options whose value is a search's pattern. Without one, that is the first operand.
        operand: What each operand must be.
        walks: Options with which it reads the working folder, if it is given no path.
        edits: Options with which it changes its operands.
        always_walks: It does so whatever its options.
        always_edits: It does so whatever its options.
        runs_project: It takes settings or code from the working folder, whatever paths it is given.
        max_operands: How many paths it reads. A further one would mean something else.
    """

    flags: str = ""
    valued: str = ""
    pattern: str = ""
    operand: str = ".*"
    walks: str = ""
    edits: str = ""
    always_walks: bool = False
    always_edits: bool = False
    runs_project: bool = False
    max_operands: int = sys.maxsize


_GREP_LETTERS = "[EFGPiwxvcLlnhHoqsrIabzZ]"
_GREP = _Usage(
    flags=rf"-{_GREP_LETTERS}+|-{_GREP_LETTERS}*[ABCm]\d+|-\d+|--(recursive|line-number|ignore-case|count"
    r"|word-regexp|invert-match|files-with(out)?-match(es)?|only-matching|(no|with)-filename|fixed-strings"
    r"|extended-regexp|colou?r)|--(include|exclude|exclude-dir|colou?r|max-count|(after-|before-)?context)=.*",
    valued=rf"-{_GREP_LETTERS}*[ABCm]|--(include|exclude|exclude-dir)",
    pattern=rf"-{_GREP_LETTERS}*e",
    walks=r"-\w*r\w*|--recursive",
)
_RG_LETTERS = "[FPiwxvclnNHIoqsSUu]"
_HEAD = _Usage(flags=r"-[qv]|-[nc]?[+-]?\d+|--(lines|bytes)=.*", valued="-[nc]")
_READERS = {
    "cat": _Usage(flags="-[AbeEnstTv]+"),
    "nl": _Usage(flags=r"-b[atn]|-[vwi]\d+|-n(ln|rn|rz)|-s.+", valued="-[bvwins]"),
    "head": _HEAD,
    "tail": _HEAD,
    "wc": _Usage(flags="-[clmwL]+"),
    "cut": _Usage(flags="-s|-[bcdf].+", valued="-[bcdf]"),
    "sort": _Usage(flags=r"-[bdfghnrsuV]+|-[kt].+", valued="-[kt]"),
    "uniq": _Usage(flags="-[cdiu]+", max_operands=1),
    "diff": _Usage(flags=r"-[bBciqsuwy]+|-U\d+", valued="-U"),
    "cmp": _Usage(flags="-[ls]"),
    "file": _Usage(flags="-[bi]+"),
    "stat": _Usage(valued="-c"),
    "realpath": _Usage(),
    "cd": _Usage(max_operands=1),
    "ls": _Usage(flags="-[1aAdFGhilnprRsSt]+|--color(=.*)?", always_walks=True),
    "tree": _Usage(flags="-[adfF]+", valued="-[LIP]", always_walks=True),
    "du": _Usage(flags=r"-[achkms]+|--max-depth=\d+", valued="-d", always_walks=True),
    "find": _Usage(
        flags=r"[!()]|-(o|a|or|and|not|print0?|empty|prune|ls)",
        valued="-(i?(name|path|regex|wholename)|type|(max|min)depth|size|mtime|mmin)",
        always_walks=True,
    ),
    **dict.fromkeys(["grep", "egrep", "fgrep"], _GREP),
    "rg": _Usage(
        flags=rf"-{_RG_LETTERS}+|-{_RG_LETTERS}*[ABCm]\d+|-t\w+|--(line-number|ignore-case|smart-case|count"
        r"|files-with-matches|fixed-strings|no-heading|hidden)|--(glob|type|color|context|max-count)=.*",
        valued=rf"-{_RG_LETTERS}*[ABCmgtT]|--(glob|type|color|context|max-count)",
        pattern=rf"-{_RG_LETTERS}*e",
        always_walks=True,
    ),
    "rg --files": _Usage(flags="--hidden", valued="-[gt]|--(glob|type)", always_walks=True),
}
_WRITERS = {
    "mkdir": _Usage(flags="-[pv]+", always_edits=True),
    "touch": _Usage(always_edits=True),
    "tee": _Usage(flags="-a", always_edits=True),
}
_GIT_HISTORY = _Usage(
    flags=r"-[pswbuMR]|-[nU]?\d+|-[SGL].+|--(stat|shortstat|numstat|name-only|name-status|summary|patch|check"
    r"|no-patch|cached|staged|oneline|graph|all|follow|reverse|no-merges|first-parent|no-color|word-diff)"
    r"|--(color|decorate|pretty|format|date|author|grep|since|until|max-count|unified|diff-filter)(=.*)?",
    valued="-[nSGL]",
)
_GIT = {
    **dict.fromkeys(["diff", "log", "show"], _GIT_HISTORY),
    "status": _Usage(flags=r"-[sb]+|-u\w*|--(short|branch|ignored|porcelain|untracked-files)(=.*)?"),
    "blame": _Usage(flags="-[wesl]|-L.+", valued="-L"),
    "grep": _GREP,
    "ls-files": _Usage(flags="-[cdmos]+|--(cached|modified|others|exclude-standard)"),
    "rev-parse": _Usage(flags="--(short|abbrev-ref|show-toplevel|verify)"),
    "branch": _Usage(flags="-[arv]+|--(all|list|show-current)", max_operands=0),
}
_SCRIPT = _Usage(max_operands=0)  # A further word would be another target, or an option of the script's.
_FORMATTER = _Usage(flags="-q|--(check|check-only|diff|quiet)", always_edits=True)
_GO = _Usage(flags=r"-(v|race|short|cover)|-(run|count|timeout)=.*", valued="-(run|count|timeout)")
_CARGO = _Usage(flags="-q|--(quiet|workspace|lib|tests|all-targets|all-features|release)", valued="-p")
_JS_TESTS = _Usage(flags="--(ci|silent|verbose|runInBand|run)", valued="-t")
_CHECKERS = {
    "pytest": _Usage(
        flags=r"-[qvxsl]+|-r\w+|-n\w+|--(lf|ff|co|collect-only|no-header|disable-warnings|doctest-modules"
        r"|verbose|quiet|exitfirst|showlocals|version)|--(tb|maxfail|durations|color|capture|timeout)=\w+",
        valued="-[kmn]|--(tb|maxfail|durations|timeout)",
    ),
    # It calls any function that it is given by a dotted name.
    "unittest": _Usage(flags="-[vqfb]+", valued="-k", operand=r"discover|(.*[./])?test[\w./]*"),
    "mypy": _Usage(flags="--(strict|pretty|ignore-missing-imports|show-error-codes|check-untyped-defs)"),
    "pyright": _Usage(),
    "flake8": _Usage(flags=r"--(count|statistics)|--(select|(extend-)?ignore|max-line-length)=[\w,]+"),
    "pylint": _Usage(flags=r"-E|--errors-only|--(disable|enable)=[\w,-]+"),
    "ruff check": _Usage(
        flags=r"-q|--(quiet|fix|no-fix|diff|statistics)|--(select|ignore|output-format)=[\w,]+",
        valued="--(select|ignore|output-format)",
        edits="--fix",
    ),
    **dict.fromkeys(["ruff format", "black", "isort", "cargo fmt"], _FORMATTER),
    "eslint": _Usage(flags=r"--(quiet|fix)|--max-warnings=\d+", valued="--(ext|max-warnings)", edits="--fix"),
    "prettier": _Usage(flags="--(check|write)", edits="--write"),
    "tsc --noEmit": _Usage(),
    **dict.fromkeys(["jest", "vitest run"], _JS_TESTS),
    **dict.fromkeys(["go test", "go vet"], _GO),
    **dict.fromkeys(["cargo test", "cargo check", "cargo clippy"], _CARGO),
    **dict.fromkeys(["make test", "make lint", "make check"], _SCRIPT),
    **{
        f"{manager} {script}": _SCRIPT
        for manager in ("npm", "pnpm", "yarn")
        for script in ("test", "run test", "run lint", "run typecheck")
    },
}
_USAGES = {
    **_READERS,
    **_WRITERS,
    **{name: replace(usage, always_walks=True, runs_project=True) for name, usage in _CHECKERS.items()},
}
_OPENS_NO_FILE = frozenset({"echo", "printf", "pwd", "true", "false", "tr", "which", "basename", "dirname"})
_LAUNCHER = re.compile(r"python[\d.]* -m|(uv|poetry|pdm|pipenv) run")


def file_use(argv: Sequence[str], folders: Collection[str]) -> FileUse | None:
    """What a command reads and changes when it runs in one of `folders`. None if it is not routine."""
    program, arguments = argv[0], argv[1:]
    if program in _OPENS_NO_FILE:
        return FileUse()
    if program == "sed":
        return _sed_use(arguments, folders)
    if program == "git":
        return _git_use(arguments, folders)
    if program == "cd" and not arguments:  # It goes home.
        return None

    is_launched = False
    while _LAUNCHER.fullmatch(" ".join(argv[:2])):
        argv, is_launched = argv[2:], True
    for length in (3, 2, 1):
        name = " ".join(argv[:length])
        if name in _USAGES and name.split() == list(argv[:length]):
            if is_launched and name not in _CHECKERS:
                return None
            return _use(_USAGES[name], argv[length:], folders)
    return None


def _sed_use(arguments: Sequence[str], folders: Collection[str]) -> FileUse | None:
    sed = parse_sed(arguments)
    if sed is None or not sed.is_plain:
        return None
    paths = located(sed.files, folders)
    if not sed.in_place:
        return FileUse(reads=paths)
    if sys.platform == "darwin":  # Its sed takes the word after `-i` for a suffix, and the next for a script.
        return None
    return FileUse(reads=paths, writes=[*paths, *(path + sed.backup_suffix for path in paths)])


def _git_use(arguments: Sequence[str], folders: Collection[str]) -> FileUse | None:
    if arguments and arguments[0] == "--no-pager":
        arguments = arguments[1:]
    if not arguments or arguments[0] not in _GIT:
        return None
    use = _use(_GIT[arguments[0]], arguments[1:], folders)
    # From any folder of a checkout, git can show all of it.
    return use and FileUse(reads=[*use.reads, *checkouts(folders)])


def _use(usage: _Usage, arguments: Sequence[str], folders: Collection[str]) -> FileUse | None:
    operands = _operands(usage, arguments)
    if operands is None or len(operands) > usage.max_operands:
        return None
    if not all(re.fullmatch(usage.operand, each, re.DOTALL) for each in operands):
        return None
    if not operands and (usage.always_walks or _has(usage.walks, arguments)):
        operands = ["."]
    paths = located(operands, folders)
    edits = usage.always_edits or _has(usage.edits, arguments)
    return FileUse(reads=[*paths, *folders] if usage.runs_project else paths, writes=paths if edits else ())


def _operands(usage: _Usage, arguments: Sequence[str]) -> list[str] | None:
    """The arguments that are paths, or None if one of the others is not understood."""
    operands: list[str] = []
    pattern_is_an_operand = bool(usage.pattern)
    words = iter(arguments)
    for word in words:
        if word == "--":
            operands += words
        elif _has(usage.pattern, [word]):
            pattern_is_an_operand = False
            next(words, None)
        elif _has(usage.valued, [word]):
            next(words, None)
        elif not word.startswith("-") and not _has(usage.flags, [word]):
            operands.append(word)
        elif not _has(usage.flags, [word]):
            return None
    if pattern_is_an_operand:
        operands = operands[1:]
    # Some programs pass options on after `--`, and some read more of them from `@file`.
    if any(operand.startswith(("-", "@")) for operand in operands):
        return None
    return operands


def _has(option: str, arguments: Sequence[str]) -> bool:
    return bool(option) and any(re.fullmatch(option, word) for word in arguments)
