"""turngraph copy."""

from contextlib import closing
from typing import Annotated

from typer import Argument

from turngraph.cli import options
from turngraph.cli.connection import store_location
from turngraph.cli.output import say, say_json


def copy(
    source: Annotated[str, Argument(help="The store to read: a SQLite file or a postgresql:// URL.")],
    target: Annotated[str, Argument(help="A new file, or an empty database.")],
    as_json: options.Json = False,
) -> None:
    """Copy a store, as a backup or to move between SQLite and PostgreSQL. A server may be running."""
    from turngraph.store.copying import copy_store
    from turngraph.store.store import Store

    with closing(Store(store_location(source))) as original, closing(Store(target)) as duplicate:
        rows = copy_store(original, duplicate)
    if as_json:
        return say_json({"target": duplicate.name, "rows": rows})
    counts = ", ".join(f"{rows[name]:,} {name}" for name in ("sessions", "turns", "captures", "errors"))
    say(f"Copied {counts} and {rows['entries']:,} log entries to {duplicate.name}.")
