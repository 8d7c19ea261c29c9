"""Recent errors in a line each, as `run` and `demo` end."""

from datetime import datetime
from typing import Any

from turngraph.cli.connection import Connection, ask

_MOST_LINES = 8
_ERRORS = """query($since: DateTime, $first: Int!) {
  errors(since: $since, first: $first) {
    totalCount
    nodes { id kind status message turn { number outcome } }
  }
}"""


def error_lines(connection: Connection, since: datetime) -> tuple[int, list[str]]:
    """How many errors there have been, and the latest of them, oldest first."""
    page = ask(connection, _ERRORS, {"since": since.isoformat(), "first": _MOST_LINES})["errors"]
    earlier = page["totalCount"] - len(page["nodes"])
    lines = [_line(error) for error in reversed(page["nodes"])]
    return page["totalCount"], [f"  … {earlier} earlier", *lines] if earlier else lines


def _line(error: dict[str, Any]) -> str:
    words = " ".join(error["message"].split())
    recovered = " (a retry succeeded)" if error["turn"] and error["turn"]["outcome"] == "OK" else ""
    kind = f"{error['kind']} {error['status'] or ''}".strip()
    return f"  {error['id']}  {kind}{recovered}: {words if len(words) <= 90 else words[:89] + '…'}"
