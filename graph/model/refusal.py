"""Errors meant for the user: each has a code, a place and a message that ends with the remedy."""

from collections.abc import Sequence
from typing import NamedTuple


class Reason(NamedTuple):
    code: str
    path: str
    message: str


class Refusal(Exception):
    """turngraph declined to do something, and changed nothing."""

    def __init__(self, code: str, message: str, path: str = "", *, more: Sequence[Reason] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.path = path
        self.message = message
        self.reasons = [Reason(code, path, message), *more]

    @classmethod
    def of(cls, reasons: Sequence[Reason]) -> "Refusal":
        first, *more = reasons
        return cls(first.code, first.message, first.path, more=more)

    def under(self, pointer: str) -> "Refusal":
        """The same refusal, with its places inside the value at `pointer`."""
        return Refusal.of([reason._replace(path=pointer + reason.path) for reason in self.reasons])

    @property
    def extensions(self) -> dict[str, str]:
        """graphql-core copies this onto the GraphQL error."""
        return {"code": self.code} | ({"path": self.path} if self.path else {})

    def as_json(self) -> dict[str, list[dict[str, str]]]:
        return {"errors": [reason._asdict() for reason in self.reasons]}
