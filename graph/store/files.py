"""The store as the disk sees it: its size, its unused pages and its damaged ones."""

from pathlib import Path

import sqlalchemy as sa

from turngraph.store.reader import Reader

_PAGES_FREED_AT_ONCE = 512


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


def file_damage(reader: Reader) -> list[str]:
    """What SQLite finds wrong with its pages and indexes. PostgreSQL looks after its own."""
    if reader.engine_name != "sqlite":
        return []
    return [line for line in reader.execute(sa.text("PRAGMA integrity_check")).scalars() if line != "ok"]
