"""Stored requests, parsed once for the several fields of a query that read the same one."""

from collections import OrderedDict

from turngraph.model.base import Record
from turngraph.model.conversation import Request
from turngraph.model.records import Capture, Turn
from turngraph.store import content
from turngraph.store.reader import Reader

# A long request takes megabytes once parsed, and fields compare only neighbours.
_MOST_KEPT = 6


class _ThisQuery(Record):
    """A record of no row, on which the reader keeps what lasts for one query."""


_THIS_QUERY = _ThisQuery()


def request_of(store: Reader, capture: Capture | None) -> Request | None:
    """None where the request is evicted, recorded raw, or no JSON object."""
    if capture is None:
        return None
    kept: OrderedDict[str, Request | None] = store.batch(_THIS_QUERY, "requests", lambda _: OrderedDict())
    if capture.id not in kept:
        kept[capture.id] = content.request_of(store, capture)
    kept.move_to_end(capture.id)
    if len(kept) > _MOST_KEPT:
        kept.popitem(last=False)
    return kept[capture.id]


def request_of_turn(store: Reader, turn: Turn | None) -> Request | None:
    """That of its last attempt."""
    return request_of(store, store.get(Capture, turn.last_capture_id) if turn else None)
