"""Globs whose extensions match in any case, as in the `README.MD` that Windows may save."""

import re
from collections.abc import Sequence
from functools import lru_cache

# As in "*.py", "*.d.ts", "*.{ts,tsx}" and "{*.py,*.md}".
_EXTENSION = re.compile(r"(\.(\w+|\{[\w,]+\}))+(?=$|[,}])")


def with_any_case(globs: Sequence[str]) -> tuple[str, ...]:
    """`globs`, and after `*.py` also `*.[pP][yY]`. A name with no wildcard in it means just that file."""
    return _with_any_case(tuple(globs))


@lru_cache(maxsize=1024)
def _with_any_case(globs: tuple[str, ...]) -> tuple[str, ...]:
    widened = []
    for glob in globs:
        folder, slash, name = glob.replace("\\", "/").rpartition("/")
        if any(wildcard in name for wildcard in "*?[{"):
            # The glob stays as it was too, since it may be the spelling of a file such as `[id].tsx`.
            widened.append(folder + slash + _EXTENSION.sub(_in_both_cases, name))
    return (*globs, *widened)


def _in_both_cases(extension: re.Match[str]) -> str:
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", extension[0])
