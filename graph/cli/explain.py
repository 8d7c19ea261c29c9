"""turngraph explain."""

from typing import Annotated

import typer

from turngraph.cli import options
from turngraph.cli.connection import ask, connect
from turngraph.cli.output import say, say_json


def explain(
    record_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="An error, turn, capture, session or request id."),
    ] = None,
    url: options.Url = None,
    store: options.Store = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Say why a call failed: cause, place, fix and origin. Default: the latest error."""
    with connect(url, store, token) as connection:
        answer = ask(connection, "query Explain($id: ID) { explain(id: $id) }", {"id": record_id})
    if as_json:
        say_json(answer)
    else:
        say(answer["explain"])
