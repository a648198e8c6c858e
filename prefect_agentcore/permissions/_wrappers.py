"""Programs that run other commands, and how to find those commands in their arguments."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

SHELLS = frozenset({"sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "csh", "tcsh"})
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_MAX_GUESSES = 8


@dataclass(frozen=True)
class Wrapped:
    """What a wrapper runs.

    Attributes:
        commands: Argument lists, which may start with assignments.
        script: Shell text.
        transparent: It adds no power, so an allow rule for what it runs is enough.
        doubt: Why `commands` and `script` may not be the whole story.
    """

    commands: list[Sequence[str]] = field(default_factory=list)
    script: str | None = None
    transparent: bool = False
    doubt: str | None = None


@dataclass(frozen=True)
class _Syntax:
    flags: str = "--"
    valued: str = ""
    operands: int = 0
    transparent: bool = False


# Options are regular expressions. One that is not listed might move the command or change its folder.
_PREFIXES = {
    "builtin": _Syntax(transparent=True),
    "command": _Syntax("--|-p", transparent=True),
    "env": _Syntax("--?|-i|--ignore-environment", "-u|--unset", transparent=True),
    "exec": _Syntax(transparent=True),
    "nice": _Syntax(r"--|-n?\d+|--adjustment=.*", "-n", transparent=True),
    "nohup": _Syntax(transparent=True),
    "stdbuf": _Syntax("--|-[ioe].+", "-[ioe]", transparent=True),
    "time": _Syntax("--|-[pv]", transparent=True),
    "timeout": _Syntax(
        "--|-v|--foreground|--preserve-status|--(signal|kill-after)=.*", "-[sk]", operands=1, transparent=True
    ),
    "sudo": _Syntax("--|-[EHnk]+", "-[ug]|--user|--group"),
    "doas": _Syntax("--|-n", "-u"),
    "busybox": _Syntax(),
    "setsid": _Syntax("--|-[fw]"),
    "ionice": _Syntax(r"--|-[cn]\d", "-[cn]"),
    "flock": _Syntax("-[nsx]", "-w", operands=1),
    "taskset": _Syntax("-c", operands=1),
    "npx": _Syntax("--|-y|--yes|--no-install"),
    "uvx": _Syntax("--|-q", "--from|--with|--python"),
}
_RUNNERS = frozenset(
    {"uv run", "poetry run", "pipenv run", "pdm run", "bundle exec", "npm exec", "pnpm exec"}
)
_RUNNER_SYNTAX = _Syntax("--|-q|--frozen|--locked|--no-sync|--all-extras", "--with|--extra|--group|--python")
# They take their command, or part of it, from input or from a string that is read a second time.
_INDIRECT = frozenset(
    "xargs parallel watch eval trap su runuser script chroot nsenter unshare strace ltrace coproc".split()  # noqa: SIM905
)
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


def unwrap(argv: Sequence[str]) -> Wrapped | None:
    """What `argv` runs in its turn, or None if its program is not a wrapper."""
    program, arguments = os.path.basename(argv[0]), argv[1:]
    if program in SHELLS:
        return _shell(program, arguments)
    if program == "command" and arguments and arguments[0] in ("-v", "-V"):
        return None
    if program in _PREFIXES:
        return _prefixed(program, arguments, _PREFIXES[program])
    if arguments and f"{program} {arguments[0]}" in _RUNNERS:
        return _prefixed(program, arguments[1:], _RUNNER_SYNTAX)
    if program in _INDIRECT:
        return _guessed(arguments, f"{program} builds its command as it runs")
    if program == "find" and (actions := [i for i, word in enumerate(arguments) if word in _FIND_ACTIONS]):
        commands = [arguments[i + 1 :] for i in actions[:_MAX_GUESSES]]
        return Wrapped(commands, doubt="find runs a command on what it finds")
    return None


def _prefixed(program: str, arguments: Sequence[str], syntax: _Syntax) -> Wrapped | None:
    position = 0
    while position < len(arguments) and (option := arguments[position]).startswith("-"):
        if re.fullmatch(syntax.valued, option):
            position += 2
        elif re.fullmatch(syntax.flags, option):
            position += 1
        else:
            return _guessed(arguments, f"the effect of {program} {option} is not known")
    command = arguments[position + syntax.operands :]
    if command and command[0].startswith("-"):
        return _guessed(command, f"the effect of {program} {command[0]} is not known")
    return Wrapped([command], transparent=syntax.transparent) if command else None


def _shell(program: str, arguments: Sequence[str]) -> Wrapped | None:
    position, inline = 0, False
    while position < len(arguments) and (option := arguments[position]).startswith(("-", "+")):
        if option in ("--version", "--help"):
            return None
        if re.fullmatch("-[eux]*o", option) and list(arguments[position + 1 : position + 2]) == ["pipefail"]:
            position += 1
        elif re.fullmatch("-[celnuvx]+|--(login|noprofile|norc)", option):
            inline = inline or (option[1] != "-" and "c" in option)
        else:
            return _guessed(arguments, f"the effect of {program} {option} is not known")
        position += 1
    if position == len(arguments) or (not inline and arguments[position].startswith(("/dev/", "/proc/"))):
        return Wrapped(doubt=f"{program} takes its commands from its input")
    if not inline:
        return None
    doubt = None if program in ("sh", "bash", "dash") else f"{program} has a syntax of its own"
    return Wrapped(script=arguments[position], transparent=True, doubt=doubt)


def _guessed(arguments: Sequence[str], doubt: str) -> Wrapped:
    """Guess where the command starts. The doubt rules out an allow; a guess can still find a denial."""
    starts = [i for i, word in enumerate(arguments) if not word.startswith("-")]
    after_options = [i for i in starts if i == 0 or any(w[:1] == "-" for w in arguments[max(i - 2, 0) : i])]
    script = next((word for word in arguments if " " in word), None)
    return Wrapped([arguments[i:] for i in after_options[:_MAX_GUESSES]], script, doubt=doubt)
