"""Full-text search over what was said, what tools returned and what failed."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from typing_extensions import Doc

from turngraph.live.context import Context
from turngraph.live.registry import resolver
from turngraph.model.base import ID, Internal, Record
from turngraph.model.paging import After, First, Page, Paging, Since, Until
from turngraph.model.records import ApiError, Message, Session, Turn
from turngraph.model.refusal import Refusal
from turngraph.model.terms import Wanted
from turngraph.store.search import Hit, Search

from .arguments import SessionId

_LONGEST_TEXT = 1000


class SearchSource(StrEnum):
    """Where a hit was found. Tool calls and their results are in messages."""

    MESSAGE = "MESSAGE"
    ERROR = "ERROR"


class SearchHit(Record):
    """A message or an error that holds the words."""

    source: SearchSource
    """Whether it is a message or an error."""
    id: ID
    """The id of the message or error."""
    at: datetime
    """When it was first seen."""
    role: str | None
    """A message's role; null for an error."""
    hit: Internal[Hit]
    words: Internal[str]


@resolver(on="Query")
def search(
    context: Context,
    text: Annotated[str, Doc('Words, paths or "quoted phrases". All must occur; each may start a word.')],
    session_id: SessionId = None,
    source: Annotated[SearchSource | None, Doc("Only messages, or only errors.")] = None,
    role: Annotated[str | None, Doc("Only messages with this role.")] = None,
    since: Since = None,
    until: Until = None,
    first: First = 10,
    after: After = None,
) -> Page[SearchHit]:
    """Full-text search of messages, tool calls, tool results and errors: who mentioned this? Newest first."""
    if len(text) > _LONGEST_TEXT:
        raise Refusal("BAD_ARGUMENT", f"text is over {_LONGEST_TEXT} characters. Give a few words.", "text")
    if not (wanted := Wanted(text)).terms:
        raise Refusal("BAD_ARGUMENT", "text has no letter or digit. Give a word to look for.", "text")
    store = context.store
    page = Search(
        store,
        wanted,
        {"session_id": session_id and store.current_id(session_id), "since": since, "until": until},
        role and role.lower(),
        in_messages=source is not SearchSource.ERROR,
        in_errors=source is not SearchSource.MESSAGE and role is None,
    ).page(Paging(first, after))
    return Page([_served(hit, text) for hit in page.nodes], page.page_info, page.count)


@resolver(on="SearchHit")
def snippet(found: SearchHit, length: Annotated[int, Doc("The most code points to return.")] = 160) -> str:
    """One line of the text around the match."""
    if length < 0:
        raise Refusal("BAD_ARGUMENT", f"length is {length}. Use 0 or more.", "length")
    return Wanted(found.words).snippet(found.hit.text, length)


@resolver(on="SearchHit")
def message(found: SearchHit) -> Message | None:
    """The message, if the hit is one."""
    return found.hit.record if isinstance(found.hit.record, Message) else None


@resolver(on="SearchHit")
def error(found: SearchHit) -> ApiError | None:
    """The error, if the hit is one."""
    return found.hit.record if isinstance(found.hit.record, ApiError) else None


@resolver(on="SearchHit")
def session(found: SearchHit, context: Context) -> Session | None:
    """The session that it was found in."""
    return context.store.follow(found.hit.record, "session_id", Session)


@resolver(on="SearchHit")
def turn(found: SearchHit, context: Context) -> Turn | None:
    """The turn that produced it, first sent it, or failed with it."""
    return context.store.follow(found.hit.record, "turn_id", Turn)


def _served(hit: Hit, words: str) -> SearchHit:
    record = hit.record
    source, role = (
        (SearchSource.MESSAGE, record.role) if isinstance(record, Message) else (SearchSource.ERROR, None)
    )
    return SearchHit(source=source, id=record.id, at=record.at, role=role, hit=hit, words=words)
