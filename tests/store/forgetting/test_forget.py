import json
from pathlib import Path

import pytest
import sqlalchemy as sa

from support import scenarios
from support.recorded import Recorded
from support.scenarios import DIALECTS, START, Agent, ask
from turngraph.intake.export.exporting import export
from turngraph.live.forgetting import forget
from turngraph.model.findings import Citation, Finding, FindingNote
from turngraph.model.refusal import Refusal
from turngraph.store import packing
from turngraph.store.columns import metadata
from turngraph.store.findings import save_finding
from turngraph.store.tables.content import chunk_data
from turngraph.store.tables.log import entries
from turngraph.store.verifying import verify
from turngraph.testing import Answer, Call, Fault, Thinking

SECRET = "quokka7walrus9"
AWKWARD = 'quokka "pä/ß"\\\nwalrus9😀'


def everything_in(runtime):
    """Every row, every chunk decompressed, the search index, and SQLite's files as they are on disk."""
    runtime.query_log.flush()
    with runtime.store.read() as reader:
        rows = [repr(reader.execute(table.select()).all()).encode() for table in metadata.tables.values()]
        if reader.engine_name == "postgresql":
            rows += [repr(reader.execute(sa.text("SELECT * FROM search_index")).all()).encode()]
        packed = [
            each
            for column in (chunk_data.c.data, entries.c.detail)
            for (each,) in reader.execute(sa.select(column))
            if each
        ]
    store = Path(runtime.store.name)
    files = [path.read_bytes() for path in store.parent.glob(f"{store.name}*")] if store.is_absolute() else []
    return b"\0".join([*rows, *files, *(repr(packing.unpack(each)).encode() for each in packed)]).lower()


def leak(runtime, secret, session="leaky"):
    """Put a secret everywhere that an agent can."""
    for dialect in DIALECTS:
        agent = Agent(runtime, session, dialect, system=f"Rules {'and more ' * 40}{secret}", stream=True)
        agent.use(Call("bash", {"command": f"echo {secret}"}), result=json.dumps({"value": secret}))
        agent.say(
            Thinking(f"It is {secret}"), f"The value is {secret}.", headers={"x-note": json.dumps(secret)}
        )
        agent.send(Fault(400, f"Cannot use {secret}"))
    events = [("session.updated", {"name": secret}), ("error.reported", {"message": secret})]
    events += [("job.started", {"jobId": "j", "name": secret}), ("session.compacted", {"summary": secret})]
    events += [("state.patched", {secret: step, "kept": step}) for step in range(70)]
    runtime.dispatch([{"session": session, "type": type, "data": data} for type, data in events])


def assert_gone(runtime):
    stored = everything_in(runtime)
    assert b"quokka" not in stored
    assert b"walrus9" not in stored
    replies = ask(runtime, "{ captures(first: 200) { nodes { reassembledReply } } }")
    assert "quokka" not in json.dumps(replies)


def assert_sound(runtime):
    with runtime.store.read() as reader:
        assert verify(reader).damage == []


@pytest.mark.both_engines
@pytest.mark.parametrize("secret", [SECRET, AWKWARD], ids=["plain", "awkward"])
def test_a_text_goes_from_everywhere_and_all_else_stays(runtime, secret):
    leak(runtime, secret)
    runtime.query('{ search(text: "quokka7walrus9") { totalCount } }')
    figures = "{ usage { inputTokens } turns { totalCount } errors { totalCount } toolCalls { totalCount } }"
    before = ask(runtime, figures)
    assert b"quokka" in everything_in(runtime)
    planned = forget(runtime, {"text": secret, "dryRun": True})
    assert forget(runtime, {"text": secret}) == planned | {"dryRun": False}
    assert (planned["sessions"], planned["remains"]) == (["leaky"], None)
    assert_gone(runtime)
    assert_sound(runtime)
    assert ask(runtime, figures) == before
    query = """{ session(id: "leaky") { state(pointer: "/custom") replay { differenceCount }
        turns(number: 2) { nodes { reply { text } captures { response { redacted } } } } } }"""
    assert ask(runtime, query)["session"] == {
        "state": {"[redacted]": 69, "kept": 69},
        "replay": {"differenceCount": 0},
        "turns": {
            "nodes": [
                {
                    "reply": {"text": "The value is [redacted]."},
                    "captures": [{"response": {"redacted": True}}],
                }
            ]
        },
    }


@pytest.mark.parametrize("secret", [SECRET, AWKWARD], ids=["plain", "awkward"])
def test_a_forgotten_text_stays_out_when_it_is_sent_or_searched_for_again(runtime, secret):
    forget(runtime, {"text": secret})
    leak(runtime, secret)
    runtime.query("query($text: String!) { find(text: $text) { ambiguous } }", {"text": secret})
    assert_gone(runtime)
    assert ask(runtime, "{ turns { totalCount } }")["turns"]["totalCount"] == 12


def test_a_number_goes_without_breaking_its_json(runtime):
    agent = Agent(runtime, "s")
    agent.use(Call("bash", {"pin": 48151623}))
    agent.say("Done.")
    forget(runtime, {"text": "48151623"})
    pointer = "/messages/1/content/0/input"
    query = f'{{ captures(first: 1) {{ nodes {{ request {{ json(pointer: "{pointer}") }} }} }} }}'
    assert ask(runtime, query)["captures"]["nodes"][0]["request"]["json"] == {"pin": "[redacted]"}


def test_a_host_name_goes_and_its_calls_can_still_be_read_and_recorded(runtime):
    agent = Agent(runtime, "s")
    agent.say("One.")
    forget(runtime, {"text": "llm.test"})
    agent.say("Two.")
    captures = ask(runtime, "{ captures { nodes { url problems { code } } } }")["captures"]["nodes"]
    assert captures == [{"url": "https://[redacted]/v1/messages", "problems": []}] * 2
    assert b"redacted.invalid" in b"".join(export(runtime.store, "s", redact=True))


def test_a_text_goes_from_a_sessions_id_unless_two_would_then_be_one(runtime):
    for name in (SECRET, "another-secret"):
        Agent(runtime, name).say("Yes.")
    assert forget(runtime, {"text": SECRET})["sessions"] == ["[redacted]"]
    assert_gone(runtime)
    with pytest.raises(Refusal, match="one id"):
        forget(runtime, {"text": "another-secret"})


def test_what_an_explanation_shortened_goes_too(runtime):
    long = "quokka" + "7" * 90
    Agent(runtime, "s").say(Answer("Yes.", model=f"gpt-{long}"))
    forget(runtime, {"text": long})
    assert_gone(runtime)


@pytest.mark.parametrize("text", ["short", "assistant", "CONVERSATION", "headers", " " * 9])
def test_a_text_that_would_damage_the_store_is_refused(runtime, text):
    with pytest.raises(Refusal) as refusal:
        forget(runtime, {"text": text})
    assert refusal.value.code == "BAD_TEXT"


@pytest.mark.both_engines
def test_a_session_goes_with_its_subagents_and_names_those_that_share_its_content(runtime):
    leak(runtime, SECRET)
    runtime.dispatch(
        [{"session": "leaky/a", "type": "session.updated", "data": {"parent": "leaky", "name": SECRET}}]
    )
    scenarios.circles(Agent(runtime, "same-question"))
    unrelated = Agent(runtime, "leaky-not")
    unrelated.start_over("Something else.")
    unrelated.send(Answer("Quite."))
    found = forget(runtime, {"session": "leaky"})
    assert (found["sessions"], found["sharing"]) == (["leaky", "leaky/a"], ["same-question"])
    assert_gone(runtime)
    assert_sound(runtime)
    left = ask(runtime, "{ usage { inputTokens } sessions { totalCount } warnings { totalCount } }")
    assert [value for each in left.values() for value in each.values()] == [500, 2, 1]


@pytest.mark.parametrize("order", [{"session": "s"}, {"text": SECRET}], ids=["session", "text"])
def test_a_finding_loses_what_it_quoted(runtime, order):
    Agent(runtime, "s").say(f"It is {SECRET}.")
    note = FindingNote(
        at=START, author="a", summary="Leak", evidence=[Citation(excerpt=SECRET, session_id="s")]
    )
    about = {
        "kind": "SINGLE",
        "subject_type": "Session",
        "subject_id": "other",
        "author": "a",
        "origin": "api",
    }
    with runtime.store.write() as writer:
        save_finding(writer, Finding(id="fnd_1", at=START, summary="Leak", notes=[note], **about))
    forget(runtime, order)
    assert_gone(runtime)
    assert ask(runtime, "{ findings { totalCount } }")["findings"]["totalCount"] == 1


def test_forgetting_the_only_session_leaves_no_row_behind(runtime):
    leak(runtime, SECRET)
    scenarios.circles(Agent(runtime, "leaky"))
    forget(runtime, {"session": "leaky"})
    with runtime.store.read() as reader:
        filled = {name for name, table in metadata.tables.items() if reader.execute(table.select()).first()}
    assert filled == {"turngraph", "forgotten_sessions"}


def test_a_forgotten_sessions_past_is_not_imported_but_its_future_is_recorded(runtime):
    scenarios.circles(Agent(runtime, "s"))
    forget(runtime, {"session": "s"})
    message = {"type": "message.added", "id": "line-1", "data": {"role": "user", "text": "Hello"}}
    past = runtime.dispatch([message | {"session": name, "at": START} for name in ("s", "s/agent")])
    (future,) = runtime.dispatch([message | {"session": "s"}])
    assert [receipt.duplicate for receipt in (*past, future)] == [True, True, False]


@pytest.mark.parametrize("order", [{"session": "s"}, {"text": SECRET}], ids=["session", "text"])
def test_importing_again_does_not_bring_it_back(runtime, tmp_path, order):
    Agent(runtime, "s").say(f"It is {SECRET}.")
    bundle = tmp_path / "bundle.jsonl"
    bundle.write_bytes(b"".join(export(runtime.store, "s", redact=False)).replace(b'"cap_', b'"other_'))
    forget(runtime, order)
    (report,) = Recorded(runtime).load(bundle)
    assert report.events == 2
    assert_gone(runtime)


def test_only_a_whole_id_is_forgotten(runtime):
    scenarios.wrong_model(Agent(runtime, "session-one"))
    with pytest.raises(Refusal, match="whole id"):
        forget(runtime, {"session": "session-"})
    assert ask(runtime, "{ turns { totalCount } }")["turns"]["totalCount"] == 1
