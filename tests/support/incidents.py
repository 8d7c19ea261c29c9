"""Things that go wrong around a server process, and how to see what they did."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from support.service import eventually
from turngraph.store.verifying import verify_store
from turngraph.testing import Answer, Conversation, Delivery


def damage_in(location):
    return verify_store(location).damage


def recorder_of(service):
    fields = "recordedCalls lostCalls lastLoss callsInFlight queuedBytes outage"
    return service.ask(f"{{ recorder {{ {fields} }} }}")["recorder"]


def outcomes(service):
    return [each["outcome"] for each in service.nodes("captures", "outcome")]


def event_ids(service, session):
    """Of the session's whole log, by seq."""
    query = """query($session: ID, $after: String) {
      dispatchLog(sessionId: $session, first: 200, order: OLDEST_FIRST, after: $after) {
        nodes { eventId } pageInfo { endCursor } } }"""
    ids, after = [], None
    while (page := service.ask(query, session=session, after=after)["dispatchLog"])["nodes"]:
        ids += (entry["eventId"] for entry in page["nodes"])
        after = page["pageInfo"]["endCursor"]
    return ids


def peak_megabytes(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@contextmanager
def held_stream(service, session="held"):
    """A stream that has said "Halfway", and waits at a gate. Gives the gate and the response to come."""
    gate, chat = threading.Event(), Conversation("anthropic").user(f"Task of {session}.")
    delivery = Delivery(Answer("Halfway"), gate=gate, hold_after=-3)
    query = "query($id: ID!) { session(id: $id) { runningTurn { partialText } } }"
    with ThreadPoolExecutor() as pool:
        try:
            response = pool.submit(service.call, chat, delivery, session=session, stream=True)
            eventually(lambda: "Halfway" in str(service.ask(query, id=session)))
            yield gate, response
        finally:
            gate.set()
