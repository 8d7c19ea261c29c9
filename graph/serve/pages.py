"""The pages for people. They are shells that hold no data, and fetch it from /graphql."""

from functools import cached_property
from pathlib import Path
from string import Template

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from turngraph.serve import vendor
from turngraph.serve.settings import ServeSettings

STATIC = Path(__file__).parent / "static"

_POLICY = (
    "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_INSPECTOR_POLICY = (
    f"{_POLICY}; script-src 'self'; style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
)


class Pages:
    def __init__(self, settings: ServeSettings) -> None:
        self._needs_token = bool(settings.token)

    async def inspector(self, request: Request) -> Response:
        return self._page("inspector.html", _INSPECTOR_POLICY)

    async def graphiql(self, request: Request) -> Response:
        sources = "'self'" if self._has_graphiql else f"'self' {vendor.CDN}"
        # Its editor sets inline styles, and its fonts and icons are data URLs.
        policy = f"{_POLICY}; script-src {sources}; style-src {sources} 'unsafe-inline'"
        policy += "; font-src data:; img-src 'self' data:"
        tags = "\n".join(map(self._tag, vendor.ASSETS))
        return self._page("graphiql.html", policy, vendor=tags, from_cdn=_flag(not self._has_graphiql))

    @cached_property
    def _has_graphiql(self) -> bool:
        return vendor.is_present(vendor.FOLDER)

    def _tag(self, asset: vendor.Asset) -> str:
        url = f"static/vendor/{asset.name}" if self._has_graphiql else asset.cdn_url
        checked = f'integrity="{asset.integrity}" crossorigin="anonymous"'
        if asset.name.endswith(".css"):
            return f'<link rel="stylesheet" href="{url}" {checked}>'
        return f'<script defer src="{url}" {checked}></script>'

    def _page(self, name: str, policy: str, **values: str) -> Response:
        html = Template((STATIC / name).read_text(encoding="utf-8")).substitute(
            values, needs_token=_flag(self._needs_token)
        )
        headers = {
            "content-security-policy": policy,
            "referrer-policy": "same-origin",
            "cache-control": "no-cache",
            "vary": "accept",
        }
        return HTMLResponse(html, headers=headers)


class Assets(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=STATIC)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # After an upgrade, a browser must not mix old modules with new ones.
        response.headers.update({"cache-control": "no-cache", "x-content-type-options": "nosniff"})
        return response


def _flag(value: bool) -> str:
    return "true" if value else "false"
