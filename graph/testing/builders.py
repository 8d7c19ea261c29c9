"""Builds requests, replies, streams and error envelopes in a named dialect."""

import copy
from collections.abc import Sequence
from typing import Any, Self

from turngraph.testing.script import Answer, Call, Fault, Result, Thinking, Tool
from turngraph.testing.writers.anthropic import AnthropicWriter
from turngraph.testing.writers.base import Json, Writer
from turngraph.testing.writers.gemini import GeminiWriter
from turngraph.testing.writers.openai_chat import OpenAIChatWriter
from turngraph.testing.writers.openai_responses import OpenAIResponsesWriter

_WRITERS: dict[str, Writer] = {
    "anthropic": AnthropicWriter(),
    "openai-chat": OpenAIChatWriter(),
    "openai-responses": OpenAIResponsesWriter(),
    "gemini": GeminiWriter(),
}


def writer_for(dialect: str) -> Writer:
    if dialect not in _WRITERS:
        raise ValueError(f"There is no dialect {dialect!r}. Use one of: {', '.join(_WRITERS)}.")
    return _WRITERS[dialect]


class Conversation:
    """A growing request. `history` is its message list in the dialect's own JSON, free to trim or edit."""

    def __init__(
        self,
        dialect: str,
        *,
        model: str | None = None,
        system: str | None = None,
        tools: Sequence[Tool] = (),
        stream: bool = False,
    ) -> None:
        self._writer = writer_for(dialect)
        self.dialect = dialect
        self.model = model or self._writer.default_model
        self.system = system
        self.tools = list(tools)
        self.stream = stream
        self.history: list[Json] = []

    def user(self, text: str) -> Self:
        self.history.append(self._writer.user(text))
        return self

    def assistant(self, *parts: Answer | str | Thinking | Call) -> Self:
        """Replay one `Answer` exactly as the provider sent it, or add a reply made of these parts."""
        loose = [part for part in parts if not isinstance(part, Answer)]
        for answer in [part for part in parts if isinstance(part, Answer)] + (
            [Answer(*loose)] if loose else []
        ):
            self.history += copy.deepcopy(self._writer.assistant(answer))
        return self

    def results(self, *results: Result) -> Self:
        self.history += self._writer.results(results)
        return self

    @property
    def path(self) -> str:
        return self._writer.path(self.model, self.stream)

    def body(self, **fields: Any) -> Json:
        """A copy of the request as it stands. `fields` set top-level keys; None removes one."""
        body = self._writer.request(self.model, self.system, self.tools, self.history, self.stream) | fields
        return copy.deepcopy({key: value for key, value in body.items() if value is not None})


def reply_body(dialect: str, answer: Answer, model: str | None = None) -> Json:
    writer = writer_for(dialect)
    return writer.reply(answer, answer.model or model or writer.default_model)


def stream_frames(dialect: str, answer: Answer, model: str | None = None) -> list[bytes]:
    """The answer as server-sent events, one to a frame."""
    writer = writer_for(dialect)
    return list(writer.frames(answer, answer.model or model or writer.default_model))


def error_body(dialect: str, fault: Fault) -> Json:
    return writer_for(dialect).error(fault)
