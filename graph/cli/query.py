"""turngraph query."""

import json
import sys
from typing import Annotated, Any

import typer

from turngraph.cli import options
from turngraph.cli.connection import connect
from turngraph.cli.output import say_json
from turngraph.model.refusal import Refusal


def query(
    text: Annotated[
        str, typer.Argument(metavar="QUERY", help="A GraphQL query, or - to read it from stdin.")
    ],
    variables: Annotated[
        str | None, typer.Option(metavar="JSON", help="Its variables, as an object.")
    ] = None,
    url: options.Url = None,
    store: options.Store = None,
    token: options.Token = None,
    resolvers: options.Resolvers = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print refusals as JSON too.")] = False,
) -> None:
    """Run a GraphQL query and print the response. Exits 1 if it has errors."""
    if text == "-":
        piped = sys.stdin.buffer.read()
        text = piped.decode(json.detect_encoding(piped), errors="replace")
    values = _variables(variables)
    with connect(url, store, token, resolvers=resolvers) as connection:
        response = connection.query(text, values)
    say_json(response)
    if response.get("errors"):
        raise typer.Exit(1)


def _variables(text: str | None) -> dict[str, Any] | None:
    try:
        values = json.loads(text or "null")
    except ValueError as error:
        values = error
    if isinstance(values, dict | None):
        return values
    cause = f" ({values})" if isinstance(values, ValueError) else ""
    raise Refusal(
        "BAD_VARIABLES", f'This is no JSON object{cause}. Write it as \'{{"id": "…"}}\'.', "--variables"
    )
