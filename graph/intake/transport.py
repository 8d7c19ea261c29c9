"""httpx2 transports that record each call and leave it as it is: the proxy's work, inside the client."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar
from urllib.request import getproxies, proxy_bypass

import anyio
import httpx2

from turngraph.intake.transport_tap import Tap

T = TypeVar("T")

# As the SDKs set them. httpx2's own would queue the 101st stream.
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)


class _Routes(Generic[T]):
    """A client that is given a transport no longer reads HTTPS_PROXY and its kin, so this does."""

    def __init__(self, given: T | None, make: Callable[..., T]) -> None:
        proxies = {} if given else getproxies()
        self._direct: T = given or make(limits=_LIMITS)
        self._proxied: dict[str, T] = {
            scheme: make(limits=_LIMITS, proxy=url if "://" in url else f"http://{url}")
            for scheme in ("http", "https")
            if (url := proxies.get(scheme) or proxies.get("all"))
        }
        self.all: list[T] = [self._direct, *self._proxied.values()]

    def to(self, url: httpx2.URL) -> T:
        proxied = self._proxied.get(url.scheme)
        return self._direct if proxied is None or proxy_bypass(url.netloc.decode()) else proxied


class RecordingTransport(httpx2.BaseTransport):
    def __init__(self, tap: Callable[[httpx2.Request], Tap], inner: httpx2.BaseTransport | None) -> None:
        self._routes = _Routes[httpx2.BaseTransport](inner, httpx2.HTTPTransport)
        self._tap = tap

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        tap = self._tap(request)
        for seconds in tap.begin(request.read() if tap.keeps_body else None):
            time.sleep(seconds)
        with tap.watching():
            response = self._routes.to(request.url).handle_request(tap.outgoing())
        assert isinstance(response.stream, httpx2.SyncByteStream)
        return tap.answered(response, _Body(response.stream, tap))

    def close(self) -> None:
        for transport in self._routes.all:
            transport.close()


class AsyncRecordingTransport(httpx2.AsyncBaseTransport):
    def __init__(self, tap: Callable[[httpx2.Request], Tap], inner: httpx2.AsyncBaseTransport | None) -> None:
        self._routes = _Routes[httpx2.AsyncBaseTransport](inner, httpx2.AsyncHTTPTransport)
        self._tap = tap

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        tap = self._tap(request)
        for seconds in tap.begin(await request.aread() if tap.keeps_body else None):
            await anyio.sleep(seconds)
        with tap.watching():
            response = await self._routes.to(request.url).handle_async_request(tap.outgoing())
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        return tap.answered(response, _AsyncBody(response.stream, tap))

    async def aclose(self) -> None:
        for transport in self._routes.all:
            await transport.aclose()


class _Body(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream, tap: Tap) -> None:
        self._stream = stream
        self._tap = tap

    def __iter__(self) -> Iterator[bytes]:
        with self._tap.reading():
            for frame in self._stream:
                yield self._tap.passed(frame)

    def close(self) -> None:
        try:
            if self._tap.is_unread_refusal:
                with suppress(httpx2.TransportError):
                    for _ in self:
                        pass
        finally:
            self._tap.abort()
            self._stream.close()


class _AsyncBody(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, tap: Tap) -> None:
        self._stream = stream
        self._tap = tap

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._tap.reading():
            async for frame in self._stream:
                yield self._tap.passed(frame)

    async def aclose(self) -> None:
        try:
            if self._tap.is_unread_refusal:
                with suppress(httpx2.TransportError):
                    async for _ in self:
                        pass
        finally:
            self._tap.abort()
            await self._stream.aclose()
