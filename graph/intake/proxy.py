"""The recording proxy. It forwards bytes unchanged and at once, and leaves all parsing to the recorder."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from urllib.parse import quote

import aiohttp
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from turngraph.intake.call import Call, Ending, Headers
from turngraph.intake.inbound import InboundBody
from turngraph.intake.outbound import Outbound, frames_of
from turngraph.intake.recorder import Recorder
from turngraph.intake.upstreams import target_url
from turngraph.model.refusal import Refusal
from turngraph.model.secrets import Credentials

TOKEN_HEADER = "x-turngraph-token"

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"}
    | {"te", "trailer", "transfer-encoding", "upgrade", "http2-settings"}
)
_BODILESS = (204, 304)
_STOPPING = "turngraph stopped before the upstream answered. Send the call again."


class Proxy:
    """An ASGI app for a route with the parameters `upstream` and `path`."""

    def __init__(self, upstreams: Mapping[str, str], recorder: Recorder, outbound: Outbound) -> None:
        self._upstreams = upstreams
        self._recorder = recorder
        self._outbound = outbound

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path_params"]["upstream"]
        headers = [
            (key.decode("latin-1"), _text(value))
            for key, value in scope["headers"]
            if key != TOKEN_HEADER.encode()
        ]
        by_name = dict(headers)
        if scope["type"] == "websocket" or by_name.get("upgrade", "").lower() == "websocket":
            # Codex falls back to HTTP at once on a 426, and retries for seconds on anything else.
            refusal = Refusal(
                "NO_WEBSOCKET", "The proxy records HTTP only. Send the call again without an upgrade."
            )
            return await JSONResponse(refusal.as_json(), 426)(scope, receive, send)
        if name not in self._upstreams:
            known = ", ".join(sorted(self._upstreams))
            message = f"No upstream is named {name!r}. Use one of {known}, or add --upstream {name}=URL."
            return await JSONResponse(Refusal("UNKNOWN_UPSTREAM", message, "/proxy").as_json(), 404)(
                scope, receive, send
            )
        url = target_url(
            self._upstreams[name], _upstream_path(scope, name), scope["query_string"].decode("latin-1")
        )
        call = Call(name, scope["method"], url, headers, None)
        body = InboundBody(self._recorder, receive, by_name)
        try:
            recorded = await body.read_for(call)
            await _until_client_leaves(self._forward(call, recorded, body, scope, send), body)
        except ClientDisconnect:
            self._recorder.end(call, Ending.ABORTED)
        except asyncio.CancelledError:
            # The server's own answer would be a bare 500, which reads as the provider's.
            if call.status is None and call.ending is None:
                self._recorder.end(call, Ending.INTERRUPTED)
                await _own_answer(call, 503, "STOPPING", _STOPPING)(scope, receive, send)
            raise
        finally:
            self._recorder.end(call, Ending.INTERRUPTED)
            body.release()

    async def _forward(self, call: Call, recorded: bool, body: InboundBody, scope: Scope, send: Send) -> None:
        headers = [pair for pair in _end_to_end(call.request_headers) if pair[0] not in ("host", "expect")]
        headers = [pair for pair in headers if not pair[0].startswith("x-turngraph-")]
        try:
            response = await self._outbound.send(call.method, call.url, headers, body.frames())
        except (aiohttp.ClientError, OSError, ValueError) as error:
            problem = _problem(call, error)
            self._recorder.end(call, Ending.CUT, problem)
            return await _own_answer(call, 502, "UPSTREAM_UNREACHABLE", problem)(scope, body.receive, send)
        try:
            await self._relay(call, recorded, response, send)
        finally:
            response.release() if call.ending is Ending.COMPLETE else response.close()

    async def _relay(self, call: Call, recorded: bool, response: aiohttp.ClientResponse, send: Send) -> None:
        call.respond(
            response.status,
            [(key.decode("latin-1").lower(), value.decode("latin-1")) for key, value in response.raw_headers],
        )
        headers = _end_to_end(call.response_headers) + (
            [("x-turngraph-capture", call.id)] if recorded else []
        )
        if response.status in _BODILESS:
            # It may give the length of a body that is not sent, which the server would wait for.
            headers = [pair for pair in headers if pair[0] != "content-length"]
        # Whatever is sent last, the recorder hears of it first: a query after the reply must see the call.
        if response.content.at_eof():
            self._recorder.end(call, Ending.COMPLETE)
        encoded = [(key.encode("latin-1"), value.encode("latin-1")) for key, value in headers]
        await send({"type": "http.response.start", "status": response.status, "headers": encoded})
        try:
            async for frame in frames_of(response):
                if recorded:
                    self._recorder.add(call, frame)
                if response.content.at_eof():
                    self._recorder.end(call, Ending.COMPLETE)
                    return await send({"type": "http.response.body", "body": frame})
                await send({"type": "http.response.body", "body": frame, "more_body": True})
        except (aiohttp.ClientError, OSError) as error:
            # Returning with the response unfinished makes the server drop the connection: a cut stays a cut.
            return self._recorder.end(call, Ending.CUT, _problem(call, error))
        self._recorder.end(call, Ending.COMPLETE)
        await send({"type": "http.response.body"})


async def _until_client_leaves(forwarding: Awaitable[None], body: InboundBody) -> None:
    """Cancel the upstream call as soon as the client hangs up."""
    task = asyncio.current_task()
    assert task is not None
    left = False

    async def watch() -> None:
        nonlocal left
        await body.wait_for_disconnect()
        left = True
        task.cancel()

    watcher = asyncio.create_task(watch())
    try:
        await forwarding
    except asyncio.CancelledError:
        if left and task.uncancel() == 0:
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


def _own_answer(call: Call, status: int, code: str, message: str) -> JSONResponse:
    """In the shape that providers use too, so that an SDK shows the message."""
    envelope = {"type": "error", "error": {"type": "api_error", "message": message}}
    return JSONResponse(envelope | Refusal(code, message, f"/proxy/{call.provider}").as_json(), status)


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _end_to_end(headers: Iterable[tuple[str, str]]) -> Headers:
    pairs = list(headers)
    named = {each.strip().lower() for key, value in pairs if key == "connection" for each in value.split(",")}
    return [(key, value) for key, value in pairs if key not in _HOP_BY_HOP and key not in named]


def _upstream_path(scope: Scope, name: str) -> str:
    """What follows /proxy/NAME, with the client's own escapes."""
    raw: str = (scope.get("raw_path") or scope["path"].encode()).decode("latin-1").partition("?")[0]
    _, found, rest = raw.partition(f"/proxy/{name}")
    return rest if found and rest[:1] in ("", "/") else "/" + quote(scope["path_params"].get("path", ""))


def _problem(call: Call, error: Exception) -> str:
    credentials = Credentials()
    credentials.strip_headers(call.request_headers)
    # aiohttp's messages can quote the URL, and with it a key.
    cause = credentials.scrub_text(credentials.strip_url(f"{type(error).__name__}: {error}"))
    return f"The connection to the upstream {call.provider} failed. {cause}"
