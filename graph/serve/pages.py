"""The pages for people."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from strawberry.http.ides import get_graphql_ide_html


async def graphiql(request: Request) -> Response:
    return HTMLResponse(get_graphql_ide_html())


def routes() -> list[BaseRoute]:
    return [Route("/", RedirectResponse("graphql"))]
