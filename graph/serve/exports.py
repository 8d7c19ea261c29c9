"""GET /export."""

from itertools import chain

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from turngraph.intake.export.exporting import export
from turngraph.live.runtime import Runtime

# Recorded text must never run as a page.
_HEADERS = {
    "content-disposition": "attachment",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def get_export(runtime: Runtime, request: Request) -> Response:
    runtime.recorder.catch_up()
    given = request.query_params
    lines = export(runtime.store, given.get("id", ""), redact=given.get("redact", "0") not in ("0", "false"))
    # The first line is read here, so that a refusal still has its status.
    return StreamingResponse(
        chain([next(lines)], lines), headers=_HEADERS, media_type="application/octet-stream"
    )
