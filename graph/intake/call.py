"""One HTTP exchange as it happens. Whoever forwards it only appends; the recorder reads on its thread."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from turngraph.model.base import now
from turngraph.model.ids import new_id

Headers = list[tuple[str, str]]

SESSION_HEADER = "x-turngraph-session"


class Ending(Enum):
    COMPLETE = auto()
    # The upstream could not be reached, or broke off.
    CUT = auto()
    # The client hung up.
    ABORTED = auto()
    # This process is stopping.
    INTERRUPTED = auto()


@dataclass
class Call:
    provider: str
    method: str
    url: str
    request_headers: Headers
    # None if it was too large to keep.
    request_body: bytes | None
    origin: str = "proxy"
    id: str = field(default_factory=lambda: new_id("cap"))
    at: datetime = field(default_factory=now)
    began: float = field(default_factory=time.monotonic)

    status: int | None = None
    response_headers: Headers = field(default_factory=list)
    # Times are milliseconds since the call began.
    first_byte_ms: float | None = None
    frames: list[tuple[float, bytes]] = field(default_factory=list)
    response_bytes: int = 0
    # More came than could be kept.
    overflowed: bool = False
    # The sides, request or response, from whose body a remote sender has removed a credential.
    redacted: frozenset[str] = frozenset()
    duration_ms: float | None = None
    problem: str | None = None
    ending: Ending | None = None

    def elapsed_ms(self) -> float:
        return (time.monotonic() - self.began) * 1000

    def moment(self, milliseconds: float) -> datetime:
        return self.at + timedelta(milliseconds=milliseconds)

    def end(self, ending: Ending, problem: str | None = None) -> None:
        """Only the first ending counts."""
        if self.ending is None:
            self.duration_ms, self.problem = self.elapsed_ms(), problem
            self.ending = ending

    def respond(self, status: int, headers: Headers) -> None:
        self.response_headers, self.first_byte_ms = headers, self.elapsed_ms()
        # Last, since the recorder takes it as the sign that the rest is set.
        self.status = status
