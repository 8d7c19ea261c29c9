"""Parses and validates query text, once for each generation."""

import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from graphql import DocumentNode, GraphQLError, parse, validate

from turngraph.live.answers import refusal_error, request_error
from turngraph.live.graph import LiveGraph
from turngraph.live.limits import QueryLimits

_REMEMBERED = 200
_LONGEST_REMEMBERED = 10_000
_MOST_ERRORS = 20


@dataclass(frozen=True)
class CheckedDocument:
    # None if the text does not parse.
    document: DocumentNode | None
    errors: tuple[dict[str, Any], ...] = ()
    unknown_fields: tuple[str, ...] = ()


class Documents:
    def __init__(self, limits: QueryLimits) -> None:
        self._limits = limits
        self._checked: WeakKeyDictionary[LiveGraph, dict[str, CheckedDocument]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def check(self, graph: LiveGraph, query: str) -> CheckedDocument:
        with self._lock:
            remembered = self._checked.setdefault(graph, {})
            if checked := remembered.pop(query, None):
                remembered[query] = checked
                return checked
        checked = self._check(graph, query)
        if not checked.errors and len(query) <= _LONGEST_REMEMBERED:
            with self._lock:
                remembered[query] = checked
                if len(remembered) > _REMEMBERED:
                    del remembered[next(iter(remembered))]
        return checked

    def _check(self, graph: LiveGraph, query: str) -> CheckedDocument:
        try:
            document = parse(query, max_tokens=self._limits.tokens, allow_empty_selection_sets=False)
        except GraphQLError as error:
            return CheckedDocument(None, (self._syntax_error(error),))
        errors = validate(graph.schema, document, max_errors=_MOST_ERRORS, allow_empty_selection_sets=False)
        return CheckedDocument(document, tuple(request_error(error, "INVALID_QUERY") for error in errors))

    def _syntax_error(self, error: GraphQLError) -> dict[str, Any]:
        # The parser tells its limits from bad syntax by the message alone.
        if error.message.endswith("tokens. Parsing aborted."):
            return refusal_error(self._limits.refusal("tokens"))
        if error.message.endswith("too deeply. Parsing aborted."):
            return refusal_error(self._limits.refusal("depth"))
        return request_error(error, "BAD_SYNTAX")
