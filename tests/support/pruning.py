"""Retention passes on demand, and traffic to run them on."""

from turngraph.model.base import now
from turngraph.store.retention.policy import amended
from turngraph.store.retention.pruning import prune
from turngraph.testing import Answer, Call, Conversation, Fault, Result


def prune_to(runtime, *counts, sizes=(), ages=(), later=None):
    """One pass with only these limits, as it would run now or `later`."""
    runtime.recorder.catch_up()
    policy = amended({}, count=counts, bytes=sizes, age=ages)
    return prune(runtime.store, policy, now() + later if later else None)


def capture_id(response):
    return response.headers["x-turngraph-capture"]


def work(service, turns, session="s", chat=None):
    """A tool loop of successful turns. Gives the conversation, and the ids of its captures."""
    chat, ids = chat or Conversation("anthropic").user(f"Task of {session}."), []
    for number in range(turns):
        call = Call("read", {"path": f"file{number}"})
        ids.append(capture_id(service.converse(chat, Answer(f"Step {number}.", call), session=session)))
        chat.results(Result(call, f"Contents of file {number} in {session}. " * 20))
    return chat, ids


def fail(service, status, request_id, session="s", chat=None):
    chat = chat or Conversation("anthropic").user(f"Prompt {request_id}.")
    return capture_id(service.call(chat, Fault(status, request_id=request_id), session=session))
