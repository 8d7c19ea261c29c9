"""Reasoning that was dropped from the history, or kept without what it led to."""

import re
from collections.abc import Iterator
from itertools import pairwise

from turngraph.diagnosis.elements import Run, client_calls, client_results, member, runs, type_of
from turngraph.diagnosis.excerpts import quoted
from turngraph.diagnosis.rule import Evidence, Rule, Suspect, all_of, any_of, shown_if
from turngraph.diagnosis.servers import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    RESPONSES,
    Server,
    gemini_version,
    model_name,
    server_of,
)
from turngraph.model.conversation import Request, Utterance
from turngraph.model.kinds import PartKind

_REASONING = r"thinking|reasoning|thought"


def item_id(item: Utterance) -> str | None:
    value = member(item.raw, "id")
    return value if isinstance(value, str) else None


def _missing(request: Request) -> Iterator[Suspect]:
    find = {ANTHROPIC: _missing_thinking, CHAT: _missing_content, GEMINI: _missing_signature}
    return find.get(request.dialect, _missing_item)(request)


def _open_turn(request: Request) -> list[Run]:
    """The model's steps since the user last spoke without answering a call."""
    steps: list[Run] = []
    for run in runs(request):
        if run.by_model:
            steps.append(run)
        elif not client_results(run.parts):
            steps = []
    return steps


def _missing_thinking(request: Request) -> Iterator[Suspect]:
    required = member(request.raw, "thinking", "type") == "enabled" and server_of(request) is Server.ANTHROPIC
    turns, steps = runs(request), _open_turn(request)
    opening = [step.messages[0].pointer for step in steps[:1]]
    # Words sent beside a result may have begun a new turn, and thinking after them shows that they did.
    for before, step in pairwise(turns[1 - 2 * len(steps) :] if steps else ()):
        spoke = step.by_model and len(client_results(before.parts)) < len(before.parts)
        if spoke and any(part.kind is PartKind.REASONING for part in step.parts[:1]):
            required = False
    for run in turns:
        parts, pointer = run.parts, run.messages[0].pointer
        if not run.by_model or not parts or parts[0].kind is PartKind.REASONING:
            continue
        found = quoted(type_of(parts[0]) or "text")
        explanation = (
            f"Thinking is on, but this assistant turn starts with {found} and not with its thinking."
        )
        is_empty = not any(part.text or part.kind is not PartKind.TEXT for part in parts)
        evidence = shown_if(required and not is_empty) if pointer in opening else Evidence.POSSIBLE
        yield Suspect(pointer, explanation, evidence)


def _missing_content(request: Request) -> Iterator[Suspect]:
    mode = member(request.raw, "thinking", "type")
    is_unset = mode is None and request.raw.get("reasoning_effort") != "none"
    by_default = is_unset and re.search(r"reasoner|-v[4-9]", model_name(request)) is not None
    required = server_of(request) is Server.DEEPSEEK and (mode == "enabled" or by_default)
    for message in request.messages:
        if message.role == "assistant" and member(message.raw, "reasoning_content") is None:
            evidence = shown_if(required) if client_calls(message.parts) else Evidence.POSSIBLE
            explanation = "This assistant message was sent back without its `reasoning_content`."
            yield Suspect(message.pointer, explanation, evidence, about=r"reasoning.content|thinking")
    # Gemini's compatible endpoint carries the signature on the first call.
    for message in (message for step in _open_turn(request) for message in step.messages):
        for call in client_calls(message.parts)[:1]:
            if not member(call.raw, "extra_content"):
                explanation = f"The call to {quoted(call.name)} was sent back without its thought signature."
                yield Suspect(
                    message.pointer, explanation, Evidence.LIKELY, (call.name,), "thought.?signature"
                )


def _missing_signature(request: Request) -> Iterator[Suspect]:
    required = gemini_version(request) >= (3, 0)
    spoken = [
        index
        for index, message in enumerate(request.messages)
        if message.role != "assistant"
        and any(part.kind is not PartKind.TOOL_RESULT for part in message.parts)
    ]
    open_from = max(spoken, default=-1)
    in_loop = {message.pointer for step in _open_turn(request) for message in step.messages}
    for index, message in enumerate(request.messages):
        for call in client_calls(message.parts)[:1]:
            if member(call.raw, "thoughtSignature") or member(call.raw, "thought_signature"):
                continue
            explanation = f"The call to {quoted(call.name)} opens a step but has no `thoughtSignature`."
            is_open = message.pointer in in_loop or index > open_from
            evidence = shown_if(required and index > open_from) if is_open else Evidence.POSSIBLE
            yield Suspect(call.pointer, explanation, evidence, (call.name,))


def _missing_item(request: Request) -> Iterator[Suspect]:
    for item in request.messages:
        if item_id(item) and type_of(item) != "reasoning" and item.role not in ("user", "system", "tool"):
            explanation = f"Item {quoted(item_id(item))} was sent back without the reasoning item before it."
            fix = "Send the reply's output items back whole, or drop this item's `id`."
            yield Suspect(item.pointer, explanation, Evidence.POSSIBLE, (item_id(item),), fix=fix)


def _orphaned(request: Request) -> Iterator[Suspect]:
    if request.dialect != RESPONSES:
        return
    checked = server_of(request) is Server.OPENAI
    led_to_output = False
    for item in reversed(request.messages):
        if type_of(item) != "reasoning":
            by_client = member(item.raw, "role") in ("user", "system", "developer")
            led_to_output = not by_client and not (type_of(item) or "").endswith("_output")
            if type_of(item) != "item_reference" or not (item_id(item) or "").startswith("rs_"):
                continue
        name = item_id(item)
        explanation = f"Reasoning item {quoted(name)} is not followed by the item that it led to."
        # Without an id the server cannot know what the item led to.
        evidence = Evidence.POSSIBLE if led_to_output else shown_if(checked and name is not None)
        yield Suspect(item.pointer, explanation, evidence, (name,))


REASONING_MISSING = Rule(
    code="reasoning-missing",
    summary="The model's reasoning was dropped from a turn that must carry it.",
    dialects={
        ANTHROPIC: "With `thinking.type: enabled`, the open turn starts with a thinking block.",
        CHAT: "In DeepSeek's thinking mode, messages with tool calls carry `reasoning_content`.",
        RESPONSES: "An item sent with its id comes with its reasoning item. Only the provider can tell.",
        GEMINI: "From Gemini 3, the first call of each step of the open turn has a `thoughtSignature`.",
    },
    points_at="the message (anthropic, openai-chat) or the call (openai-responses, gemini)",
    fix="Send each reply back whole, reasoning and signatures included.",
    wording=any_of(
        r"expected thinking or redacted_thinking",
        r"must start with a thinking block",
        r"first block must be thinking",
        r"reasoning_content.{0,40}(must be passed back|is missing)",
        r"missing reasoning_content",
        r"without its required reasoning item",
        r"missing an? thought_?signature",
    ),
    topic=all_of(
        _REASONING, r"missing|without|required|must (start|begin|include|be (passed|sent|included))|lacks"
    ),
    find=_missing,
    first_of_several=True,
)

REASONING_ORPHANED = Rule(
    code="reasoning-orphaned",
    summary="A reasoning item is not followed by the item that it led to.",
    dialects={RESPONSES: "A reasoning item is followed by the message or call that it led to."},
    points_at="the reasoning item",
    fix="Keep a reasoning item and the item after it together, ids included, or drop both.",
    wording=r"without its required following item",
    topic=all_of("reasoning", r"follow|orphan"),
    find=_orphaned,
)
