"""Writes a user's folder of resolvers."""

import sys
import textwrap

# On one line, so that line N of a test's source is line N + 1 of its file.
_IMPORTS = "; ".join(
    [
        "import asyncio, enum, strawberry, turngraph",
        "from collections.abc import AsyncIterator",
        "from datetime import datetime",
        "from typing import Annotated",
        "from turngraph import ID, JSON, Context, Doc, Internal, Long, Page, Record, Refusal, Session, Turn",
        "from turngraph import page_of, resolver",
        "from turngraph.model.kinds import Outcome",
    ]
)


def write_resolvers(folder, source, name="mine.py", *, postponed=False):
    """Save `source` below the usual imports. `postponed` adds `from __future__ import annotations`."""
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    future = "from __future__ import annotations; " if postponed else ""
    file.write_text(f"{future}{_IMPORTS}\n{textwrap.dedent(source).lstrip()}")
    return file


def constant(field, value, on="Query"):
    """The source of a resolver that returns a string."""
    return f'@resolver(on="{on}")\ndef {field}(_) -> str:\n    """A constant."""\n    return {value!r}\n'


def loaded_modules():
    """The names under which live generations hold their resolver modules."""
    return {name for name in list(sys.modules) if name.startswith("turngraph_loaded")}
