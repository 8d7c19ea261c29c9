"""One call on its way into the store, as steps that a failed transaction can take again."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from turngraph.dialects.registry import recognise
from turngraph.dispatch.errors import short_id
from turngraph.dispatch.transaction import Transaction
from turngraph.intake.call import Call
from turngraph.intake.closing import amend_response, close_call
from turngraph.intake.opening import open_call
from turngraph.intake.read_ahead import ReadAhead
from turngraph.intake.received import ReceivedResponse
from turngraph.intake.sent import SentRequest
from turngraph.model.base import now
from turngraph.model.kinds import Purpose
from turngraph.model.records import Capture
from turngraph.model.secrets import Credentials
from turngraph.store.content import path_of, text_of
from turngraph.store.forgetting.tombstones import Tombstones

LEASE = timedelta(seconds=15)

_PROGRESS_EVERY_MS = 1000


@dataclass(frozen=True)
class Written:
    """How much of the call is in the store."""

    opened: bool = False
    closed: bool = False
    # Frames covered, and the response's head; None before the head.
    frames: int | None = None
    reported_ms: float = 0.0


Write = Callable[[], object]


@dataclass(frozen=True)
class Step:
    # On the monotonic clock. Steps are written in the order in which they happened.
    happened: float
    recording: "Recording"
    # Reads the call, and gives what writes it.
    prepare: Callable[[Transaction, ReadAhead], Write]


def write_steps(transaction: Transaction, steps: Sequence[Step]) -> None:
    waiting = deque(steps)
    while waiting:
        ahead, writes = ReadAhead(transaction.writer.chunks), []
        while waiting and not ahead.is_full:
            step = waiting.popleft()
            step.recording.keep_out(transaction.tombstones)
            writes.append(step.prepare(transaction, ahead))
        ahead.read()
        for write in writes:
            write()
        transaction.writer.deferred.settle()


class Recording:
    def __init__(self, call: Call, lease: timedelta = LEASE) -> None:
        self.call = call
        self.written = Written()
        self.abandoned = False
        self._lease = lease
        self._response: ReceivedResponse | None = None
        self._credentials = Credentials()
        self._raw = False
        self._ended = False
        self._prefill = ""

    @property
    def finished(self) -> bool:
        return self._ended and self.written.closed and self.written.frames == self._frames_read()

    def read_raw(self) -> bool:
        """Give up on the dialect, after its reader failed. False if there is nothing more to give up."""
        was_raw, self._raw, self._response = self._raw, True, None
        return not was_raw

    def keep_out(self, forgotten: Tombstones) -> None:
        """A text may be forgotten between any two steps."""
        self._credentials.find_more = forgotten.texts_in

    def steps(self, *, eager: bool) -> list[Step]:
        """What there is to write. Progress is written once a second, or at once if `eager`."""
        call, written = self.call, self.written
        self._ended = call.ending is not None
        response = self._advanced()
        steps = [] if written.opened else [Step(call.began, self, self._open)]
        if written.closed:
            stale = self._ended and written.frames != self._frames_read()
            return [Step(call.began, self, self._amend)] if stale else []
        if self._ended or response.last_event_ms is not None:
            return [*steps, Step(call.began + self._duration_ms() / 1000, self, self._close)]
        waited_ms = call.elapsed_ms() - written.reported_ms
        changed = written.frames != self._frames_read()
        if (
            changed and (eager or waited_ms > _PROGRESS_EVERY_MS)
        ) or waited_ms > self._lease.total_seconds() * 1000 / 4:
            steps.append(Step(call.began + call.elapsed_ms() / 1000, self, self._report_progress))
        return steps

    def _advanced(self) -> ReceivedResponse:
        if self._response is None:
            call = self.call
            # The response may echo what the request carried.
            self._credentials.strip_url(call.url)
            self._credentials.strip_headers(call.request_headers)
            recognised = None if self._raw else recognise(call.method, path_of(call.url))
            dialect = recognised[0] if recognised and recognised[1] is Purpose.CONVERSATION else None
            self._response = ReceivedResponse(call, dialect, self._credentials)
        self._response.advance()
        return self._response

    def _current(self) -> ReceivedResponse:
        return self._response or self._advanced()

    def _frames_read(self) -> int | None:
        response = self._current()
        return response.frames_read if response.reader else None

    def _duration_ms(self) -> float:
        last_event_ms = self._current().last_event_ms
        return (self.call.duration_ms or 0.0) if last_event_ms is None else last_event_ms

    def _open(self, transaction: Transaction, ahead: ReadAhead) -> Write:
        self._current()
        sent = SentRequest(self.call, self._credentials, ahead.readings, raw=self._raw)
        ahead.add_request(sent)
        self._note(opened=True, reported_ms=self.call.elapsed_ms())

        def write() -> None:
            self._prefill = sent.prefill
            open_call(transaction, self.call, sent, now() + self._lease)

        return write

    def _report_progress(self, transaction: Transaction, _: ReadAhead) -> Write:
        response = self._current()
        reader = response.reader
        reply = reader.reply() if reader and reader.streamed else None
        self._note(frames=self._frames_read(), reported_ms=self.call.elapsed_ms())
        return lambda: transaction.writer.update_by_key(
            Capture,
            self.call.id,
            **response.progress(),
            request_id=short_id(reader.request_id) if reader else None,
            served_model=reply.model if reply else None,
            partial_text=self._credentials.scrub_text(text_of(reply.parts)) if reply else None,
            lease_until=now() + self._lease,
        )

    def _close(self, transaction: Transaction, ahead: ReadAhead) -> Write:
        call, response = self.call, self._current()
        result, progress = response.result(), response.progress(self._duration_ms())
        ahead.add_result(result)
        self._note(closed=True, frames=self._frames_read())
        return lambda: close_call(transaction, call.id, result, progress, call.origin, self._prefill)

    def _amend(self, transaction: Transaction, _: ReadAhead) -> Write:
        """Keep the body exact when bytes follow the stream's last event."""
        result = self._current().result()
        self._note(frames=self._frames_read())
        return lambda: amend_response(transaction.writer, self.call.id, result)

    def _note(self, **changes: Any) -> None:
        self.written = replace(self.written, **changes)
