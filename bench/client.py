"""One kept-alive connection, and the clock around what it sends."""

import json
import socket
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from http.client import HTTPConnection
from typing import Any, NamedTuple

from bench import workload

SEEDS = (1, 2, 3, 4, 5)
LONG_SEED, LONG_TURNS = 6, 1000


class Call(NamedTuple):
    name: str
    body: bytes


class Timing(NamedTuple):
    first_byte_ms: float
    whole_ms: float


def calls_of(seed: int, turns: int = 100) -> Iterator[Call]:
    return (Call(f"{seed}/{turn}", body) for turn, (body, _, _) in enumerate(workload.session(seed, turns)))


def refusals() -> list[Call]:
    """Calls that the provider refuses, so that there are errors to query."""
    return [Call("refusal", call.body) for call in calls_of(seed=7, turns=25)]


class Client:
    def __init__(self, port: int, prefix: str = "") -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=600)
        self._connection.connect()
        self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._prefix = prefix

    def stream(self, call: Call) -> Iterator[bytes]:
        headers = {"content-type": "application/json", "x-api-key": "dummy", "x-bench": call.name}
        self._connection.request("POST", f"{self._prefix}/v1/messages", call.body, headers)
        response = self._connection.getresponse()
        while piece := response.read1():
            yield piece
        response.close()

    def call(self, call: Call) -> Timing:
        began = time.perf_counter()
        pieces = self.stream(call)
        next(pieces)
        first_byte_ms = (time.perf_counter() - began) * 1000
        for _ in pieces:
            pass
        return Timing(first_byte_ms, (time.perf_counter() - began) * 1000)

    def post(self, path: str, body: bytes, content_type: str) -> bytes:
        self._connection.request("POST", path, body, {"content-type": content_type})
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}: {answer[:300]!r}")
        return answer

    def graphql(self, query: str, **variables: Any) -> Any:
        request = json.dumps({"query": query, "variables": variables}).encode()
        response = json.loads(self.post("/graphql", request, "application/json"))
        if response.get("errors"):
            raise RuntimeError(response["errors"][0]["message"])
        return response["data"]


def median_times(
    actions: Mapping[Any, Callable[[], object]], rounds: int = 10, repeats: int = 10
) -> dict[Any, float]:
    """Milliseconds for each action. They take turns, so that a slow moment of the machine falls on all."""
    times: dict[Any, list[float]] = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            for _ in range(repeats):
                began = time.perf_counter()
                action()
                times[name].append((time.perf_counter() - began) * 1000)
    return {name: statistics.median(samples) for name, samples in times.items()}
