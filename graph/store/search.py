"""Full-text search, newest first. The index narrows messages down; errors are few, and are read through."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from turngraph.model.kinds import Order
from turngraph.model.paging import Page, PageInfo, Paging
from turngraph.model.records import ApiError, Message
from turngraph.model.refusal import Refusal
from turngraph.model.secrets import mask
from turngraph.model.terms import Wanted
from turngraph.store import selects
from turngraph.store.content import parts_of
from turngraph.store.cursors import cursor_of, cursor_parameters
from turngraph.store.filters import given, parameters
from turngraph.store.reader import Reader
from turngraph.store.search_index import holding, searchable_text
from turngraph.store.tables.runtime import errors

R = TypeVar("R", Message, ApiError)

_LARGEST_BATCH = 2000
_WORDS_OF_ERRORS = sa.select(errors.c.message, errors.c.harness_message).distinct()


class Hit(NamedTuple):
    record: Message | ApiError
    # Masked.
    text: str


@dataclass(frozen=True)
class Search:
    reader: Reader
    wanted: Wanted
    # Filters that both messages and errors take.
    where: dict[str, Any]
    role: str | None = None
    in_messages: bool = True
    in_errors: bool = True

    def page(self, paging: Paging) -> Page[Hit]:
        position = _position(paging.after)
        both = (self._messages(position, paging.first + 1), self._errors(position, paging.first + 1))
        merged = heapq.merge(*both, key=lambda hit: (hit.record.at, hit.record.id), reverse=True)
        found = list(islice(merged, paging.first + 1))
        hits = found[: paging.first]
        end_cursor = cursor_of(hits[-1].record) if hits else None
        return Page(hits, PageInfo(has_next_page=len(found) > len(hits), end_cursor=end_cursor), self._count)

    def _count(self) -> int:
        count = sum(1 for _ in self._errors({}, _LARGEST_BATCH))
        if not (self.in_messages and self.wanted.is_only_terms):
            return count + sum(1 for _ in self._messages({}, _LARGEST_BATCH))
        where = given(self.where | {"role": self.role})
        statement = selects.select_counts(selects.shape_of(Message, where, Order.NEWEST_FIRST), None)
        narrowed = statement.where(holding(self.reader, self.wanted.terms))
        return count + int(self.reader.execute(narrowed, parameters(where)).scalar_one())

    def _messages(self, position: dict[str, Any], batch: int) -> Iterator[Hit]:
        if not self.in_messages:
            return
        candidates = holding(self.reader, self.wanted.terms)
        for message in self._scan(Message, candidates, self.where | {"role": self.role}, position, batch):
            text = searchable_text(parts_of(self.reader, message))
            if self.wanted.phrases_are_in(text):
                yield Hit(message, text)

    def _errors(self, position: dict[str, Any], batch: int) -> Iterator[Hit]:
        if not self.in_errors:
            return
        if wordings := self._matching_errors:
            for error in self._scan(ApiError, sa.true(), self.where, position, batch):
                if text := wordings.get((error.message, error.harness_message)):
                    yield Hit(error, text)

    @cached_property
    def _matching_errors(self) -> dict[tuple[str, str | None], str]:
        """The masked text for each distinct wording that matches."""
        texts = {(row[0], row[1]): _error_text(*row) for row in self.reader.rows(_WORDS_OF_ERRORS, {})}
        likely = {key: mask(text) for key, text in texts.items() if self.wanted.phrases_are_in(text)}
        return {key: text for key, text in likely.items() if self.wanted.matches(text)}

    def _scan(
        self,
        kind: type[R],
        condition: sa.ColumnElement[bool],
        where: dict[str, Any],
        position: dict[str, Any],
        batch: int,
    ) -> Iterator[R]:
        """In growing batches, since the first is usually enough."""
        where = given(where)
        while True:
            statement = selects.select_rows(selects.shape_of(kind, where, Order.NEWEST_FIRST, bool(position)))
            values = parameters(where) | position | {"limit": batch}
            records = self.reader.records(kind, statement.where(condition), values)
            yield from records
            if len(records) < batch:
                return
            position = {"cursor_at": records[-1].at, "cursor_key": records[-1].id}
            batch = min(batch * 8, _LARGEST_BATCH)


def _error_text(message: str, harness_message: str | None) -> str:
    if harness_message is None:
        return message
    return harness_message if message in harness_message else f"{message}\n{harness_message}"


def _position(cursor: str | None) -> dict[str, Any]:
    try:
        return cursor_parameters(Message, cursor)
    except Refusal:
        return cursor_parameters(ApiError, cursor)
