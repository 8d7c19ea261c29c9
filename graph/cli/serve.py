"""turngraph serve."""

from pathlib import Path
from typing import Annotated

from typer import Option

from turngraph.cli import options
from turngraph.cli.connection import store_location
from turngraph.cli.output import say
from turngraph.model.refusal import Refusal


def serve(
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs --token.")
    ] = "127.0.0.1",
    port: options.Port = options.DEFAULT_PORT,
    store: options.Store = None,
    token: Annotated[str | None, Option(metavar="TOKEN", help="Require this token of every client.")] = None,
    read_token: Annotated[
        str | None, Option(metavar="TOKEN", help="A second token, which may only read.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Another name that clients call this server by. Repeatable."),
    ] = None,
    upstream: Annotated[
        list[str] | None, Option(metavar="NAME=URL", help="Forward /proxy/NAME/… to URL. Repeatable.")
    ] = None,
    ca_bundle: Annotated[
        Path | None, Option(metavar="FILE", help="More certificates to trust upstream.")
    ] = None,
    resolvers: options.Resolvers = None,
    dev: Annotated[bool, Option("--dev", help="Reload the graph when a resolver changes.")] = False,
    no_watch: Annotated[
        bool, Option("--no-watch", help="With --dev, reload only on `check --reload`.")
    ] = False,
) -> None:
    """Run the recording proxy and serve the graph."""
    from turngraph.intake.upstreams import PRESETS, parse_upstreams
    from turngraph.live.runtime import Runtime
    from turngraph.serve.server import Server
    from turngraph.serve.settings import ServeSettings

    if no_watch and not dev:
        raise Refusal(
            "BAD_FLAG", "Nothing is watched without --dev. Add it, or leave --no-watch out.", "--no-watch"
        )
    settings = ServeSettings(
        host, token, read_token, allow_host or (), parse_upstreams(upstream or ()), ca_bundle
    )
    with Runtime(store_location(store, create=True), resolvers=resolvers or (), dev=dev) as runtime:
        server = Server(runtime, settings, port)
        if dev and not no_watch:
            runtime.graphs.watch()
        banner = (
            f"turngraph is serving at {server.url}\n"
            f"  GraphiQL  {server.url}/graphql\n"
            f"  Proxy     {server.url}/proxy/NAME, for {', '.join(PRESETS | dict(settings.upstreams))}\n"
            f"  Store     {runtime.store.name}"
        )
        server.serve_forever(lambda: say(banner))
