"""An open store, which hands out readers and writers."""

import threading
import time
from collections.abc import Callable, Iterator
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

# Writers in this process queue for this many times the wait for another process.
_QUEUE_PATIENCE = 6


class StoreUnavailable(Refusal):
    """The store is full, locked or out of reach. The same write may succeed later."""

    def __init__(self, name: str, error: Exception) -> None:
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        super().__init__(
            "STORE_UNAVAILABLE", f"The store {name} is unavailable: {reason}. Mend that and retry."
        )


class Store:
    def __init__(self, location: str | Path, lock_wait: float = engines.LOCK_WAIT_SECONDS) -> None:
        location = str(location)
        # Safe to show: an absolute path, or a URL without its password.
        self.name = (
            Credentials().strip_url(location)
            if "://" in location
            else str(Path(location).expanduser().resolve())
        )
        self.engine = engines.create_engine(location, lock_wait)
        # Transactions that this process has committed.
        self.commits = 0
        # Called on the writing thread after each of them, so they must only signal.
        self.listeners: set[Callable[[], object]] = set()
        self._queue_wait = lock_wait * _QUEUE_PATIENCE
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
            with self._reporting_outages():
                yield reader
        finally:
            reader.close()

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """A transaction. When the block ends, it is on disk; if the block raises, nothing was written."""
        with self._turn_to_write(), engines.begin(self.engine, writing=True) as connection:
            writer = Writer(connection, self._splitter)
            yield writer
            writer.flush()
            connection.commit()
            self.commits += 1
        for listener in self.listeners.copy():
            listener()

    def shrink(self, pause: Callable[[float], object] = time.sleep) -> bool:
        """Give unused space back. False if `pause` said to stop, or if a reader is in the way."""
        while True:
            began = time.monotonic()
            with self._turn_to_write():
                if not engines.free_some_pages(self.engine):
                    return engines.empty_log(self.engine)
            if pause(time.monotonic() - began):
                return False

    def bytes_on_disk(self) -> int:
        with self._reporting_outages():
            return engines.bytes_on_disk(self.engine)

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
    def _turn_to_write(self) -> Iterator[None]:
        if not self._write_lock.acquire(timeout=self._queue_wait):
            raise StoreUnavailable(self.name, TimeoutError("too many writes are waiting"))
        try:
            with self._reporting_outages():
                yield
        finally:
            self._write_lock.release()

    @contextmanager
    def _reporting_outages(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            raise StoreUnavailable(self.name, error) from error
