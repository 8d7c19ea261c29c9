"""Host and Origin checks, and tokens."""

import pytest

from support.service import serving
from turngraph.model.refusal import Refusal
from turngraph.serve.settings import ServeSettings
from turngraph.testing import Answer, Conversation

QUERY = {"query": "{ usage { inputTokens } }"}


@pytest.fixture
def guarded(runtime, provider):
    with serving(runtime, provider, token="open-sesame", allowed_hosts=["graph.example"]) as service:
        yield service


@pytest.mark.parametrize("path", ["/graphql", "/v1/events", "/proxy/anthropic/v1/messages", "/mcp"])
@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "other.example"}, "FOREIGN_HOST"),
        ({"host": "localhost.other.example:7411"}, "FOREIGN_HOST"),
        ({"origin": "https://other.example"}, "FOREIGN_ORIGIN"),
        ({"origin": "http://127.0.0.1:1"}, "FOREIGN_ORIGIN"),
        ({"origin": "null"}, "FOREIGN_ORIGIN"),
    ],
)
def test_a_foreign_host_or_origin_is_refused(service, path, headers, code):
    response = service.http.post(path, json=QUERY, headers=headers)

    assert (response.status_code, response.json()["errors"][0]["code"]) == (403, code)
    assert service.provider.requests == []


def test_the_servers_own_names_and_origin_are_taken(guarded):
    for headers in (
        {"origin": guarded.url},
        {"host": "localhost"},
        {"host": "[::1]:1"},
        {"host": "Graph.example"},
    ):
        response = guarded.http.post(
            "/graphql", json=QUERY, headers=headers | {"authorization": "Bearer open-sesame"}
        )
        assert response.status_code == 200


@pytest.mark.parametrize(
    "headers", [{}, {"authorization": "Bearer wrong"}, {"x-turngraph-token": "open-sesame"}]
)
def test_every_route_with_data_needs_the_token(guarded, headers):
    responses = [
        *(
            guarded.http.post(path, json=QUERY, headers=headers)
            for path in ("/graphql", "/v1/events", "/v1/traces", "/mcp")
        ),
        guarded.http.get("/graphql", params=QUERY, headers=headers),
        guarded.http.get("/captures/any/request", headers=headers | {"accept": "text/html"}),
        guarded.http.get("/metrics", headers=headers),
    ]

    assert {response.status_code for response in responses} == {401}


def test_health_and_page_shells_need_none_and_run_no_query(guarded):
    page = guarded.http.get("/graphql", params=QUERY, headers={"accept": "text/html"})

    assert guarded.http.get("/healthz").status_code == page.status_code == 200
    assert page.headers["content-type"].startswith("text/html")


def test_the_proxy_takes_the_token_in_its_own_header_and_strips_it(guarded):
    chat = Conversation("anthropic").user("Hello.")

    refused = guarded.call(chat, headers={"authorization": "Bearer open-sesame"})
    taken = guarded.call(
        chat, Answer("Hi."), headers={"x-turngraph-token": "open-sesame", "authorization": "Bearer k"}
    )

    (forwarded,) = guarded.provider.requests
    assert (refused.status_code, taken.status_code) == (401, 200)
    assert forwarded.headers["authorization"] == "Bearer k"
    assert "x-turngraph-token" not in forwarded.headers


def test_a_host_beyond_loopback_needs_a_token():
    with pytest.raises(Refusal, match="Add --token"):
        ServeSettings(host="0.0.0.0")


@pytest.mark.parametrize("token", ["secret\n", " secret", "sécret"])
def test_a_token_that_no_client_could_send_is_refused_at_the_start(token):
    for tokens in ({"token": token}, {"token": "full", "read_token": token}):
        with pytest.raises(Refusal, match="No header can carry"):
            ServeSettings(**tokens)


def test_a_download_is_never_a_page_and_a_missing_one_is_a_404(service):
    response = service.call(Conversation("anthropic").user("<script>"), Answer("Hi."))

    download = service.http.get(f"/captures/{response.headers['x-turngraph-capture']}/request")

    assert download.headers["content-type"] == "application/octet-stream"
    assert download.headers["content-disposition"].startswith("attachment")
    assert service.http.get("/captures/none/request").json()["errors"][0]["code"] == "NOT_FOUND"
