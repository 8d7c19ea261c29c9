"""Arguments that several subjects share, and the reading of long values through them."""

from typing import Annotated

from typing_extensions import Doc

from turngraph.model.base import ID
from turngraph.model.kinds import Order, Outcome, Purpose
from turngraph.model.refusal import Refusal
from turngraph.model.secrets import mask

NEWEST_FIRST = Order.NEWEST_FIRST

Id = Annotated[ID, Doc("Its id.")]
SessionId = Annotated[ID | None, Doc("Only this session's.")]
TurnId = Annotated[ID | None, Doc("Only this turn's.")]
RequestId = Annotated[str | None, Doc("Only those with this provider's request id.")]
Model = Annotated[str | None, Doc("Only those for this model, requested or served.")]
Provider = Annotated[str | None, Doc("Only those for this provider.")]
OutcomeIs = Annotated[Outcome | None, Doc("Only those that ended this way.")]
PurposeIs = Annotated[Purpose | None, Doc("Only the conversation, or only this kind of side call.")]
Offset = Annotated[int, Doc("Code points of the masked text to skip.")]
Limit = Annotated[int, Doc("The most code points to return.")]
Pointer = Annotated[str, Doc("A JSON Pointer, such as /messages/0; empty for the whole.")]


def sliced(text: str, offset: int, limit: int) -> str:
    for name, value in (("offset", offset), ("limit", limit)):
        if value < 0:
            raise Refusal("BAD_ARGUMENT", f"{name} is {value}. Use 0 or more.", name)
    return mask(text)[offset : offset + limit]
