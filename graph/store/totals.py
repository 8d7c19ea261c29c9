"""Sums over the whole store."""

import sqlalchemy as sa

from turngraph.model.usage import USAGE_FIELDS, Usage
from turngraph.store.reader import Reader
from turngraph.store.tables.runtime import sessions

_USAGE = sa.select(*(sa.func.sum(sessions.c[name]) for name in USAGE_FIELDS))


def total_usage(reader: Reader) -> Usage:
    sums = reader.execute(_USAGE).one()
    return Usage(**{name: int(total or 0) for name, total in zip(USAGE_FIELDS, sums, strict=True)})
