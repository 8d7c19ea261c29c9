from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support.incidents import outcomes, recorder_of
from support.pruning import fail, work
from support.service import eventually
from turngraph.intake import inbound, recorder
from turngraph.store.failures import StoreUnavailable
from turngraph.testing import Answer, Conversation


def test_a_commit_whose_answer_was_lost_is_not_written_twice(service, monkeypatch):
    dispatcher = service.runtime.dispatcher
    real = dispatcher.transaction

    @contextmanager
    def committed_but_cut_off(origin):
        with real(origin) as transaction:
            yield transaction
        raise StoreUnavailable("the store", "the connection is lost")

    monkeypatch.setattr(dispatcher, "transaction", committed_but_cut_off)
    chat, _ = work(service, 2)
    fail(service, 400, "req_1", chat=chat)
    eventually(lambda: recorder_of(service)["callsInFlight"] == 0)

    assert outcomes(service) == ["OK", "OK", "FAILED"]
    assert recorder_of(service).items() >= {("recordedCalls", 3), ("lostCalls", 0)}
    assert service.ask("{ usage { outputTokens } errors { totalCount } }") == {
        "usage": {"outputTokens": 40},
        "errors": {"totalCount": 1},
    }


def test_a_call_made_while_the_recorder_is_far_behind_is_still_answered_and_recorded(service, monkeypatch):
    monkeypatch.setattr(recorder, "_LONGEST_BACKLOG", 1)
    running = service.runtime.recorder

    with service.runtime.store.write():
        work(service, 2)
        eventually(lambda: running.is_behind)
        work(service, 1, "late")

    eventually(lambda: outcomes(service) == ["OK"] * 3)
    eventually(lambda: not running.is_behind)


def test_a_slowed_call_goes_on_as_soon_as_the_recorder_has_written(service, monkeypatch):
    monkeypatch.setattr(recorder, "_LONGEST_BACKLOG", 1)
    for wait in ("_LONGEST_WAIT_SECONDS", "_LOOK_SECONDS_WHILE_BEHIND"):
        monkeypatch.setattr(inbound, wait, 3600)
    running = service.runtime.recorder

    with ThreadPoolExecutor(1) as pool:
        with service.runtime.store.write():
            work(service, 2)
            eventually(lambda: running.is_behind)
            late = pool.submit(work, service, 1, "late")
            eventually(lambda: running.listeners)
            assert len(service.provider.requests) == 2
        late.result()

    assert outcomes(service) == ["OK"] * 3
    assert not running.listeners


def test_a_rush_of_calls_is_recorded_whole_and_in_each_sessions_order(service):
    sessions, turns = [f"rush-{number}" for number in range(6)], 20
    service.provider.add(*[Answer("Go on.")] * (len(sessions) * turns))

    def talk(session):
        chat = Conversation("anthropic")
        for number in range(turns):
            service.call(chat.user(f"{session} {number}"), session=session)
            chat.assistant(Answer("Go on."))

    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(talk, sessions))

    assert outcomes(service) == ["OK"] * (len(sessions) * turns)
    for session in sessions:
        said = [each["text"] for each in service.nodes("messages", "text", f'sessionId: "{session}"')]
        assert said == [text for number in range(turns) for text in (f"{session} {number}", "Go on.")]
