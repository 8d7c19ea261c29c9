"""A provider on loopback that costs as little as it can: `python -m bench.provider PORT`.

The header x-bench names the reply: SEED/TURN, `refusal`, or `paced/N` for a slow stream.
"""

import asyncio
import gc
import json
import sys

from aiohttp import web

from bench import workload
from bench.client import LONG_SEED, LONG_TURNS, SEEDS

STREAMS, PACE_SECONDS = 50, 0.02

_REFUSAL = {
    "type": "error",
    "error": {"type": "invalid_request_error", "message": "messages: text content blocks must be non-empty"},
}


async def serve(port: int) -> None:
    lengths = dict.fromkeys(SEEDS, 100) | {LONG_SEED: LONG_TURNS}
    replies = {
        f"{seed}/{turn}": frames
        for seed, length in lengths.items()
        for turn, (_, _, frames) in enumerate(workload.session(seed, length))
    }
    # Made beforehand: building one while others are under way would stall them.
    for number in range(STREAMS + 1):
        slow_reply = [{"type": "text", "text": f"paced/{number} " * 300}]
        replies[f"paced/{number}"] = workload.reply_frames(slow_reply, f"msg_paced_{number}", 100)

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        while await request.content.readany():
            pass
        name = request.headers.get("x-bench", "")
        paced = name.startswith("paced/")
        if name not in replies:
            return web.Response(text=json.dumps(_REFUSAL), status=400, content_type="application/json")
        response = web.StreamResponse(
            headers={"content-type": "text/event-stream", "request-id": f"req_{name}"}
        )
        await response.prepare(request)
        for frame in replies[name]:
            await response.write(frame)
            if paced:
                await asyncio.sleep(PACE_SECONDS)
        return response

    server = await asyncio.get_running_loop().create_server(
        web.Server(answer, access_log=None), "127.0.0.1", port
    )
    # Collecting among the prepared replies would stall the paced streams.
    gc.freeze()
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
