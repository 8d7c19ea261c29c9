"""A body on its way into the chunk store: a tree of pieces, each named by its content."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

DIGEST_BYTES = 16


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
    return Piece(digest.digest()[:DIGEST_BYTES], len(data), data)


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
    return Piece(hashlib.sha256(b"".join(names)).digest()[:DIGEST_BYTES], size, items=items)
