"""/mcp. The SDK is imported by the first request, so that a server starts quickly."""

from functools import partial
from importlib import import_module

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from turngraph.live.runtime import Runtime
from turngraph.serve.access import caller_of


class McpRoute:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = caller_of(HTTPConnection(scope), "mcp")
        assert caller is not None
        # On this loop, the import would stall every proxied stream.
        mcp = await run_in_threadpool(import_module, "turngraph.serve.mcp")
        server = mcp.create_server(partial(self._runtime.query, caller=caller))
        await mcp.serve_request(server, scope, receive, send)
