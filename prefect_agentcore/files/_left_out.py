"""Which files of a work folder are no part of its history."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from prefect_agentcore._common import SECRET_FILES, SECRET_FOLDERS, any_of
from prefect_agentcore.files._git import ask_users_git

MAX_FILE_BYTES = 10 * 2**20

_CACHES = "__pycache__ *.pyc .*_cache .hypothesis .DS_Store"
_INSTALLED = ".venv venv node_modules .tox .nox .agentcore"
CACHE = any_of(_CACHES)
NOT_PROJECT_FILES = any_of(f"{_CACHES} {_INSTALLED}")
_TEMPLATE = any_of("*.example *.sample *.template")
_PROBE = "any-new-file"


def ignore_rules(folder: Path, ours: Iterable[Path]) -> bytes:
    """The rules that git would not find by itself, since it sees the folder apart from its repository.

    Args:
        ours: What belongs to the pipeline and may lie in it, such as a local store.
    """
    rules = [*_CACHES.split(), *_INSTALLED.split(), *_users_rules(folder)]
    for path in (each.resolve() for each in ours):
        if folder in path.parents:
            rules.append(rule_for(path.relative_to(folder).as_posix()))
    return os.fsencode("\n".join(rules) + "\n")


def rule_for(path: str) -> str:
    """The rule that ignores just this path."""
    return "/" + re.sub(r"([*?\[\\ ])", r"\\\1", path)


def why_left_out(folder: Path, path: str) -> str | None:
    """Of a file that no rule ignores. None if it is recorded."""
    *parents, name = path.split("/")
    if any(map(SECRET_FOLDERS.match, parents)) or (SECRET_FILES.match(name) and not _TEMPLATE.match(name)):
        return "may hold secrets"
    whole = os.path.join(folder, path)
    try:
        status = os.lstat(whole)
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(status.st_mode):
        return None
    if not (stat.S_ISREG(status.st_mode) and os.access(whole, os.R_OK)):
        return "cannot be read"
    if status.st_size > MAX_FILE_BYTES:
        return f"is over {MAX_FILE_BYTES // 2**20} MB"
    if _is_our_output(status):
        return "takes this process's output"
    return None


def lies_within(path: str, places: frozenset[str]) -> bool:
    """Whether it is one of these files, or in one of these folders."""
    return bool(places) and (path in places or any(str(up) in places for up in PurePosixPath(path).parents))


def _is_our_output(status: os.stat_result) -> bool:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return True
    return False


def _users_rules(folder: Path) -> Iterator[str]:
    """Those of the user's settings, and of the repository that the folder is in."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    own = ask_users_git(["config", "--path", "core.excludesFile"], folder)
    yield from _lines(Path(own) if own else settings / "git" / "ignore")

    top = ask_users_git(["rev-parse", "--show-toplevel"], folder)
    # A repository that ignores the whole folder, as it may an output folder, has no say in it.
    if not top or ask_users_git(["check-ignore", _PROBE], folder):
        return
    exclude = folder / ask_users_git(["rev-parse", "--git-path", "info/exclude"], folder)
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(top)]
    for base, file in [(Path(top), exclude), *((parent, parent / ".gitignore") for parent in above)]:
        yield from filter(None, (_seen_from(folder.relative_to(base).parts, rule) for rule in _lines(file)))


def _seen_from(way: tuple[str, ...], rule: str) -> str | None:
    """A rule as it reads in a folder further down. None if it names nothing there."""
    negation = "!" if rule.startswith("!") else ""
    pattern = rule.removeprefix("!")
    if rule.startswith("#") or "/" not in pattern.rstrip("/"):
        return rule
    parts = pattern.removeprefix("/").split("/")
    for name in way:
        if parts[0] == "**":
            break
        if len(parts) == 1 or not PurePosixPath(name).match(parts.pop(0) or "/"):
            return None
    rest = "/".join(parts)
    return f"{negation}/{rest}" if rest else None


def _lines(file: Path) -> list[str]:
    return file.read_text("utf-8-sig", "surrogateescape").splitlines() if file.is_file() else []
