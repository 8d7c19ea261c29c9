"""Records the end of a call: its response, reply, usage and error."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from turngraph.dispatch.errors import Sighting, claim_reports, record_error, short_id
from turngraph.dispatch.identity import join_capture
from turngraph.dispatch.messages import NewMessage, Place
from turngraph.dispatch.tool_events import adopt_early_calls
from turngraph.dispatch.transaction import Transaction
from turngraph.dispatch.warnings import judge_capture
from turngraph.intake.compaction import note_summary_call
from turngraph.intake.opening import exchange_data
from turngraph.intake.received import Result
from turngraph.model.conversation import Part, Reply
from turngraph.model.kinds import Outcome, PartKind, Purpose
from turngraph.model.markers import text_markers
from turngraph.model.records import Capture, Turn
from turngraph.model.usage import Usage
from turngraph.store.content import request_of, text_of
from turngraph.store.deferred import Stage
from turngraph.store.markers import note_maker
from turngraph.store.writer import Writer

# A refused probe is no failure of the agent's.
_PROBING_METHODS = ("HEAD", "OPTIONS")
_MOST_TOKENS = 2**40


def close_call(
    transaction: Transaction,
    capture_id: str,
    result: Result,
    progress: dict[str, Any],
    origin: str,
    prefill: str = "",
) -> None:
    writer = transaction.writer
    if (capture := writer.get(Capture, capture_id)) is None:
        return
    turn = writer.get(Turn, capture.turn_id)
    reply = result.reply if turn else None
    usage = _plausible(reply.usage) if reply else None
    at = capture.at + timedelta(milliseconds=progress["duration_ms"])
    ending = {
        "outcome": result.outcome,
        "request_id": short_id(result.request_id),
        "served_model": reply.model if reply else None,
        "stop_reason": reply.stop_reason if reply else None,
        "reply_message_id": _add_reply(transaction, turn, result, at) if turn else None,
    }
    columns = progress | ending | (vars(usage) if usage else {}) | _response_columns(writer, capture, result)
    # An interrupted call has no reply but what it had reported.
    partial_text = capture.partial_text if result.head is None else None
    capture = writer.update(capture, **columns, partial_text=partial_text, lease_until=None)

    seq = _log_finish(transaction, capture, reply, at, origin)
    if turn is not None:
        if usage is not None:
            transaction.sessions.open(turn.session_id, at).add_usage(usage)
        turn = _finish_turn(writer, turn, capture, usage, ending | {"ended_at": at, "last_seq": seq}, reply)
        writer.deferred.add(Stage.WARNINGS, partial(judge_capture, transaction, turn, capture, reply))
        note_summary_call(writer, turn)
        if prefill and reply and turn.purpose is Purpose.CONVERSATION:
            # The client sends the two back as one text.
            note_maker(writer, turn.id, text_markers([Part(PartKind.TEXT, prefill + text_of(reply.parts))]))
    if result.failure is not None and capture.method not in _PROBING_METHODS:
        sighting = Sighting(
            result.failure,
            at,
            seq,
            capture.session_id,
            capture.provider,
            capture.requested_model,
            turn,
            capture,
            request=lambda: request_of(writer, capture),
        )
        record_error(transaction, sighting)
    elif turn is not None and (origin != "proxy" or result.outcome is not Outcome.OK):
        # The proxy records a whole reply before any harness can have read it and complained.
        claim_reports(transaction, capture, turn)
    join_capture(transaction, capture)


def amend_response(writer: Writer, capture_id: str, result: Result) -> None:
    if (capture := writer.get(Capture, capture_id)) is not None:
        writer.update(capture, **_response_columns(writer, capture, result))


def _response_columns(writer: Writer, capture: Capture, result: Result) -> dict[str, Any]:
    """Store the response, in place of any that was stored while its last bytes were still to come."""
    if result.head is None or capture.evicted:
        return {}
    before = writer.chunks.added_bytes
    writer.chunks.release(capture.response_head, capture.response_body)
    head, body = writer.chunks.put_pieces(result.pieces)
    return {
        "response_head": head,
        "response_body": body,
        "weight": capture.weight + writer.chunks.added_bytes - before,
    }


def interrupt(transaction: Transaction, capture: Capture) -> None:
    """End a call whose process stopped renewing its lease."""
    progress = {"duration_ms": capture.last_activity_ms or capture.first_byte_ms or 0.0}
    close_call(
        transaction, capture.id, Result(Outcome.INTERRUPTED, request_id=capture.request_id), progress, "lease"
    )


def _plausible(usage: Usage | None) -> Usage | None:
    return usage if usage and all(0 <= count < _MOST_TOKENS for count in vars(usage).values()) else None


def _add_reply(transaction: Transaction, turn: Turn, result: Result, at: datetime) -> str | None:
    writer, reply = transaction.writer, result.reply
    if reply is None:
        return None
    if turn.purpose in (Purpose.CONVERSATION, Purpose.COMPACTION):
        note_maker(writer, turn.id, result.markers, first_time=turn.attempts == 1)
    if not reply.parts:
        return None
    place = Place(turn.session_id, turn.id, at)
    delivered = result.outcome is Outcome.OK and turn.purpose is Purpose.CONVERSATION
    message = NewMessage(writer, place, "assistant", reply.parts, result.reply_piece)
    writer.deferred.add(Stage.MESSAGES, partial(message.add, delivered=delivered))
    # In most sessions nothing else happens during a call, and there is nothing to look up.
    if delivered and transaction.sessions.open(turn.session_id, at).record.last_active_at > turn.at:
        writer.deferred.add(Stage.MESSAGES, partial(adopt_early_calls, writer, message.record, reply.parts))
    return message.record.id


def _log_finish(
    transaction: Transaction, capture: Capture, reply: Reply | None, at: datetime, origin: str
) -> int:
    if capture.session_id is None:
        # No session's log has a place for it, but those who follow errors need it in order.
        return transaction.writer.next_seq()
    calls = (
        [part for part in reply.parts if part.kind is PartKind.TOOL_CALL and not part.server_side]
        if reply
        else []
    )
    facts = {
        "contextTokens": capture.input_tokens,
        "toolCalls": len(calls) if capture.outcome is Outcome.OK else 0,
    }
    data = (
        exchange_data(capture)
        | {"outcome": capture.outcome}
        | {key: value for key, value in facts.items() if value}
    )
    return transaction.apply_later(
        session=capture.session_id,
        type="exchange.finished",
        data=data,
        at=at,
        turn=capture.turn_id,
        origin=origin,
    )


def _finish_turn(
    writer: Writer,
    turn: Turn,
    capture: Capture,
    usage: Usage | None,
    ending: dict[str, Any],
    reply: Reply | None,
) -> Turn:
    """A turn's usage is that of all its attempts; the rest is its last attempt's."""
    changes: dict[str, Any] = turn.counts_with(usage) if usage else {}
    if turn.last_capture_id == capture.id:
        changes |= ending | {"reply_id": short_id(reply.id) if reply else None}
    return writer.update(turn, **changes)
