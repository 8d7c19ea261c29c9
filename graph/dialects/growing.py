"""JSON objects whose strings arrive in pieces."""

from typing import Any

from turngraph.dialects.fields import as_text


class Growing:
    """Keeps the pieces apart until asked, so that a long stream is assembled in linear time."""

    __slots__ = ("fields", "pieces")

    def __init__(self, fields: dict[str, Any] | None = None) -> None:
        self.fields = dict(fields or {})
        self.pieces: dict[str, list[str]] = {}

    def append(self, key: str, piece: Any) -> bool:
        """Add to the string under `key`, and say whether anything was added."""
        if not isinstance(piece, str):
            return False
        if key in self.pieces:
            self.pieces[key].append(piece)
        else:
            self.pieces[key] = [as_text(self.fields.get(key)), piece]
        return piece != ""

    def value(self) -> dict[str, Any]:
        return self.fields | {key: "".join(pieces) for key, pieces in self.pieces.items()}


def position(index: Any, default: int = 0) -> int:
    """The index that an event gives for its block, choice or item."""
    return index if type(index) is int else default
