"""What extractors and summarisers are told of the run that calls them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Any


@dataclass(frozen=True)
class LazyDeps:
    """Stands for a pipeline's `deps` until they are read, since making them may open connections."""

    make: Callable[[], Any]


class _DepsAttribute:
    def __get__(self, info: RunInfo | None, owner: type) -> Any:
        if info is None:
            return None  # The default of the `deps` argument.
        deps = vars(info)["_deps"]
        return deps.make() if isinstance(deps, LazyDeps) else deps


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """A run's id, and the name and `deps` of one of its pipelines."""

    run_id: str = ""
    pipeline: str = ""

    if TYPE_CHECKING:
        deps: Any = None
    else:
        # It is no field, because `repr`, `==` and `asdict` must not make, show or copy live clients.
        deps: InitVar[Any] = _DepsAttribute()

        def __post_init__(self, deps: Any) -> None:
            object.__setattr__(self, "_deps", deps)


def arguments_of(info: RunInfo) -> dict[str, Any]:
    """The keyword arguments that pass `info` on without making its `deps`."""
    return {"run_id": info.run_id, "pipeline": info.pipeline, "deps": vars(info)["_deps"]}
