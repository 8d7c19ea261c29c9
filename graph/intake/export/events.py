"""Redacts the events of a bundle."""

from typing import Any

from turngraph.diagnosis.redaction.documents import Redactor
from turngraph.model.events import EXCHANGE_CAPTURED

_SHAPED_LIKE_THE_WIRE = ("message.added", "exchange.reported")
_OF_THE_USER = ("session.", "tool.", "job.")
_IMPERSONAL_KEYS = {
    *("model", "thinkingLevel", "client", "contextTokens", "trigger", "tokensBefore", "tokensAfter"),
    *("callId", "failed", "status", "endedAt", "sessionInferred"),
}
_KEYS = _IMPERSONAL_KEYS | {
    *("name", "parent", "cwd", "phase", "systemPrompt", "tools", "summary"),
    *("arguments", "output", "jobId", "detail"),
}


def redacted_event(redactor: Redactor, event: dict[str, Any]) -> dict[str, Any]:
    placeholders = redactor.placeholders
    free = {name: redactor.data(event[name]) for name in ("failure", "effects") if name in event}
    return (
        event
        | free
        | {
            "session": placeholders.session(event["session"]),
            "id": placeholders.digest(event["id"], 20),
            "data": _data(redactor, event["type"], event["data"]),
        }
    )


def _data(redactor: Redactor, type: str, data: Any) -> Any:
    if type == EXCHANGE_CAPTURED:
        # Its bodies were redacted as they were read. Off the proxy, a provider is named after its host.
        return data | ({"provider": "redacted"} if "." in data["provider"] else {})
    if type == "error.reported":
        return redactor.wire(data, failing=True)
    if type in _SHAPED_LIKE_THE_WIRE:
        fork = data.get("forkedFrom")
        forked = fork and {"forkedFrom": fork | {"session": redactor.placeholders.session(fork["session"])}}
        return redactor.wire(data) | (forked or {})
    if type.startswith(_OF_THE_USER):
        own = {key: _member(redactor, type, key, data[key]) for key in data if key in _KEYS}
        return own | redactor.data({key: data[key] for key in data if key not in _KEYS})
    return redactor.data(data)


def _member(redactor: Redactor, type: str, key: str, value: Any) -> Any:
    if key in _IMPERSONAL_KEYS or (key == "name" and type.startswith("tool.")):
        return value
    if key == "parent" and value:
        return redactor.placeholders.session(str(value))
    return redactor.wire({key: value})[key] if key in ("tools", "arguments") else redactor.data(value)
