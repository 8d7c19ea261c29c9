"""GET /healthz."""

from starlette.requests import Request
from starlette.responses import Response

from turngraph.live.runtime import Runtime
from turngraph.serve.refusals import json_response


def health(runtime: Runtime, request: Request) -> Response:
    """200 while calls are forwarded, even if they cannot be recorded: a restart would only cut them."""
    status = "degraded" if runtime.recorder.outage else "ok"
    return json_response(
        {"service": "turngraph", "status": status, "fingerprint": runtime.graphs.current.fingerprint}
    )
