"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_PORT = 7411

Url = Annotated[
    str | None, Option("--url", metavar="URL", help="A running server. Default: the one on this machine.")
]
Store = Annotated[
    str | None,
    Option(
        "--store",
        metavar="FILE|URL",
        help="A SQLite file or a postgresql:// URL. Default: in your data folder.",
    ),
]
Token = Annotated[str | None, Option("--token", metavar="TOKEN", help="The server's token.")]
Port = Annotated[int, Option("--port", min=0, max=65535, help="The port to listen on; 0 takes a free one.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Resolvers = Annotated[
    list[Path] | None,
    Option("--resolvers", metavar="DIR", help="A folder of your own resolvers. Repeatable."),
]
