"""`ctx.deps`: made once in each process, and an input of every step that uses it."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable
from typing import Any

from prefect_agentcore._common import PerProcess, settled
from prefect_agentcore._sources import Code, Project, Recording


class Deps:
    """The result of the `deps` factory, made on first use.

    Attributes:
        code: The factory's.
        opened: The files that the factory read.
    """

    def __init__(self, factory: Callable[[], Any] | None, code: Code, token: str | None = None) -> None:
        self.code = code
        self.opened: dict[str, str] = {}
        self._factory = factory
        self._token = token or uuid.uuid4().hex
        self._lock = threading.Lock()
        self._made: list[Any] = []

    def get(self, project: Project) -> Any:
        with self._lock:
            if not self._made:
                recording = Recording(project, self.code)
                with recording.listening():
                    self._made.append(settled(self._factory()) if self._factory else None)
                self.opened = recording.files()
            return self._made[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _deps_of_this_process, (self._factory, self.code, self._token)


_unpickled_deps: PerProcess[Deps] = PerProcess()


def _deps_of_this_process(factory: Callable[[], Any] | None, code: Code, token: str) -> Deps:
    return _unpickled_deps.first(token, Deps(factory, code, token))
