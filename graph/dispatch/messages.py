"""Rows for messages, and for the tool calls that they open and answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from turngraph.dialects.fields import json_text
from turngraph.dispatch import tool_calls
from turngraph.dispatch.transaction import Applying
from turngraph.model import jsondata
from turngraph.model.conversation import Part
from turngraph.model.events import MessageAdded, ToolCalled, ToolFinished
from turngraph.model.ids import new_id
from turngraph.model.kinds import PartKind, ToolStatus
from turngraph.model.records import Message
from turngraph.store.content import encode_parts
from turngraph.store.pieces import Piece
from turngraph.store.search_index import index_chunk
from turngraph.store.writer import Writer


@dataclass(frozen=True)
class Place:
    """Where and when a message belongs."""

    session_id: str
    turn_id: str | None
    at: datetime


def add_message(
    writer: Writer,
    place: Place,
    role: str,
    parts: Sequence[Part],
    *,
    content: Piece | None = None,
    dialect: str | None = None,
    delivered: bool = True,
) -> Message:
    """Store a message. `content` is how it is stored, in `dialect`; by default, as its parts.

    The tool calls of a reply that was not `delivered` whole never reached the agent, and make no rows.
    """
    content = content or writer.chunks.splitter.split(encode_parts(parts)).root
    (chunk,) = writer.chunks.put_pieces([content])
    index_chunk(writer, chunk, parts)
    message = Message(id=new_id("m"), role=role, chunk=chunk, dialect=dialect, **vars(place))
    writer.add(message, weight=content.size)
    if delivered:
        tool_calls.pair(writer, message, parts)
    return message


def project_message(applying: Applying) -> None:
    data: MessageAdded = applying.data
    if data.parts is not None:
        _add(applying, data.role, [part.as_part() for part in data.parts])
    else:
        content = applying.writer.chunks.splitter.split(jsondata.dumps({"text": data.text})).root
        _add(applying, data.role, [Part(PartKind.TEXT, data.text or "")], content)


def project_call(applying: Applying) -> None:
    data: ToolCalled = applying.data
    part = Part(PartKind.TOOL_CALL, json_text(data.arguments), call_id=data.call_id, name=data.name)
    known = tool_calls.calls_like(applying.writer, applying.session.id, part) if data.call_id else []
    # The wire may have shown this call already.
    if not any(call.status is ToolStatus.PENDING for call in known):
        _add(applying, "assistant", [part])


def project_result(applying: Applying) -> None:
    data: ToolFinished = applying.data
    part = Part(
        PartKind.TOOL_RESULT, json_text(data.output), call_id=data.call_id, name=data.name, failed=data.failed
    )
    if data.name and not tool_calls.calls_like(applying.writer, applying.session.id, part):
        _add(applying, "assistant", [Part(PartKind.TOOL_CALL, call_id=data.call_id, name=data.name)])
    _add(applying, "tool", [part])


def _add(applying: Applying, role: str, parts: list[Part], content: Piece | None = None) -> None:
    place = Place(applying.session.id, applying.turn_id, applying.at)
    applying.result = {"message": add_message(applying.writer, place, role, parts, content=content).id}
