"""Replies as compatible servers and gateways bend them."""

import json

import pytest

from turngraph.dialects.registry import DIALECTS
from turngraph.dialects.response import read_response
from turngraph.model.usage import Usage


def streamed(name, *events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return read_response(DIALECTS[name], 200, {}, body.encode())


def chunk(finish_reason=None, **delta):
    return {"id": "c1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def call(call_id, arguments, name=None, **fields):
    return {"id": call_id, "function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "deltas",
    [
        [
            call("a", "{", "f", index=0),
            call("b", "[", "g", index=1),
            call(None, "}", index=0),
            call("", "]", index=1),
        ],
        [call("a", "{}", "f"), call("b", "[]", "g")],
        [call("a", "{", "f", index=0), call("a", "}", "f", index=0), call("b", "[]", "g", index=0)],
    ],
    ids=["interleaved", "unnumbered", "all-zero"],
)
def test_chat_calls_are_told_apart_however_they_are_numbered(deltas):
    reply = streamed(
        "openai-chat", *(chunk(tool_calls=[delta]) for delta in deltas), chunk("tool_calls")
    ).reply()

    assert [(part.call_id, part.name, part.text) for part in reply.parts] == [
        ("a", "f", "{}"),
        ("b", "g", "[]"),
    ]


@pytest.mark.parametrize(
    "deltas",
    [
        [{"reasoning": "Th"}, {"reasoning": "ink"}],
        [{"reasoning_details": [{"type": "reasoning.text", "text": text}]} for text in ("Th", "ink")],
        [
            {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}
            for text in ("Th", "ink")
        ],
    ],
    ids=["vllm", "openrouter", "mistral"],
)
def test_chat_reasoning_is_read_under_any_of_its_names(deltas):
    reply = streamed(
        "openai-chat", *(chunk(**delta) for delta in deltas), chunk("stop", content="Hi")
    ).reply()

    assert [(part.kind, part.text) for part in reply.parts] == [("REASONING", "Think"), ("TEXT", "Hi")]


def test_azures_empty_opening_chunk_hides_nothing():
    opening = {"id": "", "model": "", "choices": [], "prompt_filter_results": [{}]}

    assert streamed("openai-chat", opening, chunk("stop", content="Hi"), opening).reply().id == "c1"


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("anthropic", {"usage": {"input_tokens": 30, "cache_read_input_tokens": 70, "output_tokens": 9}}),
        (
            "openai-chat",
            {"usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 70, "completion_tokens": 9}},
        ),
        (
            "openai-chat",
            {
                "usage": {
                    "prompt_tokens": 100,
                    "cached_tokens": 70,
                    "completion_tokens": 4,
                    "total_tokens": 109,
                    "completion_tokens_details": {"reasoning_tokens": 5},
                }
            },
        ),
        (
            "openai-responses",
            {
                "usage": {
                    "input_tokens": 100,
                    "input_tokens_details": {"cached_tokens": 70},
                    "output_tokens": 9,
                    "total_tokens": 109,
                    "output_tokens_details": {"reasoning_tokens": 5},
                }
            },
        ),
        (
            "gemini",
            {
                "usage_metadata": {
                    "prompt_token_count": 100,
                    "cached_content_token_count": 70,
                    "candidates_token_count": 4,
                    "thoughts_token_count": 5,
                }
            },
        ),
    ],
)
def test_input_includes_the_cache_and_output_includes_reasoning(name, document):
    assert DIALECTS[name].read_reply(document).usage == Usage(
        input_tokens=100, cache_read_tokens=70, output_tokens=9
    )


def test_a_closing_count_of_zero_does_not_erase_anthropics_input():
    start = {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 30, "cache_creation_input_tokens": 5}},
    }
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"input_tokens": 0, "output_tokens": 9},
    }

    assert streamed("anthropic", start, end).reply().usage == Usage(
        input_tokens=35, cache_write_tokens=5, output_tokens=9
    )


def test_responses_items_survive_a_last_event_that_omits_them():
    items = [{"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "ab"]
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    reply = streamed(
        "openai-responses", *done, {"type": "response.completed", "response": {"id": "r", "output": []}}
    ).reply()

    assert ([part.call_id for part in reply.parts], reply.stop_reason) == (["a", "b"], "completed")


@pytest.mark.parametrize(
    ("name", "event", "kind"),
    [
        (
            "openai-responses",
            {"type": "error", "code": "rate_limit_exceeded", "message": "Wait."},
            "RATE_LIMIT",
        ),
        (
            "openai-responses",
            {"type": "error", "error": {"code": "context_length_exceeded"}},
            "CONTEXT_OVERFLOW",
        ),
        (
            "openai-responses",
            {"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}},
            "QUOTA",
        ),
        ("openai-responses", {"type": "response.failed", "response": {"error": None}}, "SERVER"),
        ("openai-chat", chunk("error"), "SERVER"),
        ("openai-chat", chunk("insufficient_system_resource"), "OVERLOADED"),
        ("openai-chat", {"choices": [{"error": {"code": 429, "message": "Busy."}}]}, "RATE_LIMIT"),
        (
            "openai-chat",
            {"object": "error", "message": "No.", "type": "BadRequestError", "code": 400},
            "INVALID_REQUEST",
        ),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "SERVER"),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, None),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, None),
        ("gemini", {"response": {"candidates": [{"finishReason": "STOP"}]}}, None),
    ],
)
def test_the_way_a_stream_ends_decides_its_failure(name, event, kind):
    failure = streamed(name, event).failure(cut=False)

    assert (failure and failure.kind) == kind
