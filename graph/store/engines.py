"""Connections to SQLite and PostgreSQL: the only place that knows how each is opened and locked."""

import os
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from turngraph.model.limits import MIB
from turngraph.model.refusal import Refusal

_LOCK_WAIT_SECONDS = 5
_SQLITE_SETTINGS = (
    "PRAGMA synchronous = FULL",
    f"PRAGMA journal_size_limit = {MIB // 4}",
    "PRAGMA secure_delete = FAST",
)


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def create_engine(location: str) -> sa.Engine:
    if is_postgres(location):
        return _postgres_engine(location)
    if "://" in location:
        scheme = location.partition("://")[0]
        message = f"{scheme}:// is no kind of store. Give a file's path or a postgresql:// URL."
        raise Refusal("BAD_STORE", message, "--store")
    return _sqlite_engine(Path(location).expanduser())


def begin(engine: sa.Engine, *, writing: bool) -> sa.Connection:
    """A connection inside a transaction: a stable snapshot for a reader, and SQLite's lock for a writer."""
    connection = engine.connect()
    try:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
        elif writing:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s'")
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


def _sqlite_engine(path: Path) -> sa.Engine:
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
            timeout=_LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        for setting in _SQLITE_SETTINGS:
            connection.execute(setting)
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **_pool_options())


def _postgres_engine(location: str) -> sa.Engine:
    try:
        url = sa.make_url(location).set(drivername="postgresql+psycopg")
        return sa.create_engine(
            url, pool_pre_ping=True, connect_args={"connect_timeout": 5}, **_pool_options()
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
