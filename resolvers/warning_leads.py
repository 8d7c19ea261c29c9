"""Warnings, as a source of the working set."""

from collections.abc import Iterator

from turngraph.model.kinds import Order
from turngraph.model.warnings import WARNING_CODES, Warning
from turngraph.store.warnings import running_stalls

from .explain_warnings import evidence_of
from .leads import Lead, Scope, drill

# Of each code, so that a standing fault cannot hide a rare one.
_MOST_READ = 200
_WORST_WEIGHT, _WEIGHT_STEP = 0.9, 0.1


def warning_leads(scope: Scope) -> Iterator[Lead]:
    store, threshold = scope.store, scope.context.runtime.dispatcher.stall_seconds
    found = running_stalls(store, threshold, session_id=scope.session_id)
    for code in WARNING_CODES:
        found += store.find(Warning, Order.NEWEST_FIRST, _MOST_READ, code=code, session_id=scope.session_id)
    for warning in found:
        yield Lead(
            id=warning.id,
            at=warning.at,
            signature=f"{warning.code} {warning.session_id}",
            weight=_WORST_WEIGHT - _WEIGHT_STEP * warning.rank,
            summary=f"{warning.code}: {warning.explanation}",
            query=drill("warning", warning.id, f"fix turn{{{evidence_of(warning)}}}"),
            session_id=warning.session_id,
        )
