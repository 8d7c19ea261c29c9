"""Builds transcripts in each agent's format. Every method that adds a record returns the builder."""

import json
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


def words(text):
    return {"type": "text", "text": text}


class Transcript:
    def __init__(self, start=START):
        self.records = []
        self.clock = start

    def tick(self):
        self.clock += timedelta(seconds=1)
        return self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def add(self, record):
        self.records.append(record)
        return self

    def text(self, lines=None):
        return "".join(json.dumps(record) + "\n" for record in self.records[:lines])

    def save(self, path, lines=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(lines), encoding="utf-8")
        return path


class ClaudeCode(Transcript):
    """`leaf` is the uuid that the next record descends from."""

    def __init__(self, session="s", agent=None, **options):
        super().__init__(**options)
        self.common = {"sessionId": session, "cwd": "/project", "isSidechain": agent is not None}
        self.common |= {"agentId": agent} if agent else {}
        self.prefix = f"{session}-{agent or 'main'}"
        self.leaf = None

    def node(self, type, **fields):
        uuid = f"{self.prefix}-{len(self.records)}"
        link = {"parentUuid": self.leaf, "uuid": uuid, "timestamp": self.tick()}
        self.leaf = uuid
        return self.add({"type": type} | link | self.common | fields)

    def user(self, content, **fields):
        return self.node("user", message={"role": "user", "content": content}, **fields)

    def line(self, reply_id, block, output=5, stop=None, model="claude-x", **fields):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10}
        message = {
            "id": reply_id,
            "role": "assistant",
            "model": model,
            "content": [block],
            "stop_reason": stop,
        }
        message["usage"] = usage | {"output_tokens": output}
        return self.node("assistant", **{"message": message, "requestId": f"req_{reply_id}"} | fields)

    def say(self, reply_id, text, **options):
        return self.line(reply_id, words(text), **options)

    def call(self, reply_id, call_id, name="Bash", **options):
        return self.line(
            reply_id, {"type": "tool_use", "id": call_id, "name": name, "input": {"n": 1}}, **options
        )

    def result(self, call_id, output="done", failed=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed}
        return self.user([block], **fields)

    def retried_error(self, **error):
        return self.node("system", subtype="api_error", retryAttempt=1, error=error)

    def final_error(self, text, **fields):
        return self.say(
            "synthetic", text, model="<synthetic>", isApiErrorMessage=True, requestId=None, **fields
        )

    def compact(self, summary):
        details = {"trigger": "auto", "preTokens": 9000}
        links = {"parentUuid": None, "logicalParentUuid": self.leaf}
        self.node("system", subtype="compact_boundary", compactMetadata=details, **links)
        return self.user(summary, isCompactSummary=True)

    def fork(self, session):
        fork = ClaudeCode(session, start=self.clock)
        fork.records = [record | {"sessionId": session} for record in self.records]
        fork.leaf = self.leaf
        return fork


class Codex(Transcript):
    def __init__(self, thread="t", start=START, ordinal=None, **header):
        super().__init__(start)
        self.ordinal = ordinal
        self.total = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        self.last = None
        self.line("session_meta", id=thread, cwd="/project", model_provider="openai", **header)

    def line(self, kind, **payload):
        position = {} if self.ordinal is None else {"ordinal": self.ordinal + len(self.records)}
        return self.add({"timestamp": self.tick(), "type": kind, "payload": payload} | position)

    def event(self, type, **payload):
        return self.line("event_msg", type=type, **payload)

    def item(self, type, **payload):
        return self.line("response_item", type=type, **payload)

    def context(self, turn=None):
        return self.line("turn_context", model="gpt-x", **({"turn_id": turn} if turn else {}))

    def message(self, role, text):
        kind = "output_text" if role == "assistant" else "input_text"
        return self.item("message", role=role, content=[{"type": kind, "text": text}])

    def user(self, text, turn=None):
        return self.context(turn).message("user", text).event("user_message", message=text)

    def say(self, text):
        return self.event("agent_message", message=text).message("assistant", text)

    def call(self, call_id):
        return self.item("function_call", call_id=call_id, name="shell", arguments='{"n": 1}')

    def result(self, call_id, output="done"):
        return self.item("function_call_output", call_id=call_id, output=output)

    def spend(self, output=5):
        self.last = {"input_tokens": 100, "cached_input_tokens": 80, "output_tokens": output}
        self.total = {key: self.total[key] + self.last[key] for key in self.total}
        return self

    def count(self):
        """A token_count with the totals as they stand."""
        info = self.last and {"total_token_usage": self.total, "last_token_usage": self.last}
        return self.event("token_count", info=info)

    def usage_record(self, reply_id):
        return self.line("token_usage_record", response_id=reply_id, model="gpt-x", usage=self.last)

    def copy(self, other):
        self.records += [record | {"timestamp": self.tick()} for record in other.records]
        self.total, self.last = other.total, other.last
        return self


class Pi(Transcript):
    """Format 3, or with `tree=False` format 1. `leaf` is the id that the next entry descends from."""

    def __init__(self, session="p", tree=True, **options):
        super().__init__(**options)
        self.tree, self.leaf = tree, None
        header = {"type": "session", "id": session, "timestamp": self.tick(), "cwd": "/project"}
        self.add(header | ({"version": 3} if tree else {}))

    def entry(self, type, **fields):
        links = {"id": f"{len(self.records):08x}", "parentId": self.leaf}
        self.leaf = links["id"]
        return self.add({"type": type, "timestamp": self.tick()} | (links if self.tree else {}) | fields)

    def message(self, role, **fields):
        return self.entry(
            "message", message={"role": role, "timestamp": self.clock.timestamp() * 1000} | fields
        )

    def user(self, text):
        return self.message("user", content=[words(text)])

    def reply(self, reply_id, *content, stop="stop", output=5, **fields):
        usage = {"input": 10, "cacheRead": 80, "cacheWrite": 10, "output": output}
        known = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-x", "usage": usage}
        known |= {"responseId": reply_id, "stopReason": stop, "content": list(content)}
        return self.message("assistant", **known | fields)

    def say(self, reply_id, text, **options):
        return self.reply(reply_id, words(text), **options)

    def call(self, reply_id, call_id, stop="toolUse", **options):
        block = {"type": "toolCall", "id": call_id, "name": "bash", "arguments": {"n": 1}}
        return self.reply(reply_id, block, stop=stop, **options)

    def result(self, call_id, output="done", failed=False):
        return self.message("toolResult", toolCallId=call_id, content=[words(output)], isError=failed)

    def fail(self, message):
        return self.reply(None, stop="error", errorMessage=message, usage={"input": 0, "output": 0})
