"""turngraph explain."""

from typing import Annotated

import typer

from turngraph.cli import options
from turngraph.cli.connection import ask, connect
from turngraph.cli.output import say, say_json
from turngraph.cli.references import resolve
from turngraph.model.refusal import Refusal

_EXPLAIN = "query Explain($id: ID) { explain(id: $id) }"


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
        try:
            answer = ask(connection, _EXPLAIN, {"id": record_id})
        except Refusal as refusal:
            if refusal.code != "NOT_FOUND" or record_id is None:
                raise
            whole_id = resolve(
                connection, record_id, "ApiError", "EvictedError", "Turn", "Capture", "Session"
            )
            answer = ask(connection, _EXPLAIN, {"id": whole_id})
    if as_json:
        say_json(answer)
    else:
        say(answer["explain"])
