"""The file of a SQLite store, which a user may delete or replace while it is open."""

from pathlib import Path

from turngraph.store.failures import StoreUnavailable


class StoreFile:
    def __init__(self, path: Path) -> None:
        # Connections are opened for as long as the process runs, and a host may change its working folder.
        self.path = path.resolve()
        self._opened: int | None = None

    def note_opened(self) -> None:
        if self._opened is None:
            self._opened = self._inode()

    def check(self) -> None:
        """SQLite would go on writing to a deleted file, and all that it acknowledged would be lost."""
        if self._opened is not None and self._inode() != self._opened:
            reason = "its file was removed or replaced, so put it back or restart turngraph"
            raise StoreUnavailable(str(self.path), reason)

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None
