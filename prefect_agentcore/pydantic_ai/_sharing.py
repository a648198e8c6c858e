"""One agent for steps that run on different event loops."""

from __future__ import annotations

import inspect
import sys
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, ToolsetFunc

from prefect_agentcore._common import current_borrower, keep_awake
from prefect_agentcore._models import share_enter_lock, share_model
from prefect_agentcore.pydantic_ai._shared_mcp import share_mcp_toolset


def share_agent(agent: AbstractAgent[Any, Any]) -> None:
    """Prepare an agent as it is built. A step may enter it, or use its parts, before any run."""
    share_enter_lock(agent)
    _share_models(agent.model)
    agent.root_capability.apply(_share_fallbacks)
    for toolset in agent.toolsets:
        share_toolset(toolset)


def share_run(ctx: RunContext[Any]) -> None:
    """Prepare what an agent run in a step begins with."""
    keep_awake()  # A sync step's loop exists only now.
    _share_models(ctx.model)


def share_toolset(toolset: AbstractToolset[Any]) -> None:
    """Prepare the MCP toolsets in it, and those that its functions will give."""
    toolset.apply(_share_leaf)


def _share_models(*models: object) -> None:
    for model in models:
        if isinstance(model, Model):  # A name has no client yet.
            share_model(model)


def _share_fallbacks(capability: AbstractCapability[Any]) -> None:
    if isinstance(capability, ModelFallback):
        _share_models(*capability.models)


def _share_leaf(leaf: AbstractToolset[Any]) -> None:
    # Importing the module takes long and needs an extra. Without it, no such toolset exists.
    mcp_toolset = getattr(sys.modules.get("pydantic_ai.mcp"), "MCPToolset", ())
    if isinstance(leaf, mcp_toolset):
        share_mcp_toolset(leaf)
    elif isinstance(leaf, DynamicToolset) and current_borrower.get():
        function = leaf.toolset_func
        if not isinstance(function, _SharingFunction):
            leaf.toolset_func = _SharingFunction(function)


@dataclass(frozen=True)
class _SharingFunction:
    """A dynamic toolset's function. No hook comes between its return and the toolset's first use."""

    __wrapped__: ToolsetFunc[Any]

    async def __call__(self, ctx: RunContext[Any]) -> AbstractToolset[Any] | None:
        toolset = self.__wrapped__(ctx)
        if inspect.isawaitable(toolset):
            toolset = await toolset
        if toolset is not None:
            share_toolset(toolset)
        return toolset
