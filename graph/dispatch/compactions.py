"""Rows for the compactions that an agent reports."""

from turngraph.dispatch.transaction import Applying
from turngraph.model import jsondata
from turngraph.model.events import Compacted
from turngraph.model.kinds import Order, Outcome, Purpose
from turngraph.model.records import Turn
from turngraph.store.compactions import last_good_turn, note_compaction


def project_compaction(applying: Applying) -> None:
    data: Compacted = applying.data
    writer, session_id = applying.writer, applying.session.id
    before = last_good_turn(writer, session_id, applying.at)
    summary_call = before and writer.first(
        Turn,
        Order.OLDEST_FIRST,
        session_id=session_id,
        since=before.at,
        purpose=Purpose.COMPACTION,
        outcome=Outcome.OK,
    )
    note_compaction(
        writer,
        session_id,
        applying.at,
        before,
        summary_turn_id=summary_call.id if summary_call and summary_call.at <= applying.at else None,
        summary_chunk=writer.chunks.put(jsondata.dumps({"text": data.summary})) if data.summary else None,
        **data.model_dump(exclude={"summary"}),
    )
