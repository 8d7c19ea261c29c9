"""A row of the query log."""

from datetime import datetime

from turngraph.model.base import ID, Record


class LoggedQuery(Record):
    """One call to the graph from outside."""

    id: ID
    """turngraph's id for the call."""
    at: datetime
    """When it was answered."""
    channel: str
    """http, mcp, cli or api."""
    operation: str | None
    """query, mutation or subscription; null if the text could not be read."""
    fields: list[str]
    """The root fields that it asked for."""
    text: str | None
    """The query, masked and cut to 1,000 code points. Null for a mutation, which the dispatch log audits."""
    variables: str | None
    """Its variables as JSON text, masked and cut likewise."""
    missed: bool
    """True if it had an error, or if a root field was null or empty."""
    error_code: str | None
    """The code of its first error."""
    unknown_fields: list[str]
    """Fields that it guessed and the graph does not have, as Type.field."""
    session_ids: list[ID]
    """The sessions that its arguments named, themselves or through a record of theirs."""
    duration_ms: float
    """How long it took."""
