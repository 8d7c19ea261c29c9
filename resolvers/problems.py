"""Problems: what is wrong with a request, and which fault caused a refusal."""

from turngraph.diagnosis.problems import problems as problems_in
from turngraph.diagnosis.rule import Fault
from turngraph.live.context import Context
from turngraph.live.registry import resolver
from turngraph.model.base import Internal, Record
from turngraph.model.records import ApiError, Capture

from .parsed_requests import request_of, requests_at_hand


class Problem(Record):
    """One fault in a request: what it is, where it is and how to fix it."""

    code: str
    """The rule that it breaks, such as empty-content or tool-call-without-result."""
    pointer: str | None
    """JSON Pointer into the request as sent. Null where no element is to blame, or none can be told."""
    explanation: str
    """What is wrong, in a sentence."""
    fix: str
    """What to change in the client."""
    capture_id: Internal[str | None]
    turn_id: Internal[str | None]

    @property
    def fault(self) -> Fault:
        return Fault(self.code, self.pointer, self.explanation, self.fix)


@resolver(on="Capture")
def problems(capture: Capture, context: Context) -> list[Problem] | None:
    """What is wrong with the request, judged from the request alone. Null where it could not be judged.

    On a call that succeeded these are warnings.
    """
    request = request_of(context.store, capture)
    if request is None:
        return None
    return [
        Problem(**vars(fault), capture_id=capture.id, turn_id=capture.turn_id)
        for fault in problems_in(request, others=requests_at_hand(context.store))
    ]


@resolver(on="ApiError")
def cause(error: ApiError) -> Problem | None:
    """Why the request was rejected: the fault, its place and its fix. Set when the verdict is EXPLAINED."""
    if error.cause_code is None:
        return None
    return Problem(
        code=error.cause_code,
        pointer=error.cause_pointer,
        explanation=error.cause_explanation or "",
        fix=error.cause_fix or "",
        capture_id=error.capture_id,
        turn_id=error.turn_id,
    )
