"""Builds OTLP/JSON exports."""

import json

from support.transcripts import START

TRACE = "ab" * 16
USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 5}


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {
        {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]: value
    }


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items() if value is not None]


def span(number, attributes, parent=None, trace=TRACE, events=(), **fields):
    """Its number is its id, and the second at which it starts."""
    start = (int(START.timestamp()) + number) * 10**9
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "span",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": start + 10**8,
        "attributes": pairs(attributes),
        "events": [{"name": name, "attributes": pairs(body)} for name, body in events],
    } | fields


def chat(number, reply_id, history=None, reply=None, session="s", extra=None, **options):
    """A GenAI span. Without a reply id it has no usage, as if it had failed."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-x",
        "gen_ai.conversation.id": session,
        "gen_ai.response.id": reply_id,
        "gen_ai.input.messages": history and json.dumps(history),
        "gen_ai.output.messages": reply and json.dumps([reply]),
    }
    return span(number, attributes | (USAGE if reply_id else {}) | (extra or {}), **options)


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def called(call_id):
    return {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": call_id, "name": "bash", "arguments": {}}],
    }


def answered(call_id):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": "done"}]}


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def post(service, *spans):
    response = service.http.post("/v1/traces", json=export(*spans))
    assert (response.status_code, response.json()) == (200, {})
