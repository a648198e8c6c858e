"""Objects that are pickled for each task, and that the tasks in one worker should share."""

from typing import Generic, TypeVar

_Shared = TypeVar("_Shared")

_MAX_REMEMBERED = 16


class PerProcess(Generic[_Shared]):
    """Keeps the first copy of each object that has reached this process."""

    def __init__(self) -> None:
        self._by_token: dict[str, _Shared] = {}

    def first(self, token: str, copy: _Shared) -> _Shared:
        # A cluster's workers outlive runs, so they forget the oldest.
        for old in list(self._by_token)[:-_MAX_REMEMBERED]:
            self._by_token.pop(old, None)
        return self._by_token.setdefault(token, copy)
