import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from support.pruning import fail, prune_to, work
from turngraph.testing import Answer, Conversation, Delivery

pytestmark = pytest.mark.both_engines


def whole(service):
    return [each["id"] for each in service.nodes("captures", "id", "evicted: false")]


def request_ids(service, field="errors"):
    return [each["requestId"] for each in service.nodes(field, "requestId")]


def test_the_oldest_captures_lose_their_payloads_and_stay_findable(service):
    _, ids = work(service, 6)
    newest = service.provider.requests[-1].body

    assert prune_to(service.runtime, "captures=2") == {"captures": 4}

    assert whole(service) == ids[4:]
    query = "query($id: ID!) { capture(id: $id) { evicted status request { size } turn { reply { text } } } }"
    assert service.ask(query, id=ids[0])["capture"] == {
        "evicted": True,
        "status": 200,
        "request": None,
        "turn": {"reply": {"text": "Step 0."}},
    }
    assert service.http.get(f"/captures/{ids[0]}/request").status_code == 410
    assert service.http.get(f"/captures/{ids[-1]}/request").content == newest


def test_evidence_neither_goes_nor_counts_against_routine_traffic(service):
    chat, good = work(service, 3)
    failed = fail(service, 400, "req_bad", chat=chat)
    _, routine = work(service, 5, "other")

    prune_to(service.runtime, "captures=2", "turns=2", "messages=1", "tool-calls=0")

    assert whole(service) == [good[-1], failed, *routine[-2:]]
    evidence = "capture { request { size } } lastGoodTurn { reply { text } } surroundingMessages { role }"
    (error,) = service.nodes("errors", f"turn {{ number }} {evidence}")
    assert error["turn"] == {"number": 4}
    assert error["capture"]["request"]["size"] > 0
    assert error["lastGoodTurn"] == {"reply": {"text": "Step 2."}}
    assert len(error["surroundingMessages"]) == 3


def test_a_running_call_survives_every_limit(service):
    gate = threading.Event()
    chat = Conversation("anthropic").user("Think.")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(service.call, chat, Delivery(Answer("Done."), gate=gate))
        service.provider.wait_for_requests(1)
        prune_to(service.runtime, "0", ages=["0s"])
        gate.set()
        assert reply.result().status_code == 200

    assert service.nodes("captures", "evicted turn { outcome reply { text } }") == [
        {"evicted": False, "turn": {"outcome": "OK", "reply": {"text": "Done."}}}
    ]


def test_a_storm_never_evicts_the_rare_error(service):
    fail(service, 400, "req_rare")
    for number in range(3):
        fail(service, 500, f"req_server{number}")
    for number in range(8):
        fail(service, 429, f"req_storm{number}")

    prune_to(service.runtime, "errors=5", "captures=0")

    assert request_ids(service) == ["req_rare", "req_server1", "req_server2", "req_storm6", "req_storm7"]
    assert len(whole(service)) == 5


def test_an_evicted_error_never_looks_like_one_that_never_happened(service):
    fail(service, 429, "req_old", "lost")
    fail(service, 429, "req_new", "kept")
    old = service.nodes("errors", "id")[0]["id"]

    prune_to(service.runtime, "errors=1")

    by_id = "query($id: ID!) { error(id: $id) { id } }"
    assert service.graphql(by_id, id=old)["errors"][0]["extensions"]["code"] == "EVICTED"
    assert service.graphql(by_id, id="err_never") == {"data": {"error": None}}
    for query, evicted, never in (
        ('{ errors(requestId: "%s") { totalCount } }', "req_old", "req_never"),
        ('{ errors(sessionId: "%s") { totalCount } }', "lost", "kept"),
        ('{ session(id: "%s") { errors { totalCount } } }', "lost", "kept"),
        ('{ turns(sessionId: "%s") { nodes { errors { id } } } }', "lost", "kept"),
    ):
        assert "evictedErrors" in service.graphql(query % evicted)["extensions"]["notices"][0]
        assert "extensions" not in service.graphql(query % never)
    assert service.nodes("evictedErrors", "id kind status sessionId", 'requestId: "req_old"') == [
        {"id": old, "kind": "RATE_LIMIT", "status": 429, "sessionId": "lost"}
    ]


def test_what_is_left_of_evicted_records_goes_at_the_age_limit(service):
    work(service, 2)
    fail(service, 429, "req_old")
    prune_to(service.runtime, "captures=0", "errors=0")

    assert not prune_to(service.runtime, ages=["30d"], later=timedelta(days=29))
    assert len(service.nodes("captures", "id", "evicted: true")) == 3
    prune_to(service.runtime, ages=["30d"], later=timedelta(days=31))
    assert service.nodes("captures", "id") == request_ids(service, "evictedErrors") == []


def test_a_limit_in_bytes_keeps_the_newest_that_fit(service):
    _, ids = work(service, 8)
    query = '{ retention(tier: "captures") { tiers { kept keptBytes dropped } } }'
    half = service.ask(query)["retention"]["tiers"][0]["keptBytes"] // 2

    prune_to(service.runtime, sizes=[f"captures={half}"])

    (tier,) = service.ask(query)["retention"]["tiers"]
    assert half / 2 < tier["keptBytes"] <= half
    assert whole(service) == ids[tier["dropped"] :]
    assert tier["kept"] + tier["dropped"] == 8
