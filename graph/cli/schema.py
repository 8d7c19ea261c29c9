"""turngraph schema."""

from typing import Annotated

from typer import Option

from turngraph.cli import options
from turngraph.cli.connection import ask, connect
from turngraph.cli.output import say, say_json


def schema(
    url: Annotated[str | None, Option("--url", metavar="URL", help="Print what this server serves.")] = None,
    store: Annotated[str | None, Option("--store", hidden=True)] = None,
    token: options.Token = None,
    resolvers: options.Resolvers = None,
    as_json: options.Json = False,
) -> None:
    """Print the GraphQL schema, built from the source on disk."""
    # --store is taken as by every command that reads, though all stores have one schema.
    if url:
        with connect(url, None, token) as server:
            graph = ask(server, "{ graph { fingerprint sdl } }")["graph"]
    else:
        from turngraph.live.graph import build_graph

        built = build_graph(resolvers or ())
        graph = {"fingerprint": built.fingerprint, "sdl": built.sdl}
    if as_json:
        say_json(graph)
    else:
        say(graph["sdl"].rstrip("\n"))
