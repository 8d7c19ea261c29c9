"""How recording is going in this process."""

from turngraph.live.context import Context
from turngraph.live.registry import resolver
from turngraph.model.base import Long, Record


class Recorder(Record):
    """The recorder of the process that is answering, counted since it started."""

    recorded_calls: Long
    """Calls written to the store."""
    lost_calls: Long
    """Calls that were forwarded but not recorded."""
    last_loss: str | None
    """Why the latest of those was lost."""
    calls_in_flight: int
    """Calls that are running, or waiting to be written."""
    queued_bytes: Long
    """Memory that those calls hold."""
    outage: str | None
    """Why the store cannot be written just now; null if it can."""


@resolver(on="Query")
def recorder(context: Context) -> Recorder:
    """Whether recording keeps up, and how many calls were lost."""
    running = context.runtime.recorder
    return Recorder(
        recorded_calls=running.recorded,
        lost_calls=running.lost,
        last_loss=running.last_loss,
        calls_in_flight=running.calls_in_flight,
        queued_bytes=running.budget.held,
        outage=running.outage,
    )
