"""`python mcp_host.py TOOL JSON` calls one tool through the official SDK, with its default environment."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def call(tool, arguments):
    server = StdioServerParameters(command="memoryd", args=["mcp"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        return await session.call_tool(tool, arguments)


if __name__ == "__main__":
    result = asyncio.run(call(sys.argv[1], json.loads(sys.argv[2])))
    print(result.content[0].text)
    sys.exit(bool(result.is_error))
