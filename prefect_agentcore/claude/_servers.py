"""The MCP servers that run in this process: ours, and the user's."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, SdkMcpTool, create_sdk_mcp_server

from prefect_agentcore.agents import OWN_TOOLS, OwnTool, RunningStep, own_tools_for

_OUR_SERVER = "prefect_agentcore"
OWN_TOOL_NAMES = tuple(f"mcp__{_OUR_SERVER}__{name}" for name in OWN_TOOLS)

AroundTool = Callable[[str, Callable[[], Any]], Awaitable[Any]]
"""Given a call's id, and a function that starts the call."""


def servers_for(step: RunningStep, options: ClaudeAgentOptions, around: AroundTool) -> dict[str, Any]:
    assert isinstance(options.mcp_servers, dict)
    servers: dict[str, Any] = {name: _wrapped(server, around) for name, server in options.mcp_servers.items()}
    tools: list[SdkMcpTool[Any]] = [
        SdkMcpTool(tool.tool_name, tool.description, tool.parameters(), partial(_own_answer, tool, step))
        for tool in own_tools_for(step, has_tools=bool(servers) or options.tools != [])
    ]
    if tools:
        servers[_OUR_SERVER] = create_sdk_mcp_server(_OUR_SERVER, tools=tools)
    return servers


async def _own_answer(tool: type[OwnTool], step: RunningStep, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": await asyncio.to_thread(tool.answer, step, arguments)}]}


def _wrapped(config: Any, around: AroundTool) -> Any:
    """A copy, since steps may share the server."""
    if config.get("type") != "sdk":
        return config

    async def middleware(request: Any, call_next: Any) -> Any:
        call_id = (request.meta or {}).get("claudecode/toolUseId")
        if request.method != "tools/call" or call_id is None:
            return await call_next(request)
        return await around(call_id, partial(call_next, request))

    server = copy.copy(config["instance"])
    server.middleware = [middleware, *server.middleware]
    return {**config, "instance": server}
