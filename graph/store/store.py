"""An open store, which hands out readers and writers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from turngraph.model.refusal import Refusal
from turngraph.model.secrets import Credentials
from turngraph.store import engines
from turngraph.store.migrations import migrate
from turngraph.store.reader import Reader
from turngraph.store.splitting import Splitter
from turngraph.store.writer import Writer


class StoreUnavailable(Refusal):
    """The store is full, locked or out of reach. The same write may succeed later."""

    def __init__(self, name: str, error: Exception) -> None:
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        super().__init__(
            "STORE_UNAVAILABLE", f"The store {name} is unavailable: {reason}. Mend that and retry."
        )


class Store:
    def __init__(self, location: str | Path) -> None:
        location = str(location)
        # Safe to show: an absolute path, or a URL without its password.
        self.name = (
            Credentials().strip_url(location)
            if "://" in location
            else str(Path(location).expanduser().resolve())
        )
        self.engine = engines.create_engine(location)
        self._splitter = Splitter()
        self._write_lock = threading.Lock()
        try:
            self._migrate()
        except Refusal:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Reader]:
        """A snapshot, taken at the first read."""
        reader = Reader(self._begin_reading, self.engine.name)
        try:
            yield reader
        finally:
            reader.close()

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """A transaction. When the block ends, it is on disk; if the block raises, nothing was written."""
        with (
            self._write_lock,
            self._reporting_outages(),
            engines.begin(self.engine, writing=True) as connection,
        ):
            writer = Writer(connection, self._splitter)
            yield writer
            writer.flush()
            connection.commit()

    def close(self) -> None:
        self.engine.dispose()

    def _begin_reading(self) -> sa.Connection:
        with self._reporting_outages():
            return engines.begin(self.engine, writing=False)

    def _migrate(self) -> None:
        try:
            with self._reporting_outages():
                migrate(self.engine, self.name)
        except sa.exc.DatabaseError as error:
            message = f"{self.name} is not a turngraph store ({error.orig}). Name another, or a new one."
            raise Refusal("NOT_A_STORE", message, "--store") from error

    @contextmanager
    def _reporting_outages(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            raise StoreUnavailable(self.name, error) from error
