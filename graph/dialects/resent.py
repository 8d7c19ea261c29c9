"""Reads a request that sends an earlier one's history again, parsing only the messages that differ."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from turngraph.dialects.base import Dialect
from turngraph.model.conversation import Request
from turngraph.model.jsondata import loads, loads_or_none

_cut_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_cut_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_STAND_IN = b'"the messages that turngraph has read"'
_OPENING_LENGTH = 200


@dataclass(frozen=True)
class Reading:
    """Readings share their messages, so none may be changed."""

    request: Request
    body: bytes
    # Each message's bytes, and where in the body the first starts and each ends. Empty if it was not cut.
    sent: list[msgspec.Raw] = field(default_factory=list)
    bounds: list[int] = field(default_factory=list)


class _Overlap(NamedTuple):
    """The first `shared` messages of an earlier reading, which stand in this body from `start` on."""

    earlier: Reading
    shared: int
    start: int


def read_resent(dialect: Dialect, body: bytes, path: str, earlier: Iterable[Reading]) -> Reading | None:
    """The request as `read_request` would give it. None if the body is no JSON object."""
    alike = (each for each in earlier if each.sent and each.request.dialect == dialect.name)
    overlap = max((_overlap(each, body) for each in alike), key=lambda each: each.shared, default=None)
    try:
        reading = _read_in_pieces(dialect, body, path, overlap)
    except (ValueError, RecursionError, msgspec.DecodeError):
        reading = None
    if reading is None and isinstance(document := loads_or_none(body), dict):
        return Reading(dialect.read_request(document, path), body)
    return reading


def _overlap(earlier: Reading, body: bytes) -> _Overlap:
    known, bounds = memoryview(earlier.body), earlier.bounds
    start = body.find(known[bounds[0] : min(bounds[1], bounds[0] + _OPENING_LENGTH)])
    shared, most = 0, len(earlier.sent) if start >= 0 else 0
    while shared < most:
        middle = (shared + most + 1) // 2
        if body.startswith(known[bounds[shared] : bounds[middle]], start + bounds[shared] - bounds[0]):
            shared = middle
        else:
            most = middle - 1
    return _Overlap(earlier, shared, start)


def _place_of(history: bytes, body: bytes) -> int:
    """Searching for the whole is slow, and its opening is nearly always enough."""
    start = body.index(history[:_OPENING_LENGTH])
    return start if body.startswith(history, start) else body.index(history)


def _read_in_pieces(dialect: Dialect, body: bytes, path: str, overlap: _Overlap | None) -> Reading | None:
    key, bounds, unread = dialect.history_key, [], body
    if overlap and overlap.shared:
        known = overlap.earlier.bounds[: overlap.shared + 1]
        bounds = [bound - known[0] + overlap.start for bound in known]
        unread = body[: bounds[0]] + _STAND_IN + body[bounds[-1] :]
    members = _cut_object(unread)
    sent = _cut_list(members[key]) if key in members else []
    if not sent:
        return None
    if bounds:
        # The stand-in opens the list only if the bytes that it replaced did.
        if bytes(sent.pop(0)) != _STAND_IN or unread.count(_STAND_IN) > 1:
            return None
    else:
        bounds = [body.index(bytes(sent[0])[:1], _place_of(bytes(members[key]), body) + 1)]
    probe: dict[str, Any] = {}
    head = {name: [probe] if name == key else loads(bytes(raw)) for name, raw in members.items()}
    request = dialect.read_request(head, path)
    # A dialect may take its history from elsewhere, such as a wrapper around the request.
    if not any(message.raw is probe for message in request.messages):
        return None
    earlier, shared = (overlap.earlier, overlap.shared) if overlap else (Reading(request, b""), 0)
    request.messages = earlier.request.messages[:shared]
    for index, raw in enumerate(sent, shared):
        element = bytes(raw)
        # Only a comma and spaces stand between two elements.
        bounds.append(body.index(element[:1], bounds[-1]) + len(element))
        if earlier.sent[index : index + 1] == [raw]:
            request.messages.append(earlier.request.messages[index])
        else:
            request.messages.append(dialect.read_message(loads(element), index))
    head[key] = [message.raw for message in request.messages]
    return Reading(request, body, earlier.sent[:shared] + sent, bounds)
