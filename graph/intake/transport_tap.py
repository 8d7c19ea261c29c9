"""What a recording transport does with one call, whether it is sync or async."""

import logging
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import httpx2

from turngraph.intake.call import SESSION_HEADER, Call, Ending
from turngraph.intake.upstreams import provider_name
from turngraph.model import limits
from turngraph.model.secrets import Credentials

logger = logging.getLogger("turngraph")

_OWN_HEADERS = b"x-turngraph-"
_WAIT_STEPS, _WAIT_STEP_SECONDS = 100, 0.02


class CallSink(Protocol):
    """The recorder of a store, or of a remote server. None of this may block."""

    outage: str | None

    def reserve(self, body_bytes: int) -> bool: ...

    def begin(self, call: Call, reserved_body_bytes: int) -> None: ...

    def add(self, call: Call, frame: bytes) -> None: ...

    def count_loss(self, reason: str) -> None: ...


class Tap:
    def __init__(
        self, sink: CallSink | str, request: httpx2.Request, session: str | None, provider: str | None
    ) -> None:
        """In place of a sink, the reason why there is none."""
        self._sink = sink
        self._request = request
        # The sink, once it has taken the call.
        self._recorder: CallSink | None = None
        self._read = False
        headers = request.headers.multi_items()
        if session is not None and SESSION_HEADER not in request.headers:
            headers.append((SESSION_HEADER, session))
        # The client has made a header of any password by now.
        url = str(request.url.copy_with(userinfo=b""))
        self._call = Call(provider or provider_name(url), request.method, url, headers, None, "api")

    @property
    def keeps_body(self) -> bool:
        length = self._request.headers.get("content-length", "")
        return not length.isdecimal() or int(length) <= limits.BODY_BYTES

    @property
    def is_unread_refusal(self) -> bool:
        """SDKs close such a response unread before they retry, and its body says why the call failed."""
        return self._recorder is not None and not self._read and (self._call.status or 0) >= 400

    def begin(self, body: bytes | None) -> Iterator[float]:
        """Yields the seconds to wait for as long as the recorder is full. Then the call passes unrecorded."""
        if isinstance(self._sink, str):
            logger.warning("A call was made but not recorded. %s", self._sink)
            return
        self._call.request_body = body if len(body or b"") <= limits.BODY_BYTES else None
        size = len(self._call.request_body or b"")
        with _harmless():
            for _ in range(_WAIT_STEPS):
                if self._sink.reserve(size):
                    self._sink.begin(self._call, size)
                    self._recorder = self._sink
                    return
                if self._sink.outage:
                    break
                yield _WAIT_STEP_SECONDS
            self._sink.count_loss(self._sink.outage or "The recorder's queue was full.")

    def outgoing(self) -> httpx2.Request:
        """The request without the headers that were meant for turngraph."""
        request = self._request
        kept = [pair for pair in request.headers.raw if not pair[0].lower().startswith(_OWN_HEADERS)]
        if len(kept) == len(request.headers.raw):
            return request
        return httpx2.Request(
            request.method, request.url, headers=kept, stream=request.stream, extensions=request.extensions
        )

    def answered(
        self, response: httpx2.Response, body: httpx2.SyncByteStream | httpx2.AsyncByteStream
    ) -> httpx2.Response:
        self._call.respond(response.status_code, response.headers.multi_items())
        # A response that is dropped without being closed must not stay RUNNING.
        weakref.finalize(body, self.abort).atexit = False
        return httpx2.Response(
            response.status_code, headers=response.headers, stream=body, extensions=response.extensions
        )

    def passed(self, frame: bytes) -> bytes:
        if self._recorder and self._call.ending is None:
            with _harmless():
                self._recorder.add(self._call, frame)
        return frame

    def abort(self) -> None:
        self._call.end(Ending.ABORTED)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """End the call with whatever the block raises."""
        try:
            yield
        except (httpx2.ReadTimeout, httpx2.WriteTimeout):
            # The client gave up on an open connection, which is all that a proxy would see of it.
            self.abort()
            raise
        except Exception as error:
            cause = Credentials().strip_url(f"{type(error).__name__}: {error}")
            self._call.end(
                Ending.CUT, f"The connection to the upstream {self._call.provider} failed. {cause}"
            )
            raise
        except BaseException:
            self.abort()
            raise

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._read = True
        with self.watching():
            yield
        self._call.end(Ending.COMPLETE)


@contextmanager
def _harmless() -> Iterator[None]:
    """Recording must never break the call."""
    try:
        yield
    except Exception as error:
        logger.error("Recording a call raised %s. The call goes on.", type(error).__name__)
