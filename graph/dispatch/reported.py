"""Calls and tool runs that are known only by a summary: their event types, handler and rows."""

from functools import partial
from typing import Any

from turngraph.dialects.failures import failure_from_text
from turngraph.dispatch import identity, reported_lineage, tool_calls
from turngraph.dispatch.errors import Sighting, record_error, short_id
from turngraph.dispatch.identity_sessions import unite_sessions
from turngraph.dispatch.messages import Place, add_message
from turngraph.dispatch.registry import EventType, Handled
from turngraph.dispatch.reported_attempts import is_answered, settle_turn, store_reply
from turngraph.dispatch.transaction import Applying
from turngraph.dispatch.warnings import judge_report
from turngraph.model.conversation import Failure, Part
from turngraph.model.events import Event
from turngraph.model.ids import new_id
from turngraph.model.kinds import ErrorKind, Outcome, PartKind, Purpose, ToolStatus
from turngraph.model.records import Turn
from turngraph.model.reported import ExchangeReported, SessionIdentified, ToolReported
from turngraph.store.history import State
from turngraph.store.tables.reports import Report, reports

# What a later report of the same attempt may add.
_LATE_FIELDS = ("provider", "dialect", "served_model", "stop_reason", "reply_id", "request_id")


def note_exchange(state: State, event: Event) -> Handled:
    exchange = ExchangeReported.model_validate(event.data)
    if exchange.purpose is not Purpose.CONVERSATION:
        return state, (), None
    shown = {
        "model": exchange.requested_model or exchange.served_model,
        "contextTokens": exchange.usage and exchange.usage.input_tokens,
    }
    return state | {key: value for key, value in shown.items() if value}, (), None


def project_exchange(applying: Applying) -> None:
    exchange: ExchangeReported = applying.data
    writer = applying.writer
    _note_inference(applying)
    failure = _failure(exchange)
    told = _report_of(applying, failure)
    known = writer.first(Report, id=told.id) if exchange.key or exchange.reply_id else None
    turn = writer.get(Turn, known.turn_id) if known else None
    if known and turn:
        report = writer.update(known, **_news(known, told))
        if known.session_id != told.session_id:
            reported_lineage.take_input(applying, turn, repeated=True)
        twin = (
            identity.twin_of(writer, report)
            if report.attempt_id == report.id and _gained_id(known, report)
            else None
        )
    else:
        if known:
            writer.delete(reports, reports.c.id == known.id)
        previous = reported_lineage.named_turn(applying, exchange.previous) if failure else None
        twin = identity.twin_of(writer, told, previous)
        turn = reported_lineage.turn_for(applying, told, twin.turn if twin else None)
        placed = {"turn_id": turn.id, "attempt_id": twin.attempt_id if twin else told.id}
        report = writer.add(told.model_copy(update=placed))

    if exchange.purpose is not Purpose.CONVERSATION and turn.last_capture_id is None:
        turn = writer.update(turn, purpose=exchange.purpose)
    reply = [part.as_part() for part in exchange.reply]
    is_alone = report.attempt_id == report.id
    if is_alone or report.reply_message_id or not is_answered(writer, report):
        report = store_reply(writer, turn, report, reply)
    if failure and report.error_id is None:
        report = _record_failure(applying, turn, report, failure)
    judge_report(applying.transaction, settle_turn(applying.transaction, turn, applying.seq), reply)
    applying.turn_id, applying.result = turn.id, {"turn": turn.id}
    if twin or turn.session_id != applying.session.id or turn.last_capture_id:
        applying.afterwards.append(partial(_join, applying, report, twin))
    if exchange.messages and turn.first_seq == applying.seq:
        reported_lineage.link_later_turn(writer, turn, report)


def _join(applying: Applying, report: Report, twin: identity.Twin | None) -> None:
    exchange: ExchangeReported = applying.data
    writer = applying.writer
    relatives = [twin.turn if twin else None, reported_lineage.named_turn(applying, exchange.retry_of)]
    previous = reported_lineage.named_turn(applying, exchange.previous)
    identity.join(applying.transaction, report, twin, [turn for turn in relatives if turn], previous)
    if turn := writer.get(Turn, report.turn_id):
        unite_sessions(applying.transaction, turn.session_id, applying.session.id)


def _note_inference(applying: Applying) -> None:
    if applying.data.session_inferred and applying.session.id == applying.event.session:
        applying.session.change(inferred=True)


def _failure(exchange: ExchangeReported) -> Failure | None:
    if exchange.ending is not Outcome.FAILED:
        return None
    error = exchange.error
    failure = failure_from_text(error.message, error.status or None) if error else failure_from_text("")
    failure.request_id = short_id(exchange.request_id or failure.request_id)
    if error and error.kind and failure.kind in (ErrorKind.UNKNOWN, ErrorKind.INVALID_REQUEST):
        failure.kind = error.kind
    return failure


def _report_of(applying: Applying, failure: Failure | None) -> Report:
    exchange: ExchangeReported = applying.data
    key = exchange.key or (exchange.reply_id and f"{exchange.source} {exchange.provider} {exchange.reply_id}")
    report_id = reported_lineage.report_id(applying, key) if key else new_id("rep")
    fields: dict[str, Any] = {
        name: getattr(exchange, name) for name in (*_LATE_FIELDS, "source", "attempts", "position")
    }
    if failure:
        fields["request_id"] = failure.request_id
    is_running = exchange.ending is Outcome.RUNNING
    return Report(
        id=report_id,
        at=applying.at,
        ended_at=None if is_running else max(exchange.ended_at or applying.at, applying.at),
        session_id=applying.session.id,
        turn_id="",
        attempt_id=report_id,
        outcome=exchange.ending,
        conversation_key=reported_lineage.conversation_key(exchange),
        **fields | dict(exchange.usage or ()),
    )


def _news(known: Report, told: Report) -> dict[str, Any]:
    """A record only grows, since the report in hand may come from an older copy of its file."""
    news = {name: getattr(told, name) for name in _LATE_FIELDS if getattr(known, name) is None}
    if told.usage and told.usage.output_tokens >= (known.output_tokens or 0):
        news |= dict(told.usage)
    # A fork's copy has times of its own.
    if known.session_id == told.session_id and told.ended_at:
        news["ended_at"] = max(told.ended_at, known.ended_at or told.ended_at)
        if known.outcome in (Outcome.RUNNING, Outcome.OK):
            news["outcome"] = told.outcome
    return news


def _gained_id(known: Report, report: Report) -> bool:
    return (known.reply_id, known.request_id) != (report.reply_id, report.request_id)


def _record_failure(applying: Applying, turn: Turn, report: Report, failure: Failure) -> Report:
    exchange: ExchangeReported = applying.data
    sighting = Sighting(
        failure,
        report.ended_at or report.at,
        applying.seq,
        turn.session_id,
        exchange.provider,
        turn.requested_model or exchange.served_model or applying.session.record.model,
        turn,
        harness_message=exchange.error.message if exchange.error else None,
    )
    return applying.writer.update(report, error_id=record_error(applying.transaction, sighting).id)


def project_tool_run(applying: Applying) -> None:
    run: ToolReported = applying.data
    writer, session_id = applying.writer, applying.session.id
    _note_inference(applying)
    result = Part(PartKind.TOOL_RESULT, run.output, call_id=run.call_id, name=run.name, failed=run.failed)
    calls = tool_calls.calls_like(writer, session_id, result)
    if run.call_id and calls and calls[0].result_message_id:
        # A later request showed the result first, but a request seldom says that it was a failure.
        if run.failed:
            writer.update(calls[0], status=ToolStatus.FAILED)
        return
    if not any(call.status in (ToolStatus.PENDING, ToolStatus.UNANSWERED) for call in calls):
        turn = reported_lineage.latest_turn(writer, session_id, applying.at)
        call = Part(PartKind.TOOL_CALL, run.arguments, call_id=run.call_id, name=run.name)
        add_message(writer, Place(session_id, turn.id if turn else None, applying.at), "assistant", [call])
    add_message(writer, Place(session_id, None, run.ended_at or applying.at), "tool", [result])


def project_identity(applying: Applying) -> None:
    data: SessionIdentified = applying.data
    applying.transaction.sessions.open(data.inferred_id, applying.at, inferred=True)
    applying.afterwards.append(
        partial(unite_sessions, applying.transaction, applying.session.id, data.inferred_id)
    )


EVENT_TYPES = (
    EventType(
        "exchange.reported",
        "A model call known by its summary. It joins other views of the call on the reply id or request id.",
        note_exchange,
        ExchangeReported,
        project_exchange,
    ),
    EventType("tool.reported", "A tool's whole run.", model=ToolReported, projector=project_tool_run),
    EventType(
        "session.identified",
        "An inferred session turned out to be this one, and is merged into it.",
        model=SessionIdentified,
        projector=project_identity,
    ),
)
