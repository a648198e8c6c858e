"""Commands that change the shell itself: its variables, and the folder that it is in."""

import re
from collections.abc import Collection, Sequence

from prefect_agentcore.permissions._effects import CallEffects, located
from prefect_agentcore.permissions._paths import aliases

_SETS_VARIABLES = ("export", "declare", "typeset", "local", "readonly", "unset")
_UNFOLLOWED = re.compile(r"source|\.|alias|shopt|enable|hash|read|mapfile|readarray|let|popd|fc|getopts")
_HARMLESS_VARIABLE = re.compile(
    "(CI|DEBUG|TZ|LANG|LC_[A-Z]+|TERM|NO_COLOR|FORCE_COLOR|NODE_ENV|RUST_LOG|RUST_BACKTRACE"
    "|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED)="
)
_POTENT_VARIABLE = re.compile(
    r"HOME|PATH|CDPATH|IFS|GLOBIGNORE|ENV|SHELLOPTS|PS4|(BASH|LD_|GIT_)\w*|\w*(PAGER|EDITOR|_COMMAND|OPTIONS)"
)


def is_harmless(assignment: str) -> bool:
    """Whether a rule for `pytest` should also cover `ASSIGNMENT pytest`."""
    return _HARMLESS_VARIABLE.match(assignment) is not None


def record_assignment(word: str, folders: Collection[str], effects: CallEffects) -> None:
    name, _, value = word.partition("=")
    if _POTENT_VARIABLE.fullmatch(name.rstrip("+")) or not re.fullmatch(r"\w+\+?", name):
        effects.doubts.append(f"setting {name} changes what commands do")
    effects.mention(value, folders)


def record_builtin(argv: Sequence[str], folders: Collection[str], effects: CallEffects) -> frozenset[str]:
    """Add to `effects` what `argv` does to the shell, and return the folders that it may move to."""
    program, arguments = argv[0], argv[1:]
    # The name after `-v` may hold an array index, and the shell evaluates that.
    names_a_variable = program in ("printf", "test") and any(word.startswith("-v") for word in arguments)
    if names_a_variable or _UNFOLLOWED.fullmatch(program):
        effects.doubts.append(f"{program} changes the shell in ways that are not followed")
    if program in _SETS_VARIABLES:
        for word in arguments:
            record_assignment(word, folders, effects)
    if program not in ("cd", "pushd"):
        return frozenset()
    targets = [word for word in arguments if word not in ("-L", "-P", "--")] or ["~"]
    if len(targets) > 1 or not targets[0] or targets[0][0] in "-+":
        effects.doubts.append(f"{program} goes to a folder that is not known")
    return frozenset(name for path in located(targets[:1], folders) for name in aliases(path))
