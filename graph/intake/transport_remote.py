"""Sends finished calls to a server on a thread of its own, as `Recorder` writes them to a store."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from turngraph.intake.budget import Budget
from turngraph.intake.call import Call, Ending
from turngraph.intake.transport_event import LARGEST_RESPONSE, CallAsEvent
from turngraph.model import limits
from turngraph.model.refusal import Refusal

logger = logging.getLogger("turngraph")

_LOOK_EVERY_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 10.0
# How long an ended call is kept for a server that is away.
_PATIENCE_MS = 60_000
_PASSING_TROUBLE = ("NO_SERVER", "STORE_UNAVAILABLE")


class RemoteRecorder:
    def __init__(self, post: Callable[[dict[str, Any]], object]) -> None:
        self.outage: str | None = None
        self._post = post
        self._budget = Budget(limits.RECORDER_BYTES)
        self._calls: dict[str, tuple[CallAsEvent, int]] = {}
        self._changed = threading.Condition()
        self._asked = self._answered = 0
        self._closing = False
        self._sender: threading.Thread | None = None

    def reserve(self, body_bytes: int) -> bool:
        return self._budget.take(body_bytes)

    def begin(self, call: Call, reserved_body_bytes: int) -> None:
        with self._changed:
            self._calls[call.id] = (CallAsEvent(call), reserved_body_bytes)
            if self._sender is None:
                self._sender = threading.Thread(target=self._run, name="turngraph-sender", daemon=True)
                self._sender.start()

    def add(self, call: Call, frame: bytes) -> None:
        call.overflowed |= call.response_bytes + len(frame) > LARGEST_RESPONSE
        if not call.overflowed:
            # A call under way is never cut short for others; new ones wait instead.
            self._budget.take(len(frame), overdraft=2**62)
            call.response_bytes += len(frame)
            call.frames.append((call.elapsed_ms(), frame))

    def count_loss(self, reason: str) -> None:
        logger.warning("A call was made but not recorded. %s", reason)

    def catch_up(self) -> None:
        """Wait, within a bound, until each call whose reply is over has been offered to the server."""
        with self._changed:
            self._asked = wanted = self._asked + 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._answered >= wanted or not self._calls, _LONGEST_WAIT_SECONDS)

    def close(self) -> None:
        with self._changed:
            for pending, _ in self._calls.values():
                pending.call.end(Ending.INTERRUPTED)
            self._closing = True
        self.catch_up()

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._calls:
                    self._sender = None
                    return
                pause = _RETRY_SECONDS if self.outage else _LOOK_EVERY_SECONDS
                self._changed.wait_for(lambda: self._asked > self._answered, pause)
                calls, asked = [pending for pending, _ in self._calls.values()], self._asked
            self._send(calls, eager=asked > self._answered)
            with self._changed:
                self._answered = asked
                self._changed.notify_all()

    def _send(self, calls: list[CallAsEvent], *, eager: bool) -> None:
        outage = None
        for pending in calls:
            call = pending.call
            try:
                if call.ending is None and not (eager and pending.end_if_over()):
                    continue
                outage = outage or self._offer(pending)
            except Exception as error:
                # Only a refusal's text is known to hold no credential.
                self.count_loss(error.message if isinstance(error, Refusal) else type(error).__name__)
                call.overflowed = True
            else:
                if outage:
                    if not self._closing and call.elapsed_ms() - (call.duration_ms or 0) < _PATIENCE_MS:
                        continue
                    self.count_loss(outage)
            with self._changed:
                self._budget.give_back(self._calls.pop(call.id)[1] + call.response_bytes)
        self.outage = outage

    def _offer(self, pending: CallAsEvent) -> str | None:
        """Why the server cannot take the call just now, if it cannot."""
        try:
            self._post(pending.event)
        except Refusal as refusal:
            if refusal.code not in _PASSING_TROUBLE:
                raise
            return refusal.message
        return None
