"""What a filter's name means. By default it is a column, equal to the value or to one of a list of them."""

from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

Condition = sa.ColumnElement[bool]


def _value(name: str) -> sa.BindParameter[Any]:
    return sa.bindparam(f"filter_{name}")


def _any_case(name: str, *columns: sa.ColumnElement[Any]) -> Condition:
    value = sa.func.lower(sa.bindparam(f"filter_{name}", type_=columns[0].type))
    return sa.or_(*(sa.func.lower(column) == value for column in columns))


def _model(source: sa.FromClause) -> Condition:
    names = [name for name in ("model", "requested_model", "served_model") if name in source.c]
    return _any_case("model", *(source.c[name] for name in names))


_NAMED: Mapping[str, Callable[[sa.FromClause], Condition]] = {
    "since": lambda source: source.c.at >= _value("since"),
    "until": lambda source: source.c.at < _value("until"),
    "after_seq": lambda source: (
        source.c["last_seq" if "last_seq" in source.c else "seq"] > _value("after_seq")
    ),
    "through_seq": lambda source: source.c.seq <= _value("through_seq"),
    "model": _model,
    "provider": lambda source: _any_case("provider", source.c.provider),
    "tool": lambda source: _any_case("tool", source.c.name),
    "event_type": lambda source: _any_case("event_type", source.c.type),
}


def condition(table_name: str, source: sa.FromClause, name: str, many: bool) -> Condition:
    if name in _NAMED:
        return _NAMED[name](source)
    if name.startswith("has_"):
        return source.c[name.removeprefix("has_")].is_not(None)
    if name.startswith("no_"):
        return source.c[name.removeprefix("no_")].is_(None)
    if name not in source.c:
        raise TypeError(f"{table_name} cannot be filtered by {name!r}; it has {', '.join(source.c.keys())}.")
    column = source.c[name]
    return column.in_(sa.bindparam(f"filter_{name}", expanding=True)) if many else column == _value(name)


def given(filters: Mapping[str, Any]) -> dict[str, Any]:
    """The filters in force: None is no filter, and nor is False for `has_COLUMN` or `no_COLUMN`."""
    return {
        name: list(value) if isinstance(value, tuple | set | frozenset) else value
        for name, value in filters.items()
        if value is not None and (value or not name.startswith(("has_", "no_")))
    }


def parameters(filters: Mapping[str, Any]) -> dict[str, Any]:
    return {f"filter_{name}": value for name, value in filters.items()}
