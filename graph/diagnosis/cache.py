"""Why a request did not reuse the prompt cache of the one before it: an edit, or time."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from turngraph.diagnosis.changes import RequestChange, added
from turngraph.diagnosis.diff import message_changes, parameter_changes, system_changes, tool_changes
from turngraph.diagnosis.elements import every_part, member, message_parts
from turngraph.diagnosis.excerpts import duration
from turngraph.diagnosis.prefix import is_cached, lifetime_seconds, prefix_order, setting_differs
from turngraph.diagnosis.rules.cache_markers import automatic_marker, markers
from turngraph.diagnosis.servers import ANTHROPIC
from turngraph.model.base import Long, Record
from turngraph.model.conversation import Request
from turngraph.model.jsondata import dumps
from turngraph.model.kinds import PartKind
from turngraph.model.usage import Usage

_LOOKBACK_BLOCKS = 20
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
        edit = _first_image(old.request, new.request)
    if edit and (rebilled or _was_cached(old, edit)):
        edit = edit.model_copy(update={"summary": f"{edit.summary}; {cost}" if cost else edit.summary})
        status, explanation = CacheStatus.EDITED, f"At {edit.pointer or 'the URL'}, {edit.summary}"
        if idle_seconds > lifetime:
            explanation += f". {idle}, so it may have been lost anyway"
    elif rebilled and idle_seconds > lifetime:
        edit, status, explanation = None, CacheStatus.EXPIRED, f"Nothing was edited. {idle}; {cost}"
    elif rebilled:
        reason = next(_reasons_for_a_miss(old.request, new.request), "the provider did not serve it")
        edit, status, explanation = None, CacheStatus.MISSED, f"The prefix is intact, but {reason}; {cost}"
    elif new.usage and new.usage.cache_read_tokens:
        explanation = (
            f"{new.usage.cache_read_tokens:,} of {new.usage.input_tokens:,} prompt tokens were cached"
        )
        edit, status = None, CacheStatus.HIT
    else:
        edit, status, explanation = None, CacheStatus.UNUSED, "No cached tokens were reported"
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


def _was_cached(old: Sent, edit: RequestChange) -> bool:
    if old.request.dialect == ANTHROPIC and not markers(old.request) and not automatic_marker(old.request):
        # A gateway may have added the markers.
        return bool(old.usage and old.usage.cache_read_tokens + old.usage.cache_write_tokens)
    return is_cached(old.request, edit.breaks_at or "")


def _is_attribution(change: RequestChange, old: Request, new: Request) -> bool:
    firsts = (request.system[0].text if request.system else "" for request in (old, new))
    return change.pointer == "/system/0" and all(text.startswith(_ATTRIBUTION) for text in firsts)


def _reasons_for_a_miss(old: Request, new: Request) -> Iterator[str]:
    if _key_order(old) != _key_order(new):
        yield "the keys inside a tool's schema come in another order"
    if new.dialect != ANTHROPIC:
        return
    if not markers(new) and not automatic_marker(new):
        yield "this request has no cache marker"
    if (grown := len(message_parts(new)) - len(message_parts(old))) > _LOOKBACK_BLOCKS:
        yield f"{grown} blocks were added, and a marker looks back only {_LOOKBACK_BLOCKS}"
    asked_anew = any(part.kind is PartKind.TEXT for message in new.messages[-1:] for part in message.parts)
    thought = any(part.kind is PartKind.REASONING for part in message_parts(old))
    if asked_anew and thought and member(new.raw, "thinking", "type") == "enabled":
        yield "older models strip earlier thinking once the user speaks again"


def _key_order(request: Request) -> bytes:
    return dumps([tool.schema for tool in request.tools])


def _first_image(old: Request, new: Request) -> RequestChange | None:
    """On Anthropic a conversation's first image resets the cache of its messages, even at the end."""
    before, after = (
        [part for part in every_part(side) if part.kind is PartKind.IMAGE] for side in (old, new)
    )
    if new.dialect != ANTHROPIC or before or not after:
        return None
    return added(after[0].pointer, "the conversation's first image", "", "/messages")
