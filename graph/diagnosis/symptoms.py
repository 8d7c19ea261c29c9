"""The rules behind warnings. Most see only a few figures of a call, since they run for every one."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from turngraph.diagnosis.excerpts import counted, duration, quoted
from turngraph.diagnosis.model_names import is_another_model
from turngraph.dialects.fields import as_dict, as_text
from turngraph.model import warnings
from turngraph.model.conversation import Part, Request
from turngraph.model.jsondata import dumps, loads
from turngraph.model.kinds import Outcome, PartKind
from turngraph.model.records import Capture, Turn

REPEATS = 3
# No provider's caching minimum is higher.
LARGE_PREFIX_TOKENS = 4096
CACHE_LIFETIME = timedelta(minutes=5)
CHARACTERS_PER_TOKEN = 4

# Nothing comes before the end of a call that is not streamed, so its silence says much less.
_UNSTREAMED_PATIENCE = 10
_CAP_REASONS = frozenset(("max_tokens", "max_output_tokens", "length", "model_length"))
_WINDOW_REASON = "model_context_window_exceeded"
_EDITING_WORDS = frozenset(("edit", "editor", "multiedit", "write", "patch", "replace"))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Symptom(NamedTuple):
    code: str
    explanation: str
    fix: str


class ToolRun(NamedTuple):
    name: str
    # Equal for the same arguments with the same result.
    key: tuple[int, int | None]
    failed: bool


def closing_silence(capture: Capture, duration_ms: float) -> float:
    """Seconds from the last event that was not a ping to the call's end, or to now."""
    return (duration_ms - (capture.last_activity_ms or 0.0)) / 1000


def stall(capture: Capture, silence: float, threshold: float, *, streaming: bool) -> Symptom | None:
    if silence < threshold * (1 if streaming else _UNSTREAMED_PATIENCE):
        return None
    fix = "Give the client an idle timeout that ignores pings, and retry when it fires."
    if capture.status is None:
        stage = "The provider had not begun to respond."
    elif capture.first_content_ms is None:
        stage = "No content had come, so the model may have been thinking unseen."
    else:
        stage = "The reply had begun, so this is a hang rather than thinking."
    if capture.outcome is Outcome.RUNNING:
        stage = stage.replace("had", "has").replace("have been", "be")
        return Symptom(warnings.STALLED, f"No event but pings for {duration(silence)} so far. {stage}", fix)
    if capture.outcome is Outcome.OK:
        seen = f"No event but pings for {duration(silence)} after the reply. Its stream was never ended."
        return Symptom(warnings.STALLED, seen, fix)
    ending = "the client gave up" if capture.outcome is Outcome.ABORTED else "the call broke off"
    return Symptom(
        warnings.STALLED, f"No event but pings for {duration(silence)}, until {ending}. {stage}", fix
    )


def truncation(turn: Turn, output_tokens: int | None, parts: Sequence[Part]) -> Symptom | None:
    cap, reason = turn.output_cap, (turn.stop_reason or "").lower()
    if cap is not None and cap <= 1:
        return None
    fix = "Raise the output cap, or ask for the output in smaller pieces."
    if reason == _WINDOW_REASON:
        how, fix = "filled the context window", "Compact the history, to leave room for the reply."
    elif reason in _CAP_REASONS:
        how = f"reached the output cap{f' of {cap:,}' if cap else ''} (stop reason {turn.stop_reason})"
    # A count well over the cap shows that the cap was not what stopped it.
    elif cap and output_tokens and cap <= output_tokens <= cap * 1.02 + 1:
        how = f"used its whole cap of {cap:,} tokens, although its stop reason is {quoted(turn.stop_reason)}"
    else:
        return None
    in_call = parts and parts[-1].kind is PartKind.TOOL_CALL
    where = f" It ends in a call of {quoted(parts[-1].name)}." if in_call else ""
    return Symptom(warnings.OUTPUT_TRUNCATED, f"The reply {how}.{where}", fix)


def bad_arguments(parts: Sequence[Part]) -> Symptom | None:
    for part in filter(_takes_json, parts):
        try:
            if isinstance(loads(part.text), dict):
                continue
            flaw = "are not a JSON object"
        except ValueError:
            flaw = "are not valid JSON" if part.text.rstrip().endswith("}") else "stop before the JSON ends"
        size = counted(len(part.text), "character")
        return Symptom(
            warnings.BAD_TOOL_ARGUMENTS,
            f"The arguments of {quoted(part.name)} ({size}) {flaw}. Some servers refuse their replay.",
            "Do not run the call. Answer it with an error, and keep `{}` as its arguments in the history.",
        )
    return None


def _takes_json(part: Part) -> bool:
    """Custom tools take free text. A transcript does not say which those are, so there the text must."""
    if part.kind is not PartKind.TOOL_CALL or part.server_side or not part.text.strip():
        return False
    if part.raw is None:
        return part.text.lstrip().startswith('{"')
    return not as_text(as_dict(part.raw).get("type")).startswith("custom")


def mismatch(turn: Turn) -> Symptom | None:
    requested, served = turn.requested_model, turn.served_model
    if not (requested and served and is_another_model(requested, served)):
        return None
    return Symptom(
        warnings.MODEL_MISMATCH,
        f"The request asked for {quoted(requested)}, but {quoted(served)} answered.",
        "Check the gateway's routing and fallbacks, and the account's access to the model.",
    )


def loop(latest: ToolRun, earlier: Sequence[ToolRun]) -> Symptom | None:
    """`earlier` is newest first."""
    repeats, looked_at = 1, 0
    for position, run in enumerate(earlier, 1):
        if run.key == latest.key:
            repeats, looked_at = repeats + 1, position
        elif not latest.failed and _is_progress(run, earlier):
            # A check that passes again after each new edit is not a circle.
            break
    if repeats < REPEATS:
        return None
    outcome = "failure" if latest.failed else "result"
    return Symptom(
        warnings.TOOL_LOOP,
        f"{quoted(latest.name)} was called {repeats} times in {looked_at + 1} tool calls,"
        f" with the same arguments and the same {outcome}.",
        "Make the result say what to do differently, or stop the agent after a few repeats.",
    )


def _is_progress(run: ToolRun, runs: Sequence[ToolRun]) -> bool:
    edits = not _EDITING_WORDS.isdisjoint(map(str.lower, _WORD.findall(run.name)))
    return edits and not run.failed and runs.count(run) == 1


def uncached_prefix(sends: Sequence[Turn], prompt_tokens: int, *, reported: bool) -> Symptom | None:
    """`sends` is a session's latest calls, newest first. `prompt_tokens` estimates what they all open with.

    `reported` is false if the reply said nothing of the cache, not even that it read none.
    """
    if len(sends) < REPEATS:
        return None
    shared = [_shared_tokens(sends[at], sends[at + 1], prompt_tokens) for at in range(REPEATS - 1)]
    if min(shared) < LARGE_PREFIX_TOKENS or any(turn.cache_read_tokens for turn in sends[:-1]):
        return None
    seen = (
        f"{REPEATS} requests in a row began with the same {min(shared):,} tokens or so, with no cache read."
    )
    if not reported:
        fix = "This model reports cache reads. Check whether a gateway drops the figures, or the caching."
        return Symptom(warnings.UNCACHED_PREFIX, f"{seen} The reply has no cache figures at all.", fix)
    if sends[0].cache_write_tokens:
        fix = "Keep each cache marker within 20 blocks of the last, and stay on one account and region."
        return Symptom(
            warnings.UNCACHED_PREFIX, f"{seen} The cache is written, and paid for, but never hit.", fix
        )
    fix = (
        "Anthropic: add `cache_control`, and check that the gateway keeps it. OpenAI: set `prompt_cache_key`."
    )
    return Symptom(warnings.UNCACHED_PREFIX, seen, fix)


def opening_tokens(requests: Sequence[Request]) -> int:
    """Roughly, the prompt, tools and first messages of requests that have the same prompt and tools."""
    size = sum(len(part.text) for part in requests[0].system)
    size += sum(len(dumps(tool.raw)) for tool in requests[0].tools)
    for messages in zip(*(request.messages for request in requests), strict=False):
        first, *others = ([part.text for part in message.parts] for message in messages)
        for text, *copies in zip(first, *others, strict=False):
            if any(copy != text for copy in copies):
                break
            size += len(text)
        if any(other != first for other in others):
            break
    return size // CHARACTERS_PER_TOKEN


def _shared_tokens(turn: Turn, before: Turn, prompt_tokens: int) -> int:
    same = (turn.prompt_key, turn.served_model) == (before.prompt_key, before.served_model)
    if not same or turn.at - before.at > CACHE_LIFETIME:
        return 0
    # A prefix can be read only once an answer to it has begun, so calls side by side all miss.
    if before.ended_at and turn.at < before.ended_at and turn.previous_id != before.id:
        return 0
    sent, sent_before = turn.input_tokens or 0, before.input_tokens or 0
    # With no request to compare, a prompt that grew is taken to have kept its start.
    grew = sent >= sent_before if turn.extends_previous is None else turn.extends_previous
    resent = turn.history_key is not None and turn.history_key == before.history_key
    return (
        sent_before if resent or (grew and turn.previous_id == before.id) else min(prompt_tokens, sent_before)
    )
