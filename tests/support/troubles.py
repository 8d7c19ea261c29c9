"""Events and calls that go wrong, for tests of what is read from them."""

from datetime import timedelta

from turngraph.model.base import now
from turngraph.testing import Conversation, Fault


def ago(**span):
    return (now() - timedelta(**span)).isoformat()


def event(type, session="s", at=None, **data):
    return {"session": session, "type": type, "data": data} | ({"at": at} if at else {})


def said(text, session="s", role="user", at=None):
    return event("message.added", session, at, role=role, text=text)


def reported(message, session="s", at=None, **data):
    return event("error.reported", session, at, message=message, **data)


def refused(service, session="s", position=1):
    """A call with an empty text block, which the provider refuses. Gives the error."""
    chat = Conversation("anthropic").user("Hello").assistant("").user("Go on")
    message = f"messages.{position}: text content blocks must be non-empty"
    service.call(chat, Fault(400, message), session=session)
    query = "{ errors(first: 1) { nodes { id signature requestId capture { id } turn { id } } } }"
    return service.ask(query)["errors"]["nodes"][0]
