"""Globs, relative to a work folder.

`*`, `?`, `[a-z]`, `{a,b}` and `**` mean what they do in a shell, and match hidden files too. A glob that
starts with `!` excludes, wherever it stands in the list. Every glob also names the file or folder that is
spelled as it is, so `src` covers all of that folder and `app/[id]/page.tsx` needs no escapes.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from wcmatch import glob as wcglob

from prefect_agentcore._common import InvalidInputError

_FLAGS = wcglob.GLOBSTAR | wcglob.BRACE | wcglob.DOTGLOB | wcglob.FORCEUNIX
# A wildcard never leads into these folders. A glob that starts by spelling one out does.
_PASSED_OVER = frozenset({".git", "node_modules", "__pycache__"})
_PASSED_OVER_IF_HOLDING = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})


def find_files(workdir: Path, globs: Sequence[str], *, confined: bool = True) -> list[str]:
    """The regular files that `globs` match: sorted, relative to `workdir`, with forward slashes.

    Unless `confined`, a link to a file, or one that a glob spells out, may lead out of the work folder.

    Raises:
        InvalidInputError: A glob points outside the work folder.
    """
    included, excluded = _parse(tuple(globs))
    found: set[str] = set()
    for glob in included:
        mode = _mode(workdir, glob.text, confined)
        if stat.S_ISREG(mode):
            found.add(glob.text)
        elif stat.S_ISDIR(mode):
            found.update(_walk(workdir, glob.text, None, excluded, confined))
        if glob.base != glob.text and stat.S_ISDIR(_mode(workdir, glob.base, confined)):
            found.update(filter(glob.covers, _walk(workdir, glob.base, glob.depth, excluded, confined)))
    return sorted(path for path in found if not any(glob.covers(path) for glob in excluded))


def matches(path: str, globs: Sequence[str]) -> bool:
    """Whether `globs` match a relative path, judging by its spelling alone: the file need not exist."""
    included, excluded = _parse(tuple(globs))
    return any(glob.reaches(path) for glob in included) and not any(glob.covers(path) for glob in excluded)


def is_file(workdir: Path, path: str) -> bool:
    """Whether `path` leads to a regular file inside the work folder."""
    return not _leaves(path) and stat.S_ISREG(_mode(workdir, path))


def check_globs(globs: Sequence[str]) -> None:
    """Raise `InvalidInputError` for a glob that cannot be used."""
    _parse(tuple(globs))


class _Glob:
    def __init__(self, text: str) -> None:
        parts = [part for part in text.replace("\\", "/").split("/") if part not in ("", ".")]
        if not text or _leaves(text):
            raise InvalidInputError(
                f"The glob {text!r} does not point inside the work folder. "
                "Write it relative to that folder, as in 'src/**/*.py'."
            )
        fixed = list(takewhile(lambda part: not wcglob.is_magic(part, flags=_FLAGS), parts))
        self.text = "/".join(parts)
        self.base = "/".join(fixed)
        self.depth = None if "**" in text else len(parts) - len(fixed)
        try:
            self._pattern = wcglob.compile(self.text, flags=_FLAGS) if fixed != parts else None
        except Exception as error:  # wcmatch does not export the error that it raises.
            raise InvalidInputError(f"The glob {text!r} cannot be used: {error}.") from None

    def covers(self, path: str) -> bool:
        return self._spells(path) or (self._pattern is not None and self._pattern.match(path))

    def reaches(self, path: str) -> bool:
        """Like `covers`, but not through a folder that is passed over."""
        spelled = self.text if self._spells(path) else self.base
        return self.covers(path) and _PASSED_OVER.isdisjoint(path[len(spelled) :].split("/"))

    def covers_all_of(self, folder: str) -> bool:
        return self._spells(folder) or (self.text.endswith("/**") and self.covers(f"{folder}/"))

    def _spells(self, path: str) -> bool:
        return not self.text or path == self.text or path.startswith(f"{self.text}/")


@lru_cache(maxsize=4096)
def _parse(globs: tuple[str, ...]) -> tuple[list[_Glob], list[_Glob]]:
    included = [_Glob(text) for text in dict.fromkeys(globs) if not text.startswith("!")]
    return included, [_Glob(text[1:]) for text in globs if text.startswith("!")]


def _leaves(path: str) -> bool:
    either_style = PureWindowsPath(path)
    return bool(either_style.root) or ".." in either_style.parts


def _mode(workdir: Path, path: str, confined: bool = True) -> int:
    """The mode of what `path` leads to, or 0 if that is missing or outside the work folder."""
    current, mode = workdir, stat.S_IFDIR
    try:
        for part in filter(None, path.split("/")):
            current = current / part
            mode = current.lstat().st_mode
            if stat.S_ISLNK(mode):
                if confined and not Path(os.path.realpath(current)).is_relative_to(os.path.realpath(workdir)):
                    return 0
                mode = current.stat().st_mode
    except (OSError, ValueError):
        return 0
    return mode


def _walk(
    workdir: Path, start: str, depth: int | None, excluded: Sequence[_Glob], confined: bool
) -> Iterator[str]:
    """The files at most `depth` levels below `start`. No link to a folder is followed, so it cannot loop."""
    pending = [(start, 1)]
    while pending:
        folder, level = pending.pop()
        try:
            with os.scandir(workdir / folder) as listing:
                entries = list(listing)
        except OSError:
            continue
        if folder != start and any(entry.name in _PASSED_OVER_IF_HOLDING for entry in entries):
            continue
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if entry.name in _PASSED_OVER:
                continue
            if entry.is_dir(follow_symlinks=False):
                if level != depth and not any(glob.covers_all_of(path) for glob in excluded):
                    pending.append((path, level + 1))
            elif entry.is_file(follow_symlinks=False) or stat.S_ISREG(_mode(workdir, path, confined)):
                yield path
