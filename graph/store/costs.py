"""Prices turns. The database sums those that pay the same rates, and each sum is priced once."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from turngraph.diagnosis.prices import Tariff, tariff_of
from turngraph.model.kinds import Outcome
from turngraph.model.stats import Cost
from turngraph.model.usage import USAGE_FIELDS, Usage
from turngraph.store.reader import Reader
from turngraph.store.tables.runtime import captures, turns

MODEL = sa.func.coalesce(turns.c.served_model, turns.c.requested_model)

# Off-peak prices begin on the half hour.
_PERIOD = 1_800_000_000


def microseconds(instant: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    return sa.type_coerce(instant, sa.BigInteger)


def turn_costs(reader: Reader, turn_ids: Sequence[str]) -> dict[str, Cost]:
    return costs_by_key(
        reader, sa.select(turns.c.id.label("key"), turns).where(turns.c.id.in_(turn_ids)).subquery()
    )


def costs_by_key(reader: Reader, rows: sa.Subquery) -> dict[Any, Cost]:
    """`rows` has a `key` and the columns of a turn."""
    model = sa.func.coalesce(rows.c.served_model, rows.c.requested_model, "")
    # A refusal costs nothing. Any other call that reported no usage cost an unknown amount.
    billed = rows.c.input_tokens.is_not(None) | rows.c.outcome.not_in([Outcome.FAILED, Outcome.RUNNING])
    sellers = reader.execute(sa.select(model, rows.c.provider).where(billed).distinct()).all()
    tariffs = {(name, provider): tariff_of(name, provider) for name, provider in sellers}
    priced = _rate_classes(rows, model, tariffs).where(billed).subquery()
    alike = priced.c["key", "model", "provider", "tier", "period", "unmetered"]
    sums = (sa.func.sum(priced.c[name]).label(name) for name in USAGE_FIELDS)
    statement = sa.select(*alike, sa.func.count().label("turns"), sa.func.min(priced.c.at).label("at"), *sums)
    costs: dict[Any, Cost] = {}
    for row in reader.execute(statement.group_by(*alike)).mappings():
        tariff, usd = tariffs[row["model"], row["provider"]], None
        if tariff and not row["unmetered"]:
            usage = Usage(**{name: int(row[name]) for name in USAGE_FIELDS})
            usd = tariff.cost(usage, row["turns"], row["tier"], row["at"])
        so_far = costs.get(row["key"], Cost())
        costs[row["key"]] = (
            so_far._replace(unpriced_turns=so_far.unpriced_turns + row["turns"])
            if usd is None
            else so_far._replace(usd=round((so_far.usd or 0) + usd, 10))
        )
    return costs


def _rate_classes(
    rows: sa.Subquery, model: sa.ColumnElement[str], tariffs: dict[tuple[str, str | None], Tariff | None]
) -> sa.Select[*tuple[Any, ...]]:
    # A turn's usage is that of all its attempts, but the tier goes by one prompt.
    last_prompt = sa.select(captures.c.input_tokens).where(captures.c.id == rows.c.last_capture_id)
    prompt = sa.func.coalesce(
        sa.case((rows.c.attempts > 1, last_prompt.scalar_subquery())), rows.c.input_tokens
    )
    starts = sorted(
        {0, *(start for tariff in tariffs.values() if tariff for start in tariff.tiers)}, reverse=True
    )
    changing = [name for (name, _), tariff in tariffs.items() if tariff and tariff.changes_over_time]
    return sa.select(
        *rows.c[("key", "provider", "at", *USAGE_FIELDS)],
        model.label("model"),
        sa.case(*((prompt > start, start + 1) for start in starts), else_=0).label("tier"),
        sa.case((model.in_(changing), microseconds(rows.c.at) // _PERIOD), else_=0).label("period"),
        rows.c.input_tokens.is_(None).label("unmetered"),
    )
