"""Keeps an error that was evicted from looking like one that never happened."""

from collections.abc import Sequence

from turngraph.live.context import Context
from turngraph.model.evicted import EvictedError
from turngraph.model.refusal import Refusal


def refuse_if_evicted(context: Context, error_id: str) -> None:
    if (left := context.store.get(EvictedError, error_id)) is not None:
        message = (
            f"Retention dropped this {left.kind} error of {left.at:%Y-%m-%d %H:%M:%S} UTC."
            " Query evictedErrors for what is left, or raise --max-errors to keep more."
        )
        raise Refusal("EVICTED", message, "id")


def notice_evicted(context: Context, remains: Sequence[EvictedError]) -> None:
    """Say so beside a list of errors that would have been longer."""
    if remains:
        context.notices.add(
            "EVICTED: retention dropped errors that match. Query evictedErrors for what is left."
        )
