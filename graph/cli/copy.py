"""turngraph copy."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated

from typer import Argument

from turngraph.cli import options
from turngraph.cli.connection import store_location
from turngraph.cli.output import say, say_json
from turngraph.model.refusal import Refusal


def copy(
    source: Annotated[str, Argument(help="The store to read: a SQLite file or a postgresql:// URL.")],
    target: Annotated[str, Argument(help="A new file, or an empty database.")],
    as_json: options.Json = False,
) -> None:
    """Copy a store, as a backup or to move between SQLite and PostgreSQL. A server may be running."""
    from turngraph.store.copying import copy_store
    from turngraph.store.store import Store

    with ExitStack() as stack:
        with _about("SOURCE"):
            original = stack.enter_context(closing(Store(store_location(source), create=False)))
        with _about("TARGET"):
            duplicate = stack.enter_context(closing(Store(target)))
        rows = copy_store(original, duplicate)
    if as_json:
        return say_json({"target": duplicate.name, "rows": rows})
    counts = ", ".join(
        f"{name} {rows[name]:,}" for name in ("sessions", "turns", "captures", "errors", "entries")
    )
    say(f"Copied to {duplicate.name}: {counts}.")


@contextmanager
def _about(argument: str) -> Iterator[None]:
    """A store's refusals point at --store, which this command does not have."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(refusal.code, refusal.message, argument) from None
