"""Finds a piece of text in recorded bytes, however it is spelled or split, and erases it."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from turngraph.model import jsondata
from turngraph.model.secrets import REDACTED
from turngraph.model.spellings import any_spelling

SHORTEST_TEXT = 6

_STREAM = re.compile(rb"^(?:data|event):|\A\s*\[\s*\{", re.MULTILINE)
_DELTA = re.compile(
    rb'"(text|content|refusal|thinking|reasoning(?:_content)?|partial_json|arguments|delta|token)"'
    rb'\s*:\s*"((?:[^"\\]++|\\.)*+)"'
)
_ELLIPSIS = "…"


class Eraser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._pattern = any_spelling(text)

    def finds(self, data: bytes) -> bool:
        return bool(self._pattern.search(data) or next(self._split_spans(data), None))

    def erase(self, data: bytes) -> bytes:
        """Every other byte stays as it is, unless that would leave JSON broken."""
        erased = self._pattern.sub(REDACTED.encode(), data)
        for start, end, replacement in sorted(self._split_spans(erased), reverse=True):
            erased = erased[:start] + replacement + erased[end:]
        if erased != data and jsondata.loads_or_none(erased) is None:
            document = jsondata.loads_or_none(data)
            return erased if document is None else jsondata.dumps(map_scalars(document, self._scalar))
        return erased

    def erase_text(self, value: str) -> str:
        """Also what is left of it where an explanation shortened it."""
        erased = self.erase(value.encode(errors="replace")).decode(errors="replace")
        if _ELLIPSIS not in erased:
            return erased
        pieces = erased.split(_ELLIPSIS)
        pieces[:-1] = (_without_start_of(self._text, piece, REDACTED) for piece in pieces[:-1])
        pieces[1:] = (
            _without_start_of(self._text[::-1], piece[::-1], REDACTED[::-1])[::-1] for piece in pieces[1:]
        )
        return _ELLIPSIS.join(pieces)

    def _scalar(self, value: Any) -> Any:
        spelled = str(value).encode(errors="surrogatepass")
        if not self._pattern.search(spelled):
            return value
        return self._pattern.sub(REDACTED.encode(), spelled).decode(errors="replace")

    def _split_spans(self, stream: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Where a model spelled the text out over several deltas, and what is to stand in each place."""
        channels: defaultdict[bytes, list[tuple[int, int]]] = defaultdict(list)
        for delta in _DELTA.finditer(stream) if _STREAM.search(stream, 0, 4096) else ():
            channels[delta[1]].append(delta.span(2))
        for spans in channels.values():
            offsets = [0, *accumulate(end - start for start, end in spans)]
            for match in self._pattern.finditer(b"".join(stream[start:end] for start, end in spans)):
                first, last = (bisect_right(offsets, at) - 1 for at in (match.start(), match.end() - 1))
                for at in range(first, last + 1):
                    (start, end), shift = spans[at], spans[at][0] - offsets[at]
                    replacement = REDACTED.encode() if at == first else b""
                    yield max(start, match.start() + shift), min(end, match.end() + shift), replacement


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value, with each key and each scalar changed."""
    if isinstance(value, dict):
        return {change(key): map_scalars(item, change) for key, item in value.items()}
    return [map_scalars(item, change) for item in value] if isinstance(value, list) else change(value)


def _without_start_of(text: str, piece: str, replacement: str) -> str:
    for match in re.finditer(re.escape(text[:SHORTEST_TEXT]), piece):
        if text.startswith(piece[match.start() :]):
            return piece[: match.start()] + replacement
    return piece
