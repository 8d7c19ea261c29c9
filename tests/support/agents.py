"""The official MCP client, for tests that are not async."""

import json
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.commands import TURNGRAPH


class Agent:
    def __init__(self, portal, client):
        self.client = client
        self.run = portal.call

    def call(self, tool, /, **arguments):
        """Whether it failed, and its text."""
        result = self.run(self.client.call_tool, tool, arguments)
        [content] = result.content
        return result.is_error, content.text

    def json(self, tool, /, **arguments):
        failed, text = self.call(tool, **arguments)
        assert not failed, text
        return json.loads(text)


@contextmanager
def _agent(client):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as entered:
        yield Agent(portal, entered)


def by_http(url, token=None, **options):
    @asynccontextmanager
    async def client():
        headers = {"authorization": f"Bearer {token}"} if token else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
        ):
            yield client

    return _agent(client())


def by_stdio(*arguments):
    program, *first = TURNGRAPH
    return _agent(Client(StdioServerParameters(command=program, args=[*first, "mcp", *map(str, arguments)])))
