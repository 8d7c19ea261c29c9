import itertools
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from support.commands import server_process
from support.incidents import damage_in, event_ids, held_stream, outcomes
from support.pruning import work
from support.service import eventually
from turngraph.live.runtime import Runtime
from turngraph.testing import Answer, Conversation, Delivery


def send_until_cut(service, session, acknowledged):
    with suppress(httpx2.TransportError):
        for batch in itertools.count():
            ids = [f"{batch}.{part}" for part in range(3)]
            service.send(
                *({"session": session, "type": "state.patched", "id": id, "data": {"last": id}} for id in ids)
            )
            acknowledged += ids


def call_until_cut(service):
    with suppress(httpx2.TransportError):
        for number in itertools.count():
            service.call(Conversation("anthropic").user(f"Call {number}. " * 200))
            service.ask("{ __typename }")


@pytest.mark.both_engines
def test_kill_9_under_load_loses_no_acknowledged_event_and_splits_no_batch(store_location, provider):
    acknowledged = {session: [] for session in "abc"}
    provider.add(lambda _: Answer("Fine."))
    with (
        server_process(store_location, provider, "--max-captures=3") as service,
        ThreadPoolExecutor(4) as pool,
    ):
        load = [pool.submit(send_until_cut, service, *each) for each in acknowledged.items()]
        load.append(pool.submit(call_until_cut, service))
        try:
            eventually(lambda: min(map(len, acknowledged.values())) > 30 and len(provider.requests) > 8)
        finally:
            service.process.kill()
    assert [each.exception() for each in load] == [None] * 4

    with server_process(store_location, provider) as service:
        for session, ids in acknowledged.items():
            stored = event_ids(service, session)
            assert stored[: len(ids)] == ids
            assert len(stored) - len(ids) in (0, 3)
            state = service.ask(
                'query($id: ID!) { session(id: $id) { state(pointer: "/custom/last") } }', id=session
            )
            assert state["session"]["state"] == stored[-1]
    assert damage_in(store_location) == []


@pytest.mark.both_engines
def test_a_call_is_interrupted_when_its_lease_lapses_not_when_another_server_starts(store_location, provider):
    with (
        server_process(store_location, provider, "--lease=3") as first,
        held_stream(first),
        server_process(store_location, provider) as second,
    ):
        assert outcomes(second) == ["RUNNING"]

        first.process.kill()

        eventually(lambda: outcomes(second) == ["INTERRUPTED"])
        assert second.nodes("turns", "outcome partialText") == [
            {"outcome": "INTERRUPTED", "partialText": "Halfway"}
        ]


def test_opening_the_store_is_enough_to_see_a_dead_servers_calls_interrupted(store_location, provider):
    with server_process(store_location, provider, "--lease=1") as service, held_stream(service):
        service.process.kill()

    def outcome_on_opening():
        with Runtime(store_location) as runtime:
            runtime.upkeep.close()
            return runtime.query("{ turns { nodes { outcome } } }")["data"]["turns"]["nodes"]

    eventually(lambda: outcome_on_opening() == [{"outcome": "INTERRUPTED"}])


def refuses_connections(service):
    try:
        httpx2.get(f"{service.url}/healthz", trust_env=False, verify=False)
    except httpx2.TransportError:
        return True
    return False


def stored_outcomes(store_location):
    with Runtime(store_location) as runtime:
        answer = runtime.query("{ captures(order: OLDEST_FIRST) { nodes { outcome reply { text } } } }")
    return [(each["outcome"], each["reply"]["text"]) for each in answer["data"]["captures"]["nodes"]]


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_stop_lets_calls_end_and_records_them(store_location, provider, stop):
    with server_process(store_location, provider) as service, held_stream(service) as (gate, response):
        work(service, 1)
        service.process.send_signal(signal.Signals[stop])
        eventually(lambda: refuses_connections(service))
        gate.set()

        assert "message_stop" in response.result().text
        assert service.process.wait() == 0
    assert stored_outcomes(store_location) == [("OK", "Halfway"), ("OK", "Step 0.")]


def test_a_call_that_outlasts_the_drain_is_interrupted_with_its_partial_reply(store_location, provider):
    with (
        server_process(store_location, provider, "--drain=0") as service,
        held_stream(service) as (_, response),
    ):
        service.process.terminate()

        assert service.process.wait() == 0
        assert response.result() is None
    assert stored_outcomes(store_location) == [("INTERRUPTED", "Halfway")]


def test_a_call_with_no_answer_by_the_end_of_the_drain_is_told_why(store_location, provider):
    gate = threading.Event()
    slow = Delivery(Answer("Too late."), gate=gate)
    with (
        server_process(store_location, provider, "--drain=0", stderr=subprocess.PIPE) as service,
        ThreadPoolExecutor() as pool,
    ):
        try:
            response = pool.submit(service.call, Conversation("anthropic").user("Think."), slow)
            eventually(lambda: outcomes(service) == ["RUNNING"])
            service.process.terminate()

            assert "Traceback" not in service.process.stderr.read()
            assert response.result().status_code == 503
            assert response.result().json()["errors"][0]["code"] == "STOPPING"
        finally:
            gate.set()
