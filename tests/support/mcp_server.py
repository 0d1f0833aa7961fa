"""A real MCP server: over stdio, or with a port as its argument, over HTTP."""

import asyncio
import os
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("harbour", log_level="ERROR")


@server.tool()
def tide(port: str) -> str:
    """When the tide is high."""
    return f"High tide in {port} is at {os.environ.get('TIDE', 'noon')}."


@server.tool()
async def wait() -> str:
    await asyncio.sleep(600)
    return "Too late."


@server.tool()
def sink() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
