"""A response as the recorder follows it: decoded, parsed and timed as its frames come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from turngraph.dialects.base import Dialect
from turngraph.dialects.response import ResponseReader, read_response
from turngraph.intake.call import Call, Ending
from turngraph.intake.encodings import Decoder, Undecodable
from turngraph.model.compactions import summary_markers
from turngraph.model.conversation import Failure, Reply
from turngraph.model.erasing import Eraser
from turngraph.model.kinds import ErrorKind, Outcome
from turngraph.model.markers import id_markers, reply_id_marker, text_markers
from turngraph.model.secrets import Credentials
from turngraph.store.content import Head, encode_parts
from turngraph.store.pieces import Piece, leaf


@dataclass
class Result:
    """How a call ended, with no credential left in it."""

    outcome: Outcome
    head: Head | None = None
    body: bytes = b""
    reply: Reply | None = None
    failure: Failure | None = None
    request_id: str | None = None

    # Its costly properties.
    STAGES = ("pieces", "reply_piece", "markers")

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """The head and the body; none for a response that never began."""
        return (leaf(self.head.encode()), leaf(self.body)) if self.head else ()

    @cached_property
    def reply_piece(self) -> Piece:
        return leaf(encode_parts(self.reply.parts if self.reply else ()))

    @cached_property
    def markers(self) -> set[int]:
        """Fingerprints by which a later request is known to hold the reply."""
        if self.reply is None:
            return set()
        parts, reply_id = self.reply.parts, self.reply.id
        named = {reply_id_marker(reply_id)} if reply_id else set()
        return id_markers(parts) | text_markers(parts) | summary_markers(parts) | named


class ReceivedResponse:
    def __init__(self, call: Call, dialect: Dialect | None, credentials: Credentials) -> None:
        self._call = call
        self._dialect = dialect
        self._credentials = credentials
        self._head: Head | None = None
        self._decoder = Decoder(None)
        self._pieces: list[bytes] = []
        self._unreadable: str | None = None
        self._first_content_ms: float | None = None
        self._last_activity_ms: float | None = None
        self._longest_silence_ms = 0.0
        self.reader: ResponseReader | None = None
        self.frames_read = 0
        # When the stream's last event came. The client may act on it before the connection ends.
        self.last_event_ms: float | None = None

    def advance(self) -> None:
        call = self._call
        if self._head is None and call.status is not None:
            self._head = Head(self._credentials.strip_headers(call.response_headers))
            self._decoder = Decoder(self._head.headers.get("content-encoding"))
            self.reader = ResponseReader(self._dialect, call.status, self._head.headers)
        for at_ms, frame in call.frames[self.frames_read :] if self.reader else ():
            self.frames_read += 1
            self._take(at_ms, frame)

    def progress(self, until_ms: float | None = None) -> dict[str, Any]:
        """A capture's columns so far. With `until_ms`, the silence that the call ended in counts too."""
        closing_silence = 0.0 if until_ms is None else until_ms - (self._last_activity_ms or 0.0)
        timings = {
            "first_byte_ms": self._call.first_byte_ms,
            "first_content_ms": self._first_content_ms,
            "last_activity_ms": self._last_activity_ms,
            "longest_silence_ms": max(self._longest_silence_ms, closing_silence),
            "duration_ms": until_ms,
        }
        return {name: value and round(value, 2) for name, value in timings.items()} | {
            "status": self._call.status if self.reader else None,
            "streamed": bool(self.reader and self.reader.streamed),
        }

    def result(self) -> Result:
        call, reader, head = self._call, self.reader, self._head
        ending = call.ending or Ending.COMPLETE
        unfinished = Outcome.INTERRUPTED if ending is Ending.INTERRUPTED else Outcome.ABORTED
        if reader is None or head is None or call.status is None:
            if ending is not Ending.CUT:
                return Result(unfinished)
            problem = self._credentials.scrub_text(call.problem or "No reply came.")
            return Result(Outcome.FAILED, failure=Failure(ErrorKind.TRANSPORT, problem))
        cut = ending is not Ending.COMPLETE
        failure, reply = reader.failure(cut), reader.reply()
        body = self._scrubbed_body(head, reply if reader.streamed else None)
        if head.redacted or head.omission:
            # A body that is not all there says nothing of how the reply ended: only the status does.
            reader = read_response(None if head.omission else self._dialect, call.status, head.headers, body)
            failure, reply = reader.failure(cut), reader.reply()
        if failure is None and ending is Ending.CUT and reader.streamed and not reader.ended:
            # The model had finished, but the client was still reading, and its SDK raises.
            message = "The connection broke before the stream's last event."
            failure = Failure(ErrorKind.STREAM, message, status=call.status, request_id=reader.request_id)
        if failure and 300 <= call.status < 400:
            failure = self._redirection(failure, head)
        outcome = Outcome.FAILED if failure else Outcome.OK
        cut_short = failure is not None and failure.kind in (ErrorKind.STREAM, ErrorKind.TRANSPORT)
        if cut_short and ending in (Ending.ABORTED, Ending.INTERRUPTED):
            outcome, failure = unfinished, None
        request_id = (failure and failure.request_id) or reader.request_id
        return Result(outcome, head, body, reply, failure, request_id)

    def _redirection(self, failure: Failure, head: Head) -> Failure | None:
        """A download may be redirected or unchanged. A model call that is redirected has had no reply."""
        if self._dialect is None:
            return None
        if location := head.headers.get("location"):
            failure.message = f"The upstream redirects to {location}. Check the URL given in --upstream."
        return failure

    def _take(self, at_ms: float, frame: bytes) -> None:
        assert self.reader is not None
        if self._unreadable:
            return
        try:
            self._pieces.append(self._decoder.feed(frame))
            progress = self.reader.feed(self._pieces[-1])
        except Undecodable as error:
            self._unreadable = f"{error} It is stored as it was sent."
            return
        if progress.activity or not self.reader.streamed:
            self._longest_silence_ms = max(self._longest_silence_ms, at_ms - (self._last_activity_ms or 0.0))
            self._last_activity_ms = at_ms
        is_document = not self.reader.streamed and (self._call.status or 0) < 300
        if self._first_content_ms is None and (progress.content or is_document):
            self._first_content_ms = at_ms
        if self.last_event_ms is None and self.reader.streamed and self.reader.ended:
            self.last_event_ms = at_ms

    def _scrubbed_body(self, head: Head, streamed: Reply | None) -> bytes:
        frames = self._call.frames[: self.frames_read]
        body = b"".join([frame for _, frame in frames] if self._unreadable else self._pieces)
        head.omission = self._unreadable
        if self._call.overflowed:
            head.omission = (
                f"Only the first {self._call.response_bytes} bytes were kept; the rest was forwarded."
            )
        scrubbed = body
        words = "".join(part.text for part in streamed.parts) if streamed else ""
        for secret in self._credentials.found_in(words):
            scrubbed = Eraser(secret).erase(scrubbed)
        scrubbed = self._credentials.scrub(scrubbed)
        head.redacted = scrubbed != body or "response" in self._call.redacted
        return scrubbed
