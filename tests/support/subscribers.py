"""Clients of a subscription, on both transports. Each gives its responses one at a time."""

import json
from contextlib import contextmanager

from websockets.sync.client import connect


def open_socket(service, **options):
    options = {"subprotocols": ["graphql-transport-ws"], "proxy": None} | options
    return connect(service.url.replace("http", "ws", 1) + "/graphql", **options)


def send(socket, **message):
    socket.send(json.dumps(message))


def receive(socket):
    return json.loads(socket.recv(60))


@contextmanager
def over_socket(service, query, **variables):
    def responses(messages):
        while (message := messages.pop(0) if messages else receive(socket))["type"] != "complete":
            if message["type"] == "error":
                yield {"errors": message["payload"]}
                return
            yield message["payload"]

    with open_socket(service) as socket:
        send(socket, type="connection_init")
        assert receive(socket) == {"type": "connection_ack"}
        send(socket, type="subscribe", id="1", payload={"query": query, "variables": variables})
        send(socket, type="ping")
        yield responses(list(iter(lambda: receive(socket), {"type": "pong"})))


@contextmanager
def over_events(service, query, **variables):
    document = {"query": query, "variables": variables}
    with service.http.stream(
        "POST", "/graphql", json=document, headers={"accept": "text/event-stream"}
    ) as response:
        yield (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data: {"))


def updates(responses, count):
    """The next updates of a subscription, which must have no errors."""
    taken = [next(responses) for _ in range(count)]
    assert not [response for response in taken if "errors" in response]
    return [update for response in taken for update in response["data"].values()]
