"""turngraph's app inside somebody else's."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from support.service import Service


@contextmanager
def hosted(app, provider=None):
    """Under a prefix, in a host that passes no lifespan on."""
    config = uvicorn.Config(Starlette(routes=[Mount("/debug/graph", app)]), log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        service = Service(f"http://127.0.0.1:{listener.getsockname()[1]}/debug/graph", provider)
        try:
            with service.http:
                yield service
        finally:
            server.should_exit = True
            thread.join()
