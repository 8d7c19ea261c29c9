"""Records that a name, an id or the start of an id could mean, and the values that a field has had."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from turngraph.model.base import Record
from turngraph.model.vocabulary import VocabField
from turngraph.store import selects
from turngraph.store.reader import Reader
from turngraph.store.tables.log import entries
from turngraph.store.tables.runtime import errors, sessions, tool_calls, turns

_LAST_CHARACTER = "\U0010ffff"
_COLUMNS = {
    VocabField.PROVIDER: turns.c.provider,
    VocabField.TOOL: tool_calls.c.name,
    VocabField.EVENT_TYPE: entries.c.type,
    VocabField.ERROR_KIND: errors.c.kind,
}


def starting_with(reader: Reader, kind: type[Record], field: str, text: str, limit: int) -> list[Any]:
    """One range of the field's index: the equal value first, if there is one."""
    table = selects.table_of(kind)
    rows = sa.select(*(table.c[name] for name in selects.field_names(kind)))
    in_range = rows.where(table.c[field] >= text, table.c[field] < text + _LAST_CHARACTER)
    return reader.records(kind, in_range.order_by(table.c[field]).limit(limit))


def session_names(reader: Reader, containing: str) -> Iterator[tuple[str, str | None, datetime]]:
    """Id, name and last activity of the sessions that may have this text in their id or name."""
    rows = sa.select(sessions.c.id, sessions.c.name, sessions.c.last_active_at)
    # SQL knows the letter case of ASCII only.
    if containing.isascii():
        named = (sessions.c.id, sessions.c.name)
        rows = rows.where(sa.or_(*(column.icontains(containing, autoescape=True) for column in named)))
    return ((row[0], row[1], row[2]) for row in reader.execute(rows).all())


def values_in_use(reader: Reader, field: VocabField) -> Iterator[tuple[set[str], int]]:
    """Rows by their values. Only a turn has two: the model that it asked for, and the one that answered."""
    columns = [_COLUMNS[field]] if field in _COLUMNS else [turns.c.requested_model, turns.c.served_model]
    for *values, count in reader.execute(sa.select(*columns, sa.func.count()).group_by(*columns)).all():
        yield set(filter(None, values)), count
