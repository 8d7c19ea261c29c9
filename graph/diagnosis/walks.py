"""Lets many rules share one walk over a long request."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, TypeVar

from turngraph.model.conversation import Request

T = TypeVar("T")


@dataclass(slots=True)
class _Settled(Request):
    notes: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)


def settled(request: Request) -> Request:
    """The same request, promised not to change, so that it can keep what was found in it."""
    if isinstance(request, _Settled):
        return request
    return _Settled(**{each.name: getattr(request, each.name) for each in fields(Request)})


def notes_on(request: Request) -> dict[object, Any]:
    """What was found in a request. Only a settled one keeps it."""
    return request.notes if isinstance(request, _Settled) else {}


def shared_walk(walk: Callable[[Request], T]) -> Callable[[Request], T]:
    """Run once for a settled request. Callers must leave the result as it is."""

    @wraps(walk)
    def remembered(request: Request) -> T:
        notes = notes_on(request)
        if walk not in notes:
            notes[walk] = walk(request)
        result: T = notes[walk]
        return result

    return remembered
