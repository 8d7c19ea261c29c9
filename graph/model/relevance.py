"""How well a text fits the words that found it. The grades are few, so that time decides among equals."""

import re

from turngraph.model.terms import Wanted, fold

_START, _END = r"(?<![^\W_])", r"(?![^\W_])"


class Relevance:
    def __init__(self, wanted: Wanted) -> None:
        phrases = [r"\s+".join(map(re.escape, each.split())) for each in wanted.phrases]
        self._together = re.compile(r"[\W_]{1,3}".join(phrases))
        # The start of a word is looked at afterwards, since a pattern that opens with a literal is quicker.
        self._whole = [re.compile(each + _END) for each in phrases]
        self._start = re.compile(_START)

    def of(self, text: str) -> tuple[bool, bool]:
        """Whether the words stand together as typed, and whether each is a whole word."""
        folded = fold(text)
        whole = all(
            any(self._start.match(folded, match.start()) for match in pattern.finditer(folded))
            for pattern in self._whole
        )
        return self._together.search(folded) is not None, whole
