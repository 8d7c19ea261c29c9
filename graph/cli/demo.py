"""turngraph demo."""

import signal
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from turngraph.api.remote import RemoteServer
from turngraph.cli.connection import ask
from turngraph.cli.error_lines import error_lines
from turngraph.cli.options import DEFAULT_PORT
from turngraph.cli.output import say


def demo(
    port: Annotated[
        int | None,
        Option(
            min=0,
            max=65535,
            help=f"The port to listen on. Default: {DEFAULT_PORT}, or a free one with --exit.",
        ),
    ] = None,
    store: Annotated[
        str | None,
        Option(metavar="FILE|URL", help="Keep the demo's records here. Default: a temporary file."),
    ] = None,
    exit_: Annotated[bool, Option("--exit", help="Stop after the report.")] = False,
) -> None:
    """Play scripted agents through the proxy, say what failed, and keep serving. Needs no key."""
    from turngraph.live.runtime import Runtime
    from turngraph.model.base import now
    from turngraph.serve.server import Server
    from turngraph.serve.settings import ServeSettings
    from turngraph.testing import Answer, ScriptedProvider
    from turngraph.testing.demo import demo_upstreams, play

    if port is None:
        port = 0 if exit_ else DEFAULT_PORT
    # Leave by the same door as for Ctrl-C, so that the temporary store is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if not store:
            store = str(
                Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turngraph-demo-"))) / "demo.db"
            )
        provider = stack.enter_context(ScriptedProvider())
        runtime = stack.enter_context(Runtime(store))
        server = Server(runtime, ServeSettings(upstreams=demo_upstreams(provider)), port, drain_seconds=2)
        connection = RemoteServer(stack.enter_context(server.in_background()), channel="cli")
        began = now()
        play(server.url, provider)
        provider.add(lambda _: Answer("This is the demo's scripted provider."))

        played = ask(connection, _PLAYED, {"since": began.isoformat()})
        count, lines = error_lines(connection, began)
        turns, sessions = (played[name]["totalCount"] for name in ("turns", "sessions"))
        say(f"Played {turns} turns in {sessions} sessions, with {count} errors:")
        say("\n".join(lines))
        say("\n$ turngraph explain\n" + ask(connection, "{ explain }")["explain"])
        if not exit_:
            say(_invitation(server.url, runtime.store.name))
            threading.Event().wait()


_PLAYED = (
    "query($since: DateTime) { sessions(since: $since) { totalCount } turns(since: $since) { totalCount } }"
)


def _invitation(url: str, store: str) -> str:
    where = "" if url.endswith(f":{DEFAULT_PORT}") else f" --url {url}"
    return (
        f"\nturngraph is serving at {url} until Ctrl-C\n"
        f"  GraphiQL  {url}/graphql\n"
        f"  Store     {store}\n"
        f"  Try       turngraph discover{where} tool calls"
    )
