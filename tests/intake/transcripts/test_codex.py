import json
from datetime import timedelta

import pytest

from support.transcripts import START, Codex, Transcript

TURN_1, TURN_2 = (f"019fc8be-0000-7000-8000-00000000000{n}" for n in (1, 2))


def usage_first():
    rollout = Codex().user("go").count().spend(1).count().call("c1").result("c1").call("c2").result("c2")
    return rollout.context().count().spend(2).count().say("Done.")


def usage_before_output():
    rollout = Codex().user("go").count().call("c1").call("c2").spend(1).count().result("c1").result("c2")
    return rollout.count().say("Done.").spend(2).count()


def usage_last():
    return (
        Codex()
        .user("go")
        .call("c1")
        .call("c2")
        .result("c1")
        .result("c2")
        .spend(1)
        .count()
        .say("Done.")
        .spend(2)
        .count()
    )


def usage_twice():
    rollout = (
        Codex().user("go", TURN_1).call("c1").call("c2").spend(1).usage_record("r1").result("c1").result("c2")
    )
    return rollout.count().say("Done.").spend(2).usage_record("r2").count().count()


@pytest.mark.parametrize("rollout", [usage_first, usage_before_output, usage_last, usage_twice])
def test_each_reply_gets_its_own_usage_wherever_the_version_writes_it(recorded, rollout):
    recorded.load(rollout())

    first, second = recorded.turns("t")
    assert first["usage"] == {
        "inputTokens": 100,
        "cacheReadTokens": 80,
        "cacheWriteTokens": 0,
        "outputTokens": 1,
    }
    assert (second["usage"]["outputTokens"], second["reply"]["text"]) == (2, "Done.")
    assert (second["previous"]["id"], second["requestedModel"]) == (first["id"], "gpt-x")
    assert recorded.tool_calls("t") == [("c1", "ANSWERED"), ("c2", "ANSWERED")]
    assert recorded.roles("t") == ["user", "assistant", "tool", "tool", "assistant"]


def test_a_provider_that_reports_no_usage_still_has_turns(recorded):
    recorded.load(Codex().user("go").call("c1").result("c1").count().say("Done.").count())

    assert [(turn["outcome"], turn["usage"]) for turn in recorded.turns("t")] == [("OK", None)] * 2


def test_a_compaction_is_a_side_call_that_previous_crosses(recorded):
    rollout = (
        Codex()
        .user("one", TURN_1)
        .say("1")
        .spend()
        .usage_record("r1")
        .count()
        .spend()
        .usage_record("r2")
        .count()
    )
    rollout.line(
        "compacted", message="So far.", compaction_response_id="r2", latest_token_usage_record=rollout.last
    )
    emptied = {"total_token_usage": {"total_tokens": 9}, "last_token_usage": {"total_tokens": 9}}
    recorded.load(rollout.event("token_count", info=emptied).say("2").spend().usage_record("r3").count())

    assert [turn["purpose"] for turn in recorded.turns("t")] == ["CONVERSATION", "COMPACTION", "CONVERSATION"]
    assert recorded.links("t")[-1] == ("r3", "r1")
    assert recorded.usage()["inputTokens"] == 300


def test_a_fork_by_reference_continues_from_where_it_was_made(recorded):
    original = Codex(ordinal=0).user("one", TURN_1).say("1").spend().usage_record("r1").count()
    base = {"thread_id": "t", "end_ordinal_exclusive": len(original.records)}
    fork = Codex("f", original.clock, len(original.records), forked_from_id="t", history_base=base)
    fork.total, fork.last = original.total, original.last
    original.user("two", "later").say("2").spend().usage_record("r2").count()
    recorded.load(original, fork.count().user("other", TURN_2).say("3").spend().usage_record("r3").count())

    assert recorded.links("f") == [("r3", "r1")]
    assert recorded.session("f")["usage"]["inputTokens"] == 100


@pytest.mark.parametrize("turns", [(TURN_1, TURN_2), ("turn-1", "turn-2"), (None, None)])
def test_a_forks_copy_of_its_parent_stays_with_the_parent(recorded, tmp_path, turns):
    original = Codex().user("one", turns[0]).call("c1").result("c1").spend().count().say("1").spend().count()
    fork = (
        Codex("f", original.clock, forked_from_id="t")
        .copy(original)
        .user("two", turns[1])
        .say("2")
        .spend()
        .count()
    )
    fork.save(tmp_path / "rollouts/a.jsonl")
    original.save(tmp_path / "rollouts/b.jsonl")
    recorded.load(tmp_path / "rollouts")

    (own,) = recorded.turns("f")
    assert own["previous"]["id"] == recorded.turns("t")[-1]["id"]
    assert recorded.messages("f") == [("user", "two"), ("assistant", "2")]
    assert recorded.usage()["inputTokens"] == 300


def test_unrelated_threads_that_begin_alike_stay_apart(recorded):
    recorded.load(*(Codex(thread).user("hi", "turn-1").say("Hello.").spend().count() for thread in "ab"))

    assert [len(recorded.turns(thread)) for thread in "ab"] == [1, 1]


def test_subagents_are_children_of_the_thread_that_spawned_them(recorded):
    def spawned(thread, parent):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        return Codex(thread, session_id="t", source=source).user("look", thread).say("seen").spend().count()

    recorded.load(Codex().user("delegate"), spawned("a", "t"), spawned("b", "a"))

    assert recorded.parents() == {"t": None, "t/a": "t", "t/b": "t/a"}


@pytest.mark.parametrize(
    ("event", "output", "status"),
    [
        (None, json.dumps({"output": "", "metadata": {"exit_code": 2}}), "FAILED"),
        (None, "apply_patch verification failed: no such lines", "FAILED"),
        (None, "unsupported call: fly", "FAILED"),
        (None, "Wall time: 2 seconds\naborted by user", "FAILED"),
        (None, "notes.txt: apply_patch verification failed", "ANSWERED"),
        (None, "Chunk ID: a\nWall time: 0 seconds\nProcess exited with code 1\nOutput:\n", "FAILED"),
        (None, "Exit code: 0\nOutput:\nExit code: 1", "ANSWERED"),
        (None, [{"type": "input_text", "text": "Exit code: 127"}], "FAILED"),
        ({"type": "item_completed", "item": {"id": "c1", "status": "failed"}}, "no", "FAILED"),
        ({"type": "mcp_tool_call_end", "call_id": "c1", "result": {"Err": "gone"}}, "gone", "FAILED"),
    ],
)
def test_a_tools_failure_is_read_from_its_exit_code_or_its_event(recorded, event, output, status):
    rollout = Codex().user("go").call("c1")
    recorded.load((rollout.event(**event) if event else rollout).result("c1", output))

    assert recorded.tool_calls("t") == [("c1", status)]


def test_a_tool_that_the_provider_ran_needs_no_output(recorded):
    recorded.load(Codex().user("go").item("web_search_call", id="w1", action={"query": "q"}).say("Found."))

    assert recorded.tool_calls("t") == [("w1", "ANSWERED")]


def test_failures_and_interruptions_are_turns_of_their_own(recorded):
    error = {"message": "Out of room.", "codex_error_info": "context_window_exceeded"}
    rollout = Codex().user("one").event("task_complete", error=error)
    rollout.user("two").event("error", message="unexpected status 401 Unauthorized").event("task_complete")
    recorded.load(rollout.user("three").event("turn_aborted"))

    assert [turn["outcome"] for turn in recorded.turns("t")] == ["FAILED", "FAILED", "ABORTED"]
    assert [(error["kind"], error["status"]) for error in recorded.errors()] == [
        ("CONTEXT_OVERFLOW", None),
        ("AUTH", 401),
    ]


def test_a_rollback_continues_the_turn_before_the_prompt_taken_back(recorded):
    rollout = (
        Codex()
        .user("one")
        .say("1")
        .spend()
        .usage_record("r1")
        .user("two")
        .say("2")
        .spend()
        .usage_record("r2")
    )
    recorded.load(
        rollout.event("thread_rolled_back", num_turns=1).user("too").say("3").spend().usage_record("r3")
    )

    assert recorded.links("t")[-1] == ("r3", "r1")


def test_the_oldest_files_have_no_envelope(recorded):
    modern = (
        Codex()
        .message("user", "<environment_context><cwd>/old</cwd></environment_context>")
        .message("user", "go")
    )
    modern.call("c1").result("c1").message("assistant", "Done.")
    bare = Transcript().add({"id": "old", "timestamp": "2025-08-01T00:00:00Z", "instructions": None})
    bare.records += [{"record_type": "state"}, *(record["payload"] for record in modern.records[1:])]
    recorded.load(bare)

    assert recorded.roles("old") == ["system", "user", "assistant", "tool", "assistant"]
    assert recorded.session("old")["cwd"] == "/old"


def test_a_subagents_subagent_finds_its_parent_where_headers_name_no_root(recorded, tmp_path):
    for later, (thread, parent) in enumerate([("a", "t"), ("b", "a")]):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
        Codex(thread, START + timedelta(minutes=later), source=source).save(tmp_path / f"all/{thread}.jsonl")
    recorded.load(tmp_path / "all")

    assert recorded.parents() == {"t": None, "t/a": "t", "a/b": "t/a"}


def test_an_error_in_codexs_own_words_is_classed(recorded):
    recorded.load(Codex().user("go").event("error", message="Quota exceeded."))

    assert [error["kind"] for error in recorded.errors()] == ["QUOTA"]
