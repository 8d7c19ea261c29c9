"""Lines two lists up, so that a trimmed or edited list is not every item changed."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import TypeVar

T = TypeVar("T")
Pair = tuple[T | None, T | None]


def align(old: Sequence[T], new: Sequence[T], *keys: Callable[[T], Hashable]) -> Iterator[Pair[T]]:
    """Each item with its partner, or with None. What the first key leaves unmatched is tried by the next."""
    if not (keys and old and new):
        yield from ((item, None) for item in old)
        yield from ((None, item) for item in new)
        return
    key, *looser = keys
    old_keys, new_keys = [key(item) for item in old], [key(item) for item in new]
    # Most requests extend the one before, and then nothing is left for the slower matcher.
    same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old_keys, new_keys, strict=False)))
    yield from zip(old[:same], new[:same], strict=True)
    old, new = old[same:], new[same:]
    matcher = SequenceMatcher(None, old_keys[same:], new_keys[same:], autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        before, after = old[old_start:old_end], new[new_start:new_end]
        yield from zip(before, after, strict=True) if tag == "equal" else align(before, after, *looser)
