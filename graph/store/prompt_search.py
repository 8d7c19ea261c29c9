"""Searches system prompts. They are in sessions' state, not in the index, so the latest are read through."""

from collections.abc import Iterator
from typing import Any

from turngraph.model.kinds import Order
from turngraph.model.records import Message, Session
from turngraph.model.secrets import mask
from turngraph.model.terms import Wanted
from turngraph.store.content import parts_of
from turngraph.store.history import current_state
from turngraph.store.reader import Reader
from turngraph.store.search_index import searchable_text

_MOST_SESSIONS = 200
_MOST_OPENING = 3
_PASSAGE = 160


def matching_prompts(reader: Reader, wanted: Wanted, where: dict[str, Any]) -> Iterator[tuple[Session, str]]:
    """Newest first, masked. An agent's sessions share most of a prompt, so each passage is given once."""
    filters = {"id": where["session_id"], "since": where["since"], "until": where["until"]}
    passages: set[str] = set()
    for session in reader.find(Session, Order.NEWEST_FIRST, _MOST_SESSIONS, **filters):
        prompt = current_state(reader, session).get("systemPrompt")
        if not isinstance(prompt, str) or not wanted.phrases_are_in(prompt):
            continue
        passage = wanted.snippet(prompt, _PASSAGE)
        if passage not in passages and wanted.matches(text := mask(prompt)):
            passages.add(passage)
            if not _is_found_as_a_message(reader, wanted, session):
                yield session, text


def _is_found_as_a_message(reader: Reader, wanted: Wanted, session: Session) -> bool:
    """In some dialects the prompt opens the list of messages."""
    opening = reader.find(Message, Order.OLDEST_FIRST, _MOST_OPENING, session_id=session.id)
    return any(
        each.role == "system" and wanted.matches(searchable_text(parts_of(reader, each))) for each in opening
    )
