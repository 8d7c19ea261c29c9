"""turngraph discover."""

from typing import Annotated

import typer

from turngraph.cli import options
from turngraph.cli.connection import ask, connect
from turngraph.cli.output import say, say_json
from turngraph.cli.references import resolve_or_keep
from turngraph.live.discovery import discovery_request, render_discovery
from turngraph.model.refusal import Refusal


def discover(
    words: Annotated[
        list[str] | None,
        typer.Argument(help="What you look for; several Type.field for one query; none for an outline."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="ID", help="A record's id or name, or a kind such as `session`."),
    ] = None,
    first: Annotated[int, typer.Option(min=1, max=200, help="How many attributes to show.")] = 8,
    url: options.Url = None,
    store: options.Store = None,
    token: options.Token = None,
    resolvers: options.Resolvers = None,
    as_json: options.Json = False,
) -> None:
    """Find attributes of the graph by words, each with a query that runs as given."""
    wanted = " ".join(words or ())
    with connect(url, store, token, resolvers=resolvers) as connection:
        query, variables = discovery_request(wanted, start, first)
        try:
            result = {"data": ask(connection, query, variables)}
        except Refusal as refusal:
            if not start or refusal.code != "UNKNOWN_START":
                raise
            query, variables = discovery_request(wanted, resolve_or_keep(connection, start), first)
            result = {"data": ask(connection, query, variables)}
    if as_json:
        say_json(result)
    else:
        say(render_discovery(result, variables))
