"""How text is cut into terms and matched. It is done here, so that both engines find the same."""

import bisect
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

# Longer words are indexed by their start.
_LONGEST_TERM = 24
# A shorter term must be a whole word, or it would match nearly everything.
_SHORTEST_PREFIX = 3
# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han. Each character is a term.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_TERM = re.compile(rf"[^\W_{_UNSPACED}]+|[^\W_]")
_ACCENT = re.compile("[\u0300-\u036f]")
_HUMP = re.compile(rf"([A-Z])(?:(?<=[a-z].)|(?<=[A-Z0-9].)(?=[a-z]{{2}}))(?=(\S{{2,{_LONGEST_TERM}}})(?!\S))")
_PUNCTUATION_TO_SPACE = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_SPACE_OR_NOT = bytes(code if code == ord(" ") else ord("x") for code in range(256))
_TOO_LONG = b"x" * (_LONGEST_TERM + 1)
_PHRASE = re.compile(r'"([^"]*)"|(\S+)')
_AROUND_A_WORD = "\"'`“”‘’()[]{}<>.,;:!?*"


def fold(text: str) -> str:
    """Without case, accents or compatibility forms."""
    return _plain(text).casefold()


def _plain(text: str) -> str:
    return text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text))


def _spaced_words(text: str) -> str:
    if text.isascii():
        return text.encode().translate(_PUNCTUATION_TO_SPACE).decode()
    return " ".join(_TERM.findall(text))


def spaced_terms(text: str) -> str:
    """Each word, and in camelCase each word's rest from a capital on: readTimeout also gives timeout.

    Repeats stay, since an index drops them sooner than Python can.
    """
    words = _spaced_words(_plain(text))
    terms = " ".join([words, *map("".join, _HUMP.findall(words))]).casefold()
    if _TOO_LONG in terms.encode().translate(_SPACE_OR_NOT):
        return " ".join([term[:_LONGEST_TERM] for term in terms.split()])
    return terms


def terms_of(text: str) -> set[str]:
    return set(spaced_terms(text).split())


def strings_in(value: Any) -> Iterator[str]:
    """The keys and values of a JSON document, free of its escapes."""
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), dict):
            pending += reversed([each for pair in item.items() for each in pair])
        elif isinstance(item, list):
            pending += reversed(item)
        elif item is not None:
            yield str(item)


class Term(NamedTuple):
    text: str
    is_prefix: bool


class Wanted:
    """What a user looks for: words and "quoted phrases", all of which a text must hold."""

    def __init__(self, text: str) -> None:
        typed = (quoted or word.strip(_AROUND_A_WORD) for quoted, word in _PHRASE.findall(text))
        self.phrases = list(dict.fromkeys(" ".join(fold(each).split()) for each in typed if each.strip()))
        words = dict.fromkeys(
            word[:_LONGEST_TERM] for phrase in self.phrases for word in _spaced_words(phrase).split()
        )
        self.terms = [Term(word, len(word) >= _SHORTEST_PREFIX) for word in words]
        self._patterns = [re.compile(r"\s+".join(map(re.escape, each.split()))) for each in self.phrases]

    @property
    def is_only_terms(self) -> bool:
        """True if a text that has the terms is sure to match."""
        return self.phrases == [term.text for term in self.terms]

    def matches(self, text: str) -> bool:
        return self.phrases_are_in(text) and self._terms_are_in(terms_of(text))

    def phrases_are_in(self, text: str) -> bool:
        folded = fold(text)
        return all(pattern.search(folded) for pattern in self._patterns)

    def snippet(self, text: str, length: int) -> str:
        """One line around the longest phrase, for a text that is masked already."""
        line = " ".join(text.split())
        folded, phrase = fold(line), max(self.phrases, key=len)
        at_word_start = re.search(rf"(?<![^\W_]){re.escape(phrase)}", folded)
        place = at_word_start.start() if at_word_start else max(folded.find(phrase), 0)
        if not line.isascii():
            # Folding changes lengths.
            place = bisect.bisect_left(range(len(line)), place, key=lambda end: len(fold(line[:end])))
        start = max(0, min(place - max(length - len(phrase), 0) // 3, len(line) - length))
        return "…" * (start > 0) + line[start : start + length] + "…" * (start + length < len(line))

    def _terms_are_in(self, found: set[str]) -> bool:
        return all(
            text in found or (is_prefix and any(each.startswith(text) for each in found))
            for text, is_prefix in self.terms
        )
