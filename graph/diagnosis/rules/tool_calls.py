"""The ids, names and arguments of tool calls."""

import json
import re
from collections.abc import Iterator

from turngraph.diagnosis.complaint import Complaint
from turngraph.diagnosis.elements import (
    calls_in,
    client_results,
    member,
    message_parts,
    type_of,
)
from turngraph.diagnosis.excerpts import quoted
from turngraph.diagnosis.rule import Evidence, Rule, Suspect, all_of, any_of, shown_if, without
from turngraph.diagnosis.servers import (
    ALL_FOUR,
    ANTHROPIC,
    CHAT,
    GEMINI,
    RESPONSES,
    Server,
    named_server,
    server_of,
)
from turngraph.model.conversation import Part, Request, ToolDefinition
from turngraph.model.jsondata import loads_or_none
from turngraph.model.kinds import PartKind

_FOREIGN_CHARACTER = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_ID = {CHAT: 40, RESPONSES: 64}
# The types whose name the client chooses. Built-in tools and their calls have types of their own.
_NAMED_TYPES = (None, "function", "custom", "tool_use", "function_call", "custom_tool_call")
_BAD_STRING = (
    r"\W+(string (should|too|does not)|empty string|does not match|\S+ does not match|.{0,200}expected an id)"
)
_BAD_NAME = rf"\bname{_BAD_STRING}"
_CALL_ID = r"(\b|call_|use_)ids?\b"
_TOO_LONG = r"long|length|at most|\{1,\d+\}"
_LENGTH_LIMIT = re.compile(r"id: string too long.{0,40}maximum length (\d{1,4})")
_NINE_LONG = r"length of 9\b"
_TWO_RESULTS = r"must have a single result|duplicate value for tool_call_id"
_JSON_ERROR = r"line \d+ column \d+|unterminated string|json"


def _duplicate_ids(request: Request) -> Iterator[Suspect]:
    first: dict[str, Part] = {}
    for call in message_parts(request):
        if (
            call.kind is PartKind.TOOL_CALL
            and call.call_id
            and first.setdefault(call.call_id, call) is not call
        ):
            explanation = f"Call id {quoted(call.call_id)} was already used at {first[call.call_id].pointer}."
            evidence = shown_if(request.dialect == ANTHROPIC and not call.server_side)
            yield Suspect(call.pointer, explanation, evidence, (call.call_id, call.item_id))


def _repeated_results(request: Request, complaint: Complaint) -> Iterator[Suspect]:
    first: dict[str | None, Part] = {}
    for result in client_results(message_parts(request)):
        if result.call_id and first.setdefault(result.call_id, result) is not result:
            earlier = first[result.call_id].pointer
            explanation = f"Call {quoted(result.call_id)} was already answered at {earlier}."
            fix = "Send one result for each call."
            yield Suspect(result.pointer, explanation, Evidence.LIKELY, (result.call_id,), _TWO_RESULTS, fix)


def _bad_ids(request: Request) -> Iterator[Suspect]:
    if request.dialect == GEMINI:
        return
    server, longest = server_of(request), _LONGEST_ID.get(request.dialect)
    for call in calls_in(request):
        call_id = call.call_id or ""
        defects = []
        if longest and len(call_id) > longest:
            defect = f"has {len(call_id)} characters; the most allowed is {longest}"
            defects.append((defect, server is Server.OPENAI, r"long|maximum|at most|exceed"))
        if not call_id or _FOREIGN_CHARACTER.search(call_id):
            refused = request.dialect == ANTHROPIC and server is Server.ANTHROPIC
            refused |= request.dialect == RESPONSES and server is Server.OPENAI and call.call_id == ""
            defects.append(("must be made of letters, digits, _ and -", refused, r"pattern|empty|characters"))
        for defect, refused, about in defects:
            explanation = f"Call id {quoted(call_id)} {defect}."
            yield Suspect(call.pointer, explanation, shown_if(refused), (call_id,), about)
    if request.dialect == CHAT and server is Server.MISTRAL:
        yield from _not_for_mistral(request, Evidence.SHOWN)


def _not_for_mistral(request: Request, evidence: Evidence) -> Iterator[Suspect]:
    for call in calls_in(request):
        if not re.fullmatch(r"[a-zA-Z0-9]{9}", call.call_id or ""):
            explanation = f"Call id {quoted(call.call_id)} must be exactly 9 letters or digits."
            yield Suspect(call.pointer, explanation, evidence, (call.call_id,), _NINE_LONG)


def _id_named(request: Request, complaint: Complaint) -> Iterator[Suspect]:
    """The provider may object to the id in the result, but the call is where it came in."""
    if complaint.says(_NINE_LONG):
        yield from _not_for_mistral(request, Evidence.LIKELY)
    if not complaint.places and (limit := _LENGTH_LIMIT.search(complaint.words)):
        for call in calls_in(request):
            if len(call.call_id or "") > int(limit[1]):
                explanation = f"Call id {quoted(call.call_id)} has over {limit[1]} characters."
                yield Suspect(call.pointer, explanation, Evidence.LIKELY)
    if not complaint.says(rf"[._]id{_BAD_STRING}"):
        return
    first_calls = {call.call_id: call for call in reversed(calls_in(request))}
    named = [
        part if part.kind is PartKind.TOOL_CALL else first_calls.get(part.call_id, part)
        for part in complaint.parts_named()
        if part.call_id is not None
    ]
    seen = {suspect.pointer for suspect in _bad_ids(request) if complaint.says(suspect.about)}
    if seen.isdisjoint(call.pointer for call in named):
        for call in named:
            explanation = f"The provider does not accept an id of call {quoted(call.call_id)}."
            yield Suspect(call.pointer, explanation, Evidence.LIKELY)


def _bad_names(request: Request) -> Iterator[Suspect]:
    server = server_of(request)
    checked = server not in (Server.OPEN_WEIGHTS, Server.UNKNOWN, Server.GOOGLE) and request.dialect != GEMINI
    longest = 64 if request.dialect == CHAT and server is not Server.ANTHROPIC else 128
    named: list[ToolDefinition | Part] = [*request.tools, *calls_in(request)]
    for element in named:
        if element.server_side or type_of(element) not in _NAMED_TYPES:
            continue
        name = element.name or ""
        # Anthropic lets a call in the history have a longer name than a definition.
        most = 200 if server is Server.ANTHROPIC and isinstance(element, Part) else longest
        if not name:
            yield Suspect(element.pointer, "This tool's name is empty.", shown_if(checked))
        elif match := _FOREIGN_CHARACTER.search(name):
            explanation = f"Tool name {quoted(name)} holds {quoted(match[0])}; use letters, digits, _ and -."
            yield Suspect(element.pointer, explanation, shown_if(checked), (name,))
        elif len(name) > 64:
            explanation = f"Tool name {quoted(name)} is too long, at {len(name)} characters."
            evidence = shown_if(checked and len(name) > most)
            yield Suspect(
                element.pointer, explanation, evidence, (name,), _TOO_LONG, "Shorten the name to 64."
            )
        elif request.dialect == GEMINI and not re.match(r"[a-zA-Z_]", name):
            explanation = f"Tool name {quoted(name)} must start with a letter or an underscore."
            yield Suspect(element.pointer, explanation, Evidence.LIKELY, (name,))


def _name_named(request: Request, complaint: Complaint) -> Iterator[Suspect]:
    """A name may also stand in a result, on a namespace, or in the tools that a search loaded."""
    known = {suspect.pointer for suspect in _bad_names(request)}
    for place in complaint.exact_places if complaint.says(_BAD_NAME) else ():
        element = complaint.elements.get(place.pointer)
        pointer = place.pointer
        if isinstance(element, Part) and element.kind is PartKind.TOOL_RESULT:
            calls = calls_in(request)
            same = (call for call in calls if (call.call_id, call.name) == (element.call_id, element.name))
            pointer = next(same, element).pointer
        elif not pointer.startswith("/tools/"):
            continue
        if place.pointer not in known:
            explanation = "The provider does not accept a tool name in this element."
            yield Suspect(pointer, explanation, Evidence.LIKELY, about=_BAD_NAME, met_at=place.pointer)


def _bad_arguments(request: Request) -> Iterator[Suspect]:
    if request.dialect not in (CHAT, RESPONSES):
        return
    # OpenAI takes any text. vLLM parses it for the chat template, under whatever name it serves a model.
    parsed_by_server = named_server(request) in (Server.OPEN_WEIGHTS, Server.UNKNOWN)
    for call in calls_in(request):
        arguments = member(member(call.raw, "function") or call.raw, "arguments")
        if isinstance(arguments, str) and (error := _json_error(arguments)):
            explanation = (
                f"The arguments of {quoted(call.name)} are not JSON ({error}): {quoted(arguments, 40)}."
            )
            evidence = shown_if(parsed_by_server and arguments != "")
            yield Suspect(call.pointer, explanation, evidence, (call.call_id, error), _JSON_ERROR)


def _json_error(text: str) -> str | None:
    """In the standard parser's words, which vLLM passes on."""
    if loads_or_none(text) is not None:
        return None
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return str(error)
    except (ValueError, RecursionError):
        return None
    return None


DUPLICATE_TOOL_ID = Rule(
    code="duplicate-tool-id",
    summary="Two tool calls have the same id.",
    dialects={ANTHROPIC: "`tool_use` ids are unique in the request."},
    points_at="the later call, or a call's second result",
    fix="Give the later call and its result a new id.",
    wording=any_of(
        r"tool_use ids must be unique",
        r"duplicate tool.?(call|use).?ids?",
        r"duplicate item found with id (fc|ctc)_",
        _TWO_RESULTS,
    ),
    topic=all_of(r"duplicate|unique|more than once|already used", _CALL_ID),
    find=_duplicate_ids,
    heard=_repeated_results,
)

BAD_TOOL_ID = Rule(
    code="bad-tool-id",
    summary="A tool call's id has a form that this provider refuses.",
    dialects={
        ANTHROPIC: "Ids match `^[a-zA-Z0-9_-]+$`.",
        CHAT: "OpenAI and Azure: at most 40 characters. Mistral: exactly 9 letters or digits.",
        RESPONSES: "`call_id` has at most 64 characters.",
    },
    points_at="the call",
    fix="Remap the ids of calls and their results when a conversation moves to another provider.",
    wording=any_of(
        rf"(tool_use\.id|tool_use_id|tool_calls\S*\.id|call_id){_BAD_STRING}",
        r"tool call id was .* but must be",
        r"expected an id that begins with (fc|ctc)\b",
    ),
    topic=all_of(_CALL_ID, r"invalid|long|length|pattern|characters|format|alphanumeric"),
    find=_bad_ids,
    local_in=ALL_FOUR,
    heard=_id_named,
)

BAD_TOOL_NAME = Rule(
    code="bad-tool-name",
    summary="A tool's name has a form that this provider refuses.",
    dialects={
        ANTHROPIC: "Names match `^[a-zA-Z0-9_-]{1,128}$`. In the history they may have 200 characters.",
        CHAT: "The same characters, at most 64, in definitions and in the history. Open servers take more.",
        RESPONSES: "The same characters, in definitions and in the history.",
    },
    points_at="the definition, or the call",
    fix="Map characters such as . and / to _, in definitions and in the history.",
    wording=any_of(
        rf"(tools|tool_use|tool_calls|functions?|input)\S*\.name{_BAD_STRING}",
        r"invalid (function|tool) name",
        r"function name was .* but must be",
        r"does not match .* - (tools|functions)\.\S*name",
    ),
    topic=any_of(
        _BAD_NAME,
        all_of(
            r"\bnames?\b",
            r"tool|function",
            r"invalid|long|length|pattern|characters|match|empty|must (be|start)(?! unique)",
        ),
    ),
    find=_bad_names,
    local_in=ALL_FOUR,
    heard=_name_named,
)

BAD_TOOL_ARGUMENTS = Rule(
    code="bad-tool-arguments",
    summary="A tool call in the history has arguments that are not JSON.",
    dialects={
        CHAT: "On vLLM and its like, replayed `arguments` parse as JSON.",
        RESPONSES: "The same.",
    },
    points_at="the call",
    fix="Store {} as the arguments of a call that was cut off, and say so in its result.",
    wording=any_of(
        r"(tool|function).{0,30}arguments.{0,60}(valid json|as json|json format|json string)",
        r"invalid (function|tool.call) arguments",
    ),
    topic=without(
        r"request body", r"line \d+ column \d+|unterminated string|arguments.*json|json.*arguments"
    ),
    find=_bad_arguments,
    local_in=ALL_FOUR,
)
