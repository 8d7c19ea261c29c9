"""Files that are easily taken for transcripts. Read as one, they would give wrong figures or none."""

from turngraph.dialects.fields import as_dict
from turngraph.intake.loose import Fields

_PRINTED = "it is what `{command}` printed. Import that run's own transcript, with --from {format}."


def look_alike(record: Fields) -> str | None:
    """What the file is instead, and what to do, if this record gives it away."""
    kind = record.get("type")
    if kind == "system" and record.get("subtype") == "init" and "session_id" in record:
        return _PRINTED.format(command="claude --output-format stream-json", format="claude-code")
    if kind == "thread.started":
        return _PRINTED.format(command="codex exec --json", format="codex")
    if kind == "agent_start":
        return _PRINTED.format(command="pi --mode json", format="pi")
    if "resourceSpans" in record:
        return "it holds OpenTelemetry spans. Post each line to a server's /v1/traces."
    # Droid's entries look like pi's, and Qwen Code's like Claude Code's.
    if kind == "session_start" or (kind == "user" and "parts" in as_dict(record.get("message"))):
        return "another agent wrote it, in a format of its own. Record that agent with `turngraph run`."
    return None
