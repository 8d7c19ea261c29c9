"""Connections to SQLite and PostgreSQL: the only place that knows how each is opened and locked."""

import os
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from turngraph.model.limits import MIB
from turngraph.model.refusal import Refusal

LOCK_WAIT_SECONDS = 5.0

# A writer that froze or was cut off must not hold PostgreSQL's lock for ever.
_LONGEST_WRITER_SILENCE = "60s"
_POSTGRES_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "tcp_user_timeout": "30000",
    "application_name": "turngraph",
    "client_encoding": "utf8",
}
_PAGES_FREED_AT_ONCE = 512
_SQLITE_SETTINGS = (
    "PRAGMA synchronous = FULL",
    f"PRAGMA journal_size_limit = {MIB // 4}",
    # The log counts as the store's disk too, and by default it grows to 4 MB.
    "PRAGMA wal_autocheckpoint = 200",
    "PRAGMA secure_delete = FAST",
)


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def create_engine(location: str, lock_wait: float = LOCK_WAIT_SECONDS) -> sa.Engine:
    if is_postgres(location):
        return _postgres_engine(location, lock_wait)
    if "://" in location:
        scheme = location.partition("://")[0]
        message = f"{scheme}:// is no kind of store. Give a file's path or a postgresql:// URL."
        raise Refusal("BAD_STORE", message, "--store")
    return _sqlite_engine(Path(location).expanduser(), lock_wait)


def begin(engine: sa.Engine, *, writing: bool) -> sa.Connection:
    """A connection inside a transaction: a stable snapshot for a reader, and SQLite's lock for a writer."""
    connection = engine.connect()
    try:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
        elif writing:
            # Set for each transaction, so that they hold behind a connection pooler too.
            connection.exec_driver_sql(connection.get_execution_options()["writer_settings"])
        else:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    except BaseException:
        connection.close()
        raise
    return connection


def prepare_new(engine: sa.Engine) -> None:
    """Settings that live in the file, and so are made only in one that is known to be ours."""
    if engine.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def free_some_pages(engine: sa.Engine) -> bool:
    """Give SQLite's unused pages back to the file system, a few at a time. False if there were none."""
    if engine.name != "sqlite":
        return False
    with engine.connect() as connection:
        if not (unused := connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()):
            return False
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        # The driver takes one step of this statement, which frees one page.
        for _ in range(min(unused, _PAGES_FREED_AT_ONCE)):
            connection.exec_driver_sql("PRAGMA incremental_vacuum(1)")
        left: int = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        connection.commit()
        return bool(left < unused)


def empty_log(engine: sa.Engine) -> bool:
    """Move SQLite's write-ahead log into the file. False if it is in use: waiting would block writers."""
    if engine.name != "sqlite":
        return True
    with engine.connect() as connection:
        patience = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
        connection.exec_driver_sql("PRAGMA busy_timeout = 0")
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {patience}")


def bytes_on_disk(engine: sa.Engine) -> int:
    with engine.connect() as connection:
        if engine.name == "sqlite":
            file = connection.exec_driver_sql("PRAGMA database_list").one().file
            parts = [Path(file + suffix) for suffix in ("", "-wal", "-shm")]
            return sum(part.stat().st_size for part in parts if part.exists())
        sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(connection.exec_driver_sql(f"{sizes} WHERE schemaname = current_schema").scalar_one() or 0)


def _sqlite_engine(path: Path, lock_wait: float) -> sa.Engine:
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # SQLite gives its journal files the same mode.
        if not path.exists() or (path.is_file() and path.stat().st_size == 0):
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            path.chmod(0o600)
    except OSError as error:
        message = f"Cannot create the store {path}: {error.strerror}. Choose another place."
        raise Refusal("BAD_STORE", message, "--store") from error

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path,
            timeout=lock_wait,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        for setting in _SQLITE_SETTINGS:
            connection.execute(setting)
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **_pool_options())


def _postgres_engine(location: str, lock_wait: float) -> sa.Engine:
    try:
        url = sa.make_url(location).set(drivername="postgresql+psycopg")
        settings = (
            f"SELECT set_config('lock_timeout', '{lock_wait * 1000:.0f}', true),"
            f" set_config('idle_in_transaction_session_timeout', '{_LONGEST_WRITER_SILENCE}', true)"
        )
        return sa.create_engine(
            url.set(query={**_POSTGRES_DEFAULTS, **url.query}),
            pool_pre_ping=True,
            execution_options={"writer_settings": settings},
            **_pool_options(),
        )
    except ImportError as error:
        message = "PostgreSQL needs a driver. Install turngraph with its `postgres` extra."
        raise Refusal("BAD_STORE", message, "--store") from error
    except (ValueError, sa.exc.ArgumentError):
        message = "The store's URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
        raise Refusal("BAD_STORE", message, "--store") from None


def _pool_options() -> dict[str, Any]:
    # Parameters are users' text, and must not reach a log through an exception.
    return {"pool_size": 8, "max_overflow": 24, "pool_use_lifo": True, "hide_parameters": True}
