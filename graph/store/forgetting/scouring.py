"""Deleted rows linger in free pages and in the write-ahead log, until the database is rewritten."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from turngraph.store import files

_PATIENCE_SECONDS = 60
_RETRY_SECONDS = 0.05


def scour(engine: sa.Engine, *tables: str) -> str | None:
    """None if it worked, else why not and what to do. PostgreSQL can rewrite just these `tables`."""
    try:
        if engine.name == "postgresql":
            _rewrite_tables(engine, tables)
            return None
        with engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
    except sa.exc.OperationalError as error:
        return (
            f"The database could not be rewritten ({str(error.orig).strip()}). Mend that, and forget again."
        )
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not files.empty_log(engine):
        if time.monotonic() > deadline:
            return "Another process kept reading the write-ahead log. Stop it, and forget again."
        time.sleep(_RETRY_SECONDS)
    return None


def _rewrite_tables(engine: sa.Engine, tables: Sequence[str]) -> None:
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        names = map(
            engine.dialect.identifier_preparer.quote, tables or sa.inspect(connection).get_table_names()
        )
        # ANALYZE, since the planner's statistics hold sample values.
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(names)}")
