"""A declared pipeline as a plain Prefect flow."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from typing import Any, ParamSpec, Protocol, overload

from prefect import Flow
from prefect.exceptions import ParameterTypeError

from prefect_agentcore._common import RunRefusedError, holds_secret
from prefect_agentcore.pipelines._declare import (
    DEFINITION_ATTRIBUTE,
    Definition,
    PipelineFlow,
    TaskStep,
    validated,
)
from prefect_agentcore.pipelines._prefect._drawing import draw, is_being_drawn
from prefect_agentcore.pipelines._prefect._flow_runs import run_flow, run_flow_async
from prefect_agentcore.pipelines._prefect._secret_flows import SecretFlow, secret_types
from prefect_agentcore.pipelines._prefect._serving import make_servable
from prefect_agentcore.pipelines._prefect._tasks import task_of
from prefect_agentcore.runs import Run
from prefect_agentcore.ui import agentcore_lost, prepare_temporary_server

P = ParamSpec("P")

FLOW_OPTIONS = frozenset(inspect.signature(Flow.__init__).parameters) - {"self", "fn"}


class FlowDecorator(Protocol):
    """Makes a flow that has the function's parameters, and gives a `Run`."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Awaitable[object]], /
    ) -> Flow[P, Coroutine[Any, Any, Run]]: ...
    @overload
    def __call__(self, function: Callable[P, object], /) -> Flow[P, Run]: ...


def make_flow(definition: Definition, options: Mapping[str, Any]) -> Flow[..., Any]:
    prepare_temporary_server()
    function = definition.function

    def run(*args: Any, **kwargs: Any) -> Any:
        if is_being_drawn():
            return draw(definition)
        return run_flow(lambda: function(*args, **kwargs))

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        if is_being_drawn():
            return draw(definition)
        loop = asyncio.get_running_loop()
        return await run_flow_async(
            lambda: asyncio.run_coroutine_threadsafe(function(*args, **kwargs), loop).result()
        )

    # Prefect finds a flow's parameters and its file through the wrapped function.
    wrapper = functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)
    setattr(wrapper, DEFINITION_ATTRIBUTE, definition)
    version = options.get("version") or definition.default_version
    hooks = {name: [agentcore_lost, *(options.get(name) or ())] for name in ("on_crashed", "on_cancellation")}
    flow_class = SecretFlow if secret_types(function) else Flow
    make_servable(flow_class)
    return flow_class(wrapper, **{**options, **hooks, "version": version})


def task_option_faults(definition: Definition) -> Iterator[str]:
    """What Prefect finds wrong with the steps' task options."""
    for step in definition.steps:
        if isinstance(step, TaskStep):
            try:
                task_of(step)
            except (TypeError, ValueError) as error:
                yield f"Step {step.name!r}: {error}"


def checked_parameters(flow: PipelineFlow, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """The parameters as the flow's function would get them. Raises `TypeError` if they do not fit."""
    try:
        return validated(flow, parameters)
    except ParameterTypeError as error:
        raise TypeError(str(error)) from None


def bound_arguments(flow: PipelineFlow, parameters: Mapping[str, Any]) -> inspect.BoundArguments:
    """The arguments for a call of the flow. Ones that do not fit are refused before there is a flow run."""
    signature = inspect.signature(flow.fn)
    bound = inspect.BoundArguments(signature, dict(parameters))
    try:
        if unknown := [name for name in parameters if name not in signature.parameters]:
            raise TypeError(
                f"it has no parameter {unknown[0]!r}. It takes: {', '.join(signature.parameters) or 'none'}."
            )
        signature.bind(*bound.args, **bound.kwargs)
        checked = checked_parameters(flow, bound.arguments)
    except TypeError as error:
        raise RunRefusedError(
            f"Cannot call {flow.name!r}: {error}\nUse --param, or parameters= in Python."
        ) from None
    # Prefect stores parameters as it is given them, so a secret that came as text must be wrapped first.
    bound.arguments.update({name: checked[name] for name in bound.arguments if holds_secret(checked[name])})
    return bound
