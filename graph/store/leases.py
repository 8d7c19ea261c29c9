"""Finds the running calls whose process has stopped renewing their lease."""

from datetime import datetime

import sqlalchemy as sa

from turngraph.model.records import Capture
from turngraph.store import selects
from turngraph.store.reader import Reader
from turngraph.store.tables.log import head
from turngraph.store.tables.runtime import captures

_FIRST_LAPSE = sa.select(sa.func.min(captures.c.lease_until)).where(captures.c.lease_until.is_not(None))
_PULSE = sa.select(head.c.last_seq, head.c.last_chunk, _FIRST_LAPSE.scalar_subquery())
_LAPSED = sa.select(*(captures.c[name] for name in selects.field_names(Capture))).where(
    captures.c.lease_until < sa.bindparam("moment")
)


def pulse(reader: Reader) -> tuple[tuple[int, int], datetime | None]:
    """In one cheap read: a value that changes when any process records, and when the first lease lapses."""
    last_seq, last_chunk, first_lapse = reader.execute(_PULSE).one()
    return (last_seq, last_chunk), first_lapse


def lapsed_calls(reader: Reader, moment: datetime) -> list[Capture]:
    return sorted(reader.records(Capture, _LAPSED, {"moment": moment}), key=lambda capture: capture.id)
