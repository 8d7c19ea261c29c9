"""Pins on dispatch entries, which have a seq where other records have an id."""

import sqlalchemy as sa

from turngraph.store.tables.log import entries
from turngraph.store.tables.runtime import pins

_PREFIX = "seq:"

ENTRY_IS_PINNED = (sa.literal(_PREFIX) + sa.cast(entries.c.seq, sa.Text)).in_(sa.select(pins.c.capture_id))


def entry_pin(seq: int) -> str:
    return f"{_PREFIX}{seq}"
