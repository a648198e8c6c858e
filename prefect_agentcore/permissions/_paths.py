"""Path patterns, and the names under which a file can be reached."""

import os
import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MAX_LINKS = 40
_MAX_PATH_CHARS = 4096
MAX_ENTRIES = 20_000


class TooManyEntries(Exception):
    """A folder or a glob holds more than we are willing to look through."""


class PathPattern:
    """The paths beneath `folder` that one of `globs` matches, and all that lies under them."""

    def __init__(self, folder: str, globs: Iterable[str], *, any_case: bool) -> None:
        self._any_case = any_case
        self._folder = self._fold(folder.rstrip("/") + "/")
        patterns = [self._fold(pattern) for pattern in globs if pattern]
        self._matcher = (
            glob.compile([*patterns, *(f"{p}/**" for p in patterns)], flags=_FLAGS) if patterns else None
        )
        # Text that every match holds. Looking for it is far cheaper than running the matcher.
        plain = len(patterns) == 1 and "\\" not in patterns[0] and "[" not in patterns[0]
        self._needle = max(re.split(r"[*?/]", patterns[0]), key=len) if plain else ""

    @classmethod
    def all_for(
        cls, anchor: str, pattern: str, *, any_case: bool, stars_only: bool, follow_links: bool
    ) -> list[Self]:
        """One for each name of the folder where `pattern`, relative to `anchor`, stops being literal."""
        segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
        while segments and segments[-1] == "**":
            segments.pop()
        literal = next((i for i, s in enumerate(segments) if re.search(r"[*?\[]", s)), len(segments))
        fixed, rest = "/".join(segments[:literal]), "/".join(segments[literal:])
        escaped = "*".join(glob.escape(part, unix=True) for part in rest.split("*"))
        # In `app/[id]` the brackets may be a name or a class, so a rule that forbids takes both.
        globs = {escaped} if stars_only else {escaped, rest}
        folders = {os.path.normpath(os.path.join(name, fixed)) for name in aliases(anchor)}
        if follow_links:
            folders.update(aliases(os.path.join(anchor, fixed)))
        return [cls(folder, globs, any_case=any_case) for folder in sorted(folders)]

    def covers(self, path: str) -> bool:
        """`path` must be absolute and normalised."""
        path = self._fold(path)
        if self._needle not in path or not f"{path}/".startswith(self._folder):
            return False
        return self._matcher is None or self._matcher.match(path[len(self._folder) :])

    def may_cover_within(self, path: str) -> bool:
        """Whether it could cover `path`, which is absolute and normalised, or anything under it."""
        path = self._fold(f"{path}/")
        return path.startswith(self._folder) or self._folder.startswith(path)

    def _fold(self, text: str) -> str:
        if not self._any_case:
            return text
        return text.lower() if text.isascii() else text.translate(_ASCII_LOWER)


def aliases(path: str) -> list[str]:
    """An absolute path as written, then after each link on its way is followed. The last is the real one."""
    names = [_normalise(path)]
    if len(names[0]) > _MAX_PATH_CHARS:
        return names
    reached, ahead = "", path.split("/")[::-1]
    while ahead and len(names) <= _MAX_LINKS:
        segment = ahead.pop()
        if segment == "..":
            reached = reached.rpartition("/")[0]
        elif segment not in ("", "."):
            try:
                target = os.readlink(f"{reached}/{segment}")
            except (OSError, ValueError):
                reached = f"{reached}/{segment}"
            else:
                reached = "" if target.startswith("/") else reached
                ahead.extend(target.split("/")[::-1])
                names.append(_normalise("/".join([reached, *ahead[::-1]])))
    real = reached or "/"
    return names if real == names[-1] else [*names, real]


def beneath(folder: str, matters: Callable[[str], bool] | None = None) -> Iterator[str]:
    """Every name of everything under `folder`, nearest first, following links.

    An entry is passed over, with all that it holds, if none of its names `matters`.
    """
    queue, seen, count = [aliases(folder)], set(), 0
    for names in queue:
        if names[-1] in seen:
            continue
        seen.add(names[-1])
        for entry in entries(names[-1]):
            if (count := count + 1) > MAX_ENTRIES:
                raise TooManyEntries
            found = [os.path.join(name, entry.name) for name in names]
            if entry.is_symlink():
                found += aliases(entry.path)
            if matters and not any(map(matters, found)):
                continue
            yield from found
            if os.path.isdir(entry.path):
                queue.append(found)


def entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """What `folder` holds; nothing if it cannot be listed."""
    try:
        with os.scandir(folder) as listing:
            yield from listing
    except (OSError, ValueError):
        return


def home_expanded(path: str) -> str:
    try:
        return os.path.expanduser(path)
    except ValueError:  # No user's name holds a NUL.
        return path


def _normalise(path: str) -> str:
    return os.path.normpath("/" + path.lstrip("/"))  # POSIX would keep two leading slashes.
