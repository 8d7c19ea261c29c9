"""A client's request body: kept whole while there is memory for it, else passed through as it comes."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from turngraph.intake.call import Call
from turngraph.intake.recorder import Recorder
from turngraph.intake.signals import signalled_by
from turngraph.model import limits

_LONGEST_WAIT_SECONDS = 2.0
# The recorder says when it has written more, and each look in between would take the interpreter from it.
# Nothing says when the proxy itself has given memory back.
_LOOK_SECONDS_WHILE_BEHIND, _LOOK_SECONDS_WHILE_FULL = 0.5, 0.01
_STALLED_SECONDS = 1.0
_QUEUE_FULL = "The recorder's queue was full."


class InboundBody:
    def __init__(self, recorder: Recorder, receive: Receive, headers: Mapping[str, str]) -> None:
        self.receive = receive
        self._recorder = recorder
        length = headers.get("content-length", "")
        self._declared = int(length) if length.isdecimal() else 0
        self._is_empty = self._declared == 0 and "transfer-encoding" not in headers
        self._buffered: deque[bytes] = deque()
        # The proxy's own share of the budget, until the body has gone upstream.
        self._held = 0
        self._size = 0
        self._all_read = asyncio.Event()

    async def read_for(self, call: Call) -> bool:
        """Read the body into the call and begin recording it. False if the call must pass unrecorded."""
        expected = self._declared if self._declared <= limits.BODY_BYTES else 0
        if not await self._reserve(expected):
            self._recorder.count_loss(_QUEUE_FULL)
            return False
        # A client that announces a large body and stalls must not keep the memory from other calls.
        stalled = asyncio.get_running_loop().call_later(_STALLED_SECONDS, self._hold_only_what_came)
        try:
            had_room = await self._buffer() if expected == self._declared else True
        except BaseException:
            self._recorder.unreserve(self._held)
            raise
        finally:
            stalled.cancel()
        if not had_room:
            self._recorder.unreserve(self._held)
            self._recorder.count_loss(_QUEUE_FULL)
            return False
        if self._all_read.is_set() and self._size <= limits.BODY_BYTES:
            call.request_body = b"".join(self._buffered)
            self._buffered = deque([call.request_body] if self._size else [])
        self._recorder.begin(call, self._held)
        return True

    def frames(self) -> AsyncIterator[bytes] | None:
        return None if self._is_empty else self._frames()

    async def wait_for_disconnect(self) -> None:
        if not self._is_empty:
            await self._all_read.wait()
        while (await self.receive())["type"] != "http.disconnect":
            pass

    def release(self) -> None:
        held, self._held = self._held, 0
        self._recorder.budget.give_back(held)

    async def _reserve(self, size: int) -> bool:
        """Twice the size: one share for forwarding, one for recording."""
        recorder, deadline = self._recorder, time.monotonic() + _LONGEST_WAIT_SECONDS
        while True:
            patience = 0.0 if recorder.outage else deadline - time.monotonic()
            if patience > 0 and recorder.is_behind:
                await self._let_recorder_go_on(min(patience, _LOOK_SECONDS_WHILE_BEHIND))
            elif recorder.reserve(2 * size):
                self._held = size
                return True
            elif patience > 0:
                await asyncio.sleep(_LOOK_SECONDS_WHILE_FULL)
            else:
                return False

    async def _let_recorder_go_on(self, seconds: float) -> None:
        with signalled_by(self._recorder.listeners) as has_written, suppress(TimeoutError):
            # It may have caught up just before it was listened to.
            if self._recorder.is_behind:
                await asyncio.wait_for(has_written.wait(), seconds)

    async def _buffer(self) -> bool:
        """Read to the body's end, or to the limit on its size. False if memory ran out first."""
        budget = self._recorder.budget
        while not self._all_read.is_set() and self._size <= limits.BODY_BYTES:
            self._buffered.append(await self._next())
            self._size += len(self._buffered[-1])
            # Only a body that is slow, or of undeclared length, can outgrow its reservation.
            if self._size > self._held:
                if not budget.take(2 * (self._size - self._held), overdraft=budget.size // 2):
                    return False
                self._held = self._size
        return True

    def _hold_only_what_came(self) -> None:
        self._recorder.budget.give_back(2 * (self._held - self._size))
        self._held = self._size

    async def _next(self) -> bytes:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            self._all_read.set()
            raise ClientDisconnect
        if not message.get("more_body"):
            self._all_read.set()
        return bytes(message.get("body", b""))

    async def _frames(self) -> AsyncIterator[bytes]:
        while self._buffered:
            yield self._buffered.popleft()
        self.release()
        while not self._all_read.is_set():
            yield await self._next()
