"""Options with which a program that is allowed as a reader writes a file or starts another program."""

import re
from collections.abc import Sequence

# Each is a regular expression for an argument. GNU programs and git take any unique start of a long option.
_STARTS_A_PROGRAM = {
    "rg": r"--(pre|hostname-bin)(=.*)?",
    "ag": r"--pager(=.*)?",
    "ack": r"--(pager|output|ackrc)(=.*)?",
    "bat": r"--pager(=.*)?",
    "fd": r"-[A-Za-z]*[xX].*|--exec(-batch)?(=.*)?",
    "man": r"-[A-Za-z]*[PH].*|--(pag|html).*",
    "sort": r"--co.*",
    "git grep": r"-[A-Za-z]*O.*|--op.*",
    "git ls-remote": r"--(u|exe).*",
    **dict.fromkeys(["git diff", "git log", "git show"], "--ext-diff"),
}
_GIT_DIFFS = "diff diff-files diff-index diff-tree log show shortlog whatchanged reflog rev-list blame stash"
# The group is the file's name. Where it is empty, the name is the next argument.
_OUTPUT_OPTIONS = {
    "sort": r"(?:-[bcCdfghiMmnRrsuVz]*o|--o[a-z]*=?)(.*)",
    "tree": r"-[A-Za-z]*o()",
    "less": r"(?:-[oO]|--(?:log-file|LOG-FILE)=?)(.*)",
    **dict.fromkeys(["base64", "iconv", "shuf"], r"(?:-o|--output=?)(.*)"),
    **{f"git {name}": r"--output(?:=|$)(.*)" for name in _GIT_DIFFS.split()},
}
# Their second operand is where they write. Each comes with its options that take a value.
_WRITES_SECOND_OPERAND = {"uniq": "-[fsw]", "xxd": "-([cglnos]|cols|len|seek)"}


def starts_a_program(program: str, arguments: Sequence[str]) -> bool:
    """Whether an option names a program to run. For git, `program` includes the subcommand."""
    option = _STARTS_A_PROGRAM.get(program)
    return option is not None and any(re.fullmatch(option, word, re.DOTALL) for word in arguments)


def output_files(program: str, arguments: Sequence[str]) -> list[str]:
    """The files that the output is sent to, as by a redirect."""
    if valued := _WRITES_SECOND_OPERAND.get(program):
        operands = [
            word
            for before, word in zip(["", *arguments], arguments, strict=False)
            if not re.match("-.", word) and not re.fullmatch(valued, before)
        ]
        return operands[1:]
    option = _OUTPUT_OPTIONS.get(program)
    if option is None:
        return []
    return [
        match[1] or following
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False)
        if (match := re.fullmatch(option, word, re.DOTALL))
    ]
