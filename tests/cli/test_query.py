"""`query`, `replay` and `serve`, as users run them."""

import json
import os
import socket

import pytest

from support.commands import server_process, turngraph
from turngraph.testing import Answer, Conversation, Raw

NAME = "query($id: ID!) { session(id: $id) { name } }"


def test_what_a_server_recorded_is_read_through_it_and_after_it_has_stopped(store_location, provider):
    with server_process(store_location, provider) as service:
        service.call(Conversation("anthropic").user("Hello."), Answer("Hi."), session="s")
        service.send({"session": "s", "type": "session.updated", "data": {"name": "né\x1b[2J\x9b"}})
        live = turngraph(
            "query",
            "-",
            "--variables",
            '{"id": "s"}',
            input=NAME,
            env=os.environ | {"TURNGRAPH_URL": service.url},
        )
    stored = turngraph("query", NAME, "--variables", '{"id": "s"}', "--store", store_location)
    replayed = turngraph("replay", "--store", store_location)

    assert service.process.returncode == 0
    assert (
        json.loads(live.stdout)
        == json.loads(stored.stdout)
        == {"data": {"session": {"name": "né\x1b[2J\x9b"}}}
    )
    assert not {"\x1b", "\x9b"} & set(live.stdout)
    assert (replayed.returncode, replayed.stdout) == (0, "Replayed 4 entries of 1 sessions; none differed.\n")


def test_a_query_with_errors_prints_them_and_exits_1(service):
    result = turngraph("query", "{ sesions { totalCount } }", "--url", service.url)

    assert result.returncode == 1
    assert "sessions" in json.loads(result.stdout)["errors"][0]["message"]


def test_replay_names_a_handler_that_it_lacks(runtime, store_location):
    runtime.dispatcher.registry.add_handler("own", lambda state, event: ({"x": 1}, [], None))
    runtime.dispatch([{"session": "s", "type": "own"}])

    result = turngraph("replay", "s", "--store", store_location, "--json")

    assert (result.returncode, json.loads(result.stdout)["missingHandlers"]) == (1, ["own"])


@pytest.fixture
def taken_port():
    """Bound but not listening: nothing answers there, and nothing else can."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["query", "{ x }"], "NO_SERVER at --url: No turngraph server answers"),
        (["query", "{ x }", "--store", "missing.db"], "NO_STORE at --store"),
        (["query", "{ x }", "--variables", "[1"], "BAD_VARIABLES at --variables"),
        (["serve", "--upstream", "http://127.0.0.1"], "BAD_UPSTREAM at --upstream"),
        (["serve", "--host", "0.0.0.0"], "TOKEN_REQUIRED at --host"),
        (["serve", "--store", "mysql://x"], "BAD_STORE at --store"),
        (["serve", "--port", "many"], "BAD_FLAG at --port"),
        (["serve", "--prot", "1"], "BAD_FLAG"),
        (["serve"], "CANNOT_LISTEN at --port"),
    ],
)
def test_a_bad_flag_gets_a_coded_error_and_exit_2(tmp_path, taken_port, arguments, expected):
    result = turngraph(*arguments, cwd=tmp_path, env=os.environ | {"TURNGRAPH_PORT": str(taken_port)})

    assert (result.returncode, result.stdout) == (2, "")
    assert expected in result.stderr
    assert not (tmp_path / "missing.db").exists()


def test_another_servers_json_is_not_taken_for_an_answer(provider):
    provider.add(Raw('{"status": "ok"}', headers={"content-type": "application/json"}))

    result = turngraph("query", "{ errors { totalCount } }", "--url", provider.url)

    assert (result.returncode, result.stdout, "NO_SERVER" in result.stderr) == (2, "", True)
