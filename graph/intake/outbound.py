"""The proxy's connections to its upstreams."""

import ssl
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import truststore
from yarl import URL

from turngraph.intake.call import Headers
from turngraph.model.refusal import Refusal

_CONNECT_SECONDS = 30


class Outbound:
    def __init__(self, ca_bundle: Path | None = None) -> None:
        self._tls = _tls_context(ca_bundle) if ca_bundle else None
        self._proxies = getproxies_environment()
        self._session: aiohttp.ClientSession | None = None

    async def send(
        self, method: str, url: str, headers: Headers, body: AsyncIterator[bytes] | None
    ) -> aiohttp.ClientResponse:
        target = URL(url, encoded=True)
        if target.user is not None and any(name == "authorization" for name, _ in headers):
            target = target.with_user(None)
        proxy = self._proxy_for(url)
        if self._tls is None and (target.scheme == "https" or (proxy or "").startswith("https:")):
            self._tls = _tls_context(None)
        return await self._client().request(
            method,
            target,
            headers=headers,
            data=body,
            allow_redirects=False,
            proxy=proxy,
            ssl=self._tls or True,
        )

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    def _proxy_for(self, url: str) -> str | None:
        # aiohttp's own trust_env would also send credentials from ~/.netrc.
        parts = urlsplit(url)
        proxy = self._proxies.get(parts.scheme) or self._proxies.get("all")
        if not proxy or proxy_bypass_environment(parts.netloc.rpartition("@")[2], self._proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            # The defaults would stall the 101st stream, cut long calls, keep cookies and alter bytes.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
                max_line_size=65536,
                max_field_size=65536,
                max_headers=1024,
            )
        return self._session


async def frames_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """The body as it comes. What came before a cut is given before the cut is raised."""
    try:
        while frame := await _all_that_came(response.content):
            yield frame
    except aiohttp.ClientError:
        # Once the connection breaks, aiohttp's public reads raise and hide what is still buffered.
        if rest := response.content._read_nowait(-1):
            yield rest
        raise


async def _all_that_came(content: aiohttp.StreamReader) -> bytes:
    """aiohttp runs its parser again for each chunk that it hands over, and a stream has one per event."""
    first = await content.read(1)
    # The buffer is private: without it, reads are only slower.
    if len(chunks := getattr(content, "_buffer", ())) > 1:
        content._buffer = deque([b"".join(chunks)])
    return first if content.exception() else first + content.read_nowait()


def _tls_context(ca_bundle: Path | None) -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_bundle is not None:
        try:
            context.load_verify_locations(ca_bundle)
        except OSError as error:
            message = f"Cannot read certificates from {ca_bundle}: {error.strerror}. Give a PEM file."
            raise Refusal("BAD_CA_BUNDLE", message, "--ca-bundle") from error
    return context
