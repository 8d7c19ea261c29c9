import asyncio
import json
import ssl
import threading

import aiohttp
import httpx2
import pytest
import trustme
import zstandard

from turngraph.testing import Answer, Conversation, Delivery, Fault, Raw, ScriptedProvider

CHAT = Conversation("anthropic", stream=True).user("Hello")
LONG = Answer("A reply that takes several frames to arrive.")


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False, timeout=30) as client:
        yield client


def test_steps_are_taken_in_order_until_the_script_runs_out(http):
    with ScriptedProvider(Fault(429, headers={"retry-after": "1"}), Raw("teapot", 418)) as provider:
        limited, raw, exhausted = (http.post(provider.url + CHAT.path, json=CHAT.body()) for _ in range(3))

    assert (limited.status_code, limited.headers["retry-after"]) == (429, "1")
    assert limited.json()["request_id"] == limited.headers["request-id"]
    assert (raw.status_code, raw.text) == (418, "teapot")
    assert "no step left" in exhausted.text


def test_requests_are_recorded_exactly(http):
    with ScriptedProvider(Raw()) as provider:
        http.put(provider.url + "/a%2Fb?x=1", content=b"\xff not gzip", headers={"Content-Encoding": "gzip"})

    [request] = provider.requests
    assert (request.method, request.path, request.body) == ("PUT", "/a%2Fb?x=1", b"\xff not gzip")
    assert request.headers["content-encoding"] == "gzip"


def test_a_function_answers_every_request_and_its_exception_surfaces(http):
    with pytest.raises(KeyError), ScriptedProvider(lambda request: Raw(request.json["say"])) as provider:
        answers = [http.post(provider.url, json=body) for body in ({"say": "a"}, {"say": "b"}, {})]

    assert [answer.text for answer in answers[:2]] == ["a", "b"]
    assert answers[2].status_code == 500


@pytest.mark.parametrize("response", [LONG, Raw("0123456789")])
def test_a_cut_reaches_the_caller_as_a_broken_connection(http, response):
    seen = b""
    with (
        ScriptedProvider(Delivery(response, cut_after=1)) as provider,
        http.stream("POST", provider.url + CHAT.path, json=CHAT.body()) as stream,
        pytest.raises(httpx2.RemoteProtocolError),
    ):
        for data in stream.iter_bytes():
            seen += data

    assert seen == b"01234" or seen.count(b"event:") == 1


def test_a_stream_can_end_early_in_good_order_or_never_begin(http):
    with ScriptedProvider(Delivery(LONG, end_after=-2), Delivery(LONG, drop=True)) as provider:
        early = http.post(provider.url + CHAT.path, json=CHAT.body())
        with pytest.raises(httpx2.RemoteProtocolError):
            http.post(provider.url + CHAT.path, json=CHAT.body())

    assert "content_block_stop" in early.text and "message_delta" not in early.text


def test_a_caller_that_leaves_a_held_stream_is_noticed(http):
    with ScriptedProvider(Delivery(LONG, gate=threading.Event(), hold_after=1)) as provider:
        with http.stream("POST", provider.url + CHAT.path, json=CHAT.body()) as stream:
            assert b"message_start" in next(stream.iter_bytes())
        assert provider.requests[0].hung_up.wait(30)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd"])
def test_compressed_streams_decode(http, encoding):
    with ScriptedProvider(Delivery(LONG, encoding=encoding)) as provider:
        response = http.post(provider.url + CHAT.path, json=CHAT.body())

    assert response.headers["content-encoding"] == encoding
    # httpx2 decodes all but zstd by itself.
    body = response.content
    if body.startswith(zstandard.FRAME_HEADER):
        body = zstandard.ZstdDecompressor().decompressobj().decompress(body)
    assert body.endswith(b'{"type":"message_stop"}\n\n')


def test_gemini_streams_a_json_array_unless_sse_is_asked_for(http):
    chat = Conversation("gemini", stream=True).user("Hello")
    with ScriptedProvider(LONG) as provider:
        response = http.post(provider.url + chat.path.removesuffix("?alt=sse"), json=chat.body())

    assert json.loads(response.text)[-1]["candidates"][0]["finishReason"] == "STOP"


def test_tls_is_served_with_the_given_context():
    authority = trustme.CA()
    server, client = (
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(client)
    with ScriptedProvider(Raw("private"), tls=server) as provider:
        assert provider.url.startswith("https://")
        assert httpx2.get(provider.url, verify=client, trust_env=False).text == "private"


def test_hundreds_of_streams_are_held_open_at_once():
    gate = threading.Event()

    async def open_all_then_read(url):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            responses = await asyncio.gather(*(session.post(url, json=CHAT.body()) for _ in range(250)))
            gate.set()
            return [await response.text() for response in responses]

    with ScriptedProvider(lambda _: Delivery(LONG, gate=gate, hold_after=2)) as provider:
        bodies = asyncio.run(open_all_then_read(provider.url + CHAT.path))
        requests = provider.wait_for_requests(250)

    assert sum("message_stop" in body for body in bodies) == 250
    assert not any(request.hung_up.is_set() for request in requests)
