import pytest

from support.transcripts import Pi

OVERLOADED = '529 {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}'
SPENT = {"input": 50, "output": 7}


@pytest.mark.parametrize("tree", [True, False])
def test_a_failure_and_its_retry_are_one_turn(recorded, tree):
    session = Pi(tree=tree).user("go").fail(OVERLOADED).entry("context_edit", replacement=None)
    recorded.load(session.call("m1", "c1").result("c1", failed=True).say("m2", "Done."))

    retried, _ = recorded.turns("p")
    assert (retried["outcome"], retried["attempts"], retried["usage"]["inputTokens"]) == ("OK", 2, 100)
    assert [(error["kind"], error["message"]) for error in retried["errors"]] == [
        ("OVERLOADED", "Overloaded")
    ]
    assert recorded.links("p") == [("m1", None), ("m2", "m1")]
    assert recorded.tool_calls("p") == [("c1", "FAILED")]


def test_a_broken_reply_costs_tokens_but_its_calls_never_ran(recorded):
    session = Pi().user("go").call("m1", "c1", stop="error", errorMessage="terminated").say("m2", "Done.")
    recorded.load(session.user("more").call("m3", "c2", stop="aborted", errorMessage="Request was aborted"))

    assert [(turn["outcome"], turn["usage"]["outputTokens"]) for turn in recorded.turns("p")] == [
        ("OK", 10),
        ("ABORTED", 5),
    ]
    assert (recorded.tool_calls("p"), len(recorded.errors())) == ([], 1)


def test_an_abandoned_branch_counts_but_is_not_continued(recorded):
    session = Pi().user("one").say("m1", "1")
    branch_point = session.leaf
    session.user("two").say("m2", "2").leaf = branch_point
    recorded.load(session.entry("branch_summary", summary="Tried two.").user("three").say("m3", "3"))

    assert recorded.links("p") == [("m1", None), ("m2", "m1"), ("m3", "m1")]


def test_side_calls_count_and_are_not_continued(recorded):
    session = Pi().user("one").say("m1", "1").entry("usage", usage=SPENT)
    recorded.load(
        session.entry("compaction", summary="So far.", tokensBefore=900, usage=SPENT).say("m2", "2")
    )

    assert [turn["purpose"] for turn in recorded.turns("p")][1:3] == ["AUXILIARY", "COMPACTION"]
    assert recorded.links("p")[-1] == ("m2", "m1")
    assert recorded.usage()["outputTokens"] == 24


def test_settings_reach_the_sessions_state(recorded):
    session = Pi().entry("thinking_level_change", thinkingLevel="high").entry("session_info", name="Notes")
    session.message(
        "system", content="", sections={"a": "Be brief."}, toolsAdded=[{"name": "read"}, {"name": "bash"}]
    )
    session.message("system", content="", sections={"b": "Be kind."}, toolsRemoved=[{"name": "read"}])
    recorded.load(session.user("hi").say("m1", "Hello."))

    stored = recorded.session("p")
    assert (stored["name"], stored["model"], stored["thinkingLevel"]) == ("Notes", "claude-x", "high")
    assert (stored["state"]["systemPrompt"], stored["state"]["tools"]) == ("Be brief.\n\nBe kind.", ["bash"])


def test_a_fork_without_reply_ids_keeps_only_what_it_added(recorded):
    original = Pi().user("one").say(None, "1")
    fork = Pi("f", start=original.clock)
    fork.records, fork.leaf = fork.records + original.records[1:], original.leaf
    recorded.load(original, fork.user("two").say(None, "2"))

    assert recorded.messages("f") == [("user", "two"), ("assistant", "2")]
    assert recorded.usage()["outputTokens"] == 10


def test_a_file_that_pi_upgraded_adds_nothing(recorded):
    recorded.load(Pi(tree=False).user("one").say(None, "1"))
    (report,) = recorded.load(Pi().user("one").say(None, "1"))

    assert report.new_events == 0
