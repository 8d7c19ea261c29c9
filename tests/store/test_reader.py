"""Pages, filters and batched joins."""

import threading

import pytest
import sqlalchemy as sa

from turngraph.testing import Answer, Call, Conversation, Fault, Result

pytestmark = pytest.mark.both_engines

PAGE = """query($first: Int!, $after: String, $order: Order! = NEWEST_FIRST) {
  sessions(first: $first, after: $after, order: $order) {
    nodes { id } totalCount pageInfo { hasNextPage endCursor } } }"""
JOINS = """query($first: Int!) { sessions(first: $first) { nodes {
  state parent { id } children { totalCount } messages { nodes { text turn { id } } }
  toolCalls { totalCount nodes { arguments output } } dispatchLog { nodes { data changes turn { id } } }
  errors { nodes { rawText surroundingMessages { text } lastGoodTurn { id } } }
  turns { nodes { previous { id } reply { text } errors { id }
    captures { request { size headers text } response { sha256 } } } } } } }"""


def add_sessions(service, minutes):
    service.send(
        *(
            {"session": name, "type": "note", "at": f"2026-01-01T00:{minute:02}:00Z"}
            for name, minute in minutes.items()
        )
    )


@pytest.mark.parametrize(("order", "expected"), [("OLDEST_FIRST", "dabce"), ("NEWEST_FIRST", "ecbad")])
def test_pages_go_by_event_time_then_id(service, order, expected):
    add_sessions(service, {"c": 2, "e": 3, "a": 2, "d": 1, "b": 2})
    seen, info = "", {"hasNextPage": True, "endCursor": None}

    while info["hasNextPage"]:
        page = service.ask(PAGE, first=2, after=info["endCursor"], order=order)["sessions"]
        seen, info = seen + "".join(node["id"] for node in page["nodes"]), page["pageInfo"]

    assert (seen, page["totalCount"]) == (expected, 5)


def test_a_cursor_holds_its_place_while_records_arrive(service):
    add_sessions(service, {"a": 1, "b": 2})
    cursor = service.ask(PAGE, first=1)["sessions"]["pageInfo"]["endCursor"]

    add_sessions(service, {"c": 3})

    assert service.ask(PAGE, first=5, after=cursor)["sessions"]["nodes"] == [{"id": "a"}]


def test_an_empty_page_still_counts(service):
    add_sessions(service, {"a": 1})

    assert service.ask(PAGE, first=0)["sessions"] == {
        "nodes": [],
        "totalCount": 1,
        "pageInfo": {"hasNextPage": True, "endCursor": None},
    }


@pytest.mark.parametrize(
    ("selection", "code", "path"),
    [
        ("sessions(first: 201) { totalCount }", "BAD_PAGE_SIZE", "first"),
        ("sessions(first: -1) { totalCount }", "BAD_PAGE_SIZE", "first"),
        ('sessions(after: "nonsense") { totalCount }', "BAD_CURSOR", "after"),
        ('sessions(after: "é") { totalCount }', "BAD_CURSOR", "after"),
        ('session(id: "a") { turns(after: "U2Vzc2lvbjoxOmE") { totalCount } }', "BAD_CURSOR", "after"),
        ('session(id: "a") { state(pointer: "name") }', "BAD_POINTER", "pointer"),
    ],
)
def test_a_bad_argument_gets_a_coded_error_that_names_it(service, selection, code, path):
    add_sessions(service, {"a": 1})

    (error,) = service.graphql(f"{{ {selection} }}")["errors"]

    assert error["extensions"] == {"code": code, "path": path}


def record_session(service, name, model="claude-sonnet-4-5"):
    chat, call = (
        Conversation("anthropic", model=model, system="Be brief. " * 40).user(f"Task {name}."),
        Call(name),
    )
    service.converse(chat, Answer(call), session=name)
    service.call(chat.results(Result(call, name * 300)), Fault(500), session=name)


@pytest.mark.parametrize(
    ("field", "arguments", "count"),
    [
        ("turns", 'sessionId: "a"', 2),
        ("turns", 'model: "OTHER-model", outcome: FAILED', 1),
        ("turns", 'until: "2000-01-01T00:00:00Z"', 0),
        ("turns", 'since: "2000-01-01T00:00:00Z"', 4),
        ("captures", 'status: 500, provider: "anthropic"', 2),
        ("errors", 'kind: SERVER, sessionId: "b"', 1),
        ("errors", "kind: AUTH", 0),
        ("toolCalls", 'tool: "b", status: ANSWERED', 1),
        ("messages", 'role: "assistant"', 2),
        ("dispatchLog", 'type: "exchange.finished"', 4),
        ("sessions", "rootsOnly: true", 2),
    ],
)
def test_lists_are_filtered(service, field, arguments, count):
    record_session(service, "a")
    record_session(service, "b", "other-model")

    assert len(service.nodes(field, "__typename", arguments)) == count
    assert service.ask(f"{{ {field}({arguments}) {{ totalCount }} }}")[field]["totalCount"] == count


def test_each_parent_gets_its_own_page(service):
    for name in "ab":
        record_session(service, name)

    sessions = service.nodes("sessions", "turns(first: 1) { totalCount nodes { number session { id } } }")

    assert [each["turns"] for each in sessions] == [
        {"totalCount": 2, "nodes": [{"number": 2, "session": {"id": name}}]} for name in "ab"
    ]


@pytest.mark.only_on("sqlite")
def test_statements_do_not_grow_with_the_page(service):
    for name in "abcdefghijkl":
        record_session(service, name)
    service.ask(JOINS, first=1)
    selects = []

    def note(statement):
        if threading.current_thread().name == "turngraph-query":
            selects.append(statement)

    sa.event.listen(
        service.runtime.store.engine, "checkout", lambda driver, *_: driver.set_trace_callback(note)
    )

    def statements_for(first):
        selects.clear()
        assert len(service.ask(JOINS, first=first)["sessions"]["nodes"]) == first
        return len(selects)

    # A tree of chunks may be a level deeper in one session than in another.
    assert 10 < statements_for(12) <= statements_for(2) + 3
