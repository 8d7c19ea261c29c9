"""Reads a request's body, within a limit that also holds after decompression."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from turngraph.intake.encodings import Decoder, TooLarge, Undecodable
from turngraph.model import limits
from turngraph.model.refusal import Refusal


async def read_body(request: Request, limit: int = limits.BODY_BYTES) -> bytes:
    too_large = Refusal(
        "BODY_TOO_LARGE", f"The body passes the limit of {limit // limits.MIB} MiB. Send less at once."
    )
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > limit:
                raise too_large
        if encoding := request.headers.get("content-encoding"):
            decoder = Decoder(encoding, limit)
            decoded = await run_in_threadpool(decoder.feed, bytes(body))
            decoder.check_ended()
            return decoded
    except ClientDisconnect:
        raise Refusal("BAD_REQUEST", "The body was cut off. Send it again.") from None
    except TooLarge:
        raise too_large from None
    except Undecodable as error:
        raise Refusal("BAD_ENCODING", f"{error} Mend the header or the body.", "Content-Encoding") from None
    return bytes(body)
