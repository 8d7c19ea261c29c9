"""The end of a request's history, which is all that most rules need to see of a history sent again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import is_

from turngraph.diagnosis.elements import within
from turngraph.dialects.registry import DIALECTS
from turngraph.model.conversation import Request, Utterance

# What is new can change the verdict on the last two shared runs. The one before is their context.
_RUNS_KEPT = 3


@dataclass(frozen=True)
class Tail:
    earlier: Request
    # The request without the start of its history. Pointers are as in the whole.
    request: Request
    lead_in: list[Utterance]

    def is_lead_in(self, pointer: str | None) -> bool:
        """True for the first run, which only seems faulty without what came before it."""
        return any(within(pointer or "", message.pointer) for message in self.lead_in)


def unchecked_tail(request: Request, checked: Iterable[Request]) -> Tail | None:
    """None unless a checked request for the same server shares the very messages that this one opens with."""
    alike = (other for other in checked if (other.model, other.path) == (request.model, request.path))
    overlaps = ((_shared(other, request), other) for other in alike)
    shared, earlier = max(overlaps, key=lambda overlap: overlap[0], default=(0, request))
    starts = _run_starts(request.messages, shared)
    if len(starts) < _RUNS_KEPT:
        return None
    start, messages = starts[-1], request.messages[starts[-1] :]
    history = [None] * start + [message.raw for message in messages]
    raw = request.raw | {DIALECTS[request.dialect].history_key: history}
    return Tail(earlier, replace(request, raw=raw, messages=messages), request.messages[start : starts[-2]])


def _shared(one: Request, other: Request) -> int:
    if not (one.messages and other.messages and one.messages[0] is other.messages[0]):
        return 0
    return [*map(is_, one.messages, other.messages), False].index(False)


def _run_starts(messages: list[Utterance], end: int) -> list[int]:
    """Where the last runs before `end` begin, the last first."""
    starts: list[int] = []
    side = None
    for index in reversed(range(end)):
        if messages[index].role == "system":
            continue
        if (by_model := messages[index].role == "assistant") == side:
            starts[-1] = index
        elif len(starts) == _RUNS_KEPT:
            break
        else:
            starts.append(index)
            side = by_model
    return starts
