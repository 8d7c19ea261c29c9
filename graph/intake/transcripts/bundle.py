"""Bundles, as `turngraph export` writes them: a header, then one event a line."""

from pathlib import Path

from turngraph.intake.loose import Fields
from turngraph.intake.transcripts.base import Format
from turngraph.intake.transcripts.journal import Journal
from turngraph.model.refusal import Refusal

MARK = "turngraphBundle"
# Raise it when an older turngraph would misread a bundle. Every earlier version must go on opening.
VERSION = 1


class _BundleReader:
    def __init__(self, path: Path, journal: Journal) -> None:
        self._path = path
        self._journal = journal

    def read(self, record: Fields) -> None:
        if MARK in record:
            self._check(record[MARK])
        else:
            # Dispatch checks the event, and refuses one that a later version of turngraph added.
            self._journal.add({"session": None} | record)

    def flush(self) -> None:
        """Nothing is held back."""

    def _check(self, version: object) -> None:
        if type(version) is not int or version < 1:
            message = f"{self._path} has no valid bundle version in `{MARK}`. Export it again."
            raise Refusal("BAD_BUNDLE", message, str(self._path))
        if version > VERSION:
            message = (
                f"{self._path} is a bundle of version {version}, and this turngraph reads up to {VERSION}."
                " Upgrade turngraph to import it."
            )
            raise Refusal("BUNDLE_TOO_NEW", message, str(self._path))


FORMAT = Format("bundle", lambda record: MARK in record, _BundleReader, lambda home, environment: [])
