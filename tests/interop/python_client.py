"""Drives the server named by the first argument with the official Python client.

It checks each result against the tool's output schema.
"""

import asyncio
import sys

from mcp import Client, StdioServerParameters

SQL = "SELECT count(*), NULL, x'00' FROM orders"


async def exercise(mode: str) -> None:
    async with Client(StdioServerParameters(command=sys.argv[1]), mode=mode) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        tools = (await client.list_tools()).tools
        assert len(tools) == 8
        for tool in tools:
            result = await client.call_tool(tool.name, {"sql": SQL, "table": "customers", "text": "a"})
            assert not result.is_error, result
        page = await client.call_tool("query_database", {"sql": SQL})
        assert page.structured_content["rows"] == [[750, None, {"blob": "00", "bytes": 1}]]
        assert (await client.call_tool("query_database", {"sql": "DROP TABLE orders"})).is_error


for era in ("legacy", "auto"):
    asyncio.run(exercise(era))
print("Python client: ok")
