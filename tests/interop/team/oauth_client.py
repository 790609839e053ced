"""Signs in with no token and no scope, and finds both through the service: oauth_client.py URL ISSUER"""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


class MemoryStorage:
    tokens: OAuthToken | None = None
    client_info: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client_info

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client_info = client_info


async def main(url: str, issuer: str) -> None:
    auth = ClientCredentialsOAuthProvider(url, MemoryStorage(), client_id="RS256", client_secret="secret", issuer=issuer)
    async with httpx2.AsyncClient(auth=auth) as http, Client(streamable_http_client(url, http_client=http)) as client:
        page = await client.call_tool("query_database", {"sql": "SELECT id FROM customers"})
    assert page.structured_content is not None and page.structured_content["rows"] == [[7]], page


asyncio.run(main(sys.argv[1], sys.argv[2]))
