"""usage: sdk_http.py REVISION URL TOKEN SQL

Runs one query through the official Python SDK.
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(revision: str, url: str, token: str, sql: str) -> None:
    mode = "auto" if revision >= "2026" else "legacy"
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("query_database", {"query": sql})
        text = result.model_dump()["content"][0]["text"]
        print(json.dumps({"protocol": client.protocol_version, "tools": tools, "text": text}))


asyncio.run(main(*sys.argv[1:]))
