"""The application inside a host, whose listening address it cannot know."""

from starlette.types import ASGIApp, Receive, Scope, Send

from turngraph.model.refusal import Refusal
from turngraph.serve.refusals import refusal_response
from turngraph.serve.settings import address_of


def loopback_only(app: ASGIApp) -> ASGIApp:
    """Stands in for the rule that a server beyond loopback needs a token."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        # A Unix socket's client, or a test client, has no address.
        address = address_of((scope.get("client") or ("",))[0])
        if address is None or (getattr(address, "ipv4_mapped", None) or address).is_loopback:
            return await app(scope, receive, send)
        message = "Beyond loopback, others could read every prompt. Give asgi_app a token."
        await refusal_response(Refusal("UNAUTHORIZED", message))(scope, receive, send)

    return guarded
