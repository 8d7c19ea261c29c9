"""One way to plant each fault in each dialect. A planting returns its pointer and the provider's words."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from support.requests import MARKER, A, C, G, R, image_block, png, read
from turngraph.model.jsondata import at_pointer
from turngraph.model.kinds import PartKind

VERTEX = "/v1/projects/p/locations/global/publishers/google/models/gemini-3.7-flash:generateContent"


class Site:
    """A valid body, and the call in it near which to plant."""

    def __init__(self, chat, choice=-1):
        self.body = chat.body()
        request = read(chat, self.body)
        self.parts = [part for message in request.messages for part in message.parts]
        self.calls = [part for part in self.parts if part.kind is PartKind.TOOL_CALL]
        self.call = self.calls[choice % len(self.calls)]
        self.result = next(part for part in self.parts[::-1] if part.call_id == self.call.call_id)
        self.tool = request.tools[choice % len(request.tools)]
        self.history = next(self.body[key] for key in ("messages", "input", "contents") if key in self.body)
        self.index = int(self.call.pointer.split("/")[2])
        self.message = self.history[self.index]
        before = self.parts[: self.parts.index(self.call)]
        self.thinking = next(part for part in before[::-1] if part.kind is PartKind.REASONING)

    def rename_call(self, new):
        for raw in (self.call.raw, self.result.raw):
            raw.update({key: new for key, value in raw.items() if value == self.call.call_id})

    def append(self, message):
        self.history.append(message)
        return f"/{self.call.pointer.split('/')[1]}/{len(self.history) - 1}"


def dotted(pointer):
    return pointer[1:].replace("/", ".")


def bracketed(pointer):
    return re.sub(r"\.(\d+)", r"[\1]", dotted(pointer))


@dataclass(frozen=True)
class Planting:
    code: str
    dialect: str
    plant: Callable
    model: str | None = None
    path: str | None = None
    static: bool = True

    def __str__(self):
        return f"{self.dialect}-{self.plant.__name__}"


PLANTINGS = []


def plants(code, *dialects, **options):
    def register(plant):
        PLANTINGS.extend(Planting(code, dialect, plant, **options) for dialect in dialects)
        return plant

    return register


@plants("empty-content", A)
def blank_text(site):
    site.message["content"][1]["text"] = " \n"
    return (
        f"/messages/{site.index}/content/1",
        "messages: text content blocks must contain non-whitespace text",
    )


@plants("empty-content", A)
def empty_message(site):
    pointer = site.append({"role": "user", "content": []})
    return pointer, f"{dotted(pointer)}: all messages must have non-empty content except for the final one"


@plants("empty-content", C)
def empty_calls(site):
    pointer = site.append({"role": "assistant", "content": "Done.", "tool_calls": []})
    return pointer, f"Invalid '{bracketed(pointer)}.tool_calls': empty array."


@plants("empty-content", G)
def empty_parts(site):
    pointer = site.append({"role": "user", "parts": []})
    return pointer, f"* GenerateContentRequest.{bracketed(pointer)}.parts: contents.parts must not be empty."


@plants("tool-call-without-result", A, C, R, G)
def dropped_result(site):
    holder, _, index = site.result.pointer.rpartition("/")
    siblings = at_pointer(site.body, holder)
    del siblings[int(index)]
    if not siblings:
        siblings.append({"type": "text", "text": "Stop."} if "messages" in holder else {"text": "Stop."})
    if "contents" in holder:
        return site.call.pointer, "the number of function response parts is equal to the number of calls"
    return site.call.pointer, f"No tool output found for function call {site.call.call_id}."


@plants("tool-result-without-call", A, C, R, G)
def stray_result(site):
    site.append(
        {"role": "model", "parts": [{"text": "Hm."}]}
        if "contents" in site.body
        else {"role": "assistant", "content": "Hm."}
    )
    stray = {
        key: "stray_1" if value == site.call.call_id else value for key, value in site.result.raw.items()
    }
    if "contents" in site.body:
        pointer = site.append({"role": "user", "parts": [stray]}) + "/parts/0"
        return (
            pointer,
            "Please ensure that function response turn comes immediately after a function call turn.",
        )
    if stray.get("type") == "tool_result":
        pointer = site.append({"role": "user", "content": [stray]}) + "/content/0"
        return pointer, f"{dotted(pointer)}: unexpected `tool_use_id` found in `tool_result` blocks: stray_1."
    return site.append(stray), "No tool call found for function call output with call_id stray_1."


@plants("duplicate-tool-id", A)
def repeated_id(site):
    pointer = site.append({"role": "assistant", "content": [site.call.raw]}) + "/content/0"
    site.append({"role": "user", "content": [site.result.raw]})
    return pointer, f"{dotted(pointer)}: `tool_use` ids must be unique"


@plants("bad-tool-id", A)
def id_with_a_colon(site):
    site.rename_call("functions.read:0")
    return (
        site.call.pointer,
        f"{dotted(site.result.pointer)}.tool_result.tool_use_id: String should match pattern",
    )


@plants("bad-tool-id", C, R)
def long_id(site):
    site.rename_call("x" * 65)
    field = "call_id" if "input" in site.body else "id"
    return site.call.pointer, f"Invalid '{bracketed(site.call.pointer)}.{field}': string too long."


@plants("bad-tool-name", A, C, R)
def dotted_definition(site):
    site.tool.raw.get("function", site.tool.raw)["name"] = "files.read"
    return site.tool.pointer, f"Invalid '{bracketed(site.tool.pointer)}.name': string does not match pattern."


@plants("bad-tool-name", C, R)
def slashed_call(site):
    site.call.raw.get("function", site.call.raw)["name"] = "files/read"
    return site.call.pointer, f"Invalid '{bracketed(site.call.pointer)}.name': string does not match pattern."


@plants("bad-tool-schema", A)
def root_union(site):
    site.tool.schema["oneOf"] = [{"required": ["path"]}]
    return site.tool.pointer, f"{dotted(site.tool.pointer)}.custom.input_schema: no oneOf at the top level"


@plants("bad-tool-schema", C)
def array_without_items(site):
    site.tool.schema["properties"]["tags"] = {"anyOf": [{"type": ["array", "null"]}]}
    return site.tool.pointer, f"Invalid schema for function '{site.tool.name}': array schema missing items."


@plants("bad-tool-schema", C, R)
def strict_with_optional(site):
    site.tool.raw.get("function", site.tool.raw)["strict"] = True
    site.tool.schema["additionalProperties"] = False
    return site.tool.pointer, f"Invalid schema for function '{site.tool.name}': Missing 'path'."


@plants("bad-tool-schema", G)
def list_as_type(site):
    site.tool.schema["properties"]["path"]["type"] = ["string", "null"]
    place = bracketed(site.tool.pointer).replace("functionD", "function_d")
    return (
        site.tool.pointer,
        f"Unknown name \"type\" at '{place}.parameters.properties[0].value': not repeating",
    )


@plants("bad-tool-arguments", C, R, model="Qwen/Qwen3-32B")
def cut_arguments(site):
    site.call.raw.get("function", site.call.raw)["arguments"] = '{"path": "a", '
    return site.call.pointer, "Expecting property name enclosed in double quotes: line 1 column 15 (char 14)"


@plants("reasoning-missing", A)
def dropped_thinking(site):
    site.body["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    prompts = [at for at, message in enumerate(site.history) if message["content"][0]["type"] == "text"]
    del site.history[prompts[-1] + 1]["content"][0]
    pointer = f"/messages/{prompts[-1] + 1}"
    return pointer, f"{dotted(pointer)}.content.0.type: Expected `thinking` or `redacted_thinking`, but found"


@plants("reasoning-missing", C, model="deepseek-reasoner")
def dropped_reasoning_content(site):
    del site.message["reasoning_content"]
    return f"/messages/{site.index}", "The `reasoning_content` in the thinking mode must be passed back."


@plants("reasoning-missing", R, static=False)
def dropped_reasoning_item(site):
    site.history.remove(site.thinking.raw)
    words = f"Item '{site.call.item_id}' was provided without its required 'reasoning' item: 'rs_1'."
    return f"/input/{site.index - 1}", words


@plants("reasoning-missing", G, model="gemini-3-pro-preview")
def dropped_thought_signature(site):
    call = next(call for call in site.calls[::-1] if call.signature)
    del call.raw["thoughtSignature"]
    return call.pointer, "Function call is missing a thought_signature. Function call `default_api:read`"


@plants("reasoning-modified", A, static=False)
def edited_thinking(site):
    site.history[-2]["content"][0]["thinking"] += " Edited."
    pointer = f"/messages/{len(site.history) - 2}/content/0"
    return (
        pointer,
        f"{dotted(pointer)}: `thinking` blocks in the latest assistant message cannot be modified.",
    )


@plants("reasoning-bad-signature", A)
def unsigned_thinking(site):
    del site.thinking.raw["signature"]
    return site.thinking.pointer, f"{dotted(site.thinking.pointer)}.thinking.signature: Field required"


@plants("reasoning-bad-signature", A, static=False)
def foreign_signature(site):
    return site.thinking.pointer, f"{dotted(site.thinking.pointer)}: Invalid `signature` in `thinking` block"


@plants("reasoning-bad-signature", R, static=False)
def foreign_encrypted_content(site):
    site.thinking.raw["encrypted_content"] = "gAAAA-made-elsewhere=="
    return site.thinking.pointer, "The encrypted content gAAA...re== could not be verified."


@plants("reasoning-orphaned", R)
def reasoning_alone(site):
    pointer = site.append(site.thinking.raw | {"id": "rs_alone"})
    return pointer, "Item 'rs_alone' of type 'reasoning' was provided without its required following item."


@plants("bad-cache-control", A)
def fifth_marker(site):
    for block in (*site.body["tools"], *site.body["system"], site.call.raw, site.result.raw):
        block["cache_control"] = MARKER
    return site.result.pointer, "A maximum of 4 blocks with cache_control may be provided. Found 5."


@plants("bad-cache-control", A)
def hour_after_minutes(site):
    site.tool.raw["cache_control"] = MARKER
    site.result.raw["cache_control"] = MARKER | {"ttl": "1h"}
    return site.result.pointer, "a ttl='1h' cache_control block must not come after a ttl='5m' block"


@plants("bad-prefill", A)
def trailing_space(site):
    pointer = site.append({"role": "assistant", "content": "The answer is "})
    return pointer, "messages: final assistant content cannot end with trailing whitespace"


@plants("bad-prefill", A, model="claude-opus-5")
def any_prefill(site):
    pointer = site.append({"role": "assistant", "content": ""})
    return pointer, "This model does not support assistant message prefill."


@plants("bad-prefill", G, path=VERTEX)
def final_model_turn(site):
    pointer = site.append({"role": "model", "parts": [{"text": "So"}]})
    return pointer, "Requests ending with a model turn are not supported."


@plants("lone-surrogate", A)
def half_an_emoji(site):
    site.call.raw["input"] = {"lines": ["\udea2 cut"]}
    return site.call.pointer, "The request body is not valid JSON: no high surrogate in string: (char 9)"


@plants("bad-image", A)
def mislabelled_image(site):
    site.result.raw["content"] = [image_block(png()), image_block(png(), "image/webp")]
    return f"{site.result.pointer}/content/1", "Image does not match the provided media type image/webp"


@plants("context-overflow", A, C, R, G, static=False)
def overflow(site):
    return None, "prompt is too long: 210000 tokens > 200000 maximum"


@plants("unsupported-parameter", A, static=False)
def extra_field(site):
    site.call.raw["index"] = 0
    return site.call.pointer, f"{dotted(site.call.pointer)}.tool_use.index: Extra inputs are not permitted"


@plants("unsupported-parameter", C, model="o3-mini")
def old_output_cap(site):
    site.body["max_tokens"] = site.body.pop("max_completion_tokens")
    return "/max_tokens", "Unsupported parameter: 'max_tokens' is not supported with this model."


@plants("conflicting-parameters", A)
def two_samplers(site):
    site.body |= {"top_p": 0.9, "temperature": 0}
    return "/top_p", "`temperature` and `top_p` cannot both be specified for this model."


@plants("conflicting-parameters", R)
def two_histories(site):
    site.body |= {"conversation": "conv_1", "previous_response_id": "resp_1"}
    return (
        "/conversation",
        "Mutually exclusive parameters: ''. Provide one of: 'pre..._id' or 'conversation'.",
    )


@plants("role-order", C, model="devstral-medium-latest")
def user_after_tool(site):
    return site.append({"role": "user", "content": "Go on."}), "Unexpected role 'user' after role 'tool'"


@plants("role-order", G)
def call_after_model(site):
    site.history.insert(site.index, {"role": "model", "parts": [{"text": "Hm."}]})
    return (
        f"/contents/{site.index + 1}",
        "Ensure that function call turn comes immediately after a user turn.",
    )


@plants("unknown-reference", R)
def unstored_reasoning(site):
    site.body["store"] = False
    del site.thinking.raw["encrypted_content"]
    return site.thinking.pointer, f"Item with id '{site.thinking.item_id}' not found."


@plants("unknown-reference", G, static=False)
def unknown_model(site):
    return None, "models/gemini-2.5-flash is not found for API version v1beta."
