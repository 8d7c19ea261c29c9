"""Writes calls to the store on a thread of its own, so that recording never holds up or breaks the agent."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from turngraph.dispatch.dispatcher import Dispatcher
from turngraph.intake.budget import Budget
from turngraph.intake.call import Call, Ending
from turngraph.intake.pace import Pace
from turngraph.intake.recording import LEASE, Recording, Step, Written, write_steps
from turngraph.model import limits
from turngraph.model.kinds import Outcome
from turngraph.model.records import Capture
from turngraph.model.refusal import Refusal
from turngraph.store.store import StoreUnavailable

logger = logging.getLogger("turngraph")

# Calls that come this close together share a transaction, and the disk's sync.
_LINGER_SECONDS = 0.1
_CALLS_WORTH_A_SYNC = 16
# How often a rush of calls is looked at, and for how long it may put off a transaction.
_GLANCE_SECONDS, _MOST_GLANCES = 0.03, 12
_LONGEST_QUERY_WAIT_SECONDS = 5.0
# Ended calls that can be written well within that wait.
_LONGEST_BACKLOG = 300
# A shorter one that fills the memory has large bodies, and is no sign of a slow recorder.
_SHORTEST_BACKLOG = 64
# While the store is out, how often it is tried, and how long a query waits for one more try.
_RETRY_SECONDS = 0.5
_CALL_OVERHEAD_BYTES = 16 * 1024
_FRAME_OVERHEAD_BYTES = 160


class Recorder:
    def __init__(
        self, dispatcher: Dispatcher, lease: timedelta = LEASE, memory: int = limits.RECORDER_BYTES
    ) -> None:
        self.budget = Budget(memory)
        # Also how long an ended call is kept for a store that is unavailable.
        self.lease = lease
        self.recorded = 0
        self.lost = 0
        self.last_loss: str | None = None
        # Why the store cannot be written now, if it cannot.
        self.outage: str | None = None
        # Called on its thread whenever it may have let go of calls, so they must only signal.
        self.listeners: set[Callable[[], object]] = set()
        self._dispatcher = dispatcher
        self._active: dict[str, Recording] = {}
        self._request_bytes: dict[str, int] = {}
        self._ended: set[str] = set()
        self._in_doubt: dict[Recording, Written] = {}
        self._changed = threading.Condition()
        self._rounds_asked = self._rounds_done = 0
        self._pace = Pace()
        self._stopping = False
        self._thread: threading.Thread | None = None

    @property
    def calls_in_flight(self) -> int:
        return len(self._active)

    @property
    def has_backlog(self) -> bool:
        return len(self._ended) >= _CALLS_WORTH_A_SYNC

    @property
    def is_behind(self) -> bool:
        """Calls can be forwarded faster than they are written. Slow them well before any would be lost."""
        return len(self._ended) > _LONGEST_BACKLOG or (
            len(self._ended) > _SHORTEST_BACKLOG and self.budget.held > self.budget.size // 2
        )

    def is_recording(self, capture_id: str) -> bool:
        return capture_id in self._active

    def reserve(self, body_bytes: int) -> bool:
        """Take the memory for a call, which `begin` then accounts for. False if there is none."""
        return self.budget.take(body_bytes + _CALL_OVERHEAD_BYTES)

    def unreserve(self, body_bytes: int) -> None:
        self.budget.give_back(body_bytes + _CALL_OVERHEAD_BYTES)

    def begin(self, call: Call, reserved_body_bytes: int) -> None:
        with self._changed:
            self._request_bytes[call.id] = reserved_body_bytes
            self._active[call.id] = Recording(call, self.lease)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="turngraph-recorder", daemon=True)
                self._thread.start()
            if len(self._active) == 1:
                self._changed.notify_all()

    def add(self, call: Call, frame: bytes) -> None:
        """Note bytes of the response. Do it before the client gets them."""
        fits = not call.overflowed and call.response_bytes + len(frame) <= limits.BODY_BYTES
        # Calls under way come before new ones.
        if fits and self.budget.take(len(frame) + _FRAME_OVERHEAD_BYTES, overdraft=self.budget.size // 2):
            call.response_bytes += len(frame)
            call.frames.append((call.elapsed_ms(), frame))
        else:
            call.overflowed = True

    def end(self, call: Call, ending: Ending, problem: str | None = None) -> None:
        if call.ending is None:
            if call.id in self._active:
                self._ended.add(call.id)
            call.end(ending, problem)
            if self.is_behind:
                with self._changed:
                    self._changed.notify_all()

    def count_loss(self, reason: str) -> None:
        with self._changed:
            if reason != self.last_loss:
                logger.warning("A call was forwarded but not recorded. %s", reason)
            self.lost += 1
            self.last_loss = reason

    def catch_up(self) -> bool:
        """Wait, within a bound, until the store holds all that has happened so far. False if it does not."""
        if not self._active or threading.current_thread() is self._thread:
            return True
        with self._changed:
            self._rounds_asked = wanted = self._rounds_asked + 1
            self._changed.notify_all()
            patience = _RETRY_SECONDS if self.outage else _LONGEST_QUERY_WAIT_SECONDS
            return self._changed.wait_for(lambda: self._rounds_done >= wanted, patience) and not self.outage

    def close(self) -> None:
        """Write what is left. Calls still running become INTERRUPTED."""
        with self._changed:
            for recording in self._active.values():
                self.end(recording.call, Ending.INTERRUPTED)
            self._stopping = True
            self._changed.notify_all()
        if self._thread is not None:
            self._thread.join()

    def _run(self) -> None:
        stopping = False
        while not stopping:
            with self._changed:
                self._changed.wait_for(lambda: self._active or self.outage or self._is_wanted())
                self._changed.wait_for(self._is_due, _RETRY_SECONDS if self.outage else _LINGER_SECONDS)
                recordings, asked, stopping = list(self._active.values()), self._rounds_asked, self._stopping
            self._write_round(recordings, eager=asked > self._rounds_done)
            with self._changed:
                self._rounds_done = asked
                self._changed.notify_all()

    def _is_wanted(self) -> bool:
        return self._stopping or self._rounds_asked > self._rounds_done

    def _is_due(self) -> bool:
        return self._is_wanted() or (self.has_backlog and not self.outage)

    def _give_way(self) -> None:
        """Let a rush of calls pass first. Two threads that fight for the interpreter slow each other."""
        with self._changed:
            for _ in range(_MOST_GLANCES):
                waiting = len(self._ended)
                if (
                    waiting < _CALLS_WORTH_A_SYNC
                    or self._changed.wait_for(lambda: self.is_behind or self._is_wanted(), _GLANCE_SECONDS)
                    or self._pace.keeps_up_with(len(self._ended) - waiting, _GLANCE_SECONDS)
                ):
                    return

    def _write_round(self, recordings: list[Recording], *, eager: bool) -> None:
        try:
            self._settle_doubts()
            steps = [step for recording in recordings for step in self._steps_of(recording, eager)]
            steps.sort(key=lambda step: step.happened)
            while batch := steps[: self._pace.steps_per_transaction]:
                del steps[: len(batch)]
                self._give_way()
                began = time.monotonic()
                self._write(batch)
                self._pace.note(len(batch), time.monotonic() - began)
                self._note_outage(None)
                self._release([step.recording for step in batch])
            # With no call to write, only a trial can tell that the store is back.
            if self.outage and not self._stopping:
                self._dispatcher.store.try_writing()
                self._note_outage(None)
        except Refusal as error:
            self._note_outage(error.message)
            for recording in recordings:
                call = recording.call
                waited = timedelta(milliseconds=call.elapsed_ms() - (call.duration_ms or 0))
                if call.ending and (self._stopping or waited > self.lease):
                    self._lose(recording, error.message)
        self._release(recordings)

    def _settle_doubts(self) -> None:
        """A connection can break after the database has committed, and writing again would count twice."""
        if not self._in_doubt:
            return
        with self._dispatcher.store.read() as reader:
            for recording, attempted in self._in_doubt.items():
                if capture := reader.get(Capture, recording.call.id):
                    ended = capture.outcome not in (Outcome.RUNNING, Outcome.INTERRUPTED)
                    closed_now = ended and not recording.written.closed
                    recording.written = attempted if closed_now else replace(recording.written, opened=True)
        self._in_doubt = {}

    def _note_outage(self, outage: str | None) -> None:
        if outage and not self.outage:
            logger.warning("Calls are still forwarded, but wait to be recorded. %s", outage)
        elif self.outage and not outage:
            logger.info("The store takes writes again.")
        self.outage = outage

    def _steps_of(self, recording: Recording, eager: bool) -> list[Step]:
        if recording.abandoned:
            return []
        try:
            return recording.steps(eager=eager)
        except Exception as error:
            return self._steps_of(recording, eager) if self._recover(recording, error) else []

    def _write(self, steps: list[Step]) -> None:
        steps = [step for step in steps if not step.recording.abandoned]
        before = [(step.recording, step.recording.written) for step in steps]
        try:
            with self._dispatcher.transaction("proxy") as transaction:
                write_steps(transaction, steps)
        except Exception as error:
            if isinstance(error, StoreUnavailable):
                self._in_doubt = {step.recording: step.recording.written for step in steps}
            for recording, written in before:
                recording.written = written
            if isinstance(error, StoreUnavailable):
                raise
            # One call that cannot be recorded must not take the others with it.
            if len(steps) > 1:
                for step in steps:
                    self._write([step])
            elif steps and self._recover(steps[0].recording, error):
                self._write(steps)

    def _recover(self, recording: Recording, error: Exception) -> bool:
        logger.error("Recording %s failed.", recording.call.id, exc_info=error)
        if recording.read_raw():
            return True
        self._lose(recording, f"Recording it raised {type(error).__name__}.")
        return False

    def _lose(self, recording: Recording, reason: str) -> None:
        if not (recording.abandoned or recording.written.closed):
            self.count_loss(reason)
        recording.abandoned = True

    def _release(self, recordings: list[Recording]) -> None:
        for recording in recordings:
            call = recording.call
            if call.id not in self._active:
                continue
            if recording.written.opened or recording.abandoned:
                call.request_body = b""
                self.budget.give_back(self._request_bytes.pop(call.id, 0))
            if call.ending is not None and (recording.abandoned or recording.finished):
                self.unreserve(call.response_bytes + len(call.frames) * _FRAME_OVERHEAD_BYTES)
                self.recorded += recording.written.closed
                with self._changed:
                    del self._active[call.id]
                    self._ended.discard(call.id)
        for listener in self.listeners.copy():
            listener()
