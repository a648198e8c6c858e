"""Running git, apart from the user's repository and settings."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping

from prefect_agentcore._common import InvalidInputError, StorageError, shorten

OLDEST_VERSION = (2, 38)
"""The first with `merge-tree --write-tree`."""

_MAX_ERROR_CHARS = 1000
_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
    # With a fixed author and time, equal commits have equal ids.
    **{f"GIT_{role}_NAME": "run" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": "2000-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")},
}


def require_git() -> None:
    """Raise `InvalidInputError` unless the `PATH` has a git that will do."""
    needed = f"track_files needs git {OLDEST_VERSION[0]}.{OLDEST_VERSION[1]} or newer"
    try:
        answer = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()
    except OSError:
        raise InvalidInputError(f"{needed}, and there is none on the PATH. Install it.") from None
    if tuple(map(int, re.findall(r"\d+", answer)[:2])) < OLDEST_VERSION:
        raise InvalidInputError(f"{needed}, and the one on the PATH says {answer!r}. Upgrade it.")


def git(
    arguments: Iterable[str],
    *,
    cwd: str | os.PathLike[str],
    variables: Mapping[str, str],
    stdin: bytes = b"",
    exit_codes: Collection[int] = (0,),
) -> bytes:
    """What a command prints. A failure is the machine's and no step's, so it is a `StorageError`."""
    command = ["git", *arguments]
    result = _run(command, cwd, {**_ISOLATED, **variables}, stdin)
    if result.returncode not in exit_codes:
        said = shorten(result.stderr.decode(errors="replace").strip(), _MAX_ERROR_CHARS)
        raise StorageError(f"git {command[1]} failed on the run's files. {said}", operation=command[1])
    return result.stdout


def ask_users_git(arguments: Iterable[str], folder: str | os.PathLike[str]) -> str:
    """What a command that only reads says in the user's own repository. Empty if it has no answer."""
    result = _run(["git", *arguments], folder, {"GIT_OPTIONAL_LOCKS": "0"}, b"")
    return os.fsdecode(result.stdout).removesuffix("\n") if result.returncode == 0 else ""


def split_paths(output: bytes) -> list[str]:
    """The fields of a command's output under `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(fields: Iterable[str]) -> bytes:
    """The input of a command under `-z`."""
    return os.fsencode("".join(f"{field}\0" for field in fields))


def _run(
    command: list[str], cwd: str | os.PathLike[str], variables: Mapping[str, str], stdin: bytes
) -> subprocess.CompletedProcess[bytes]:
    # Under a git hook, the environment names the user's repository and index.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # In a group of its own it does not get a Ctrl-C, after which running steps are still recorded.
    return subprocess.run(
        command, input=stdin, capture_output=True, cwd=cwd, env={**inherited, **variables}, process_group=0
    )
