"""A host's handlers, effects and interceptors, and replay through them."""

import pytest

from turngraph.live.runtime import Runtime

LOG = """{ session(id: "s") { state dispatchLog(order: OLDEST_FIRST) { nodes {
  status failure result declaredEffects appliedEffects changes } } } }"""
REPLAY = '{ session(id: "s") { replay { entries differences { seq description } missingHandlers } } }'


def count(state, event):
    state["count"] = state.get("count", 0) + event.data["by"]
    return state, [{"type": "notify", "data": state["count"]}], state["count"]


def dispatch(runtime, *amounts):
    return runtime.dispatch([{"session": "s", "type": "counted", "data": {"by": by}} for by in amounts])


def read(runtime):
    session = runtime.query(LOG)["data"]["session"]
    return session["state"], session["dispatchLog"]["nodes"]


@pytest.fixture
def registry(runtime):
    return runtime.dispatcher.registry


def test_an_effect_runs_after_the_commit_and_the_log_shows_it(runtime, registry):
    seen = []
    registry.add_handler("counted", count)
    registry.add_effect("notify", lambda effect, event: seen.append((effect.data, read(runtime)[0])))

    (receipt,) = dispatch(runtime, 2)

    effects = [{"type": "notify", "data": 2}]
    assert (receipt.result, seen) == (2, [(2, {"count": 2})])
    assert read(runtime)[1] == [
        {
            "status": "APPLIED",
            "failure": None,
            "result": 2,
            "declaredEffects": effects,
            "appliedEffects": effects,
            "changes": [{"op": "add", "path": "/count", "value": 2}],
        }
    ]


def edit_then_raise(state, event):
    state["half"] = True
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (edit_then_raise, "KeyError: 'oops'"),
        (lambda state, event: state, "must return (state, effects, result)"),
        (lambda state, event: ({"socket": object()}, [], None), "not valid"),
        (lambda state, event: ({"half": True}, ["notify"], None), "not valid"),
        (lambda state, event: ({"huge": "x" * 5_000_000}, [], None), "limit of 4 MiB"),
        (count, "unknown effect 'notify'"),
    ],
)
def test_a_failing_handler_is_logged_and_leaves_no_state(runtime, registry, handler, reason):
    registry.add_handler("counted", handler)

    dispatch(runtime, 1)

    state, (entry,) = read(runtime)
    assert (state, entry["status"], entry["changes"]) == ({}, "FAILED", [])
    assert reason in entry["failure"]


def test_a_failing_effect_is_logged_and_the_state_stays_whole(runtime, registry):
    registry.add_handler("counted", count)
    registry.add_effect("notify", lambda effect, event: 1 / 0)

    dispatch(runtime, 3)

    state, (entry,) = read(runtime)
    assert (state, entry["status"], entry["appliedEffects"]) == ({"count": 3}, "FAILED", [])
    assert "notify raised ZeroDivisionError" in entry["failure"]
    assert runtime.query(REPLAY)["data"]["session"]["replay"]["differences"] == []


def test_an_interceptor_blocks_an_event_and_the_log_says_why(runtime, registry):
    def no_renaming(state, event):
        return "It has a name." if "name" in state else None

    registry.interceptors.append(no_renaming)

    runtime.dispatch([{"session": "s", "type": "session.updated", "data": {"name": name}} for name in "ab"])

    state, (_, blocked) = read(runtime)
    assert state == {"name": "a"}
    assert (blocked["status"], blocked["failure"]) == ("BLOCKED", "Blocked by no_renaming: It has a name.")


@pytest.mark.parametrize("name", ["counted", "session.counted"])
def test_a_duplicate_or_reserved_registration_fails_at_once(registry, name):
    registry.add_handler("counted", count)
    with pytest.raises(ValueError, match=name):
        registry.add_handler(name, count)


@pytest.mark.parametrize(
    ("handler", "differing", "missing"),
    [
        (count, [], []),
        (lambda state, event: ({"count": state.get("count", 0) + 1}, [], None), [2], []),
        (None, [], ["counted"]),
    ],
)
def test_replay_runs_no_effect_and_reports_differences_and_missing_handlers(
    runtime, registry, store_location, handler, differing, missing
):
    notified = []
    registry.add_handler("counted", count)
    registry.add_effect("notify", lambda effect, event: notified.append(effect))
    dispatch(runtime, 1, 5, 1)

    with Runtime(store_location) as later:
        later.dispatcher.registry.add_effect("notify", lambda effect, event: notified.append(effect))
        if handler:
            later.dispatcher.registry.add_handler("counted", handler)
        replay = later.query(REPLAY)["data"]["session"]["replay"]

    assert (replay["entries"], len(notified)) == (3, 3)
    assert ([each["seq"] for each in replay["differences"]], replay["missingHandlers"]) == (
        differing,
        missing,
    )
