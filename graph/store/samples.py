"""A sample of the dispatch log in which a rare type is not crowded out by a common one."""

import sqlalchemy as sa

from turngraph.model.kinds import Order
from turngraph.model.records import DispatchEntry
from turngraph.store.chunks import in_batches
from turngraph.store.reader import Reader
from turngraph.store.tables.log import entries

_MOST = 2_000

_RANKED = sa.select(
    entries.c.seq,
    sa.func.row_number().over(partition_by=entries.c.type, order_by=entries.c.seq.desc()).label("place"),
).subquery()
_NEWEST = (
    sa.select(_RANKED.c.seq)
    .where(_RANKED.c.place <= sa.bindparam("each"))
    .order_by(_RANKED.c.place, _RANKED.c.seq.desc())
    .limit(_MOST)
)


def newest_of_each_type(reader: Reader, each: int) -> list[DispatchEntry]:
    """Newest first."""
    wanted = reader.execute(_NEWEST, {"each": each}).scalars().all()
    found = (
        entry
        for batch in in_batches(wanted)
        for entry in reader.find(DispatchEntry, Order.NEWEST_FIRST, seq=batch)
    )
    return sorted(found, key=lambda entry: -entry.seq)
