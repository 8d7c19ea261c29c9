"""POST /v1/forget."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from turngraph.live.forgetting import forget
from turngraph.live.runtime import Runtime
from turngraph.model.jsondata import loads_or_none
from turngraph.serve.bodies import read_body
from turngraph.serve.refusals import json_response


async def post_forget(runtime: Runtime, request: Request) -> Response:
    return json_response(await run_in_threadpool(forget, runtime, loads_or_none(await read_body(request))))
