"""A pipeline's flow, as far as the engine needs to know it."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

from prefect_agentcore.pipelines._declare._flow_parameters import with_models_read


@runtime_checkable
class PipelineFlow(Protocol):
    """The Prefect flow that `@pipeline` makes."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str | None: ...

    @property
    def fn(self) -> Callable[..., Any]: ...

    @property
    def should_validate_parameters(self) -> bool: ...

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]: ...

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


def validated(flow: PipelineFlow, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """The parameters as the flow's function would get them."""
    if flow.should_validate_parameters:
        return flow.validate_parameters(with_models_read(flow.fn, parameters))
    return parameters
