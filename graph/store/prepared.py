"""Runs a statement that is used again and again straight on SQLite's driver.

SQLite answers in microseconds, and SQLAlchemy's work around each execution takes several times as long. So
SQLAlchemy compiles the statement once, and only its text and converters are used from then on.
"""

import sqlite3
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

Values = dict[str, Any]
Row = Sequence[Any]

_DIALECT = sqlite.dialect()


def run(
    connection: sa.Connection, statement: sa.Executable, values: Values | Sequence[Values]
) -> Sequence[Row]:
    """The statement's rows, if it has any. It must be a constant or cached, or it is compiled every time."""
    if connection.dialect.name != "sqlite":
        result = connection.execute(statement, values)
        return result.all() if result.returns_rows else ()
    prepared = _prepared(statement, tuple(values if isinstance(values, dict) else values[0]))
    driver: Any = connection.connection.driver_connection
    try:
        return prepared.run(driver, values)
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError.instance(prepared.text, None, error, sqlite3.Error) from error


class _Prepared:
    def __init__(self, statement: Any, given: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=_DIALECT, column_keys=list(given) if statement.is_dml else None)
        defaults = {column.key: column.default for column in compiled.insert_prefetch}
        self.text: str = compiled.string
        self._parameters: list[tuple[str, Callable[[], Any] | None, Any, bool]] = []
        for name in compiled.positiontup:
            bind = compiled.binds[name]
            fallback = None if name in given else _fallback(bind, defaults.get(name))
            convert = bind.type.dialect_impl(_DIALECT).bind_processor(_DIALECT)
            self._parameters.append((name, fallback, convert, bind.expanding))
        types = [column.type.dialect_impl(_DIALECT) for column in getattr(statement, "selected_columns", ())]
        readers = enumerate(each.result_processor(_DIALECT, None) for each in types)
        self._readers = [(position, convert) for position, convert in readers if convert]

    def run(self, driver: sqlite3.Connection, values: Values | Sequence[Values]) -> Sequence[Row]:
        if not isinstance(values, dict):
            driver.executemany(self.text, [self._bound(each)[1] for each in values])
            return ()
        rows = driver.execute(*self._bound(values)).fetchall()
        if self._readers:
            rows = list(map(list, rows))
            for position, convert in self._readers:
                for row in rows:
                    row[position] = convert(row[position])
        return rows

    def _bound(self, values: Values) -> tuple[str, list[Any]]:
        text = self.text
        bound: list[Any] = []
        for name, fallback, convert, is_list in self._parameters:
            value = fallback() if fallback else values[name]
            if is_list:
                bound += map(convert, value) if convert else value
                text = text.replace(f"__[POSTCOMPILE_{name}]", ",".join("?" * len(value)))
            else:
                bound.append(convert(value) if convert and value is not None else value)
        return text, bound


_prepared = lru_cache(2048)(_Prepared)


def _fallback(bind: sa.BindParameter[Any], default: Any) -> Callable[[], Any]:
    """What a parameter is when no value is given: its column's default, or the statement's own literal."""
    if default is not None:
        return (lambda: default.arg(None)) if default.is_callable else lambda: default.arg
    if bind.required:
        raise TypeError(f"The statement needs a value for {bind.key}.")
    return lambda: bind.effective_value
