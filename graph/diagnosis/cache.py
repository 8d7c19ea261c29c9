"""Why a request did not reuse the prompt cache of the one before it: an edit, or time."""

from dataclasses import dataclass
from enum import StrEnum

from turngraph.diagnosis.changes import RequestChange
from turngraph.diagnosis.diff import message_changes, parameter_changes, system_changes, tool_changes
from turngraph.diagnosis.excerpts import duration
from turngraph.diagnosis.misses import indirect_edits, reasons_for_a_miss
from turngraph.diagnosis.prefix import in_prefix, is_cached, lifetime_seconds, prefix_order, setting_differs
from turngraph.diagnosis.rules.cache_markers import automatic_marker, markers
from turngraph.diagnosis.servers import ANTHROPIC
from turngraph.diagnosis.symptoms import LARGE_PREFIX_TOKENS
from turngraph.model.base import Long, Record
from turngraph.model.conversation import Request
from turngraph.model.usage import Usage

_SMALLEST_AUTOMATIC_PREFIX = 1024
# Automatic caches grow in steps, so a hit falls a little short of the earlier prompt.
_AUTOMATIC_SLACK = 0.1
# Claude Code's first system block varies by request, and Anthropic leaves it out of the prefix.
_ATTRIBUTION = "x-anthropic-billing-header:"


class CacheStatus(StrEnum):
    """What became of a cached prefix.

    HIT: reused. EDITED: an edit broke it. EXPIRED: idle too long. MISSED: lost with no edit, in good time.
    UNUSED: no cached tokens were reported.
    """

    HIT = "HIT"
    EDITED = "EDITED"
    EXPIRED = "EXPIRED"
    MISSED = "MISSED"
    UNUSED = "UNUSED"


class CacheUse(Record):
    """How a request fared with the prompt cache that its predecessor left."""

    status: CacheStatus
    """Whether the cached prefix was reused, and if not, why."""
    explanation: str
    """The status in a sentence."""
    rebilled_tokens: Long | None = None
    """Tokens that had been cached and were paid for again. Null where usage was not reported."""
    idle_seconds: float
    """Time since the predecessor's request."""
    edit: RequestChange | None = None
    """The first edit in the provider's prefix order, when the status is EDITED."""


@dataclass(frozen=True)
class Sent:
    request: Request
    usage: Usage | None


def cache_use(old: Sent, new: Sent, idle_seconds: float, *, only_grew: bool = False) -> CacheUse:
    """`only_grew` spares comparing the prompts, where the later is known to extend the earlier."""
    rebilled = rebilled_tokens(old.usage, new.usage, automatic=old.request.dialect != ANTHROPIC)
    cost = f"{rebilled:,} tokens re-billed" if rebilled else None
    lifetime = lifetime_seconds(old.request)
    idle = f"The cache lasts {duration(lifetime)} and had been idle for {duration(idle_seconds)}"
    edit = first_edit(old.request, new.request, only_grew)
    if edit is None and rebilled and idle_seconds <= lifetime:
        edit = next(indirect_edits(old.request, new.request), None)
    if edit and (rebilled or _was_cached(old, edit)):
        edit = edit.model_copy(update={"summary": f"{edit.summary}; {cost}" if cost else edit.summary})
        status, explanation = CacheStatus.EDITED, f"At {edit.pointer or 'the URL'}, {edit.summary}"
        if idle_seconds > lifetime:
            explanation += f". {idle}, so it may have been lost anyway"
    elif rebilled and idle_seconds > lifetime:
        edit, status, explanation = None, CacheStatus.EXPIRED, f"Nothing was edited. {idle}; {cost}"
    elif rebilled:
        reason = next(reasons_for_a_miss(old.request, new.request), "the provider did not serve it")
        edit, status, explanation = None, CacheStatus.MISSED, f"The prefix is intact, but {reason}; {cost}"
    elif new.usage and new.usage.cache_read_tokens:
        explanation = (
            f"{new.usage.cache_read_tokens:,} of {new.usage.input_tokens:,} prompt tokens were cached"
        )
        edit, status = None, CacheStatus.HIT
    else:
        edit, status, explanation = None, CacheStatus.UNUSED, "No cached tokens were reported"
        if new.usage and _is_marked_but_short(new.request, new.usage):
            explanation += f". {new.usage.input_tokens:,} tokens may be under the model's minimum"
    return CacheUse(
        status=status,
        explanation=f"{explanation}.",
        rebilled_tokens=rebilled,
        idle_seconds=idle_seconds,
        edit=edit,
    )


def rebilled_tokens(old: Usage | None, new: Usage | None, *, automatic: bool) -> int | None:
    """What the earlier call left in the cache, and the later one sent again without reading it from there."""
    if old is None or new is None:
        return None
    cached = old.cache_read_tokens + old.cache_write_tokens
    # An automatic cache reports no writes, so only a read shows that the server has one.
    if automatic and (cached or new.cache_read_tokens) and old.input_tokens >= _SMALLEST_AUTOMATIC_PREFIX:
        cached = old.input_tokens
    lost = min(cached, new.input_tokens) - new.cache_read_tokens
    kept_all_it_had = new.cache_read_tokens >= old.cache_read_tokens
    slack = max(_SMALLEST_AUTOMATIC_PREFIX, cached * _AUTOMATIC_SLACK) if automatic and kept_all_it_had else 1
    return lost if lost >= slack else 0


def first_edit(old: Request, new: Request, only_grew: bool) -> RequestChange | None:
    """The first change, in the order in which the provider reads a prompt, that is not added at its end."""
    settings = list(parameter_changes(old, new))
    old, new = in_prefix(old), in_prefix(new)
    sections = {"tools": tool_changes, "system": system_changes, "messages": message_changes}
    for step in prefix_order(new.dialect):
        if step in sections and only_grew:
            continue
        if step in sections:
            edits = [change for change in sections[step](old, new) if not _is_attribution(change, old, new)]
        else:
            edits = [change for change in settings if setting_differs(step, change.pointer, old, new)]
        if edit := next((change for change in edits if change.breaks_at is not None), None):
            return edit
    return None


def _is_marked_but_short(request: Request, usage: Usage) -> bool:
    """Anthropic silently caches nothing below a size that depends on the model."""
    is_short = not usage.cache_write_tokens and usage.input_tokens < LARGE_PREFIX_TOKENS
    return is_short and bool(markers(request) or automatic_marker(request))


def _was_cached(old: Sent, edit: RequestChange) -> bool:
    if old.request.dialect == ANTHROPIC and not markers(old.request) and not automatic_marker(old.request):
        # A gateway may have added the markers.
        return bool(old.usage and old.usage.cache_read_tokens + old.usage.cache_write_tokens)
    return is_cached(old.request, edit.breaks_at or "")


def _is_attribution(change: RequestChange, old: Request, new: Request) -> bool:
    firsts = (request.system[0].text if request.system else "" for request in (old, new))
    return change.pointer == "/system/0" and all(text.startswith(_ATTRIBUTION) for text in firsts)
