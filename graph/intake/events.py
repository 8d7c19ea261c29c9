"""Takes events from outside: checks them all, then commits them all."""

import base64
import binascii
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from turngraph.dialects.fields import json_text
from turngraph.dispatch.dispatcher import Dispatcher
from turngraph.dispatch.transaction import Receipt, Transaction
from turngraph.dispatch.validation import validate
from turngraph.intake.call import SESSION_HEADER, Call, Ending, Headers
from turngraph.intake.recording import Recording, write_steps
from turngraph.intake.upstreams import provider_name
from turngraph.model.base import now
from turngraph.model.events import EXCHANGE_CAPTURED, CapturedMessage, Event, ExchangeCaptured
from turngraph.model.kinds import DispatchStatus
from turngraph.model.records import Capture
from turngraph.model.refusal import Refusal

_LAST_MOMENT = datetime(9999, 12, 31, tzinfo=UTC)


def take_events(
    dispatcher: Dispatcher, values: Sequence[Event | Mapping[str, Any]], origin: str
) -> list[Receipt]:
    """All or nothing. When it returns, the events are on disk."""
    events = validate(values, dispatcher.registry.types)
    receipts = []
    with dispatcher.transaction(origin) as transaction:
        for position, event in enumerate(events):
            try:
                is_exchange = event.type == EXCHANGE_CAPTURED
                receipts.append(
                    _record_exchange(transaction, event, origin) if is_exchange else transaction.apply(event)
                )
            except Refusal as refusal:
                raise refusal.under(f"/{position}") from None
    return receipts


def _record_exchange(transaction: Transaction, event: Event, origin: str) -> Receipt:
    """The event itself is never logged, since its headers hold credentials."""
    # A bundle names each exchange by its capture's id, and may be read into the store that it came from.
    if transaction.is_repeat(event) or transaction.writer.get(Capture, event.id):
        return Receipt()
    call = _call_of(event, ExchangeCaptured.model_validate(event.data), event.origin or origin)
    write_steps(transaction, Recording(call).steps(eager=False))
    return Receipt(transaction.writer.last_seq, DispatchStatus.APPLIED, {"capture": call.id})


def _call_of(event: Event, exchange: ExchangeCaptured, origin: str) -> Call:
    request, response = exchange.request, exchange.response
    try:
        urlsplit(request.url)
    except ValueError as error:
        raise Refusal(
            "BAD_EVENT", f"url is malformed ({error}). Give the URL that was called.", "/data/request/url"
        ) from None
    headers = _headers(request)
    if event.session is not None:
        headers = [pair for pair in headers if pair[0].lower() != SESSION_HEADER] + [
            (SESSION_HEADER, event.session)
        ]
    duration_ms = exchange.duration_ms or 0.0
    if event.at and _LAST_MOMENT - event.at < timedelta(milliseconds=duration_ms):
        raise Refusal("BAD_EVENT", "The exchange would end after the year 9999. Mend its time.", "/at")
    sides = {"request": request, "response": response}
    call = Call(
        provider=exchange.provider or provider_name(request.url),
        method=request.method.upper(),
        url=request.url,
        request_headers=headers,
        request_body=None if request.incomplete else _body(request, "request"),
        origin=origin,
        at=event.at or now() - timedelta(milliseconds=duration_ms),
        redacted=frozenset(side for side, message in sides.items() if message and message.redacted),
        duration_ms=duration_ms,
        problem=exchange.problem,
        ending=Ending.CUT
        if response is None and exchange.ending == "complete"
        else Ending[exchange.ending.upper()],
    )
    if response is not None:
        call.status, call.response_headers = response.status, _headers(response)
        call.first_byte_ms = exchange.first_byte_ms
        body, start = _body(response, "response"), 0
        call.overflowed, call.response_bytes = response.incomplete, len(body)
        for at_ms, size in [*exchange.arrivals, (duration_ms, len(body))]:
            if frame := body[start : start + size]:
                call.frames.append((at_ms, frame))
            start += size
    return call


def _headers(message: CapturedMessage) -> Headers:
    given = message.headers.items() if isinstance(message.headers, dict) else message.headers
    headers = [
        (name, each) for name, value in given for each in (value if isinstance(value, list) else [value])
    ]
    # A body given as text has had its encoding undone.
    return [
        pair for pair in headers if message.body_base64 is not None or pair[0].lower() != "content-encoding"
    ]


def _body(message: CapturedMessage, side: str) -> bytes:
    if message.body_base64 is None:
        return b"" if message.body is None else json_text(message.body).encode(errors="backslashreplace")
    try:
        return base64.b64decode(message.body_base64, validate=True)
    except (binascii.Error, ValueError):
        raise Refusal(
            "BAD_EVENT", "bodyBase64 is not base64. Encode it, or use body.", f"/data/{side}/bodyBase64"
        ) from None
