"""A call as the event `exchange.captured`, with no credential left in it."""

import base64
from contextlib import suppress
from functools import cached_property
from typing import Any

from turngraph.dialects.registry import recognise
from turngraph.intake.call import Call, Ending
from turngraph.intake.encodings import Decoder, Undecodable
from turngraph.intake.received import ReceivedResponse
from turngraph.model import limits
from turngraph.model.events import EXCHANGE_CAPTURED
from turngraph.model.secrets import Credentials
from turngraph.store.content import path_of

# Together and in base64, they fit one batch of events.
LARGEST_REQUEST = limits.BODY_BYTES // 2
LARGEST_RESPONSE = limits.BODY_BYTES // 5


class CallAsEvent:
    """Nothing is read until it is asked for, which is never on the caller's thread."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._credentials = Credentials()

    def end_if_over(self) -> bool:
        """A stream's last event ends the call, since a client may act on it before the connection closes."""
        self._received.advance()
        if self._received.last_event_ms is not None:
            self.call.end(Ending.COMPLETE)
        return self.call.ending is not None

    @cached_property
    def event(self) -> dict[str, Any]:
        call = self.call
        assert call.ending is not None
        # The response first, so that the request loses any credential that either carried.
        response = self._response()
        data = {
            "provider": call.provider,
            "request": self._request(),
            "response": response,
            "ending": call.ending.name.lower(),
            "problem": call.problem and self._credentials.scrub_text(call.problem),
            "firstByteMs": call.first_byte_ms,
            "durationMs": call.duration_ms,
            "arrivals": [(round(at_ms, 2), len(frame)) for at_ms, frame in call.frames],
        }
        at = call.at.isoformat()
        return {"type": EXCHANGE_CAPTURED, "id": call.id, "at": at, "origin": call.origin, "data": data}

    @cached_property
    def _received(self) -> ReceivedResponse:
        call = self.call
        # The response may echo what the request carried.
        self._credentials.strip_url(call.url)
        self._credentials.strip_headers(call.request_headers)
        recognised = recognise(call.method, path_of(call.url))
        return ReceivedResponse(call, recognised[0] if recognised else None, self._credentials)

    def _request(self) -> dict[str, Any]:
        call, credentials = self.call, self._credentials
        headers = credentials.strip_headers(call.request_headers)
        whole = call.request_body is not None and len(call.request_body) <= LARGEST_REQUEST
        sent = plain = (call.request_body or b"") if whole else b""
        with suppress(Undecodable):
            plain = Decoder(headers.get("content-encoding")).feed(sent)
        scrubbed = credentials.scrub(plain)
        message = _message(headers, sent, scrubbed if scrubbed != plain else None, whole=whole)
        return message | {"method": call.method, "url": credentials.strip_url(call.url)}

    def _response(self) -> dict[str, Any] | None:
        self._received.advance()
        result = self._received.result()
        if (head := result.head) is None:
            return None
        sent = b"".join(frame for _, frame in self.call.frames[: self._received.frames_read])
        scrubbed = result.body if head.redacted else None
        return _message(head.headers, sent, scrubbed, whole=not self.call.overflowed) | {
            "status": self.call.status
        }


def _message(headers: dict[str, str], sent: bytes, scrubbed: bytes | None, *, whole: bool) -> dict[str, Any]:
    """The bytes as they were sent; or, if they echoed a credential, decoded and without it."""
    if scrubbed is not None:
        headers = {name: value for name, value in headers.items() if name != "content-encoding"}
    return {
        "headers": headers,
        "bodyBase64": base64.b64encode(sent if scrubbed is None else scrubbed).decode(),
        "redacted": scrubbed is not None,
        "incomplete": not whole,
    }
