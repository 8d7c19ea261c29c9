"""An answer as the command line takes it, and an envelope as it prints it."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turngraph.model.markdown import unfenced
from turngraph.model.refusal import Refusal

ENVELOPE = """id status kind subjectId author step prompt expectedShape attemptsLeft expiresAt draft
  existing { id summary } errors { code path message }
  accepted { lens summary cause fix evidence { excerpt } }
  finding { id summary } mirror { store copied reason }"""


def read_answer(source: str) -> Any:
    """JSON itself, a file of it, or - for stdin."""
    try:
        if source.lstrip().startswith("{"):
            return json.loads(source)
        saved = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        return json.loads(unfenced(saved.decode(json.detect_encoding(saved))))
    except OSError as error:
        problem = f"Cannot read {source[:200]}: {error.strerror}"
    except (ValueError, RecursionError) as error:
        problem = f"This is not JSON: {error}"
    raise Refusal(
        "BAD_ANSWER", f"{problem}. Give a JSON object or a file of one, or use --summary.", "ANSWER"
    )


def citation(written: str) -> dict[str, Any]:
    """From CAPTURE, CAPTURE:response or SEQ, each perhaps followed by a JSON Pointer."""
    cited, slash, pointer = written.partition("/")
    name, _, side = cited.partition(":")
    if name.isdecimal() and len(name) < 16:
        return {"seq": int(name), "pointer": slash + pointer}
    return {"capture": name, "side": side or "request", "pointer": slash + pointer}


def envelope_lines(envelope: dict[str, Any]) -> Iterator[str]:
    yield f"{envelope['id']}: {envelope['status'].lower().replace('_', '-')}"
    for error in envelope["errors"]:
        yield f"  {error['code']}{' at ' + error['path'] if error['path'] else ''}: {error['message']}"
    if finding := envelope["finding"]:
        yield f"Committed as {finding['id']}: {finding['summary']}"
    else:
        yield from (f"Exists already: {each['id']}: {each['summary']}" for each in envelope["existing"])
    if envelope["prompt"]:
        yield envelope["prompt"]
        yield f"Shape: {json.dumps(envelope['expectedShape'])}"
        yield f"Attempts left: {envelope['attemptsLeft']}. Expires {envelope['expiresAt'][:16]} UTC."
        yield f"Next: turngraph findings submit {envelope['id']} --summary TEXT"
    elif envelope["status"] == "NEEDS_REVIEW":
        for note in envelope["accepted"]:
            yield f"{note['lens'] or 'conclusion'}, by {envelope['author']}: {note['summary']}"
            yield from (f"  {name}: {note[name]}" for name in ("cause", "fix") if note[name])
            yield from (f"  evidence: {each['excerpt'][:200]}" for each in note["evidence"])
        yield f"Next: turngraph findings approve {envelope['id']}"
    if mirror := envelope["mirror"]:
        outcome = "Mirrored" if mirror["copied"] else "Not mirrored"
        yield f"{outcome} to {mirror['store']}. {mirror['reason'] or ''}"
