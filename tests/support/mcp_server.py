"""An MCP server with two tools. As a script, it speaks over stdio, or over HTTP on the port given."""

import asyncio
import os
import sys

from fastmcp import FastMCP


def make_server():
    server = FastMCP("test")

    @server.tool
    async def process_id() -> int:
        await asyncio.sleep(0.1)  # So that calls overlap.
        return os.getpid()

    @server.tool
    async def never() -> None:
        await asyncio.Event().wait()

    return server


if __name__ == "__main__":
    http = {"transport": "http", "host": "127.0.0.1", "port": int(sys.argv[1])} if sys.argv[1:] else {}
    make_server().run(show_banner=False, log_level="ERROR", **http)
