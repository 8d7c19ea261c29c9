"""Bundles, as `turngraph export` writes them: a header, then one event a line."""

from pathlib import Path

from turngraph.intake.loose import Fields
from turngraph.intake.transcripts.base import Format
from turngraph.intake.transcripts.journal import Journal

MARK = "turngraphBundle"
VERSION = 1


class _BundleReader:
    def __init__(self, path: Path, journal: Journal) -> None:
        self._journal = journal

    def read(self, record: Fields) -> None:
        if MARK not in record:
            # Dispatch checks the event, and refuses one that a later version of turngraph added.
            self._journal.add({"session": None} | record)

    def flush(self) -> None:
        """Nothing is held back."""


FORMAT = Format("bundle", lambda record: MARK in record, _BundleReader, lambda home, environment: [])
