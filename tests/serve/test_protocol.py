"""What ordinary HTTP clients and gateways do that the official SDKs do not."""

import http.client
import json
from contextlib import closing

import pytest

from turngraph.testing import Answer, Conversation, Raw

OFFER = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABkAAQAAP__"}


@pytest.fixture
def connection(service):
    with closing(http.client.HTTPConnection(service.url.removeprefix("http://"), timeout=60)) as connection:
        yield connection


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [1, 500_000])
def test_a_client_that_offers_http2_is_served_with_its_body(service, connection, size, chunked):
    def post(path, document):
        body = json.dumps(document).encode()
        headers = OFFER | {"content-type": "application/json"}
        connection.request("POST", path, iter([body]) if chunked else body, headers)
        return json.load(connection.getresponse())

    service.provider.add(Answer("Hello."))
    request = Conversation("anthropic").user("x" * size).body()

    assert post("/v1/events", [{"session": "s", "type": "note", "data": "x" * size}])["accepted"] == 1
    assert post("/proxy/anthropic/v1/messages?beta=true", request)["content"][0]["text"] == "Hello."
    assert post("/graphql", {"query": "{ turns { totalCount } }"})["data"] == {"turns": {"totalCount": 1}}
    (forwarded,) = service.provider.requests
    assert (forwarded.path, json.loads(forwarded.body)) == ("/v1/messages?beta=true", request)
    assert not forwarded.headers.keys() & {"upgrade", "http2-settings"}


def test_a_gateways_own_status_and_its_many_headers_reach_the_client(service):
    headers = {f"x-hop-{number}": "1" for number in range(200)}

    response = service.call(Conversation("anthropic").user("Hi."), Raw("Denied.", 999, headers))

    assert (response.status_code, response.text) == (999, "Denied.")
    assert headers.keys() <= response.headers.keys()
    assert service.nodes("errors", "status") == [{"status": 999}]


def test_a_download_that_is_unchanged_or_redirected_is_no_error(service, connection):
    service.provider.add(Raw(b"", 304, {"content-length": "50"}), Raw(b"", 302, {"location": "/files/1"}))

    for status in (304, 302):
        connection.request("GET", "/proxy/openai/v1/files/1/content")
        with connection.getresponse() as response:
            assert (response.status, response.read()) == (status, b"")

    assert service.nodes("captures", "outcome") == [{"outcome": "OK"}] * 2
    assert service.nodes("errors", "id") == []


def test_a_redirected_model_call_says_where_to(service):
    service.call(Conversation("anthropic").user("Hi."), Raw(b"", 308, {"location": "/v2/messages"}))

    (error,) = service.nodes("errors", "status message")
    assert error["status"] == 308
    assert "redirects to /v2/messages" in error["message"]


def test_a_wrong_method_names_the_right_one(service):
    response = service.http.get("/v1/events")

    assert response.status_code == 405
    assert "Use POST" in response.json()["errors"][0]["message"]


def test_a_body_of_many_small_chunks_arrives_whole(service, connection):
    body = json.dumps(Conversation("anthropic").user("0123456789" * 8000).body()).encode()
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    service.provider.add(Answer("Hello."))

    connection.request("POST", "/proxy/anthropic/v1/messages", chunks, {"transfer-encoding": "chunked"})

    assert json.load(connection.getresponse())["content"][0]["text"] == "Hello."
    assert service.provider.requests[0].body == body
