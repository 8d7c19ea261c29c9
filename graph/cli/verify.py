"""turngraph verify."""

import typer

from turngraph.cli import options
from turngraph.cli.connection import store_location
from turngraph.cli.output import say, say_json

_MOST_SHOWN = 50


def verify(store: options.Store = None, as_json: options.Json = False) -> None:
    """Check every chunk against its digest, every reference count and the references between records.

    Exits 1 if anything is damaged. It mends nothing. A server may be running.
    """
    from turngraph.store.verifying import verify_store

    found = verify_store(store_location(store))
    if as_json:
        say_json({"chunks": found.chunks, "damage": [each._asdict() for each in found.damage]})
    elif found.damage:
        for code, place, message in found.damage[:_MOST_SHOWN]:
            say(f"{code} at {place}: {message}")
        if len(found.damage) > _MOST_SHOWN:
            say(f"…and {len(found.damage) - _MOST_SHOWN:,} more, which --json lists.")
        say("The store is damaged. Restore a backup, or `turngraph forget` the sessions affected.")
    else:
        say(f"The store is sound: {found.chunks:,} chunks match their digests and reference counts.")
    if found.damage:
        raise typer.Exit(1)
