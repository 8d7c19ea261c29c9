"""Every advertised query runs, and reaches a value wherever there is one."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from support.discovery import everything, graph, played_demo, unlogged
from support.service import eventually, serving
from turngraph.dispatch.findings import FindingSettings
from turngraph.live.finding.probing import values_along
from turngraph.live.runtime import Runtime
from turngraph.store.retention.policy import amended, default_policy
from turngraph.store.retention.pruning import prune
from turngraph.testing import Answer, Conversation, Delivery, Fault

# These, and all below them, have a value only in a state that the demo does not leave behind.
WHILE_A_CALL_RUNS = {"Query.stalls", "Session.runningTurn"}
AFTER_PRUNING = {
    *("Query.evictedErrors", "Session.evictedErrors", "Turn.evictedErrors"),
    *("RetentionTier.lastDroppedAt", "RetentionTier.droppedThrough"),
}
AFTER_A_BAD_EDIT = {"Graph.reloadError", "Graph.unreachable"}
AFTER_HANDLERS_CHANGE = {"Replay.differences", "Replay.missingHandlers"}
AFTER_AN_UNREADABLE_BODY = {"Payload.omission"}
IN_A_DAMAGED_STORE = {"WorkingSet.failedSources"}
IN_AN_OUTAGE = {"Recorder.lastLoss", "Recorder.outage"}
WITH_A_MIRROR = {"FindingEnvelope.mirror"}
EMPTY_IN_THE_DEMO = (
    WHILE_A_CALL_RUNS
    | AFTER_PRUNING
    | AFTER_A_BAD_EDIT
    | AFTER_HANDLERS_CHANGE
    | AFTER_AN_UNREADABLE_BODY
    | IN_A_DAMAGED_STORE
    | IN_AN_OUTAGE
    | WITH_A_MIRROR
)


def lacks_a_value(service, attribute):
    data = unlogged(service, attribute["query"], attribute["variables"])
    entries = service.runtime.graphs.current.index.entries
    return not any(values_along(data, tuple(entries[step] for step in attribute["path"])))


def empty_among(service, coordinates):
    """Each is asked for alone: a page shares one time budget for finding values."""
    asked = (f'attribute(coordinate: "{each}") {{ coordinate path query variables }}' for each in coordinates)
    attributes = (graph(service, selection)["attribute"] for selection in asked)
    return [attribute["coordinate"] for attribute in attributes if lacks_a_value(service, attribute)]


def empty_below(service, tops):
    routes = service.runtime.graphs.current.index.routes
    below = [name for name, route in routes.items() if tops & {step.coordinate for step in route}]
    assert tops <= set(below)
    return empty_among(service, below)


def test_every_advertised_query_runs_and_reaches_a_value_on_the_demo(tmp_path):
    with played_demo(tmp_path) as demo:
        listed = everything(demo, "attributes", "coordinate path query variables")
        doubtful = [
            attribute["coordinate"]
            for attribute in listed
            if lacks_a_value(demo, attribute) and not EMPTY_IN_THE_DEMO & set(attribute["path"])
        ]
        assert empty_among(demo, doubtful) == []


def test_every_advertised_query_runs_on_an_empty_store(service):
    for attribute in everything(service, "attributes", "path query variables"):
        # Nothing below the rows of an empty page runs.
        if attribute["variables"] or not any(step.endswith("Page.nodes") for step in attribute["path"]):
            assert unlogged(service, attribute["query"], attribute["variables"])


def test_queries_reach_a_call_that_runs(store_location, provider):
    gate = threading.Event()
    chat = Conversation("anthropic", stream=True).user("Hi")
    with (
        Runtime(store_location, stall_seconds=0.001) as runtime,
        serving(runtime, provider) as service,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(service.call, chat, Delivery(Answer("Hello there."), gate=gate, hold_after=-2))
        try:
            eventually(lambda: service.nodes("turns", "partialText") == [{"partialText": "Hello there."}])
            assert empty_below(service, WHILE_A_CALL_RUNS) == []
        finally:
            gate.set()


def test_queries_reach_what_retention_dropped(service):
    for text in ("One", "Two"):
        service.call(Conversation("anthropic").user(text), Fault(429), session="busy")
    service.runtime.recorder.catch_up()
    prune(service.runtime.store, amended(default_policy(), count=["errors=1"]))

    assert empty_below(service, AFTER_PRUNING) == []


def test_queries_reach_a_refused_reload_and_an_unreachable_resolver(store_location, provider, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "island.py").write_text(
        "from turngraph import Record, resolver\n"
        "class Island(Record):\n    size: int\n"
        '@resolver(on="Island")\ndef name(island) -> str:\n    return "lost"\n'
    )
    with Runtime(store_location, resolvers=[folder]) as runtime, serving(runtime, provider) as service:
        (folder / "broken.py").write_text("def")
        assert not runtime.graphs.reload()

        assert empty_below(service, AFTER_A_BAD_EDIT) == []


def test_queries_reach_what_replay_finds(store_location, provider):
    def setting(value):
        return lambda state, event: (state | {event.type: value}, [], None)

    with Runtime(store_location) as runtime:
        for name in ("host.changed", "host.removed"):
            runtime.dispatcher.registry.add_handler(name, setting("old"))
            runtime.dispatch([{"session": "s", "type": name}])
    with Runtime(store_location) as runtime, serving(runtime, provider) as service:
        runtime.dispatcher.registry.add_handler("host.changed", setting("new"))

        assert empty_below(service, AFTER_HANDLERS_CHANGE) == []


def test_queries_reach_why_a_body_is_not_whole(service):
    chat = Conversation("anthropic").user("Hi")
    service.provider.add(Answer("Hello."))
    service.http.post(service.proxy_path(chat), json=chat.body(), headers={"content-encoding": "gzip"})

    assert empty_below(service, AFTER_AN_UNREADABLE_BODY) == []


def test_queries_reach_what_became_of_a_findings_copy(tmp_path):
    with played_demo(tmp_path) as demo:
        demo.runtime.findings.configure(FindingSettings(mirror=str(tmp_path / "team.db")))

        assert empty_below(demo, WITH_A_MIRROR) == []


def test_queries_reach_a_source_that_failed(service):
    with service.runtime.store.write() as writer:
        writer.execute(sa.text("ALTER TABLE errors RENAME COLUMN signature TO lost"))

    assert empty_below(service, IN_A_DAMAGED_STORE) == []


@pytest.mark.only_on("sqlite")
def test_queries_reach_an_outage_and_the_call_that_it_lost(store_location, provider):
    with (
        Runtime(store_location, lease=timedelta(seconds=0.3)) as runtime,
        serving(runtime, provider) as service,
        closing(sqlite3.connect(store_location)) as locker,
    ):
        locker.execute("BEGIN IMMEDIATE")
        service.call(Conversation("anthropic").user("Hi"), Answer("Hello."))
        eventually(lambda: runtime.recorder.lost)

        assert empty_below(service, IN_AN_OUTAGE) == []
