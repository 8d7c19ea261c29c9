"""A small agent harness that records itself, fails, and asks turngraph why.

    pip install anthropic
    python examples/harness.py [STORE]

The model is a script on loopback, so it needs no key. The bug is deliberate: a tool call that is blocked
gets no result, and the provider refuses the next request.
"""

import sys
from typing import Any

import anthropic

from turngraph import Effect, Event, Handled, Turngraph
from turngraph.testing import Answer, Call, Fault, ScriptedProvider

SESSION = "example"
FILES = {"notes.txt": "Buy milk.", ".env": "PASSWORD=…"}
READ_FILE = {"name": "read_file", "description": "Read a file.", "input_schema": {"type": "object"}}
SCRIPT = (
    Answer(
        "Let me look.",
        Call("read_file", {"path": "notes.txt"}),
        Call("read_file", {"path": ".env"}, "call_secret"),
    ),
    Fault(
        400,
        "messages.1: `tool_use` ids were found without `tool_result` blocks immediately after: call_secret",
    ),
)


def open_graph(store: str) -> Turngraph:
    graph = Turngraph(store)

    @graph.interceptor
    def keep_out_of_secrets(state: dict[str, Any], event: Event) -> str | None:
        return (
            "hidden files are off limits"
            if event.type == "file.read" and event.data["path"][0] == "."
            else None
        )

    @graph.handler("file.read")
    def note_file(state: dict[str, Any], event: Event) -> Handled:
        """The agent reads a file."""
        path = event.data["path"]
        files = [*state.get("filesRead", []), path]
        return state | {"filesRead": files}, [Effect(type="show", data=f"Reading {path}")], None

    @graph.effect("show")
    def show(effect: Effect, event: Event) -> None:
        print(effect.data)

    return graph


def run_tools(graph: Turngraph, calls: list[anthropic.types.ToolUseBlock]) -> list[dict[str, Any]]:
    results = []
    for call in calls:
        [receipt] = graph.dispatch(Event(session=SESSION, type="file.read", data=call.input))
        if receipt.failure:
            print(receipt.failure)
            continue  # The bug: every call needs a result, even a refusal.
        results.append(
            {"type": "tool_result", "tool_use_id": call.id, "content": FILES[str(call.input["path"])]}
        )
    return results


def run_agent(graph: Turngraph, client: anthropic.Anthropic, prompt: str) -> None:
    messages: list[Any] = [{"role": "user", "content": prompt}]
    tools: list[Any] = [READ_FILE]
    while True:
        reply = client.messages.create(model="scripted", max_tokens=1000, tools=tools, messages=messages)
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": run_tools(graph, calls)})


def main(store: str = "example.db") -> None:
    with open_graph(store) as graph, ScriptedProvider(*SCRIPT) as provider:
        http = anthropic.DefaultHttpxClient(transport=graph.transport(session=SESSION, provider="anthropic"))
        client = anthropic.Anthropic(base_url=provider.url, api_key="dummy", http_client=http)
        try:
            run_agent(graph, client, "What is in my notes?")
        except anthropic.APIStatusError:
            print("\n" + graph.query("{ explain }")["explain"])


if __name__ == "__main__":
    main(*sys.argv[1:])
