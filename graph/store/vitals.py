"""The figures of a store that are cheap enough to read every few seconds."""

from dataclasses import dataclass

import sqlalchemy as sa

from turngraph.model.kinds import ErrorKind
from turngraph.store.retention.ledger import read_ledger
from turngraph.store.retention.tiers import all_tiers
from turngraph.store.store import Store
from turngraph.store.tables.log import head
from turngraph.store.tables.runtime import errors

_ERRORS_BY_KIND = sa.select(errors.c.kind, sa.func.count()).group_by(errors.c.kind)


@dataclass(frozen=True)
class Vitals:
    disk_bytes: int
    last_seq: int
    errors_by_kind: dict[str, int]
    dropped_by_tier: dict[str, int]


def vitals_of(store: Store) -> Vitals:
    with store.read() as reader:
        last_seq = reader.execute(sa.select(head.c.last_seq)).scalar_one()
        kinds = {row[0]: row[1] for row in reader.execute(_ERRORS_BY_KIND)}
        lines = read_ledger(reader)
    return Vitals(
        store.bytes_on_disk(),
        last_seq,
        {kind: kinds.get(kind, 0) for kind in ErrorKind},
        {tier.name: lines[tier.name].dropped for tier in all_tiers()},
    )
