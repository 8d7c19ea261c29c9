"""Cuts a body into a tree of pieces, so that what an agent sends again is stored once.

JSON is cut at its members and at the elements of its lists, whatever the spacing; other bytes stay whole.
Joining the pieces always gives the body back exactly.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turngraph.model.limits import MIB

# A smaller value costs less inline than as a chunk.
_SMALLEST_PIECE = 256
_OBJECT_DEPTH = 2
_LARGEST_GROUP = 64
_LOOKAHEAD = 160
_MEMORY_BYTES = 24 * MIB

_SPACE = r"[ \t\r\n]*"
_OPENING = re.compile(rf"(?:\xef\xbb\xbf)?{_SPACE}\{{")
_MEMBER = re.compile(rf'{_SPACE},?{_SPACE}"((?:[^"\\]|\\.)*)"{_SPACE}:{_SPACE}')
_OBJECT_END = re.compile(rf"{_SPACE}\}}")
_BEFORE_ELEMENT = re.compile(rf"{_SPACE},?{_SPACE}(?=[^\] \t\r\n,])")
_LIST_OF_OBJECTS = re.compile(rf"\[{_SPACE}\{{")
_LIST_END = re.compile(rf"{_SPACE}\]")
_MARKER = rb'"cache_control"\s*:\s*\{[^{}]*"ephemeral"[^{}]*\}'
_CACHE_MARKER = re.compile(rb",\s*" + _MARKER + rb"|" + _MARKER + rb"\s*,\s*")
_skip_value = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode


@dataclass(slots=True)
class Piece:
    """A leaf holds bytes; a branch holds items to be joined."""

    digest: bytes
    size: int
    data: bytes = b""
    items: Sequence["Item"] | None = None


class Excerpt(NamedTuple):
    piece: Piece
    start: int
    end: int


Item = bytes | Piece | Excerpt


def leaf(data: bytes) -> Piece:
    digest = hashlib.sha256(b"L")
    digest.update(data)
    return Piece(digest.digest()[:16], len(data), data)


def branch(items: Sequence[Item]) -> Piece:
    size, names = 0, [b"B"]
    for item in items:
        if isinstance(item, bytes):
            size += len(item)
            names.append(b"b%d:%s" % (len(item), item))
        elif isinstance(item, Piece):
            size += item.size
            names.append(b"p" + item.digest)
        else:
            size += item.end - item.start
            names.append(b"e%d:%d:%s" % (item.start, item.end, item.piece.digest))
    return Piece(hashlib.sha256(b"".join(names)).digest()[:16], size, items=items)


class Element(NamedTuple):
    """One element of a list. `plain` leaves out its cache markers, which move on every call."""

    sent: bytes
    plain: Piece
    items: Sequence[Item]


@dataclass(slots=True)
class Layout:
    root: Piece
    # Where each top-level member's value lies, and the elements of those that are lists of objects.
    members: dict[str, slice] = field(default_factory=dict)
    elements: dict[str, list[Element]] = field(default_factory=dict)


class Splitter:
    """Remembers recent elements, so that a history sent again is compared rather than parsed and hashed."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Element] = {}
        self._remembered_bytes = 0

    def split(self, body: bytes) -> Layout:
        # Latin-1 keeps offsets in step with the bytes, and takes any of them.
        text = body.decode("latin-1")
        opening = _OPENING.match(text)
        if opening is None:
            return Layout(leaf(body))
        layout = Layout(leaf(b""))
        try:
            items, end = self._object(body, text, opening.end(), 1, layout)
        except (ValueError, RecursionError):
            return Layout(leaf(body))
        layout.root = _joined([body[: opening.end()], *items, body[end:]])
        return layout

    def _object(self, body: bytes, text: str, at: int, depth: int, layout: Layout) -> tuple[list[Item], int]:
        items: list[Item] = []
        while member := _MEMBER.match(text, at):
            start = member.end()
            items.append(body[at:start])
            value: list[Item]
            if _LIST_OF_OBJECTS.match(text, start):
                elements, value, at = self._list(body, text, start)
                if depth == 1:
                    layout.elements[member[1]] = elements
            elif text.startswith("{", start) and depth < _OBJECT_DEPTH:
                inner, at = self._object(body, text, start + 1, depth + 1, layout)
                value = [b"{", *inner]
            else:
                at = _skip_value(text, start)[1]
                value = [leaf(body[start:at])] if at - start >= _SMALLEST_PIECE else []
            items += value if at - start >= _SMALLEST_PIECE else [body[start:at]]
            if depth == 1:
                layout.members[member[1]] = slice(start, at)
        end = _end_of(_OBJECT_END, text, at)
        return [*items, body[at:end]], end

    def _list(self, body: bytes, text: str, start: int) -> tuple[list[Element], list[Item], int]:
        elements: list[Element] = []
        runs: list[tuple[Piece, Sequence[Item]]] = []
        at = start + 1
        while gap := _BEFORE_ELEMENT.match(text, at):
            element = self._element(body, text, gap.end())
            elements.append(element)
            runs.append((element.plain, (body[at : gap.end()], *element.items)))
            at = gap.end() + len(element.sent)
        end = _end_of(_LIST_END, text, at)
        return elements, [b"[", *_grouped(runs), body[at:end]], end

    def _element(self, body: bytes, text: str, start: int) -> Element:
        opening = body[start : start + _LOOKAHEAD]
        known = self._recent.get(opening)
        if known is not None and body.startswith(known.sent, start):
            return known
        element = _without_markers(body[start : _skip_value(text, start)[1]])
        if opening.startswith(b"{") and len(element.sent) < _MEMORY_BYTES // 4:
            self._remembered_bytes += len(element.sent) + 4 * _LOOKAHEAD
            if self._remembered_bytes > _MEMORY_BYTES:
                self._recent, self._remembered_bytes = {}, 0
            self._recent[opening] = element
        return element


def _end_of(closing: re.Pattern[str], text: str, at: int) -> int:
    match = closing.match(text, at)
    if match is None:
        raise ValueError("not JSON")
    return match.end()


def _without_markers(sent: bytes) -> Element:
    markers = list(_CACHE_MARKER.finditer(sent)) if b'"cache_control"' in sent else []
    plain = leaf(_CACHE_MARKER.sub(b"", sent) if markers else sent)
    if not markers:
        return Element(sent, plain, (plain,))
    items: list[Item] = []
    taken = removed = 0
    for marker in markers:
        items += [Excerpt(plain, taken, marker.start() - removed), marker[0]]
        taken = marker.start() - removed
        removed += len(marker[0])
    return Element(sent, plain, (*items, Excerpt(plain, taken, plain.size)))


def _grouped(runs: list[tuple[Piece, Sequence[Item]]]) -> list[Item]:
    """Group a list where its content says, so that lists share groups even after their start is trimmed."""
    while len(runs) > 3:
        groups: list[Piece] = []
        items: list[Item] = []
        count = 0
        for piece, run in runs:
            items += run
            count += 1
            if (count > 1 and piece.digest[0] < 16) or count == _LARGEST_GROUP:
                groups.append(branch(items))
                items, count = [], 0
        if items:
            groups.append(branch(items))
        runs = [(group, (group,)) for group in groups]
    return [item for _, run in runs for item in run]


def _joined(items: Sequence[Item]) -> Piece:
    merged: list[Item] = []
    literal = bytearray()
    for item in items:
        if isinstance(item, bytes):
            literal += item
        else:
            merged += [bytes(literal), item] if literal else [item]
            literal.clear()
    return branch([*merged, bytes(literal)]) if merged else leaf(bytes(literal))
