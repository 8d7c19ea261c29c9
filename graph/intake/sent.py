"""A request as the recorder reads it: its head whole, and only those messages that are asked for."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from turngraph.dialects.base import Dialect
from turngraph.dialects.registry import recognise
from turngraph.intake.call import Call
from turngraph.intake.clients import identify
from turngraph.intake.encodings import Decoder, Undecodable
from turngraph.model import jsondata, limits
from turngraph.model.conversation import Request, Utterance
from turngraph.model.ids import key_from, key_of
from turngraph.model.kinds import Purpose
from turngraph.model.secrets import Credentials
from turngraph.store.content import Head, path_of, text_of
from turngraph.store.pieces import Piece, leaf
from turngraph.store.splitting import Element, Splitter

_OPENING_MESSAGES = 3


@dataclass
class Readings:
    """What requests that are written together have in common is parsed once."""

    splitter: Splitter
    body_bytes: int = 0
    # By path, and the body without its history.
    heads: dict[tuple[str, bytes], Request | None] = field(default_factory=dict)
    # By dialect, place and digest.
    messages: dict[tuple[str, int, bytes], Utterance] = field(default_factory=dict)


class SentRequest:
    def __init__(
        self, call: Call, credentials: Credentials, readings: Readings, *, raw: bool = False
    ) -> None:
        self._readings = readings
        self.url = credentials.scrub_text(credentials.strip_url(call.url))
        self.head = Head(credentials.strip_headers(call.request_headers))
        body = self._decoded(call.request_body)
        self.body = credentials.scrub(body)
        self.head.redacted = self.body != body or "request" in call.redacted
        self.layout = readings.splitter.split(self.body)
        self.pieces = leaf(self.head.encode()), self.layout.root
        recognised = None if raw else recognise(call.method, path_of(self.url))
        self.dialect: Dialect | None = recognised[0] if recognised else None
        self.purpose = recognised[1] if recognised else Purpose.AUXILIARY
        self._elements: Sequence[Element] = (
            self.layout.elements.get(self.dialect.history_key, []) if self.dialect else []
        )
        # Its `messages` are empty where the list was cut into elements.
        self.request = self._read_head()
        self.client = identify(self.head.headers, self._outline())

    def __len__(self) -> int:
        return len(self._digests)

    def message(self, index: int) -> Utterance:
        assert self.dialect is not None and self.request is not None
        if not self._elements:
            return self.request.messages[index]
        piece, read = self._elements[index].plain, self._readings.messages
        if (key := (self.dialect.name, index, piece.digest)) not in read:
            read[key] = self.dialect.read_message(jsondata.loads_or_none(piece.data), index)
        return read[key]

    def content(self, index: int) -> Piece | None:
        """The piece that the body shares with this message, if the message is an element of a list."""
        return self._elements[index].plain if self._elements else None

    def _outline(self) -> Request | None:
        """The request with only its first few messages and its last two."""
        every = range(len(self))
        shown = sorted({*every[:_OPENING_MESSAGES], *every[-2:]})
        return self.request and replace(self.request, messages=[self.message(index) for index in shown])

    @property
    def prefill(self) -> str:
        """The words that the request puts in the model's mouth, for the reply to go on from."""
        last = self.message(len(self) - 1) if len(self) else None
        return text_of(last.parts) if last and last.role == "assistant" else ""

    @cached_property
    def whole_history_key(self) -> int:
        return self.history_key(len(self))

    def history_key(self, length: int) -> int:
        """A fingerprint of the first messages, cache markers aside."""
        if not self._digests:
            return key_from(self.layout.root.digest)
        return key_from(hashlib.sha256(self._continued + b"".join(self._digests[:length])).digest())

    def shorter_history_keys(self, count: int) -> Iterator[int]:
        """`history_key` of the longest lists that this one extends."""
        start = max(0, len(self) - 1 - count)
        digest = hashlib.sha256(self._continued + b"".join(self._digests[:start]))
        for each in self._digests[start:-1]:
            digest.update(each)
            yield key_from(digest.digest())

    @cached_property
    def prompt_key(self) -> int:
        """A fingerprint of the system prompt and the tools, cache markers aside."""
        parts: list[bytes] = []
        for key in self.dialect.prompt_keys if self.dialect else ():
            if key in self.layout.elements:
                parts += (element.plain.digest for element in self.layout.elements[key])
            else:
                parts.append(self.body[self.layout.members.get(key, slice(0))])
        return key_of(*parts)

    @cached_property
    def _continued(self) -> bytes:
        """The same input after another stored response is another conversation."""
        return ((self.request and self.request.previous_reply_id) or "").encode(errors="replace")

    @cached_property
    def _digests(self) -> list[bytes]:
        if self._elements or self.request is None:
            return [element.plain.digest for element in self._elements]
        return [leaf(jsondata.dumps(message.raw)).digest for message in self.request.messages]

    def _decoded(self, body: bytes | None) -> bytes:
        if body is None:
            self.head.omission = (
                f"The body passed the limit of {limits.BODY_BYTES // limits.MIB} MiB: forwarded, not kept."
            )
            return b""
        decoder = Decoder(self.head.headers.get("content-encoding"))
        try:
            body = decoder.feed(body)
        except Undecodable as error:
            self.head.omission = f"{error} It is stored as it was sent."
            return body
        try:
            decoder.check_ended()
        except Undecodable as error:
            self.head.omission = f"{error} It is stored as far as it goes."
        return body

    def _read_head(self) -> Request | None:
        if self.dialect is None:
            return None
        body = self.body
        if self._elements:
            history = self.layout.members[self.dialect.history_key]
            body = body[: history.start] + b"[]" + body[history.stop :]
        path, heads = path_of(self.url), self._readings.heads
        if (path, body) not in heads:
            document = jsondata.loads_or_none(body)
            heads[path, body] = (
                self.dialect.read_request(document, path) if isinstance(document, dict) else None
            )
        if (request := heads[path, body]) is None:
            self._elements = []
        return request
