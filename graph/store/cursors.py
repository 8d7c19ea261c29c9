"""Cursors name a position, not an offset, so a page never skips or repeats when records come and go."""

import base64
from typing import Any

from turngraph.model.base import Record
from turngraph.model.paging import bad_cursor
from turngraph.store.columns import from_microseconds, to_microseconds
from turngraph.store.selects import key_name


def cursor_of(record: Any) -> str:
    kind: type[Record] = type(record)
    position = record.seq if key_name(kind) == "seq" else f"{to_microseconds(record.at)}:{record.id}"
    return base64.urlsafe_b64encode(f"{kind.__name__}:{position}".encode()).decode().rstrip("=")


def cursor_parameters(kind: type[Record], cursor: str | None) -> dict[str, Any]:
    if cursor is None:
        return {}
    try:
        name, _, position = base64.urlsafe_b64decode(cursor + "==").decode().partition(":")
        number, _, record_id = position.partition(":")
        if name != kind.__name__ or abs(int(number)) >= 2**62:
            raise bad_cursor(cursor)
        if key_name(kind) == "seq":
            return {"cursor_key": int(number)}
        return {"cursor_at": from_microseconds(int(number)), "cursor_key": record_id}
    except (ValueError, OverflowError):
        raise bad_cursor(cursor) from None
