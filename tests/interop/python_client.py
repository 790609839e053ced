"""Drives a server with the official Python client: python_client.py BINARY, or python_client.py URL TOKEN.

It checks each result against the tool's output schema.
"""

import asyncio
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

SQL = "SELECT count(*), NULL, x'00' FROM orders"


def client_for(mode: str) -> Client:
    if len(sys.argv) == 2:
        return Client(StdioServerParameters(command=sys.argv[1]), mode=mode)
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {sys.argv[2]}"})
    return Client(streamable_http_client(sys.argv[1], http_client=http), mode=mode)


async def exercise(mode: str) -> None:
    async with client_for(mode) as client:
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
