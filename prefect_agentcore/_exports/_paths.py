"""Moving the paths in a value from one folder to another."""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value in which each text is changed, those of keys too."""
    if isinstance(value, Mapping):
        return {change(name): with_texts(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def moved(value: Any, old: str, new: str) -> Any:
    """A JSON value whose paths in the folder `old` are in `new`. `/app` is no part of `/apple`."""
    if not PurePath(old).name:
        return value
    folder = re.compile(rf"(?<![\w./-]){re.escape(old)}(?![\w-]|\.\w)")
    return with_texts(value, lambda text: folder.sub(lambda _: new, text))
