import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support.commands import server_process
from support.incidents import damage_in, event_ids, outcomes, recorder_of
from support.pruning import fail, work
from support.service import eventually
from turngraph.testing import Answer, Conversation

pytestmark = pytest.mark.both_engines

EVENT_STREAM = {"accept": "text/event-stream"}


@pytest.fixture
def servers(store_location, provider):
    """Started together, so that both find the store empty."""
    starting = [server_process(store_location, provider, "--max-captures=6", "--drain=0") for _ in range(2)]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            started = list(pool.map(stack.enter_context, starting))
        yield started
    assert damage_in(store_location) == []


def test_events_sent_to_both_are_applied_once_in_order_and_no_cursor_skips_one(servers):
    ids, done = [str(number) for number in range(20)], threading.Event()
    log = """query($after: String) { dispatchLog(first: 7, order: OLDEST_FIRST, after: $after) {
      nodes { seq } pageInfo { endCursor } } }"""

    def send_all(server, session):
        for id in ids:
            server.send({"session": session, "type": "state.patched", "id": id, "data": {id: True}})

    def follow():
        seqs, after = [], None
        while True:
            was_done, page = done.is_set(), servers[0].ask(log, after=after)["dispatchLog"]
            if was_done and not page["nodes"]:
                return seqs
            seqs += (entry["seq"] for entry in page["nodes"])
            after = page["pageInfo"]["endCursor"] or after

    with ThreadPoolExecutor(5) as pool:
        followed = pool.submit(follow)
        try:
            for sender in [pool.submit(send_all, server, session) for server in servers for session in "ab"]:
                sender.result()
        finally:
            done.set()

    assert followed.result() == list(range(1, 41))
    assert event_ids(servers[0], "a") == event_ids(servers[1], "b") == ids
    assert list(servers[1].ask('{ session(id: "a") { state } }')["session"]["state"]["custom"]) == ids


def test_sessions_errors_subscriptions_and_retention_span_both(servers):
    first, second = servers
    chat = Conversation("anthropic").user("Begin.")

    def take_turns(numbers):
        for number in numbers:
            servers[number % 2].converse(chat, Answer(f"Reply {number} of this very conversation."))
            chat.user(f"Go on from {number}.")
            outcomes(servers[number % 2])

    take_turns(range(2))
    (session,) = first.nodes("sessions", "id")
    subscription = {"query": 'subscription { errors(after: "0") { node { requestId } } }'}
    with second.http.stream("POST", "/graphql", json=subscription, headers=EVENT_STREAM) as stream:
        report = {"message": "400 from the API", "requestId": "req_1"}
        first.send({"session": session["id"], "type": "error.reported", "data": report})
        heard = next(line for line in stream.iter_lines() if line.startswith("data:"))
    fail(second, 400, "req_1", None, chat)
    outcomes(second)
    take_turns(range(2, 12))

    assert json.loads(heard[5:]) == {"data": {"errors": {"node": {"requestId": "req_1"}}}}
    assert first.nodes("sessions", "id") == [session]
    assert first.nodes("errors", "harnessMessage capture { status } lastGoodTurn { number }") == [
        {"harnessMessage": "400 from the API", "capture": {"status": 400}, "lastGoodTurn": {"number": 2}}
    ]
    tier = '{ retention(tier: "captures") { tiers { kept protected dropped } } }'
    eventually(lambda: second.ask(tier)["retention"]["tiers"] == [{"kept": 8, "protected": 2, "dropped": 5}])


@pytest.mark.only_on("postgresql")
def test_the_survivor_goes_on_after_the_other_is_killed_and_the_database_restarts(servers, postgres):
    doomed, survivor = servers
    chat, _ = work(doomed, 2)
    doomed.send({"session": "host", "type": "note", "id": "before"})
    doomed.process.kill()

    postgres.stop()
    try:
        work(survivor, 1, chat=chat)
    finally:
        postgres.start()
    survivor.send({"session": "host", "type": "note", "id": "after"})

    eventually(lambda: recorder_of(survivor)["recordedCalls"] + recorder_of(survivor)["lostCalls"] == 1)
    assert survivor.nodes("turns", "previous { number }")[-1] == {"previous": {"number": 2}}
    assert event_ids(survivor, "host") == ["before", "after"]
