"""Finds the turns that made what a later request holds."""

from collections.abc import Collection

import sqlalchemy as sa

from turngraph.model.records import Turn
from turngraph.store import selects
from turngraph.store.reader import Reader
from turngraph.store.tables.runtime import markers, turns
from turngraph.store.writer import Writer

_MOST_CANDIDATES = 200
_MADE_BY = (
    sa.select(markers.c.turn_id)
    .where(markers.c.key.in_(sa.bindparam("keys", expanding=True)))
    .order_by(markers.c.turn_id.desc())
    .limit(_MOST_CANDIDATES)
)
_TURNS = sa.select(*(turns.c[name] for name in selects.field_names(Turn)))
_ANYWHERE = _TURNS.where(turns.c.id.in_(_MADE_BY))
_IN_SESSION = _TURNS.where(
    turns.c.id.in_(
        _MADE_BY.join(maker := turns.alias("maker"), maker.c.id == markers.c.turn_id).where(
            maker.c.session_id == sa.bindparam("session")
        )
    )
)
_KNOWN = sa.select(markers.c.key).where(
    markers.c.key.in_(sa.bindparam("keys", expanding=True)), markers.c.turn_id == sa.bindparam("turn")
)


def makers_of(reader: Reader, keys: Collection[int], session_id: str | None = None) -> list[Turn]:
    if not keys:
        return []
    values = {"keys": list(keys)[:1000], "session": session_id}
    return reader.prepared_records(Turn, _IN_SESSION if session_id else _ANYWHERE, values)


def note_maker(writer: Writer, turn_id: str, keys: Collection[int], *, first_time: bool = False) -> None:
    known = () if first_time else writer.execute(_KNOWN, {"keys": list(keys), "turn": turn_id}).scalars()
    writer.insert(markers, [{"key": key, "turn_id": turn_id} for key in set(keys).difference(known)])
