"""Rows for a tool's run that is reported whole, as its span is."""

from turngraph.dispatch import tool_calls
from turngraph.dispatch.messages import Place, add_message
from turngraph.dispatch.reported_lineage import latest_turn, note_inference
from turngraph.dispatch.transaction import Applying
from turngraph.model.conversation import Part
from turngraph.model.kinds import PartKind, ToolStatus
from turngraph.model.reported import ToolReported


def project_tool_run(applying: Applying) -> None:
    run: ToolReported = applying.data
    writer, session_id = applying.writer, applying.session.id
    note_inference(applying)
    result = Part(PartKind.TOOL_RESULT, run.output, call_id=run.call_id, name=run.name, failed=run.failed)
    calls = tool_calls.calls_like(writer, session_id, result)
    if run.call_id and calls and calls[0].result_message_id:
        # A later request showed the result first, but a request seldom says that it was a failure.
        if run.failed:
            writer.update(calls[0], status=ToolStatus.FAILED)
        return
    if not any(call.status in (ToolStatus.PENDING, ToolStatus.UNANSWERED) for call in calls):
        turn = latest_turn(writer, session_id, applying.at)
        call = Part(PartKind.TOOL_CALL, run.arguments, call_id=run.call_id, name=run.name)
        add_message(writer, Place(session_id, turn.id if turn else None, applying.at), "assistant", [call])
    add_message(writer, Place(session_id, None, run.ended_at or applying.at), "tool", [result])
