"""Sends other programs' records so that one that is refused does not take its whole batch with it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from turngraph.model.refusal import Refusal

T = TypeVar("T")
R = TypeVar("R")

_FAULTS_OF_THE_EVENTS = ("BAD_EVENT", "TOO_DEEP", "BODY_TOO_LARGE")


def salvage(
    items: Sequence[T], send: Callable[[Sequence[T]], R]
) -> Iterator[tuple[Sequence[T], R | Refusal]]:
    """Each run of items that went in, with what `send` gave, and each single item with its refusal."""
    if not items:
        return
    try:
        result = send(items)
    except Refusal as refusal:
        if refusal.code not in _FAULTS_OF_THE_EVENTS:
            raise
        if len(items) == 1:
            yield items, refusal
            return
    else:
        yield items, result
        return
    yield from salvage(items[: len(items) // 2], send)
    yield from salvage(items[len(items) // 2 :], send)
