"""POST /v1/events: what is taken, what is refused, and what each built-in event does."""

import gzip
import json

import jsonpatch
import pytest

from turngraph.testing import Answer, Call, Conversation, Fault, Result, reply_body


def event(event_type, data=None, **envelope):
    return {"session": "s", "type": event_type, "data": {} if data is None else data} | envelope


def session(service, selection):
    return service.ask(f'{{ session(id: "s") {{ {selection} }} }}')["session"]


LINES = [json.dumps(event("note", {"text": "naïve\u2028"}), ensure_ascii=False), json.dumps(event("note"))]


@pytest.mark.parametrize(
    "body",
    [
        f"[{','.join(LINES)}]".encode(),
        "\n".join(LINES).encode(),
        ("\r\n\r\n".join(LINES) + "\r\n").encode("utf-8-sig"),
        "\r\n".join(LINES).encode("utf-16"),
    ],
)
def test_events_are_taken_as_an_array_or_as_lines_however_saved(service, body):
    response = service.http.post(
        "/v1/events", content=gzip.compress(body), headers={"content-encoding": "gzip"}
    )

    assert response.json()["accepted"] == 2
    assert service.nodes("dispatchLog", "data") == [{"data": {"text": "naïve\u2028"}}, {"data": {}}]


@pytest.mark.parametrize(
    ("bad", "code", "path", "remedy"),
    [
        ({"type": "note"}, "BAD_EVENT", "/1/session", "Add"),
        ({"session": "s"}, "BAD_EVENT", "/1/type", "Add"),
        (event("note", session=""), "BAD_EVENT", "/1/session", "at least 1"),
        (event("note", session="a\0b"), "BAD_EVENT", "/1/session", "printable"),
        (event("note", at="yesterday"), "BAD_EVENT", "/1/at", "datetime"),
        (event("note", sesion="s"), "BAD_EVENT", "/1/sesion", "Did you mean session"),
        (event("session.update"), "UNKNOWN_EVENT_TYPE", "/1/type", "Did you mean session.updated"),
        (event("exchange.started"), "UNKNOWN_EVENT_TYPE", "/1/type", "only by turngraph"),
        (event("session.updated", {"tools": [7]}), "BAD_EVENT", "/1/data/tools/0", "must be"),
        (event("session.updated", {"parent": "s"}), "BAD_EVENT", "/1/data/parent", "another parent"),
        (event("state.patched", [1]), "BAD_EVENT", "/1/data", "JSON object"),
        (event("error.reported"), "BAD_EVENT", "/1/data/message", "Add"),
        (event("note", json.loads("[" * 70 + "]" * 70)), "TOO_DEEP", "/1/data", "Flatten"),
        ("note", "BAD_EVENT", "/1", "JSON object"),
    ],
)
def test_one_bad_event_refuses_the_batch_with_its_place_and_a_remedy(service, bad, code, path, remedy):
    response = service.http.post("/v1/events", json=[event("session.updated", {"name": "kept?"}), bad])

    (error,) = response.json()["errors"]
    assert (response.status_code, error["code"], error["path"]) == (400, code, path)
    assert remedy in error["message"]
    assert service.nodes("sessions", "id") == service.nodes("dispatchLog", "seq") == []


def test_a_line_that_is_not_json_is_named(service):
    response = service.http.post("/v1/events", content=f"{LINES[1]}\n\n{{oops\n")

    (error,) = response.json()["errors"]
    assert (error["code"], error["path"]) == ("BAD_JSON", "/1")
    assert "line 3" in error["message"]


def test_an_id_sent_again_changes_nothing(service):
    first, again = event("state.patched", {"n": 1}, id="e1"), event("state.patched", {"n": 2}, id="e1")

    receipts = service.send(first, again) + service.send(again)

    assert [receipt["seq"] for receipt in receipts] == [1, None, None]
    assert session(service, "state dispatchLog { totalCount }") == {
        "state": {"custom": {"n": 1}},
        "dispatchLog": {"totalCount": 1},
    }


def test_a_session_update_sets_fields_keeps_others_and_removes_by_null(service):
    fields = {
        "name": "Fix",
        "model": "m",
        "cwd": "/w",
        "phase": "plan",
        "thinkingLevel": "high",
        "branch": "main",
    }
    tools = ["read", {"name": "write"}]

    service.send(
        event("session.updated", fields | {"tools": tools, "parent": "p"}),
        event("session.updated", {"cwd": None}),
    )

    assert session(service, 'name cwd thinkingLevel activeTools parent { id } state(pointer: "/branch")') == {
        "name": "Fix",
        "cwd": None,
        "thinkingLevel": "high",
        "activeTools": ["read", "write"],
        "parent": {"id": "p"},
        "state": "main",
    }


def test_every_earlier_state_can_be_read_and_the_changes_lead_from_one_to_the_next(service):
    patches = [
        {"n": n, "a/b": {"flag": [True, 1][n % 2], "gone": n if n % 3 else None}, "big": "x" * n * 9}
        for n in range(140)
    ]
    seqs = [receipt["seq"] for receipt in service.send(*(event("state.patched", patch) for patch in patches))]

    state = {}
    for seq, patch, entry in zip(seqs, patches, service.nodes("dispatchLog", "changes"), strict=True):
        state = jsonpatch.apply_patch(state, entry["changes"])
        kept = patch | {"a/b": {key: value for key, value in patch["a/b"].items() if value is not None}}
        assert json.dumps(state, sort_keys=True) == json.dumps({"custom": kept}, sort_keys=True)
        if seq % 9 == 1 or seq in (63, 64, 65, 140):
            assert session(service, f"state(atSeq: {seq})")["state"] == state
    assert session(service, "state(atSeq: 0)")["state"] == {}


def test_a_seq_that_never_was_is_not_called_evicted(service):
    service.send(event("note"))

    (error,) = service.graphql('{ session(id: "s") { state(atSeq: -1) } }')["errors"]

    assert error["extensions"]["code"] == "BAD_ARGUMENT"


def test_a_hosts_own_entry_is_logged_as_sent(service):
    service.call(Conversation("anthropic").user("Hello."), Answer("Hello."), session="s")
    own = {"origin": "ui", "effects": [{"type": "save"}], "durationMs": 4.5, "failure": "Disk full."}

    service.send(event("editor.saved", [1, "two"], at="2026-01-02T03:04:05+01:00", turn=1, **own))

    selection = (
        "data at origin declaredEffects appliedEffects durationMs failure status changes turn { number }"
    )
    assert service.nodes("dispatchLog", selection, 'type: "editor.saved"') == [
        {
            "data": [1, "two"],
            "at": "2026-01-02T02:04:05+00:00",
            "origin": "ui",
            "declaredEffects": [{"type": "save"}],
            "appliedEffects": [],
            "durationMs": 4.5,
            "failure": "Disk full.",
            "status": "FAILED",
            "changes": [],
            "turn": {"number": 1},
        }
    ]


def test_messages_tool_calls_and_jobs_become_rows(service):
    service.send(
        event("message.added", {"role": "user", "text": "Build it."}),
        event("tool.called", {"callId": "c1", "name": "bash", "arguments": {"command": "make"}}),
        event("job.started", {"jobId": 7, "name": "make"}),
        event("job.started", {"jobId": "watch"}),
        event("job.finished", {"jobId": 7, "status": "failed", "detail": "exit 2"}),
        event("tool.finished", {"callId": "c1", "output": "No rule.", "failed": True}),
    )

    assert [each["role"] for each in service.nodes("messages", "role")] == ["user", "assistant", "tool"]
    assert service.nodes("toolCalls", "name failed output") == [
        {"name": "bash", "failed": True, "output": "No rule."}
    ]
    assert service.nodes("jobs", "jobId status detail") == [
        {"jobId": "7", "status": "FAILED", "detail": "exit 2"},
        {"jobId": "watch", "status": "RUNNING", "detail": None},
    ]
    assert session(service, 'state(pointer: "/runningJobs")')["state"] == {"watch": "watch"}


def test_a_tool_call_that_the_host_and_the_wire_both_show_is_one(service):
    chat, call = Conversation("anthropic").user("Read."), Call("read")
    service.converse(chat, Answer(call), session="s")
    service.send(
        event("tool.called", {"callId": call.id, "name": "read"}),
        event("tool.finished", {"callId": call.id, "output": "text"}),
    )

    service.call(chat.results(Result(call, "text")), Answer("Done."), session="s")

    assert service.nodes("toolCalls", "status") == [{"status": "ANSWERED"}]
    assert [each["text"] for each in service.nodes("messages", "text")] == ["Read.", "", "text", "Done."]


def test_lone_surrogates_and_nul_read_as_replacement_characters(service):
    text = "a\ud83db\0c"
    events = [
        event("session.updated", {"name": text}),
        event("message.added", {"role": "user", "text": text}),
        event("error.reported", {"message": text}),
        event("state.patched", {text: text}),
    ]

    assert service.http.post("/v1/events", content=json.dumps(events)).status_code == 200

    shown = "a\ufffdb\ufffdc"
    assert session(
        service, 'name state(pointer: "/custom") messages { nodes { text } } errors { nodes { message } }'
    ) == {
        "name": shown,
        "state": {shown: shown},
        "messages": {"nodes": [{"text": shown}]},
        "errors": {"nodes": [{"message": shown}]},
    }


def test_a_whole_exchange_is_recorded_as_a_proxied_one_is_and_its_credentials_are_not(service):
    chat = Conversation("anthropic").user("Hello.")
    request = {
        "url": "https://api.anthropic.com/v1/messages",
        "headers": {"x-api-key": "k" * 30},
        "body": chat.body(),
    }
    response = {"status": 200, "body": reply_body("anthropic", Answer("Hi."))}
    exchange = event(
        "exchange.captured", {"request": request, "response": response, "durationMs": 80}, id="x"
    )

    service.send(exchange, exchange)

    assert service.nodes("captures", "provider session { id } reply { text } timings { durationMs }") == [
        {
            "provider": "anthropic",
            "session": {"id": "s"},
            "reply": {"text": "Hi."},
            "timings": {"durationMs": 80},
        }
    ]
    assert "kkkk" not in json.dumps(
        service.nodes("dispatchLog", "data") + service.nodes("captures", "request { headers }")
    )


@pytest.mark.parametrize("harness_first", [True, False])
def test_the_harness_and_the_wire_join_into_one_error_in_either_order(service, harness_first):
    chat = Conversation("anthropic").user("One.")
    service.converse(chat, Answer("First."), session="s")
    views = [
        lambda: service.send(event("error.reported", {"message": "It broke [request-id req_42]"})),
        lambda: service.call(chat.user("Two."), Fault(529, "Overloaded", request_id="req_42"), session="s"),
    ]

    for view in views if harness_first else reversed(views):
        view()

    selection = (
        "kind status message harnessMessage turn { number } lastGoodTurn { number } capture { requestId }"
    )
    assert service.nodes("errors", selection) == [
        {
            "kind": "OVERLOADED",
            "status": 529,
            "message": "Overloaded",
            "harnessMessage": "It broke [request-id req_42]",
            "turn": {"number": 2},
            "lastGoodTurn": {"number": 1},
            "capture": {"requestId": "req_42"},
        }
    ]


def test_distinct_failures_never_merge(service):
    for text in ("One.", "Two."):
        service.call(Conversation("anthropic").user(text), Fault(500, request_id="req_same"))
    service.send(*[event("error.reported", {"message": "No id."})] * 2)

    assert len(service.nodes("errors", "id")) == 4
