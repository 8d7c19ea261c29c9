"""The makers' SDKs, given a recording transport as docs/python.md shows."""

import asyncio

import anthropic
import httpx2
import openai
import pytest
from google import genai

from turngraph.testing import Answer, Fault

HELLO = [{"role": "user", "content": "Hello"}]
CLAUDE = {"model": "scripted", "max_tokens": 100, "messages": HELLO}
TURNS = """{ turns(order: OLDEST_FIRST) {
  nodes { outcome session { id } reply { text } usage { outputTokens } } } }"""


def with_anthropic(url, graph):
    client = anthropic.Anthropic(
        base_url=url,
        api_key="dummy",
        http_client=anthropic.DefaultHttpxClient(transport=graph.transport(session="s1")),
    )
    http = anthropic.DefaultAsyncHttpxClient(transport=graph.async_transport(session="s1"))

    async def streamed():
        async with (
            anthropic.AsyncAnthropic(base_url=url, api_key="dummy", http_client=http) as client,
            client.messages.stream(**CLAUDE) as stream,
        ):
            return await stream.get_final_text()

    return client.messages.create(**CLAUDE).content[0].text, asyncio.run(streamed())


def with_openai(url, graph):
    options = {"base_url": f"{url}/v1", "api_key": "dummy"}
    client = openai.OpenAI(
        **options, http_client=openai.DefaultHttpxClient(transport=graph.transport(session="s1"))
    )
    http = openai.DefaultAsyncHttpxClient(transport=graph.async_transport(session="s1"))

    async def whole():
        async with openai.AsyncOpenAI(**options, http_client=http) as client:
            return (await client.responses.create(model="scripted", input="Hello")).output_text

    chunks = client.chat.completions.create(model="scripted", messages=HELLO, stream=True)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices), asyncio.run(
        whole()
    )


def with_gemini(url, graph):
    options = {
        "base_url": url,
        "httpx_client": httpx2.Client(transport=graph.transport(session="s1")),
        "httpx_async_client": httpx2.AsyncClient(transport=graph.async_transport(session="s1")),
    }
    client = genai.Client(api_key="dummy", http_options=options)

    async def streamed():
        chunks = await client.aio.models.generate_content_stream(model="scripted", contents="Hello")
        return "".join([chunk.text or "" async for chunk in chunks])

    return client.models.generate_content(model="scripted", contents="Hello").text, asyncio.run(streamed())


@pytest.mark.parametrize("converse", [with_anthropic, with_openai, with_gemini])
def test_sync_and_async_calls_are_recorded(graph, provider, converse):
    texts = ("The first reply.", "The second reply.")
    provider.add(*map(Answer, texts))
    assert converse(provider.url, graph) == texts
    assert graph.query(TURNS)["turns"]["nodes"] == [
        {"outcome": "OK", "session": {"id": "s1"}, "reply": {"text": text}, "usage": {"outputTokens": 20}}
        for text in texts
    ]


def test_a_refusal_that_the_sdk_retries_unread_keeps_its_message(graph, provider):
    provider.add(Fault(429, "Slow down.", headers={"retry-after-ms": "1"}), Answer("Hi."))
    http = anthropic.DefaultHttpxClient(transport=graph.transport())
    with anthropic.Anthropic(base_url=provider.url, api_key="dummy", http_client=http) as client:
        list(client.messages.create(**CLAUDE, stream=True))
    assert graph.query("{ turns { nodes { attempts outcome errors { kind message } } } }")["turns"][
        "nodes"
    ] == [{"attempts": 2, "outcome": "OK", "errors": [{"kind": "RATE_LIMIT", "message": "Slow down."}]}]
