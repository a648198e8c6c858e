"""The names that settings files give to an MCP server's tools, which pydantic-ai does not use."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.toolsets import (
    AbstractToolset,
    CombinedToolset,
    PrefixedToolset,
    RenamedToolset,
    WrapperToolset,
)


async def mcp_names(ctx: RunContext[Any], tool_name: str, rules: Sequence[str]) -> tuple[str, ...]:
    """`mcp__SERVER__TOOL` for a tool of an MCP server. Its toolset's id and prefixes each name the server."""
    # Importing the module takes long and needs an extra. Without it, no such toolset exists.
    mcp_toolset = getattr(sys.modules.get("pydantic_ai.mcp"), "MCPToolset", None)
    mcp_rules = [rule for rule in rules if rule.lstrip().startswith("mcp__")]
    tools = ctx.tool_manager.tools if ctx.tool_manager else None
    if mcp_toolset is None or not mcp_rules or not tools or tool_name not in tools:
        return ()

    origins = list(_origins(tools[tool_name].toolset, tool_name, ()))
    for leaf, name, prefixes in origins:
        if not isinstance(leaf, mcp_toolset):
            continue
        # A wrapper around several toolsets does not say which of them a tool is from.
        if len(origins) > 1 and name not in await leaf.get_tools(ctx):
            continue
        servers = [server for server in (leaf.id, *prefixes) if server]
        if not servers:
            warnings.warn(
                f"The MCP server of the tool {tool_name!r} has no name, so no rule that names a server "
                "can match it. Give its MCPToolset an id.",
                stacklevel=2,
            )
        return tuple(f"mcp__{server}__{name}" for server in servers or [""])
    return ()


def _origins(
    toolset: AbstractToolset[Any], name: str, prefixes: tuple[str, ...]
) -> Iterator[tuple[AbstractToolset[Any], str, tuple[str, ...]]]:
    """Each toolset that the tool may come from, with its name there and the prefixes on the way."""
    if isinstance(toolset, PrefixedToolset):
        if name.startswith(f"{toolset.prefix}_"):
            inner_name = name.removeprefix(f"{toolset.prefix}_")
            yield from _origins(toolset.wrapped, inner_name, (*prefixes, toolset.prefix))
    elif isinstance(toolset, RenamedToolset):
        yield from _origins(toolset.wrapped, toolset.name_map.get(name, name), prefixes)
    elif isinstance(toolset, WrapperToolset):
        yield from _origins(toolset.wrapped, name, prefixes)
    elif isinstance(toolset, CombinedToolset):
        for part in toolset.toolsets:
            yield from _origins(part, name, prefixes)
    else:  # A dynamic toolset shows what it holds only to a visitor.
        leaves: list[AbstractToolset[Any]] = []
        toolset.apply(leaves.append)
        yield from ((leaf, name, prefixes) for leaf in leaves)
