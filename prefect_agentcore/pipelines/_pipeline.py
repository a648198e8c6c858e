"""`@pipeline`: a declaration becomes a plain Prefect flow."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, Protocol, cast, overload

from prefect import Flow

from prefect_agentcore._common import DeclarationError, InvalidInputError, digest_text
from prefect_agentcore._locations import Store
from prefect_agentcore.pipelines._code import fingerprint
from prefect_agentcore.pipelines._definition import (
    DEFINITION_ATTRIBUTE,
    Definition,
    OfState,
    Results,
    ordered_steps,
)
from prefect_agentcore.pipelines._execution import Execution
from prefect_agentcore.pipelines._setup import checked_scope
from prefect_agentcore.pipelines._steps import Step, unknown_option
from prefect_agentcore.results import Extractor, Extractors, Summarizer, as_extractors
from prefect_agentcore.runs import Run

P = ParamSpec("P")


class _Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Awaitable[object]], /
    ) -> Flow[P, Coroutine[Any, Any, Run]]: ...
    @overload
    def __call__(self, function: Callable[P, object], /) -> Flow[P, Run]: ...


def pipeline(
    *,
    steps: Iterable[Step],
    store: Store = None,
    results: Results | Store | OfState = None,
    artifacts: Store = None,
    scope: Mapping[str, str | None] | OfState | None = None,
    seeds: Mapping[str, Extractors] | None = None,
    summarize: Summarizer | None = None,
    workdir: str | Path | OfState | None = None,
    deps: Callable[[], Any] | None = None,
    max_seconds: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    **flow_options: Any,
) -> _Decorator:
    """Make a Prefect flow that runs `steps`, and gives a `Run`.

    The function's parameters are the flow's, and the dict that it returns is the initial state.

    Args:
        steps: Every step. Independent ones run at once.
        store: Where run records go, and the ledger and artifacts unless they are sent elsewhere:
            a store block, its slug, a folder or a URL.
        results: A `ResultsLedger`, a store, the slug of either, or False to switch the ledger off.
        artifacts: The store behind `ctx.artifacts`.
        scope: `{"tenant": ..., "principal": ...}`. It walls off artifacts and reused steps.
        seeds: Extractors by name, for facts that every step is told from the start.
        summarize: Answers a `SummaryRequest`, for the steps whose entry asks for a summary.
        workdir: What globs and facts' paths are relative to. By default, the current folder.
        deps: Makes `ctx.deps`, once in each process. What it makes is never stored.
        max_seconds: After this long no step is started, and the run can be resumed.
        max_tokens: Once the run has used this many, resumes included, it stops.
        max_cost: The same, in US dollars.
        **flow_options: Prefect's flow options, such as `name`, `retries` and `task_runner`.

    `results`, `scope` and `workdir` may be functions of the initial state.

    Raises:
        DeclarationError: Lists everything that is wrong with the declaration.
    """

    def decorate(function: Callable[..., Any], /) -> Flow[..., Any]:
        faults: list[str] = []
        seeded = _seed_extractors(seeds, faults)
        seed_code = ((name, each.extract, each.scope) for name in seeded for each in seeded[name])
        definition = Definition(
            function=function,
            code=fingerprint(function, tuple(seed_code)),
            steps=ordered_steps(steps, faults),
            default_version=_file_version(function),
            store=store,
            results=results,
            artifacts=artifacts,
            scope=scope,
            seeds=seeded,
            summarize=summarize,
            workdir=workdir,
            deps=deps,
            max_seconds=max_seconds,
            max_tokens=max_tokens,
            max_cost=max_cost,
        )
        faults += _option_faults(definition, flow_options)
        if faults:
            raise DeclarationError(flow_options.get("name") or function.__name__, faults)
        version = flow_options.get("version") or definition.default_version
        return Flow(_flow_function(definition), **{**flow_options, "version": version})

    return cast(_Decorator, decorate)


def _flow_function(definition: Definition) -> Callable[..., Any]:
    function = definition.function

    def run(*args: Any, **kwargs: Any) -> Any:
        return Execution(lambda: function(*args, **kwargs)).run()

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        loop = asyncio.get_running_loop()
        execution = Execution(
            lambda: asyncio.run_coroutine_threadsafe(function(*args, **kwargs), loop).result()
        )
        return await execution.run_async()

    # Prefect finds a flow's parameters and its file through the wrapped function.
    wrapper = functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)
    setattr(wrapper, DEFINITION_ATTRIBUTE, definition)
    return wrapper


def _file_version(function: Callable[..., Any]) -> str:
    """Like Prefect's default, which would otherwise be a hash of this file and not the user's."""
    with suppress(OSError, TypeError):
        return digest_text(Path(inspect.getfile(function)).read_text(errors="replace"))
    return "unversioned"


def _seed_extractors(seeds: object, faults: list[str]) -> dict[str, tuple[Extractor, ...]]:
    if seeds is not None and not (
        isinstance(seeds, Mapping) and all(isinstance(name, str) for name in seeds)
    ):
        faults.append("seeds must be a dict of extractors by name.")
        return {}
    extractors = {}
    for name, declared in sorted((seeds or {}).items()):
        try:
            extractors[name] = as_extractors(declared)
        except InvalidInputError as error:
            faults.append(f"Seed {name!r}: {error}")
    return extractors


def _option_faults(definition: Definition, flow_options: Mapping[str, Any]) -> list[str]:
    known = {*inspect.signature(Flow.__init__).parameters, *inspect.signature(pipeline).parameters}
    known -= {"self", "fn", "flow_options"}
    faults = [unknown_option(option, known) for option in flow_options if option not in known]
    for option in ("deps", "summarize"):
        if (value := getattr(definition, option)) is not None and not callable(value):
            faults.append(f"{option} must be a function.")
    for option in ("max_seconds", "max_tokens", "max_cost"):
        if (cap := getattr(definition, option)) is not None and not (
            isinstance(cap, int | float) and cap > 0
        ):
            faults.append(f"{option} must be a positive number, not {cap!r}.")
    if not callable(definition.scope):
        try:
            checked_scope(definition.scope)
        except InvalidInputError as error:
            faults.append(str(error))
    return faults
