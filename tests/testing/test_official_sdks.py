"""The makers' own SDKs are the judges of what the builders write."""

import anthropic
import openai
import pytest
from google import genai

from turngraph.model.usage import Usage
from turngraph.testing import Answer, Call, Conversation, Fault, Result, ScriptedProvider, Thinking, Tool

THOUGHT = Thinking("The notes are probably in notes.txt.")
CALL = Call("read_file", {"path": "notes.txt", "lines": [1, 2]})
TEXT = "Let me read the notes — première ligne."
ANSWER = Answer(THOUGHT, TEXT, CALL, usage=Usage(input_tokens=900, cache_read_tokens=600, output_tokens=40))
FAILING = Answer(TEXT, error=Fault(529))

both_ways = pytest.mark.parametrize("stream", [False, True])


def body(dialect):
    earlier = Call("read_file", {"path": "README"})
    chat = Conversation(dialect, model="scripted", system="Be brief.", tools=[Tool("read_file")]).user(
        "Hello"
    )
    return chat.assistant(Thinking("Hm."), "Looking.", earlier).results(Result(earlier, "Nothing.")).body()


def anthropic_client(provider):
    return anthropic.Anthropic(base_url=provider.url, api_key="dummy", max_retries=0)


def openai_client(provider):
    return openai.OpenAI(base_url=provider.url + "/v1", api_key="dummy", max_retries=0)


def gemini_client(provider):
    return genai.Client(api_key="dummy", http_options={"base_url": provider.url})


@both_ways
def test_anthropic_reads_an_answer(stream):
    with ScriptedProvider(ANSWER) as provider, anthropic_client(provider) as client:
        if stream:
            with client.messages.stream(**body("anthropic")) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**body("anthropic"))

    thought, text, call = anthropic.types.Message.model_validate(message.to_dict()).content
    assert (thought.thinking, thought.signature, text.text) == (THOUGHT.text, THOUGHT.signature, TEXT)
    assert (call.id, call.input, message.stop_reason) == (CALL.id, CALL.arguments, "tool_use")
    assert (message.usage.input_tokens, message.usage.output_tokens) == (300, 40)


@both_ways
def test_openai_reads_a_chat_answer(stream):
    with ScriptedProvider(ANSWER) as provider, openai_client(provider) as client:
        if stream:
            with client.chat.completions.stream(**body("openai-chat")) as events:
                completion = events.get_final_completion()
        else:
            completion = client.chat.completions.create(**body("openai-chat"))

    [choice] = openai.types.chat.ChatCompletion.model_validate(completion.to_dict()).choices
    assert (choice.message.content, choice.message.reasoning_content) == (TEXT, THOUGHT.text)
    assert choice.message.tool_calls[0].function.arguments == '{"path": "notes.txt", "lines": [1, 2]}'
    assert (choice.finish_reason, completion.usage.prompt_tokens_details.cached_tokens) == ("tool_calls", 600)


@both_ways
def test_openai_reads_a_responses_answer(stream):
    with ScriptedProvider(ANSWER) as provider, openai_client(provider) as client:
        if stream:
            with client.responses.stream(**body("openai-responses")) as events:
                response = events.get_final_response()
        else:
            response = client.responses.create(**body("openai-responses"))

    thought, _, call = response.output
    assert (thought.encrypted_content, response.output_text) == (THOUGHT.signature, TEXT)
    assert (call.call_id, response.status, response.usage.input_tokens) == (CALL.id, "completed", 900)


@both_ways
def test_google_reads_an_answer(stream):
    request = {"model": "scripted", "contents": body("gemini")["contents"]}
    with ScriptedProvider(ANSWER) as provider, gemini_client(provider) as client:
        models = client.models
        chunks = (
            list(models.generate_content_stream(**request))
            if stream
            else [models.generate_content(**request)]
        )

    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    [call] = [part for part in parts if part.function_call]
    assert "".join(part.text or "" for part in parts if not part.thought) == TEXT
    assert (call.function_call.args, len(call.thought_signature)) == (CALL.arguments, 48)
    assert chunks[-1].usage_metadata.cached_content_token_count == 600


def test_each_sdk_raises_its_own_error_for_a_fault():
    with ScriptedProvider(lambda _: Fault(429, "Slow down.", request_id="req_1")) as provider:
        with pytest.raises(anthropic.RateLimitError, match="Slow down") as first:
            anthropic_client(provider).messages.create(**body("anthropic"))
        with pytest.raises(openai.RateLimitError, match="Slow down") as second:
            openai_client(provider).responses.create(**body("openai-responses"))
        with (
            pytest.raises(genai.errors.ClientError, match="RESOURCE_EXHAUSTED"),
            gemini_client(provider) as client,
        ):
            client.models.generate_content(model="scripted", contents="Hello")

    assert first.value.request_id == second.value.request_id == "req_1"


def test_each_sdk_raises_for_a_fault_inside_a_stream():
    with ScriptedProvider(lambda _: FAILING) as provider:
        with pytest.raises(anthropic.APIError, match="Overloaded"):
            list(anthropic_client(provider).messages.create(**body("anthropic"), stream=True))
        with pytest.raises(openai.APIError, match="Overloaded"):
            list(openai_client(provider).chat.completions.create(**body("openai-chat"), stream=True))
        with pytest.raises(genai.errors.APIError, match="Overloaded"), gemini_client(provider) as client:
            list(client.models.generate_content_stream(model="scripted", contents="Hello"))


def test_token_counts_come_from_the_answers_usage():
    with ScriptedProvider(lambda _: ANSWER) as provider, gemini_client(provider) as google:
        counted = anthropic_client(provider).messages.count_tokens(
            model="m", messages=body("anthropic")["messages"]
        )
        assert counted.input_tokens == 900
        assert google.models.count_tokens(model="m", contents="Hello").total_tokens == 900
