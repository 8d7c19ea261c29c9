"""Calls, errors, tokens and latency by group, summed by the database."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa

from turngraph.model.kinds import Outcome, ToolStatus
from turngraph.model.stats import Cost, Grouping, Latency, Stat
from turngraph.model.usage import USAGE_FIELDS, Usage
from turngraph.store.columns import from_microseconds
from turngraph.store.costs import MODEL, costs_by_key, microseconds
from turngraph.store.reader import Reader
from turngraph.store.tables.runtime import errors, sessions, tool_calls, turns

Rows = sa.Select[*tuple[Any, ...]]

_HOUR = 3_600_000_000
_COUNTS = ("turns", "calls", "errors")


@dataclass(frozen=True)
class Scope:
    """Which turns are summed, and by what."""

    by: Grouping
    session_ids: Sequence[str] | None = None
    with_descendants: bool = False
    # Count a descendant's turns under the given session that it descends from.
    rolled_up: bool = False
    since: datetime | None = None
    until: datetime | None = None


def stats_of(reader: Reader, scope: Scope, limit: int) -> list[Stat]:
    """The groups with the most tokens."""
    family = _family(scope)
    grouped = _turn_rows(scope, family).subquery()
    failures = () if scope.by is Grouping.TOOL else (_error_rows(scope, family),)
    facts = sa.union_all(sa.select(*grouped.c[("key", *_COUNTS, *USAGE_FIELDS)]), *failures).subquery()
    sums = {name: sa.func.coalesce(sa.func.sum(facts.c[name]), 0) for name in (*_COUNTS, *USAGE_FIELDS)}
    ranked = sa.select(facts.c.key, *(total.label(name) for name, total in sums.items())).group_by(
        facts.c.key
    )
    ranked = ranked.order_by((sums["input_tokens"] + sums["output_tokens"]).desc(), facts.c.key).limit(limit)
    rows = reader.execute(ranked).mappings().all()
    keys = [row["key"] for row in rows]
    costs = cache(lambda: costs_by_key(reader, sa.select(grouped).where(grouped.c.key.in_(keys)).subquery()))
    latencies = cache(lambda: _latencies(reader, _durations(scope, family).subquery(), keys))

    def stat(row: sa.RowMapping) -> Stat:
        key = row["key"]
        return Stat(
            key=f"{from_microseconds(key * _HOUR):%Y-%m-%dT%H}:00:00Z" if scope.by is Grouping.HOUR else key,
            usage=Usage(**{name: int(row[name]) for name in USAGE_FIELDS}),
            by=scope.by,
            cost=lambda: costs().get(key, Cost()),
            latency=lambda: latencies().get(key),
            **{name: int(row[name]) for name in _COUNTS},
        )

    return reader.together([stat(row) for row in rows])


def _family(scope: Scope) -> sa.CTE | None:
    """Each session in scope, beside the given one that it is or descends from."""
    if scope.session_ids is None:
        return None
    given = sa.select(sessions.c.id.label("root"), sessions.c.id).where(sessions.c.id.in_(scope.session_ids))
    if not scope.with_descendants:
        return given.cte("family")
    family = given.cte("family", recursive=True)
    return family.union(sa.select(family.c.root, sessions.c.id).where(sessions.c.parent_id == family.c.id))


def _scoped(rows: Rows, table: sa.Table, scope: Scope, family: sa.CTE | None) -> Rows:
    rows = rows if family is None else rows.join(family, family.c.id == table.c.session_id)
    rows = rows if scope.since is None else rows.where(table.c.at >= scope.since)
    return rows if scope.until is None else rows.where(table.c.at < scope.until)


def _key(scope: Scope, family: sa.CTE | None, table: sa.Table, model: sa.ColumnElement[Any]) -> sa.Label[Any]:
    key: sa.ColumnElement[Any] = table.c.session_id
    if scope.by is Grouping.MODEL:
        key = sa.func.coalesce(model, "unknown")
    elif scope.by is Grouping.HOUR:
        key = microseconds(table.c.at) // _HOUR
    elif scope.rolled_up and family is not None:
        key = family.c.root
    return key.label("key")


def _turn_rows(scope: Scope, family: sa.CTE | None) -> Rows:
    """One row for each turn in each group that it belongs to."""
    one, zero = sa.literal(1).label("turns"), sa.literal(0).label("errors")
    if scope.by is not Grouping.TOOL:
        rows = sa.select(_key(scope, family, turns, MODEL), one, turns.c.attempts.label("calls"), zero, turns)
        return _scoped(rows.select_from(turns), turns, scope, family)
    failed = sa.func.count().filter(tool_calls.c.status == ToolStatus.FAILED)
    uses = sa.select(
        tool_calls.c.name, tool_calls.c.turn_id, sa.func.count().label("calls"), failed.label("errors")
    )
    uses = _scoped(uses.select_from(tool_calls), tool_calls, scope, family)
    used = uses.group_by(tool_calls.c.name, tool_calls.c.turn_id).subquery()
    has_turn = sa.case((turns.c.id.is_(None), 0), else_=1).label("turns")
    rows = sa.select(used.c.name.label("key"), has_turn, used.c.calls, used.c.errors, turns)
    return rows.select_from(used.outerjoin(turns, turns.c.id == used.c.turn_id))


def _error_rows(scope: Scope, family: sa.CTE | None) -> Rows:
    """A harness may report an error that has no turn, so errors are not counted through turns."""
    key = _key(scope, family, errors, sa.func.coalesce(MODEL, errors.c.model))
    rows = sa.select(key, *(sa.literal(int(name == "errors")) for name in (*_COUNTS, *USAGE_FIELDS)))
    rows = rows.select_from(errors.outerjoin(turns, turns.c.id == errors.c.turn_id)).where(key.is_not(None))
    return _scoped(rows, errors, scope, family)


def _durations(scope: Scope, family: sa.CTE | None) -> Rows:
    if scope.by is Grouping.TOOL:
        table, key, end = tool_calls, tool_calls.c.name.label("key"), tool_calls.c.answered_at
    else:
        table, key, end = turns, _key(scope, family, turns, MODEL), turns.c.ended_at
    # A transcript with one time for a call does not know how long it took.
    rows = sa.select(key, (microseconds(end) - microseconds(table.c.at)).label("taken")).where(
        end > table.c.at
    )
    rows = rows.where(turns.c.outcome == Outcome.OK) if table is turns else rows
    return _scoped(rows.select_from(table), table, scope, family)


def _latencies(reader: Reader, durations: sa.Subquery, keys: Sequence[Any]) -> dict[Any, Latency]:
    key, taken = durations.c.key, durations.c.taken
    ranked = sa.select(key, taken, sa.func.cume_dist().over(partition_by=key, order_by=taken).label("share"))
    shares = ranked.where(key.in_(keys)).subquery()
    percentiles = (sa.func.min(shares.c.taken).filter(shares.c.share >= share) for share in (0.5, 0.95, 1.0))
    rows = reader.execute(sa.select(shares.c.key, *percentiles).group_by(shares.c.key))
    return {
        key: Latency(p50_ms=round(p50 / 1000, 1), p95_ms=round(p95 / 1000, 1), max_ms=round(most / 1000, 1))
        for key, p50, p95, most in rows
    }
