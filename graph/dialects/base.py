"""What a wire format must provide."""

from typing import Any, NamedTuple, Protocol

import msgspec

from turngraph.model.conversation import Failure, Reply, Request, Utterance
from turngraph.model.kinds import Purpose


class StreamEvent(msgspec.Struct, frozen=True, gc=False):
    name: str | None
    data: str


class Progress(NamedTuple):
    """What some bytes of a response held."""

    # Any event but a ping or a comment.
    activity: bool
    # Text, reasoning or a tool call.
    content: bool


QUIET = Progress(activity=False, content=False)
ACTIVITY = Progress(activity=True, content=False)
CONTENT = Progress(activity=True, content=True)


class Assembler(Protocol):
    """Builds a reply from its stream events."""

    # The model stopped: the reply is whole even if the last event never comes.
    complete: bool
    # The last event came, or an error: nothing of meaning can follow.
    ended: bool
    failure: Failure | None

    def add(self, event: StreamEvent) -> Progress: ...

    def document(self) -> Any:
        """The reply so far, as the provider would have sent it without streaming."""


class Dialect(Protocol):
    """Readers never raise on a body of the wrong shape: they read what is there."""

    name: str
    # The top-level key of the message list, and those of the system prompt and the tools.
    history_key: str
    prompt_keys: tuple[str, ...]

    def match(self, path: str) -> Purpose | None:
        """Why a POST to this URL path is made, if it is in this dialect."""

    def resemblance(self, body: dict[str, Any]) -> int:
        """How many marks of this dialect a request body bears; 0 if it cannot be in it."""

    def read_request(self, body: dict[str, Any], path: str) -> Request: ...

    def read_message(self, element: Any, index: int) -> Utterance:
        """One element of the message list, as `read_request` would read it."""

    def read_reply(self, document: Any) -> Reply: ...

    def read_error(self, document: Any) -> Failure | None:
        """The failure that a reply reports in spite of its 2xx status."""

    def assembler(self) -> Assembler: ...
